"""A position that repeats exactly while the orientation changes, or the reverse.

A tracker that loses sight of the room goes on turning by its gyroscope and repeats its last position. But a
log that is computed, rounded or holds orientations alone repeats one part too, and is right to. So a part
counts as stuck only if it has noise elsewhere in the log, or catches up with a jump.
"""

from collections.abc import Callable, Iterable

import numpy as np

from sixdof_data.core.arrays import Floats, Mask, fill, runs
from sixdof_data.rig.readings import Readings
from sixdof_data.tracking.freezes import Hold, is_fresh, list_holds
from sixdof_data.tracking.noise import measure_residuals
from sixdof_data.tracking.resampling import with_continuous_signs
from sixdof_data.tracking.steps import LEVER_M, SMALLEST_STEP, increments, length_m

_POSITION = slice(0, 3)
_ORIENTATION = slice(3, 7)
_MIN_STUCK_S = 0.25  # a camera may give positions at only 5 Hz, between a gyroscope's orientations
_MIN_REPEATS = 12  # noise of half the rounding step repeats so often by chance under once in 10,000 readings
_LEAST_NOISE_M = 5e-6  # ten times what printing six decimals leaves; headsets that filter still have more
_NOISE_SAMPLE = 400  # readings of each chunk, which are enough to measure noise
_MIN_NOISE_SAMPLE = 20  # readings; a part that changes in fewer was never tracked
_SPEED_RATIO = 3.0  # no head slows down by so much from one reading to the next


def find_stuck_parts(read_chunks: Callable[[], Iterable[Readings]]) -> Floats:
    """(n, 2) start and end times at which one part of a tracker's pose is stuck."""
    spans_s = []
    for part in _POSITION, _ORIENTATION:
        if any(_repeats_often(chunk, part) for chunk in read_chunks()):
            spans_s += [(hold.start_s, hold.end_s) for hold in _stuck_holds(read_chunks, part)]
    return np.array(spans_s).reshape(-1, 2)


def _repeats_often(readings: Readings, part: slice) -> bool:
    """A quick look, which spares most logs the search."""
    first_column = np.abs(readings.pose[:, part.start])
    return bool(np.count_nonzero(first_column[1:] == first_column[:-1]) >= _MIN_REPEATS)


def _only(readings: Readings, part: slice) -> Readings:
    """The readings in which anything changes, with the other part of the pose made constant."""
    readings = readings[is_fresh(readings)]
    pose = np.zeros((len(readings), 7), order="F")
    pose[:, 6] = 1
    pose[:, part] = readings.pose[:, part]
    return Readings(readings.time_s, pose)


def _stuck_holds(read_chunks: Callable[[], Iterable[Readings]], part: slice) -> list[Hold]:
    samples = []  # of the readings outside long runs
    spacings_s = []
    has_long_run = False
    for chunk in read_chunks():
        readings = _only(chunk, part)
        in_long_run = _in_long_run(readings)
        has_long_run |= bool(in_long_run.any())
        sample = readings[np.flatnonzero(~in_long_run)[:_NOISE_SAMPLE]]
        if len(sample) >= _MIN_NOISE_SAMPLE:
            samples.append(with_continuous_signs(sample))
            spacings_s.append(np.median(np.diff(sample.time_s)))
    if not has_long_run or not samples:
        return []
    least_s = max(_MIN_STUCK_S, _MIN_REPEATS * float(np.median(spacings_s)))
    holds, _ = list_holds((_only(chunk, part) for chunk in read_chunks()), least_s)
    rounding_m = min(map(_rounding_m, samples))
    is_noisy = np.median([_noise_m(sample) for sample in samples]) > max(_LEAST_NOISE_M, rounding_m / 2)
    return [hold for hold in holds if _catches_up(hold, rounding_m) or (is_noisy and not _is_eased(hold))]


def _in_long_run(readings: Readings) -> Mask:
    starts, stops = runs(~is_fresh(readings))
    is_long = stops - starts >= _MIN_REPEATS
    return fill(starts[is_long], stops[is_long], len(readings))


def _noise_m(sample: Readings) -> float:
    position_m2, rotation_rad2 = measure_residuals(sample).typical_variance
    return float(np.sqrt(position_m2 + LEVER_M**2 * rotation_rad2))


def _rounding_m(sample: Readings) -> float:
    """The smallest change that the log can show.

    It may have been rounded in other coordinates, such as Euler angles. So if it is coarse enough to repeat
    itself, whole moves are measured, and not their components.
    """
    components_m = np.abs(np.diff(sample.pose, axis=0))  # a quaternion's count at a lever of 0.5 m
    rounding_m = components_m[components_m > 0].min(initial=np.inf)
    changed = is_fresh(sample)[1:]
    if not changed.all():
        rounding_m = max(rounding_m, length_m(increments(sample.pose))[changed].min(initial=np.inf))
    return float(rounding_m)


def _catches_up(hold: Hold, rounding_m: float) -> bool:
    """Whether the hold ends in a jump, after which the part moves on."""
    if len(hold.leaving) < 2:
        return False
    jump_m, next_m = length_m(hold.leaving[:2])
    return bool(jump_m > SMALLEST_STEP[0] + _SPEED_RATIO * max(next_m, rounding_m))


def _is_eased(hold: Hold) -> bool:
    """Whether the part slows down smoothly into the hold and speeds up out of it, as noise does not."""
    for outwards in hold.entering[::-1], hold.leaving:
        if len(outwards) > 1:
            sizes_m = length_m(outwards)
            keeps_its_way = (np.sum(outwards[1:] * outwards[:-1], axis=1) > 0).all()
            speeds_up = (np.diff(sizes_m) > 0).all() and sizes_m[-1] > (len(sizes_m) - 1) * sizes_m[0]
            if not (keeps_its_way and speeds_up):
                return False
    return True
