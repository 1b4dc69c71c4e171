"""Learning a headband from readings alone, with no label frames: live, or for another take's sake."""

from collections.abc import Sequence

import numpy as np

from sixdof_data.rig.readings import Readings
from sixdof_data.tracking.headband import Headband, learn_headband
from sixdof_data.tracking.tracks import follow_trackers

_RATE_HZ = 20


def headband_of(trackers: Sequence[Readings], oriented: bool = True) -> Headband | None:
    """From top, left and right; None if they are never tracked together."""
    if not all(map(len, trackers)):
        return None
    start_s = max(readings.time_s[0] for readings in trackers)
    end_s = min(readings.time_s[-1] for readings in trackers)
    time_s = np.arange(start_s, end_s, 1 / _RATE_HZ)
    if not len(time_s):
        return None

    def read(first_s: float, last_s: float) -> list[Readings]:
        return [readings.between(first_s, last_s) for readings in trackers]

    learnt = learn_headband(follow_trackers(read, time_s, [slice(0, len(time_s))], oriented))
    return learnt[0] if learnt else None
