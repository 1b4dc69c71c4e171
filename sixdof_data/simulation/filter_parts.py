"""What the filters of every kind of array share: their band, and how their spectra are stored."""

import numpy as np

from sixdof_data.core.arrays import Floats, Spectra

_PASS_BAND = 0.85  # of the Nyquist frequency; the filters roll off above it, which keeps them short
RINGING_SAMPLES = 28  # of that roll-off, on each side


def roll_off(share_of_nyquist: Floats) -> Floats:
    """The gain: 1 in the pass band, and a raised cosine from there to the Nyquist frequency."""
    gain: Floats = np.cos(np.interp(share_of_nyquist, [_PASS_BAND, 1], [0, np.pi / 2])) ** 2
    return gain


def split_parts(spectra: Spectra, parts: Floats) -> None:
    """(..., bins + 1) into (..., 2, bins). The bin at the Nyquist frequency is rolled off, and left out."""
    parts[..., 0, :] = spectra.real[..., :-1]
    parts[..., 1, :] = spectra.imag[..., :-1]
