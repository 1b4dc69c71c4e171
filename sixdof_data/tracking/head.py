"""The head's pose and motion in every label frame of a take, and the frames that cannot be trusted."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from sixdof_data.core.arrays import (
    Floats,
    Mask,
    runs_touching,
    within,
)
from sixdof_data.core.errors import SixdofError
from sixdof_data.core.geometry import Transform, rotate
from sixdof_data.rig.readings import Readings
from sixdof_data.rig.resolved import ResolvedRig
from sixdof_data.takes.tracker_log import TrackerLog
from sixdof_data.tracking.evidence import PROVEN_S, Evidence
from sixdof_data.tracking.headband import Headband, learn_headband
from sixdof_data.tracking.motion import HISTORY_S, estimate_motion
from sixdof_data.tracking.resampling import smooth
from sixdof_data.tracking.screening import Holds, drop_repeats, find_holds
from sixdof_schemas.cuts import CutCause

_MARGIN_S = 10.0  # a dispute is judged by how it begins and ends, so a chunk sees well past its own frames
_READINGS_A_CHUNK = 40_000


@dataclass(frozen=True, slots=True, eq=False)
class HeadTrack:
    """One row a label frame."""

    T_room_head: Transform
    motion: Floats
    imu: Floats
    untrusted: dict[CutCause, Mask]
    headband: Headband
    notes: list[str]


def track_head(log: TrackerLog, rig: ResolvedRig, centre_s: Floats, end_s: Floats) -> HeadTrack:
    """`centre_s` and `end_s` are the label frames' centres and ends on the tracker clock."""
    for name, role in rig.head_roles.items():
        log.require(name, role)
    shown_s = centre_s + rig.tracker_latency_s  # the stamps that show the frames' centres
    source = _Source(log, rig.head_trackers, shown_s)
    holds = [find_holds(source.read(name, *span_s) for span_s in source.spans_s()) for name in source.names]
    headband = _fit_headband(source, holds)
    T_body_head = rig.T_body_head

    pose, motion, imu = (np.empty((len(shown_s), width)) for width in (7, 6, 6))
    evidence = Evidence(shown_s, len(source.names) if headband.oriented else 1)
    for frames in source.chunks():
        first_s, last_s = shown_s[frames][[0, -1]]
        trackers = source.read_all(first_s - _MARGIN_S, last_s + _MARGIN_S, headband.oriented)
        believed = evidence.weigh(frames, drop_repeats(trackers, holds, headband.oriented), headband)
        pose[frames] = smooth(believed.between(first_s - 2, last_s + 2), shown_s[frames])
        arrived_s = end_s[frames]
        recent = [readings.between(arrived_s[0] - HISTORY_S, arrived_s[-1] + 1) for readings in trackers]
        estimate = estimate_motion(
            recent, headband, T_body_head, np.minimum(shown_s[frames], arrived_s), arrived_s
        )
        motion[frames], imu[frames] = estimate.velocity, estimate.imu

    lost = np.isnan(pose[:, 0]) | np.isnan(motion[:, 0])
    frozen = within(shown_s, np.concatenate([hold.frozen_s for hold in holds]))
    slip_s = np.inf if headband.slip_s is None else headband.slip_s
    untrusted = {
        CutCause.HEADBAND_SLIPPED: shown_s > (slip_s if slip_s > shown_s[0] + PROVEN_S else -np.inf),
        CutCause.TRACKING_JUMPED: evidence.after_jumps(),
        CutCause.TRACKERS_DISAGREE: runs_touching(lost, evidence.rejected.any(axis=0) & lost),
        CutCause.LONE_TRACKER_FAULTY: evidence.alone_and_faulty(lost),
        CutCause.TRACKING_FROZE: runs_touching(lost, frozen & lost),
        CutCause.TRACKING_LOST: lost,
    }
    T_room_head = Transform.from_array(pose) @ T_body_head
    notes = [*headband.notes, *evidence.notes(source.names), *_posture_notes(T_room_head[~lost], holds)]
    return HeadTrack(T_room_head, motion, imu, untrusted, headband, notes)


class _Source:
    """The head trackers' readings, a bounded number at a time."""

    def __init__(self, log: TrackerLog, names: Sequence[str], shown_s: Floats) -> None:
        if log.last_s < shown_s[0] or log.first_s > shown_s[-1]:
            raise SixdofError(
                f"{log.path}: its times ({log.first_s:.1f} to {log.last_s:.1f} s) miss the audio's "
                f"({shown_s[0]:.1f} to {shown_s[-1]:.1f} s); give time_s in seconds, from the first audio "
                "sample or on the clock of clock.csv."
            )
        self.log, self.names, self.shown_s = log, list(names), shown_s
        self.duration_s = float(shown_s[-1] - shown_s[0])
        readings = max(log.count[name] for name in names)
        self._edges = np.linspace(
            0, len(shown_s), min(2 + readings // _READINGS_A_CHUNK, len(shown_s) + 1), dtype=int
        )

    def chunks(self) -> Iterator[slice]:
        return map(slice, self._edges[:-1], self._edges[1:])

    def spans_s(self) -> Iterator[tuple[float, float]]:
        edges_s = [
            self.shown_s[0] - HISTORY_S,
            *self.shown_s[self._edges[1:-1]],
            self.shown_s[-1] + HISTORY_S,
        ]
        return pairwise(edges_s)

    def read(self, name: str, start_s: float, end_s: float) -> Readings:
        return self.log.between(name, start_s, end_s)

    def read_all(self, start_s: float, end_s: float, oriented: bool) -> list[Readings]:
        trackers = [self.read(name, start_s, end_s) for name in self.names]
        for index, readings in enumerate(trackers):
            if not oriented:
                readings.pose[:, 3:] = 0, 0, 0, 1
            elif np.isnan(readings.pose[:, 6]).any():
                trackers[index] = readings[np.isfinite(readings.pose[:, 6])]
        return trackers


def _fit_headband(source: _Source, holds: Sequence[Holds]) -> Headband:
    log = source.log
    oriented = all(log.oriented[name] > log.count[name] / 2 for name in source.names)
    if len(source.names) == 1:
        if not oriented:
            raise SixdofError(
                f"{log.path}: a one-body head needs its orientation; add the columns qx, qy, qz, qw."
            )
        return Headband.one_body()
    chunks = (
        drop_repeats(source.read_all(*span_s, oriented), holds, oriented) for span_s in source.spans_s()
    )
    try:
        return learn_headband(chunks, float(np.clip(source.duration_s / 6000, 0.02, 0.5)), oriented)
    except SixdofError as error:
        raise SixdofError(f"{log.path}: {error}") from None


def _posture_notes(T_room_head: Transform, holds: Sequence[Holds]) -> Iterator[str]:
    if not len(T_room_head.position_m):
        return
    if np.mean(rotate(T_room_head.quat_xyzw, np.array([0.0, 0, 1]))[:, 2] < 0.5) > 0.9:
        yield "the head is always tilted by over 60 degrees; check axes and [rig.head] in session.toml"
    if all(len(hold.still_s) for hold in holds) and np.ptp(T_room_head.as_array(), axis=0).max() < 1e-6:
        yield "the head never moves; if a person wore the rig, tracking had frozen and the labels are wrong"
