"""Labelling one take: every frame's labels, and which frames can be trusted."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from sixdof_data.core.arrays import Floats, Ints, Mask
from sixdof_data.core.errors import SixdofError
from sixdof_data.core.geometry import spherical
from sixdof_data.labels.activity import read_activity, sounding_s
from sixdof_data.labels.cutting import cut_out, cuts_of
from sixdof_data.labels.label_array import Labels, active_frames, make_labels
from sixdof_data.labels.session_headband import find_session_shape
from sixdof_data.labels.source_places import locate_sources
from sixdof_data.labels.uncertainty import DEFAULT_LIMIT_DEG, Sightings, assess
from sixdof_data.takes.clock import Clock
from sixdof_data.takes.cuts import Cut
from sixdof_data.takes.folders import RawTake, find_file
from sixdof_data.takes.tracker_log import open_tracker_log
from sixdof_data.tracking.head import HeadTrack, track_head
from sixdof_schemas.raw import TRACKERS_FILE

MAX_DISTANCE_M = 100  # no room is larger, so more means centimetres or millimetres
MAX_LABELS = 20_000_000  # of one take: 12 hours of 23 sounds at once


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
    uncertainty_deg: Floats  # (labels,)
    room_centre_m: Floats
    clips: list[ClipUse]
    kept: Mask
    cuts: list[Cut]  # each begins and ends between two frames
    notes: list[str]
    # By track, each moving source that sounds: (frames, 3), sounding or not; NaN where it is not tracked.
    moving_room_m: Mapping[int, Floats] = field(default_factory=dict)

    def loudspeaker_m(self, track: int, time_s: Floats) -> Floats:
        """(..., 3) in the room, at seconds into the audio; NaN where it is unknown.

        A moving source is where it is then. A loudspeaker is where it next sounds, or last did.
        """
        if track in self.moving_room_m:
            centre_s = (np.arange(len(self.kept)) + 0.5) / self.fps
            return np.stack([np.interp(time_s, centre_s, x) for x in self.moving_room_m[track].T], axis=-1)
        rows = np.flatnonzero(self.active[:, 2] == track)
        if not len(rows):
            return np.full((*time_s.shape, 3), np.nan)
        result: Floats = self.source_room_m[
            rows[np.searchsorted(self.active[rows, 0], time_s * self.fps - 1).clip(max=len(rows) - 1)]
        ]
        return result

    def labels(self, first: int, stop: int) -> tuple[Labels, Labels]:
        """Head-relative and room-centred labels of these frames, counted from `first`.

        A label's direction is that of its source's position in the head frame, at the frame's centre.
        """
        rows = slice(*np.searchsorted(self.active[:, 0], [first, stop]))
        frame, class_index, track = self.active[rows].T
        source_room_m = self.source_room_m[rows]
        T_head_room = self.head.T_room_head[frame].inverse()
        source_head_m = T_head_room.apply(source_room_m)
        source_centre_m = source_room_m - self.room_centre_m
        relative = make_labels(frame - first, class_index, track, *spherical(source_head_m).T)
        absolute = make_labels(frame - first, class_index, track, *spherical(source_centre_m).T)
        return relative, absolute


def frame_times_s(take: RawTake, clock: Clock, fps: int) -> tuple[Floats, Floats]:
    """The centre and the end of each whole label frame, on the tracker clock."""
    frame = np.arange(take.audio.samples * fps // take.audio.sample_rate)
    return clock.to_tracker_s((frame + 0.5) / fps), clock.to_tracker_s((frame + 1) / fps)


def label_take(
    take: RawTake, fps: int, scratch: Path | None = None, max_uncertainty_deg: float = DEFAULT_LIMIT_DEG
) -> LabelledTake:
    """Find what sounds in each frame, where the head and each source are then, and what must be cut."""
    rig = take.session.rig
    frames = take.audio.samples * fps // take.audio.sample_rate
    if not frames:
        raise SixdofError(
            f"{take.audio.path} is shorter than one label frame; repeat the take, or reject it."
        )
    path = find_file(take.folder, TRACKERS_FILE)
    with open_tracker_log(path, [*rig.head_trackers, *rig.source_trackers], rig, scratch, take.clock) as log:
        active, clips, notes = _activity(take, log.clock, fps, frames)
        frame, _, track = active.T
        centre_s, end_s = frame_times_s(take, log.clock, fps)
        head = track_head(log, rig, centre_s, end_s, partial(find_session_shape, take.session, take.folder))
        clock_uncertainty_s = log.clock.uncertainty_s((np.arange(frames) + 0.5) / fps)
        places = locate_sources(log, rig, head, active, centre_s, clock_uncertainty_s)
    source_room_m = places.room_m
    if np.any(np.abs(source_room_m - head.T_room_head.position_m[frame]) > MAX_DISTANCE_M):
        raise SixdofError(
            f"{path}: a loudspeaker or source is over {MAX_DISTANCE_M} m from the head; "
            "give positions in metres, here and in session.toml."
        )
    source_head_m = head.T_room_head[frame].inverse().apply(source_room_m)
    sightings = Sightings(frame, track, source_head_m, places.uncertainty_m)
    uncertainty_deg, uncertain = assess(
        head, clock_uncertainty_s, sightings, rig.sources, fps, max_uncertainty_deg
    )
    kept, cuts = cut_out(take.excluded + log.clock.cuts + cuts_of(head.unknown, fps) + uncertain, frames, fps)
    return LabelledTake(
        fps,
        head,
        active,
        source_room_m,
        uncertainty_deg,
        rig.room_centre_m,
        clips,
        kept,
        cuts,
        [*head.notes, *places.notes, *notes],
        places.moving_room_m,
    )


def _activity(take: RawTake, clock: Clock, fps: int, frames: int) -> tuple[Ints, list[ClipUse], list[str]]:
    """(labels, 3) sorted rows of frame, class and track; the frames in which each clip sounds; and notes."""
    session = take.session
    classes = len(session.settings.classes)
    tracks = len(session.rig.sources)
    keys = [np.empty(0, int)]  # each label as one number, so that overlapping events merge
    uses = []
    silent = set()
    count = 0
    for event in take.events:
        try:
            clip = read_activity(session.folder / event.clip) if event.clip else None
        except SixdofError as error:
            raise SixdofError(f"{find_file(take.folder, event.file)}, line {event.line}: {error}") from None
        spans_s = sounding_s(event, clip, clock) + event.latency_s(session.rig.playback_latency_s)
        sounding = active_frames(spans_s, fps, frames)
        keys.append((sounding * classes + event.class_index) * tracks + event.track)
        count += len(sounding)
        if count > MAX_LABELS:
            path = find_file(take.folder, event.file)
            raise SixdofError(f"{path} gives over {MAX_LABELS:,} labels; divide the take.")
        if event.clip and clip:
            uses.append(ClipUse(event.clip, session.folder / event.clip, clip.identity, sounding))
            if not len(clip.audible_s):
                silent.add(event.clip)
    active = np.column_stack(np.unravel_index(np.unique(np.concatenate(keys)), (frames, classes, tracks)))
    return active, uses, [f"the clip {clip} is silent, so it has no labels" for clip in sorted(silent)]
