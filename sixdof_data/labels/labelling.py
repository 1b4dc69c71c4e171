"""Labelling one take: every frame's labels, and which frames can be trusted."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sixdof_data.core.arrays import Floats, Ints, Mask, fill, runs
from sixdof_data.core.errors import SixdofError
from sixdof_data.core.geometry import built_vector, spherical
from sixdof_data.labels.activity import read_activity, sounding_s
from sixdof_data.labels.label_array import Labels, active_frames, make_labels
from sixdof_data.takes.folders import RawTake, find_file
from sixdof_data.takes.tracker_log import open_tracker_log
from sixdof_data.tracking.head import HeadTrack, track_head
from sixdof_data.tracking.loudspeakers import locate_loudspeaker
from sixdof_schemas.raw import PLAYBACK_FILE, TRACKERS_FILE

MIN_ISLAND_S = 0.5
MAX_DISTANCE_M = 100
MAX_LABELS = 20_000_000


@dataclass(frozen=True, slots=True, eq=False)
class ClipUse:
    clip: str
    path: Path
    identity: str
    frames: Ints


@dataclass(frozen=True, slots=True, eq=False)
class LabelledTake:
    """Frames count from the take's start. Nothing in a frame under `cuts` may be used."""

    fps: int
    head: HeadTrack
    active: Ints  # (labels, 3): frame, class, track; sorted
    source_room_m: Floats  # (labels, 3)
    room_centre_m: Floats
    clips: list[ClipUse]
    kept: Mask
    cuts: list[tuple[int, int, str]]  # first frame, stop frame, reason
    notes: list[str]

    def loudspeaker_m(self, track: int, time_s: Floats) -> Floats:
        """Where it stands when it next sounds, or last did."""
        rows = np.flatnonzero(self.active[:, 2] == track)
        if not len(rows):
            return np.full((len(time_s), 3), np.nan)
        result: Floats = self.source_room_m[
            rows[np.searchsorted(self.active[rows, 0], time_s * self.fps - 1).clip(max=len(rows) - 1)]
        ]
        return result

    def labels(self, first: int, stop: int) -> tuple[Labels, Labels]:
        """Head-relative and room-centred labels of these frames, counted from `first`."""
        rows = slice(*np.searchsorted(self.active[:, 0], [first, stop]))
        active, source_room_m = self.active[rows], self.source_room_m[rows]
        source_head_m = self.head.T_room_head[active[:, 0]].inverse().apply(source_room_m)
        relative, absolute = (
            make_labels(*(active - [first, 0, 0]).T, *spherical(source_m).T)
            for source_m in (source_head_m, source_room_m - self.room_centre_m)
        )
        return relative, absolute


def label_take(take: RawTake, fps: int, scratch: Path | None = None) -> LabelledTake:
    rig = take.session.settings.rig
    frames = take.audio.samples * fps // take.audio.sample_rate
    if not frames:
        raise SixdofError(
            f"{take.audio.path} is shorter than one label frame; repeat the take, or reject it."
        )
    active, clips, notes = _activity(take, fps, frames)
    centre_s, end_s = (take.clock.to_tracker_s((np.arange(frames) + part) / fps) for part in (0.5, 1))
    doubts: dict[str, Mask] = {}
    for doubt in take.clock.doubts:
        span = slice(max(int(doubt.start_s * fps), 0), max(int(np.ceil(doubt.end_s * fps)), 0))
        doubts.setdefault(doubt.reason, np.zeros(frames, bool))[span] = True

    path = find_file(take.folder, TRACKERS_FILE)
    source_room_m = np.empty((len(active), 3))
    with open_tracker_log(
        path,
        [*rig.head.trackers, *rig.loudspeaker_trackers],
        rig.axes,
        take.session.calibration.distortion,
        scratch,
    ) as log:
        head = track_head(log, take.session, centre_s, end_s)
        doubts |= head.doubts
        for track, name in enumerate(rig.loudspeakers):
            rows = np.flatnonzero(active[:, 2] == track)
            if len(rows):
                source_room_m[rows] = locate_loudspeaker(log, rig, name, centre_s[active[rows, 0]])
                unknown = doubts[f"loudspeaker {name} was moved, or its tracker strayed"] = np.zeros(
                    frames, bool
                )
                unknown[active[rows, 0][np.isnan(source_room_m[rows, 0])]] = True
    if np.any(np.abs(source_room_m - head.T_room_head.position_m[active[:, 0]]) > MAX_DISTANCE_M):
        raise SixdofError(
            f"{path}: a loudspeaker is over {MAX_DISTANCE_M} m from the head; "
            "give positions in metres, here and in session.toml."
        )
    kept, cuts = cut_out(doubts, frames, fps)
    centre_m = built_vector(rig.room_centre, rig.axes)
    return LabelledTake(fps, head, active, source_room_m, centre_m, clips, kept, cuts, [*head.notes, *notes])


def _activity(take: RawTake, fps: int, frames: int) -> tuple[Ints, list[ClipUse], list[str]]:
    session = take.session
    classes, tracks = len(session.settings.classes), len(session.settings.rig.loudspeakers)
    playback = find_file(take.folder, PLAYBACK_FILE)
    keys, uses, silent, count = [np.empty(0, int)], [], set(), 0
    for event in take.events:
        try:
            clip = read_activity(session.folder / event.clip) if event.clip else None
        except SixdofError as error:
            raise SixdofError(f"{playback}, line {event.line}: {error}") from None
        spans_s = sounding_s(event, clip, take.clock) + session.calibration.playback_latency_s
        sounding = active_frames(spans_s, fps, frames)
        keys.append((sounding * classes + event.class_index) * tracks + event.track)
        count += len(sounding)
        if count > MAX_LABELS:
            raise SixdofError(f"{playback} gives over {MAX_LABELS:,} labels; divide the take.")
        if event.clip and clip:
            uses.append(ClipUse(event.clip, session.folder / event.clip, clip.identity, sounding))
            if not len(clip.audible_s):
                silent.add(event.clip)
    active = np.column_stack(np.unravel_index(np.unique(np.concatenate(keys)), (frames, classes, tracks)))
    return active, uses, [f"the clip {clip} is silent, so it has no labels" for clip in sorted(silent)]


def cut_out(doubts: dict[str, Mask], frames: int, fps: int) -> tuple[Mask, list[tuple[int, int, str]]]:
    """The frames to keep, and the others by the first reason that applies."""
    kept = np.ones(frames, bool)
    cuts: list[tuple[int, int, str]] = []

    def remove(reason: str, doubtful: Mask) -> None:
        cuts.extend(
            (int(first), int(stop), reason) for first, stop in zip(*runs(doubtful & kept), strict=True)
        )
        kept[doubtful] = False

    for reason, doubtful in doubts.items():
        remove(reason, doubtful)
    if cuts:
        starts, stops = runs(kept)
        brief = stops - starts < MIN_ISLAND_S * fps
        remove("too short to use, beside a cut", fill(starts[brief], stops[brief], frames))
    return kept, sorted(cuts)
