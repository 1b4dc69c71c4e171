"""Where a source that may move is, and how far that may be wrong.

A talker is tracked as a head with one tracker is: `tracks` cleans and smooths the readings, `jumps` bounds
what their leaps may have done, and `pose_error` carries both to the mouth. Unlike a loudspeaker, it is never
averaged over a stay or held through a gap, since a person sways, and may go anywhere unseen.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from sixdof_data.core.arrays import Floats, Mask, norm, runs
from sixdof_data.core.errors import SixdofError
from sixdof_data.core.geometry import Transform
from sixdof_data.rig.sources import FixedPlace, Source, SourcePath
from sixdof_data.takes.tracker_log import TrackerLog
from sixdof_data.tracking.fusion import fuse
from sixdof_data.tracking.head import HeadTrack, divide_into_chunks, is_oriented, read_head_trackers
from sixdof_data.tracking.headband import Headband
from sixdof_data.tracking.jumps import bound_jumps
from sixdof_data.tracking.pose_error import pose_errors
from sixdof_data.tracking.resampling import MAX_GAP_S
from sixdof_data.tracking.tracks import Tracks, follow_trackers
from sixdof_schemas.cuts import CutCause

_MIN_RATE_HZ = 20  # of the path's points; a walker's path is straight to about a millimetre between two
# How far a person's speed and turning in a gap may differ from those beside it: a pace, and a glance.
_UNSEEN_SPEED_M_S = 1.0
_UNSEEN_TURNING_RAD_S = np.radians(300)
# A reading that repeats is rest, and no freeze, if the source is slow on both sides and has not moved on.
_RESTING_M_S = 0.2  # a fifth of a walk
_SWAY_M = 0.03  # of someone who stands


@dataclass(frozen=True, slots=True, eq=False)
class _SampledPath:
    """A `SourcePath` on the tracker clock that runs straight from each of n points to the next."""

    point_time_s: Floats
    point_room_m: Floats  # (n, 3); NaN where it is not tracked
    point_uncertainty_m: Floats

    def position_room_m(self, time_s: Floats) -> Floats:
        return np.column_stack([np.interp(time_s, self.point_time_s, x) for x in self.point_room_m.T])

    def uncertainty_m(self, time_s: Floats) -> Floats:
        uncertainty_m = np.interp(time_s, self.point_time_s, self.point_uncertainty_m)
        return np.where(np.isnan(uncertainty_m), np.inf, uncertainty_m)


def follow_moving_source(log: TrackerLog, source: Source, frame_s: Floats, slow_noise_m: float) -> SourcePath:
    """The path of its mouth over the label frames at `frame_s`, which are on the tracker clock.

    One tracker cannot tell its own slow error from motion, so `slow_noise_m` is the least uncertainty.
    """
    tracker = str(source.tracker)
    if not log.count[tracker]:
        return FixedPlace(np.full(3, np.nan))
    oriented = bool(source.offset_tracker_m.any())  # without an offset, a bad orientation does no harm
    if oriented and not is_oriented(log, [tracker]):
        raise SixdofError(
            f"{log.path}: source {source.name} has an offset, which needs its tracker's orientation; "
            "add the columns qx, qy, qz, qw, or remove the offset from session.toml."
        )
    time_s = _fill_in(frame_s)
    read = partial(read_head_trackers, log, [tracker], oriented)
    tracks = follow_trackers(read, time_s, divide_into_chunks(len(time_s), log.count[tracker]), oriented)
    tracks = _without_unseen_moves(tracks)

    one_body = Headband.one_body()
    fused = fuse(tracks, one_body, steady=np.ones(len(time_s), bool))
    T_tracker_mouth = Transform(source.offset_tracker_m, np.array([0.0, 0, 0, 1]))
    errors = pose_errors(fused, bound_jumps(tracks, fused, oriented=True), one_body, T_tracker_mouth)
    uncertainty_m = norm(np.column_stack([error.shift_m for error in errors.values()]))
    mouth_room_m = fused.T_room_body.apply(source.offset_tracker_m)
    path = _SampledPath(time_s, mouth_room_m, np.maximum(uncertainty_m, slow_noise_m))
    return _bridge_rests(path, tracks.frozen[0])


def one_tracker_noise_m(head: HeadTrack) -> float:
    """The 95% bound on one tracker's position, slow errors included, as the head's trackers show it."""
    fused_m = head.errors[CutCause.TRACKING_NOISY].shift_m
    fused_m = fused_m[fused_m > 0]
    if not len(fused_m):
        return 0.0
    return float(np.median(fused_m) * np.sqrt(len(head.headband.corners_m)))


def _fill_in(frame_s: Floats) -> Floats:
    """These times, and as many evenly between them as make `_MIN_RATE_HZ`."""
    if len(frame_s) < 2:
        return frame_s
    parts = max(round(float(np.median(np.diff(frame_s))) * _MIN_RATE_HZ), 1)
    place = np.arange((len(frame_s) - 1) * parts + 1) / parts
    return np.interp(place, np.arange(len(frame_s)), np.maximum.accumulate(frame_s))


def _without_unseen_moves(tracks: Tracks) -> Tracks:
    """A step across a gap is no fault if the person could have made it there."""
    [steps] = tracks.steps
    seen_s = tracks.time_s[tracks.in_view[0]]
    if not len(steps) or not len(seen_s):
        return tracks
    after = np.searchsorted(seen_s, steps.time_s)
    gap_s = seen_s.take(after, mode="clip") - seen_s.take(after - 1, mode="clip")
    is_move = gap_s > MAX_GAP_S
    is_move &= norm(steps.size[:, :3]) < _UNSEEN_SPEED_M_S * gap_s
    is_move &= norm(steps.size[:, 3:]) < _UNSEEN_TURNING_RAD_S * gap_s
    return replace(tracks, steps=[steps[~is_move]])


def _bridge_rests(path: _SampledPath, frozen: Mask) -> _SampledPath:
    """Fill in each freeze in which the source only stood. Some trackers repeat their reading at rest."""
    time_s = path.point_time_s
    room_m = path.point_room_m.copy()
    uncertainty_m = path.point_uncertainty_m.copy()
    speed_m_s = norm(np.diff(room_m, axis=0)) / np.maximum(np.diff(time_s), np.finfo(float).eps)
    for start, stop in zip(*runs(np.isnan(room_m[:, 0])), strict=True):
        if start < 2 or stop > len(time_s) - 2:
            continue
        ends = [start - 1, stop]
        unexplained_s = time_s[stop] - time_s[start] - np.diff(time_s[start : stop + 1]) @ frozen[start:stop]
        is_slow = (speed_m_s[[start - 2, stop]] < _RESTING_M_S).all()
        has_stayed = norm(room_m[stop] - room_m[start - 1]) < _SWAY_M
        if frozen[start:stop].any() and unexplained_s <= 2 * MAX_GAP_S and is_slow and has_stayed:
            room_m[start:stop] = room_m[ends].mean(axis=0)
            uncertainty_m[start:stop] = np.hypot(uncertainty_m[ends].max(), _SWAY_M)
    return _SampledPath(time_s, room_m, uncertainty_m)
