"""Where a tracked source is, and how far that may be wrong.

1. `source_bins` drops freezes and spikes, and averages the readings in short bins.
2. `source_leaps` takes out the tracker's leaps.
3. `source_wander` learns the tracker's noise, and tells moves from it.
4. A source that stands still is at the mean of its bins, and one that moves is followed from bin to bin.
5. A sleep is bridged if the source stands at about the same place on both sides, and is unknown otherwise.
   One that wakes elsewhere was moved, which is what wakes a tracker, so both places are believed.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from sixdof_data.core.arrays import Floats, Mask, norm
from sixdof_data.core.errors import SixdofError
from sixdof_data.rig.sources import FixedPlace, Source, SourcePath
from sixdof_data.takes.tracker_log import TrackerLog
from sixdof_data.tracking.freezes import NOISY_M
from sixdof_data.tracking.pose_error import DEVIATIONS_95
from sixdof_data.tracking.source_bins import MAX_DROPOUT_S, Bins, read_bins
from sixdof_data.tracking.source_leaps import remove_leaps
from sixdof_data.tracking.source_wander import MAX_WANDER_M, find_moves, measure_stay

_ACCELERATION_M_S2 = 2.0  # of a walker who starts, stops or turns; it bends the path between two bins
_NOISE_REACH = 4.0  # standard deviations; a bin that is further from its stay's place may have crept there
_MIN_WAKING_S = 1.0  # a tracker that wakes for less may give stray readings
_MIN_AVERAGED_BINS = 5  # fewer say too little of their own noise, and are followed like a move
_NOTED_UNSEEN_S = 2.0  # a loudspeaker cannot be picked up and put down elsewhere in less
_SAME_PLACE_M = 1e-9  # means of one repeated reading differ by less, and those of a noisy tracker by more


@dataclass(frozen=True, slots=True, eq=False)
class _TrackedPath:
    """A `SourcePath` on the tracker clock that runs straight from each of n bins to the next."""

    bin_time_s: Floats
    bin_position_m: Floats
    bin_uncertainty_m: Floats
    # (n + 1,): what is added before each bin, and after the last. It is infinite where unknown.
    gap_uncertainty_m: Floats
    seen_s: tuple[float, float]  # when its tracker first and last gave a live position

    def position_room_m(self, time_s: Floats) -> Floats:
        position_m = np.column_stack([np.interp(time_s, self.bin_time_s, x) for x in self.bin_position_m.T])
        position_m[np.isinf(self._gap_m(time_s))] = np.nan
        return position_m

    def uncertainty_m(self, time_s: Floats) -> Floats:
        at_bins_m = np.interp(time_s, self.bin_time_s, self.bin_uncertainty_m)
        return np.asarray(np.hypot(at_bins_m, self._gap_m(time_s)))

    def _gap_m(self, time_s: Floats) -> Floats:
        return self.gap_uncertainty_m[np.searchsorted(self.bin_time_s, time_s)]


def follow_loudspeaker(log: TrackerLog, loudspeaker: Source) -> SourcePath:
    """The path of its cone, on the tracker clock."""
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
    return estimate_path(read_bins(log, loudspeaker.tracker, offset_m))


def estimate_path(bins: Bins) -> SourcePath:
    """The path of any tracked source, whether it stands, is carried or walks."""
    time_s = bins.time_s
    if not len(time_s):
        return FixedPlace(np.full(3, np.nan))
    measured_m, leap_bound_m = remove_leaps(bins)
    moving, variance_m2 = find_moves(time_s, measured_m)
    variance_m2 = max(variance_m2, bins.white_noise_m**2)
    asleep = np.diff(time_s) > MAX_DROPOUT_S
    position_m, noise_bound_m = _average_stays(measured_m, moving, asleep, variance_m2)
    fault_bound_m = np.maximum(leap_bound_m, _bound_strays(time_s, position_m, asleep))
    gap_bound_m = _bound_gaps(time_s, position_m, moving, asleep)
    return _TrackedPath(
        time_s, position_m, np.hypot(noise_bound_m, fault_bound_m), gap_bound_m, _seen_s(bins)
    )


def unseen_notes(name: str, path: SourcePath, sounding_s: Floats) -> Iterator[str]:
    """Say if a loudspeaker sounds, at these times on the tracker clock, before or after its tracker works.

    It is then held at its nearest known place. Trackers that lie still often sleep, so that is usually right,
    but no tracker can show it.
    """
    if not isinstance(path, _TrackedPath):
        return
    held_s = sounding_s[np.isfinite(path.uncertainty_m(sounding_s))]
    first_s, last_s = path.seen_s
    unseen_s = {
        "before its tracker's first": first_s - held_s.min(initial=np.inf),
        "after its tracker's last": held_s.max(initial=-np.inf) - last_s,
    }
    for when, seconds in unseen_s.items():
        if seconds > _NOTED_UNSEEN_S:
            yield (
                f"loudspeaker {name} sounds up to {seconds:.0f} s {when} new reading, and is taken to have "
                "stood still; if it was moved in that time, its labels are wrong"
            )


def _seen_s(bins: Bins) -> tuple[float, float]:
    """The first and the last bin's time, less any repeats at the ends by an otherwise noisy tracker."""
    changes = np.flatnonzero(norm(np.diff(bins.position_m, axis=0)) > _SAME_PLACE_M)
    if bins.white_noise_m > NOISY_M and len(changes):
        return float(bins.time_s[changes[0]]), float(bins.time_s[changes[-1] + 1])
    return float(bins.time_s[0]), float(bins.time_s[-1])


def _average_stays(
    measured_m: Floats, moving: Mask, asleep: Mask, variance_m2: float
) -> tuple[Floats, Floats]:
    """(n, 3) positions and (n,) bounds. `asleep` is (n - 1,); `variance_m2` is the noise so far."""
    edges = np.flatnonzero(np.concatenate([[True], asleep | np.diff(moving), [True]]))
    stays = [
        (slice(first, stop), measure_stay(measured_m[first:stop]))
        for first, stop in pairwise(edges)
        if not moving[first] and stop - first >= _MIN_AVERAGED_BINS
    ]
    correlated_bins = 1.0
    if stays:  # the longest shows the most of the slow noise
        _, longest = max(stays, key=lambda pair: pair[0].stop - pair[0].start)
        variance_m2 = (
            max(variance_m2, longest.noise_variance_m2) if moving.any() else longest.noise_variance_m2
        )
        correlated_bins = longest.correlated_bins

    position_m = measured_m.copy()
    error_m2 = np.full(len(measured_m), variance_m2)
    for rows, stay in stays:
        position_m[rows] = stay.place_m
        share_left = min(correlated_bins / (rows.stop - rows.start), 1)
        error_m2[rows] = max(stay.place_variance_m2, share_left * variance_m2)
    crept_m = norm(measured_m - position_m) - _NOISE_REACH * np.sqrt(variance_m2)
    return position_m, np.maximum(DEVIATIONS_95 * np.sqrt(error_m2), crept_m)


def _bound_strays(time_s: Floats, position_m: Floats, asleep: Mask) -> Floats:
    """(n,): in a brief waking, the distance to the nearer of the places seen for longer before and after."""
    edges = np.flatnonzero(np.concatenate([[True], asleep, [True]]))
    awake_s = time_s[edges[1:] - 1] - time_s[edges[:-1]]
    brief = np.repeat(awake_s < _MIN_WAKING_S, np.diff(edges))
    bound_m = np.zeros(len(time_s))
    if brief.any() and not brief.all():  # a few readings are a survey where there is nothing better
        trusted = np.flatnonzero(~brief)
        following = np.searchsorted(trusted, np.flatnonzero(brief))
        neighbours = trusted.take([following - 1, following], mode="clip")
        bound_m[brief] = norm(position_m[neighbours] - position_m[brief]).min(axis=0)
    return bound_m


def _bound_gaps(time_s: Floats, position_m: Floats, moving: Mask, asleep: Mask) -> Floats:
    """(n + 1,): how far the source may be from the straight line before each bin, and after the last."""
    on_the_move = moving[:-1] | moving[1:]
    bend_m = np.where(on_the_move, _ACCELERATION_M_S2 * np.diff(time_s) ** 2 / 8, 0)
    shift_m = norm(np.diff(position_m, axis=0))
    shift_m[on_the_move | (shift_m > MAX_WANDER_M)] = np.inf
    before_m, after_m = np.where(moving[[0, -1]], np.inf, 0)
    return np.concatenate([[before_m], np.where(asleep, shift_m, bend_m), [after_m]])
