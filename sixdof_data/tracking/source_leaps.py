"""A source whose tracker leaps between two readings was not carried there, so the leap is taken out."""

import numpy as np

from sixdof_data.core.arrays import Floats, norm
from sixdof_data.tracking.headband import PROVEN_S
from sixdof_data.tracking.source_bins import MAX_DROPOUT_S, Bins, smallest_leap_m

_RETURN_SHARE = 0.25  # of a leap: a tracker that comes this near to an earlier place is back there


def remove_leaps(bins: Bins) -> tuple[Floats, Floats]:
    """(n, 3) positions without the leaps, and (n,) bounds in metres on the error that this may leave.

    As for the head (`jumps.py`), the take's first state is trusted if it lasted. A leap that is undone costs
    nothing. After one that never is, either side may be right, so the bound is its size.
    """
    bound_m = np.zeros(len(bins.time_s))
    if not bins.leap_m.any():
        return bins.position_m, bound_m
    offset_m = _accumulate(bins)
    position_m = bins.position_m - offset_m
    size_m = norm(offset_m)
    displaced = size_m > 0
    if not displaced.any():
        return position_m, bound_m

    lasting_from = int(np.flatnonzero(~displaced).max(initial=-1)) + 1
    bound_m[lasting_from:] = np.minimum(size_m[lasting_from:], size_m[-1])
    if 0 < lasting_from < len(size_m):
        # If it lands where the tracker had been before, the way from there may have been a drift.
        away_m = norm(position_m[:lasting_from] - bins.position_m[lasting_from])
        was_there = np.flatnonzero(away_m < _RETURN_SHARE * size_m[lasting_from])
        if len(was_there):
            bound_m[was_there[-1] : lasting_from] = size_m[lasting_from]

    spacing_s = np.diff(bins.time_s)
    first_state_s = spacing_s[~displaced[:-1]].sum()
    if first_state_s < min(PROVEN_S, spacing_s.sum() / 2):
        bound_m = np.maximum(bound_m, np.median(size_m[displaced]))
    return position_m, bound_m


def _accumulate(bins: Bins) -> Floats:
    """(n, 3): the sum of the leaps so far, which is exactly zero once they are undone, even in a sleep."""
    cancelled_m = smallest_leap_m(bins.white_noise_m)
    leapt = np.asarray(bins.leap_m.any(axis=1))
    woke = np.diff(bins.time_s, prepend=bins.time_s[0]) > MAX_DROPOUT_S
    changes = np.flatnonzero(leapt | woke)
    offsets_m = [np.zeros(3)]
    for row in changes:
        offset_m = offsets_m[-1] + bins.leap_m[row]
        if leapt[row]:
            undone = norm(offset_m) < cancelled_m
        else:
            moved_m = bins.position_m[row] - bins.position_m[row - 1]
            undone = norm(offset_m + moved_m) < cancelled_m
        offsets_m.append(np.zeros(3) if undone else offset_m)
    return np.repeat(offsets_m, np.diff(changes, prepend=0, append=len(leapt)), axis=0)
