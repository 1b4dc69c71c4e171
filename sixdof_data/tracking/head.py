"""The head's pose and motion in every label frame of a take, and how well each pose is known.

The steps are: `tracks` cleans and smooths each tracker, `headband` learns how they sit, `comparing` and
`fusion` weigh them against one another, and `jumps` bounds what no tracker could outvote.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from sixdof_data.core.arrays import Floats, Mask, norm, runs, runs_touching
from sixdof_data.core.errors import SixdofError
from sixdof_data.core.geometry import Transform
from sixdof_data.rig.readings import Readings
from sixdof_data.rig.resolved import ResolvedRig
from sixdof_data.takes.tracker_log import TrackerLog
from sixdof_data.tracking.fusion import Fused, fuse
from sixdof_data.tracking.headband import PROVEN_S, Headband, learn_headband, times_in_shape
from sixdof_data.tracking.jumps import bound_jumps
from sixdof_data.tracking.motion import HISTORY_S, estimate_motion
from sixdof_data.tracking.pose_error import PoseError, pose_errors
from sixdof_data.tracking.posture import posture_notes
from sixdof_data.tracking.session_shape import SessionShape, reconcile
from sixdof_data.tracking.tracks import Tracks, follow_trackers
from sixdof_schemas.cuts import CutCause

_READINGS_A_CHUNK = 40_000  # of one tracker, which bounds the memory
_MIN_RATE_HZ = 20  # at which trackers are compared, however few label frames there are
_NOTED_FAULT_S = 1.0  # a tracker that is outvoted for less gets no note
_MAX_SPEED_M_S = 15.0  # faster than anyone runs


@dataclass(frozen=True, slots=True, eq=False)
class HeadTrack:
    """One row a label frame."""

    T_room_head: Transform
    motion: Floats
    imu: Floats
    unknown: dict[CutCause, Mask]  # the frames that have no pose
    errors: dict[CutCause, PoseError]  # of the others; they add in quadrature
    own_headband: Headband | None  # as this take alone shows it
    headband: Headband  # as it was used
    notes: list[str]


def track_head(
    log: TrackerLog,
    rig: ResolvedRig,
    centre_s: Floats,
    end_s: Floats,
    session_shape: Callable[[bool], SessionShape | None] = lambda _: None,
) -> HeadTrack:
    """`centre_s` and `end_s` are the label frames' centres and ends on the tracker clock.

    `session_shape` gives the headband as another take shows it; it is told whether this one shows its own.
    """
    shown_s = centre_s + rig.tracker_latency_s  # the stamps of the readings that show the frames' centres
    oriented = _require_head(log, rig, shown_s)
    read = partial(read_head_trackers, log, rig.head_trackers, oriented)
    readings = max(log.count[name] for name in rig.head_trackers)
    time_s, frames = _subdivide(shown_s, end_s - centre_s)
    tracks = follow_trackers(read, time_s, divide_into_chunks(len(time_s), readings), oriented)
    if tracks.in_view.mean() < 0.5:
        _require_metres(log, read(shown_s[0], shown_s[0] + PROVEN_S))
    own_headband, headband, steady = _settle_headband(log, rig, tracks, session_shape)
    fused = fuse(tracks, headband, steady)
    errors = pose_errors(fused, bound_jumps(tracks, fused, headband.oriented), headband, rig.T_body_head)

    motion = np.empty((len(shown_s), 6))
    imu = np.empty((len(shown_s), 6))
    for rows in divide_into_chunks(len(shown_s), readings):
        arrived_s = end_s[rows]
        recent = read(arrived_s[0] - HISTORY_S, arrived_s[-1] + 1)
        estimate = estimate_motion(
            recent, headband, rig.T_body_head, np.minimum(shown_s[rows], arrived_s), arrived_s
        )
        motion[rows] = estimate.velocity
        imu[rows] = estimate.imu

    T_room_head = fused.T_room_body[frames] @ rig.T_body_head
    lost = np.isnan(T_room_head.position_m[:, 0]) | np.isnan(motion[:, 0])
    froze = runs_touching(lost, lost & tracks.frozen[:, frames].any(axis=0))
    notes = [
        *headband.notes,
        *_tracker_notes(tracks, fused, rig.head_trackers, headband.oriented),
        *posture_notes(T_room_head[~lost], motion[~lost], 2 * float(np.median(end_s - centre_s))),
    ]
    return HeadTrack(
        T_room_head,
        motion,
        imu,
        {CutCause.TRACKING_FROZE: froze, CutCause.TRACKING_LOST: lost},
        {cause: error[frames] for cause, error in errors.items()},
        own_headband,
        headband,
        notes,
    )


def is_oriented(log: TrackerLog, names: Sequence[str]) -> bool:
    """Whether most readings of each tracker that has any come with a quaternion."""
    return all(log.oriented[name] > log.count[name] / 2 for name in names if log.count[name])


def read_head_trackers(
    log: TrackerLog, names: Sequence[str], oriented: bool, start_s: float, end_s: float
) -> list[Readings]:
    """Either all readings have a quaternion, or all have the identity."""
    trackers = [log.between(name, start_s, end_s) for name in names]
    for index, readings in enumerate(trackers):
        if not oriented:
            readings.pose[:, 3:] = 0, 0, 0, 1
        elif np.isnan(readings.pose[:, 6]).any():
            trackers[index] = readings[np.isfinite(readings.pose[:, 6])]
    return trackers


def _require_head(log: TrackerLog, rig: ResolvedRig, shown_s: Floats) -> bool:
    """Refuse a log that cannot give the head's pose. Gives whether it has orientations."""
    oriented = is_oriented(log, rig.head_trackers)
    if not oriented or not any(log.count[name] for name in rig.head_trackers):
        for name, role in rig.head_roles.items():
            log.require(name, role)
    if log.last_s < shown_s[0] or log.first_s > shown_s[-1]:
        raise SixdofError(
            f"{log.path}: its times ({log.first_s:.1f} to {log.last_s:.1f} s) miss the audio's "
            f"({shown_s[0]:.1f} to {shown_s[-1]:.1f} s); give time_s in seconds, from the first audio "
            "sample or on the clock of clock.csv."
        )
    if len(rig.head_trackers) == 1 and not oriented:
        raise SixdofError(
            f"{log.path}: a one-body head needs its orientation; add the columns qx, qy, qz, qw."
        )
    return oriented


def _require_metres(log: TrackerLog, trackers: Sequence[Readings]) -> None:
    """In centimetres or millimetres, every move of the head looks like a fault."""
    for readings in trackers:
        speed_m_s = norm(np.diff(readings.pose[:, :3], axis=0)) / np.diff(readings.time_s)
        if len(speed_m_s) and np.median(speed_m_s) > _MAX_SPEED_M_S:
            raise SixdofError(
                f"{log.path}: the head moves at {np.median(speed_m_s):.0f} m/s; give positions in metres, "
                "and time_s in seconds."
            )


def _subdivide(shown_s: Floats, half_frame_s: Floats) -> tuple[Floats, slice]:
    """Times at `_MIN_RATE_HZ` or more, and the slice of them that is `shown_s`."""
    frame_s = 2 * float(np.median(half_frame_s))
    on_each_side = int(np.ceil((round(frame_s * _MIN_RATE_HZ, 1) - 1) / 2))
    parts = 2 * max(on_each_side, 0) + 1
    offsets_s = (np.arange(parts) - parts // 2) * frame_s / parts
    time_s = np.maximum.accumulate((shown_s[:, None] + offsets_s).ravel())
    return time_s, slice(parts // 2, None, parts)


def divide_into_chunks(times: int, readings: int) -> list[slice]:
    """Slices of so many times, over each of which one tracker has a bounded share of its readings."""
    count = min(1 + readings // _READINGS_A_CHUNK, times)
    return [slice(start, stop) for start, stop in pairwise(np.linspace(0, times, count + 1, dtype=int))]


def _settle_headband(
    log: TrackerLog, rig: ResolvedRig, tracks: Tracks, session_shape: Callable[[bool], SessionShape | None]
) -> tuple[Headband | None, Headband, Mask]:
    """The take's own headband, the one to use, and the times at which the trackers' noise can be learnt."""
    if len(rig.head_trackers) == 1:
        return None, Headband.one_body(), np.ones(len(tracks.time_s), bool)
    try:
        learnt = learn_headband(tracks)
    except SixdofError as error:
        raise SixdofError(f"{log.path}: {error}") from None
    shape = session_shape(learnt is not None)
    if learnt:
        own, steady = learnt
        return own, reconcile(own, shape) if shape else own, steady
    if shape and shape.headband.oriented and tracks.oriented:
        return None, shape.headband, times_in_shape(tracks, shape.headband)
    for name, role in rig.head_roles.items():
        log.require(name, role)
    raise SixdofError(
        f"{log.path}: the three head trackers are never tracked together, here or in another take of the "
        "session, so the headband's shape is unknown; record a take with each of them on and in view."
    )


def _tracker_notes(tracks: Tracks, fused: Fused, names: Sequence[str], oriented: bool) -> Iterator[str]:
    if len(names) == 1 or not oriented:
        return
    viewers = tracks.in_view.sum(axis=0)
    for name, in_view, at_fault in zip(names, tracks.in_view, fused.at_fault, strict=True):
        if not in_view.any():
            yield f"tracker {name!r} has no usable reading, so the headband's shape is that of another take"
        starts, stops = runs(in_view & (viewers == 1))
        if len(stops) and stops[-1] == len(viewers):
            alone_s = (stops[-1] - starts[-1]) * tracks.spacing_s
            if alone_s > PROVEN_S:
                yield f"only {name!r} was in view for the last {alone_s:.0f} s, so a drift would not show"
        outvoted = at_fault & (viewers == len(names))
        starts, stops = runs(outvoted)
        lasting = (stops - starts) * tracks.spacing_s >= _NOTED_FAULT_S
        if lasting.any():
            yield (
                f"tracker {name!r} disagreed with the others and was outvoted for "
                f"{outvoted.sum() * tracks.spacing_s:.1f} s, "
                f"from {starts[lasting][0] * tracks.spacing_s:.1f} s; "
                "check that it is in view and has not slipped"
            )
