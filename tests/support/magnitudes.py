"""A kind of features that sixdof does not have, as a user would add one."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Magnitudes:
    hop_s: float = 0.025
    window_s: float = 0.05
    bands: int = 64

    def planes(self, channels):
        return channels

    def sizes(self, sample_rate):
        window_samples = round(self.window_s * sample_rate)
        return window_samples, window_samples

    def prepare(self, sample_rate):
        return lambda spectra, out: np.abs(spectra[..., : self.bands], out=out)
