"""Coarse time stamps: those that a spreadsheet rounded, and those of a timer that ticks slowly."""

import numpy as np

from sixdof_data.core.arrays import Floats

_GRIDS_S = (0.01, 0.1, 1.0, 10.0, 100.0)  # a finer grid moves no label by a quarter of a degree
_MIN_STAMPS = 11  # fewer may have been typed as round numbers
_ON_GRID_S = 1e-6
_ON_TICK_S = 3e-6  # an interval between two stamps of six decimals, and the error of the tick itself
_MIN_TICK_S = 0.012  # a finer grid is a decimal one, or a USB driver's, whose readings are only late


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


def tick_s(time_s: Floats) -> float:
    """The tick of a slow timer, of which every interval is a whole number; 0 if there is none."""
    intervals_s = np.abs(np.diff(time_s))
    differences_s = np.diff(np.sort(intervals_s), prepend=0)
    differences_s = differences_s[differences_s > _ON_TICK_S]
    if len(time_s) < _MIN_STAMPS or not len(differences_s) or differences_s.min() < _MIN_TICK_S:
        return 0.0
    ticks = np.rint(intervals_s / differences_s.min())
    step_s = float(intervals_s.sum() / ticks.sum())
    return step_s if np.abs(intervals_s - ticks * step_s).max() < _ON_TICK_S else 0.0


def ticks_through_grid(time_s: Floats, step_s: float) -> bool:
    """Whether stamps are evenly spaced and meet the grid exactly, as computed ones do."""
    if len(time_s) < _MIN_STAMPS:
        return False
    even = np.ptp(np.quantile(np.diff(time_s), [0.05, 0.95])) < _ON_TICK_S
    return bool(even and np.abs(time_s - step_s * np.rint(time_s / step_s)).min() < _ON_GRID_S)


def widest_phase_gap_s(time_s: Floats, step_s: float) -> float:
    """How well rounding averages out: the widest part of a grid's cell in which none of the times falls."""
    phase_s = np.sort(time_s % step_s)
    return float(np.diff(phase_s, append=phase_s[0] + step_s).max())
