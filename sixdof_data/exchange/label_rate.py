"""A recording's labels at another frame rate."""

import numpy as np

from sixdof_data.core.arrays import Floats, Ints
from sixdof_data.core.geometry import Transform, spherical
from sixdof_data.labels.label_array import LABEL_TYPE, Labels, active_frames, in_order, make_labels, sources_m
from sixdof_data.rig.readings import Readings
from sixdof_data.tracking.resampling import pose_at

# Poses are interpolated as if they came at this rate, so that a slow rate's spacing is not taken for a gap.
_GAPLESS_FPS = 20
# An event ends this much late. A new centre on the edge of two old frames is then active if either is.
_EDGE_FRAMES = 0.001


def at_rate(labels: Labels, pose: Floats, fps: int, new_fps: int) -> Labels:
    """Head-relative labels at `new_fps`, from those at `fps` and the head's (frames, 7) poses.

    Each source is placed in the room, where it moves more smoothly than round the head. That place is
    interpolated, and seen from the head at the new frames' centres.
    """
    if fps == new_fps or not len(labels):
        return labels
    labels = labels[np.lexsort((labels["frame"], labels["track"], labels["class"]))]
    source_room_m = Transform.from_array(pose)[labels["frame"]].apply(sources_m(labels))

    old_centre_s = (np.arange(len(pose)) + 0.5) / fps
    new_frame_count = len(pose) * new_fps // fps
    new_centre_s = (np.arange(new_frame_count) + 0.5) / new_fps
    new_centre_s = new_centre_s.clip(old_centre_s[0], old_centre_s[-1])
    head = Readings(old_centre_s * fps / _GAPLESS_FPS, pose)
    T_head_room = Transform.from_array(pose_at(head, new_centre_s * fps / _GAPLESS_FPS)).inverse()

    parts = [np.empty(0, LABEL_TYPE)]
    for rows in _rows_of_each_event(labels):
        first = labels[rows[0]]
        old_frames = labels["frame"][rows]
        span_s = np.array([[old_frames[0], old_frames[-1] + 1 + _EDGE_FRAMES]]) / fps
        frames = active_frames(span_s, new_fps, new_frame_count)
        place_room_m = _along_path(old_centre_s[old_frames], source_room_m[rows], new_centre_s[frames])
        azimuth_deg, elevation_deg, distance_m = spherical(T_head_room[frames].apply(place_room_m)).T
        if np.isnan(first["distance_m"]):
            distance_m[:] = np.nan  # an unknown distance stays unknown
        parts.append(
            make_labels(frames, first["class"], first["track"], azimuth_deg, elevation_deg, distance_m)
        )
    return _without_repeats(in_order(np.concatenate(parts)))


def _along_path(time_s: Floats, place_m: Floats, new_time_s: Floats) -> Floats:
    """(new times, 3) places between the (times, 3) given ones. Past an end, a source walks straight on."""
    if len(time_s) == 1:
        return np.repeat(place_m, len(new_time_s), axis=0)
    before = (np.searchsorted(time_s, new_time_s) - 1).clip(0, len(time_s) - 2)
    share = (new_time_s - time_s[before]) / (time_s[before + 1] - time_s[before])
    result: Floats = place_m[before] + share[:, None] * (place_m[before + 1] - place_m[before])
    return result


def _rows_of_each_event(labels: Labels) -> list[Ints]:
    """Each unbroken run of frames of one class and track, in labels sorted by class, track and frame."""
    skips_a_frame = np.diff(labels["frame"]) != 1
    changes_source = (np.diff(labels["class"]) != 0) | (np.diff(labels["track"]) != 0)
    starts = np.flatnonzero(skips_a_frame | changes_source) + 1
    return list(np.split(np.arange(len(labels)), starts))


def _without_repeats(labels: Labels) -> Labels:
    """Two events of one track may fall in the same new frame. The first is kept."""
    _, first_rows = np.unique(labels[["frame", "class", "track"]], return_index=True)
    return labels[first_rows]
