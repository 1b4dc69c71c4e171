"""Time stamps that a spreadsheet rounded, to some decimals or to some significant digits."""

import numpy as np

from sixdof_data.core.arrays import Floats

_GRIDS_S = (0.01, 0.1, 1.0, 10.0, 100.0)  # a finer grid moves no label by a quarter of a degree
_MIN_STAMPS = 11  # fewer may have been typed as round numbers
_ON_GRID_S = 1e-6


def grid_s(time_s: Floats) -> Floats:
    """For each stamp, the coarsest grid that holds all stamps with as many digits; 0 if none does."""
    result = np.zeros(len(time_s))
    digits = np.log10(np.maximum(np.abs(time_s), 1)).astype(int)
    for count in np.flatnonzero(np.bincount(digits)):
        alike = digits == count
        if alike.sum() < _MIN_STAMPS:
            continue
        stamps_s = time_s[alike]
        for step_s in _GRIDS_S:
            if np.abs(stamps_s - step_s * np.rint(stamps_s / step_s)).max() > _ON_GRID_S:
                break
            result[alike] = step_s
            if np.ptp(stamps_s) < 10 * step_s and np.ptp(time_s) > np.ptp(stamps_s):
                break  # so few values may lie on the next grid by chance
    return result


def widest_phase_gap_s(time_s: Floats, step_s: float) -> float:
    """How well rounding averages out: the widest part of a grid's cell in which none of the times falls."""
    phase_s = np.sort(time_s % step_s)
    return float(np.diff(phase_s, append=phase_s[0] + step_s).max())
