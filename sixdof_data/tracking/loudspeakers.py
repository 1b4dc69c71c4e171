"""Where a loudspeaker is: a series of places at which it stood still, and unknown between them."""

from dataclasses import dataclass

import numpy as np

from sixdof_data.core.arrays import Floats, norm
from sixdof_data.core.errors import SixdofError
from sixdof_data.rig.readings import Readings
from sixdof_data.rig.sources import FixedPlace, Source, SourcePath
from sixdof_data.takes.tracker_log import TrackerLog

_BIN_S = 0.25
_STILL_M = 0.01  # 0.6 degrees at 1 m
_SAME_PLACE_M = 0.02  # a tracker that wakes up reads this much differently
_MIN_STAY_S = 1.0
_MAX_CREEP_M_S = 0.002
_MAX_GLITCH_S = 0.75
_MAX_VISIT_S = 30.0
_CHUNK_S = 120.0


@dataclass(frozen=True, slots=True, eq=False)
class _Stay:
    first: int  # bins
    last: int
    position_m: Floats


@dataclass(frozen=True, slots=True, eq=False)
class _TrackedLoudspeaker:
    """A `SourcePath` on the tracker clock, which is unknown while the loudspeaker may be on the move."""

    bin_time_s: Floats
    bin_position_m: Floats

    def position_room_m(self, time_s: Floats) -> Floats:
        return _hold(self.bin_time_s, self.bin_position_m, time_s)

    def uncertainty_m(self, time_s: Floats) -> Floats:
        return np.zeros(len(time_s))


def follow_loudspeaker(log: TrackerLog, loudspeaker: Source) -> SourcePath:
    """The path of its cone. Ask it for sorted times."""
    name = loudspeaker.name
    if loudspeaker.tracker is None:
        return FixedPlace(np.asarray(loudspeaker.position_room_m))
    log.require(loudspeaker.tracker, f"loudspeaker {name}")
    offset_m = loudspeaker.offset_tracker_m
    if offset_m.any() and not log.oriented[loudspeaker.tracker]:
        raise SixdofError(
            f"{log.path}: loudspeaker {name} has an offset, which needs its tracker's orientation; "
            "add the columns qx, qy, qz, qw, or remove the offset from session.toml."
        )
    bins = [
        _medians(log.between(loudspeaker.tracker, start_s, start_s + _CHUNK_S), offset_m)
        for start_s in log.occupied_s(loudspeaker.tracker, _CHUNK_S)
    ]
    time_s, position_m = np.split(np.concatenate(bins), [1], axis=1)
    return _TrackedLoudspeaker(time_s[:, 0], position_m)


def _medians(readings: Readings, offset_m: Floats) -> Floats:
    """(bins, 4): the median time and cone position in each bin that has a reading."""
    readings = readings[np.diff(readings.time_s // (_BIN_S / 12), prepend=np.inf) != 0]
    cone_m = readings.transform.apply(offset_m) if offset_m.any() else readings.pose[:, :3]
    values = np.column_stack([readings.time_s, cone_m])[np.isfinite(cone_m[:, 0])]
    _, first, counts = np.unique(values[:, 0] // _BIN_S, return_index=True, return_counts=True)
    slots = np.arange(counts.max(initial=1))
    padded = np.where(
        (slots < counts[:, None])[..., None], values[(first[:, None] + slots) % max(len(values), 1)], np.inf
    )
    return np.sort(padded, axis=1)[np.arange(len(first)), (counts - 1) // 2]


def _find_stays(time_s: Floats, position_m: Floats) -> list[_Stay]:
    wobble_m = norm(np.diff(position_m, axis=0))
    still_m = float(np.clip(4 * np.median(wobble_m) if len(wobble_m) else 0, _STILL_M, 3 * _STILL_M))
    stays = _stays_within(time_s, position_m, still_m)
    if _bins_in(stays) < 0.9 * len(time_s):  # a tracker that wanders slowly needs more room
        stays = max(stays, _stays_within(time_s, position_m, still_m + _STILL_M), key=_bins_in)
    # A few readings are a survey only where there is nothing better; otherwise they are strays.
    return [stay for stay in stays if time_s[stay.last] - time_s[stay.first] >= _MIN_STAY_S] or stays


def _bins_in(stays: list[_Stay]) -> int:
    return sum(stay.last - stay.first + 1 for stay in stays)


def _stays_within(time_s: Floats, position_m: Floats, still_m: float) -> list[_Stay]:
    stays, first = [], 0
    while first < len(time_s):
        anchor_m = position_m[first]
        stop, reach = first, 16
        while stop < len(time_s):  # in doubling strides, so that a long log costs no more than its length
            away = norm(position_m[stop : stop + reach] - anchor_m) > still_m
            stop += int(away.argmax()) if away.any() else len(away)
            if away.any():
                break
            reach *= 2
        duration_s = time_s[stop - 1] - time_s[first]
        if duration_s >= _MIN_STAY_S or _is_beside_sleep(time_s, first, stop):
            early_m, late_m = (np.median(half, axis=0) for half in _halves(position_m[first:stop]))
            if norm(late_m - early_m) <= max(still_m / 4, _MAX_CREEP_M_S * duration_s / 4):
                stays.append(_Stay(first, stop - 1, np.median(position_m[first:stop], axis=0)))
        first = stop
    return stays


def _halves(values: Floats) -> tuple[Floats, Floats]:
    return values[: (len(values) + 1) // 2], values[len(values) // 2 :]


def _is_beside_sleep(time_s: Floats, first: int, stop: int) -> bool:
    """Whether these few readings are all that there is nearby, as when a loudspeaker is surveyed once."""
    before = first == 0 or time_s[first] - time_s[first - 1] > _MIN_STAY_S
    after = stop == len(time_s) or time_s[stop] - time_s[stop - 1] > _MIN_STAY_S
    return before and after


def _hold(time_s: Floats, position_m: Floats, at_s: Floats) -> Floats:
    result = np.full((len(at_s), 3), np.nan)
    stays = _find_stays(time_s, position_m)
    fresh = norm(np.diff(position_m, axis=0, prepend=np.inf)) > 0
    if any(stay.last - stay.first > 8 and fresh[stay.first : stay.last].mean() > 0.9 for stay in stays):
        # This tracker is noisy at rest, so where it repeats itself it has frozen, and would miss a move.
        time_s, position_m = time_s[fresh], position_m[fresh]
        stays = stays if fresh.all() else _find_stays(time_s, position_m)

    def same(one: _Stay, other: _Stay) -> bool:
        return bool(norm(one.position_m - other.position_m) <= _SAME_PLACE_M)

    def is_visit(index: int) -> bool:
        """There and back with no readings on the way is the tracker's error, not a move."""
        if not 0 < index < len(stays) - 1:
            return False
        before, stay, after = stays[index - 1 : index + 2]
        sudden = stay.first - before.last == after.first - stay.last == 1
        brief = time_s[after.first] - time_s[before.last] < _MAX_VISIT_S
        return sudden and brief and same(before, after) and not same(before, stay)

    stays = [stay for index, stay in enumerate(stays) if not is_visit(index)]
    for index, stay in enumerate(stays):
        # Half a bin's readings may already be from the move, so each end gives up a bin.
        start_s, end_s = time_s[stay.first] + _BIN_S / 2, time_s[stay.last] - _BIN_S / 2
        if stay.first == 0:
            start_s = -np.inf
        if stay.last == len(time_s) - 1:
            end_s = np.inf
        elif index + 1 < len(stays) and same(stay, following := stays[index + 1]):
            glitch = (following.first - stay.last - 1) * _BIN_S <= _MAX_GLITCH_S
            end_s = time_s[following.first] + _BIN_S / 2 if glitch else end_s
        result[slice(*np.searchsorted(at_s, [start_s, end_s]))] = stay.position_m
    return result
