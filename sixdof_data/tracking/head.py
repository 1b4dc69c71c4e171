"""The head's pose and motion in every label frame of a take, and the frames that cannot be trusted."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from sixdof_data.takes.session import RawSession
from sixdof_data.takes.trackers import Readings, TrackerLog
from sixdof_data.tracking.consensus import vote
from sixdof_data.tracking.faults import Holds, drop_repeats, find_holds, remove_spikes
from sixdof_data.tracking.headband import Headband, learn_headband
from sixdof_data.tracking.motion import HISTORY_S, estimate_motion
from sixdof_data.tracking.resampling import MAX_GAP_S, smooth
from sixdof_schemas.arrays import Floats, Mask, distance_to_nearest, norm, runs, runs_touching, within
from sixdof_schemas.errors import SixdofError
from sixdof_schemas.geometry import Transform, rotate, stated_head

_MARGIN_S = 10.0  # a dispute is judged by how it begins and ends, so a chunk sees well past its own frames
_READINGS_A_CHUNK = 40_000
_SETTLING_S = 0.3  # how far a bad reading reaches through the filters
_DRIFT_BEFORE_SNAP_S = 2.0  # a hidden tracker coasts for this long, still valid, and then snaps back


@dataclass(frozen=True, slots=True, eq=False)
class HeadTrack:
    """One row a label frame."""

    T_room_head: Transform
    motion: Floats
    imu: Floats
    doubts: dict[str, Mask]  # by reason
    headband: Headband
    notes: list[str]


def head_from_body(session: RawSession) -> Transform:
    """T_body_head: the rig's stated rotation and offset, then the calibration's."""
    rig, calibration = session.settings.rig, session.calibration
    return stated_head(rig) @ Transform.from_euler(calibration.offset_m, calibration.rotation_deg)


def track_head(log: TrackerLog, session: RawSession, centre_s: Floats, end_s: Floats) -> HeadTrack:
    """`centre_s` and `end_s` are the label frames' centres and ends on the tracker clock."""
    head = session.settings.rig.head
    for name, role in zip(head.trackers, ["head"] if head.tracker else ["top", "left", "right"], strict=True):
        log.require(name, role)
    shown_s = centre_s + session.calibration.tracker_latency_s  # the stamps that show the frames' centres
    source = _Source(log, head.trackers, shown_s)
    holds = [find_holds(source.read(name, *span_s) for span_s in source.spans_s()) for name in source.names]
    headband = _fit_headband(source, holds)
    T_body_head = head_from_body(session)

    pose, motion, imu = (np.empty((len(shown_s), width)) for width in (7, 6, 6))
    evidence = _Evidence(shown_s, len(source.names) if headband.oriented else 1)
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
    doubts = {
        "the headband slipped on itself": shown_s > (np.inf if headband.slip_s is None else headband.slip_s),
        "the head's tracking jumped": evidence.after_jumps(),
        "the head trackers disagree": runs_touching(lost, evidence.rejected.any(axis=0) & lost),
        "the only head tracker in view was faulty": evidence.alone_and_faulty(),
        "head tracking froze": runs_touching(lost, frozen & lost),
        "head tracking lost": lost,
    }
    T_room_head = Transform.from_array(pose) @ T_body_head
    notes = [*headband.notes, *evidence.notes(source.names), *_posture_notes(T_room_head[~lost], holds)]
    return HeadTrack(T_room_head, motion, imu, doubts, headband, notes)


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


class _Evidence:
    """What the vote found, by frame, so that faults longer than a chunk are judged as a whole."""

    def __init__(self, shown_s: Floats, sources: int) -> None:
        self._shown_s = shown_s
        self._frame_s = float(np.median(np.diff(shown_s))) if len(shown_s) > 1 else 1.0
        self.alone, self.rejected, self._jumped = np.zeros((3, sources, len(shown_s)), bool)
        self._common_jumps: list[tuple[float, Floats]] = []

    def weigh(self, frames: slice, trackers: Sequence[Readings], headband: Headband) -> Readings:
        """Record the verdicts on these frames, and return the body poses that were believed."""
        cleaned = [remove_spikes(readings) for readings in trackers]
        jumps_s = [readings.time_s[jumps] for readings, jumps, _ in cleaned]
        verdicts = vote([readings for readings, _, _ in cleaned], headband, jumps_s)
        reach_s = max(self._frame_s, MAX_GAP_S) / 2

        def near(marks_s: Floats) -> Mask:
            return distance_to_nearest(self._shown_s[frames], marks_s) <= reach_s

        for source, verdict in enumerate(verdicts):
            time_s = verdict.body.time_s
            self.rejected[source, frames] = near(time_s[~verdict.accepted])
            if len(verdicts) > 1:
                self.alone[source, frames] = near(time_s[verdict.alone])
                self._jumped[source, frames] = near(jumps_s[source])
            # A jump that the vote let through on both sides moved the whole head, or the room.
            agreed = verdict.accepted & (~verdict.alone | (len(verdicts) == 1))
            for at_s, size_m in zip(jumps_s[source], cleaned[source][2], strict=True):
                after = int(np.searchsorted(time_s, at_s))
                ours = frames.start <= max(np.searchsorted(self._shown_s, at_s) - 1, 0) < frames.stop
                seen = any(abs(at_s - other_s) < MAX_GAP_S for other_s, _ in self._common_jumps[-50:])
                if ours and not seen and 0 < after < len(time_s) and agreed[after - 1 : after + 1].all():
                    self._common_jumps.append((float(at_s), size_m))
        return Readings.merge([verdict.body[verdict.accepted] for verdict in verdicts])

    def alone_and_faulty(self) -> Mask:
        """A tracker on its own is believed only if it was right before, right after, and steady between."""
        reach = 1 + round(_SETTLING_S / self._frame_s)
        faulty = np.zeros(len(self._shown_s), bool)
        for alone, rejected, jumped in zip(self.alone, self.rejected, self._jumped, strict=True):
            faulty |= runs_touching(alone, rejected | jumped, reach)
        return distance_to_nearest(self._shown_s, self._shown_s[faulty]) <= _SETTLING_S

    def after_jumps(self) -> Mask:
        """Frames that a jump of the whole head puts in other coordinates than the rest of the take."""
        jumps = [
            jump
            for jump in sorted(self._common_jumps, key=lambda jump: jump[0])
            if self._shown_s[0] - _SETTLING_S < jump[0] < self._shown_s[-1] + _SETTLING_S
        ]
        if not jumps:
            return np.zeros(len(self._shown_s), bool)
        at_s, sizes_m = np.array([at_s for at_s, _ in jumps]), np.array([size_m for _, size_m in jumps])
        piece = np.searchsorted(at_s, self._shown_s)
        frames = np.bincount(piece, minlength=len(jumps) + 1)
        home = int(frames.argmax())
        shift_m = np.cumsum([np.zeros(6), *sizes_m], axis=0)
        at_home = norm(shift_m - shift_m[home]) < 0.3 * norm(sizes_m).min()
        if not at_home[0] and frames[at_home].sum() < 0.9 * len(piece):
            at_home[:] = False  # nothing says which side is right
        undone = at_home[0] and at_home[-1]
        lead_s = _SETTLING_S if undone else _DRIFT_BEFORE_SNAP_S
        result: Mask = ~at_home[piece] | within(
            self._shown_s, np.column_stack([at_s - lead_s, at_s + _SETTLING_S])
        )
        return result

    def notes(self, names: Sequence[str]) -> Iterator[str]:
        for name, rejected in zip(names, self.rejected, strict=False):
            starts, stops = runs(rejected)
            lasting = (stops - starts) * self._frame_s >= 1
            if len(self.rejected) > 1 and lasting.any():
                yield (
                    f"tracker {name!r} disagreed with the others and was ignored for "
                    f"{rejected.sum() * self._frame_s:.1f} s, "
                    f"from {starts[lasting][0] * self._frame_s:.1f} s; "
                    "check that it is in view and has not slipped"
                )


def _posture_notes(T_room_head: Transform, holds: Sequence[Holds]) -> Iterator[str]:
    if not len(T_room_head.position_m):
        return
    if np.mean(rotate(T_room_head.quat_xyzw, np.array([0.0, 0, 1]))[:, 2] < 0.5) > 0.9:
        yield "the head is always tilted by over 60 degrees; check axes and [rig.head] in session.toml"
    if all(len(hold.still_s) for hold in holds) and np.ptp(T_room_head.as_array(), axis=0).max() < 1e-6:
        yield "the head never moves; if a person wore the rig, tracking had frozen and the labels are wrong"
