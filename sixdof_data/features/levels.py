"""Power as a level in decibels."""

import numpy as np

from sixdof_data.core.arrays import Floats

_MIN_POWER = np.float32(1e-10)  # -100 dB, so that silence has a level; librosa's floor too


def write_decibels(power: Floats, out: Floats) -> None:
    np.multiply(np.log10(np.maximum(power, _MIN_POWER)), np.float32(10), out=out)
