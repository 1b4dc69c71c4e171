"""DCASE label files: the one writer, and the one reader of every dialect.

Reading has three steps: `label_files` gives a file's numbers, `dialects` says what they are, and `interpret`
makes labels of them.
"""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from sixdof_data.core.arrays import Floats, Mask
from sixdof_data.core.errors import SixdofError
from sixdof_data.core.geometry import spherical
from sixdof_data.core.paths import PathLike
from sixdof_data.labels.class_order import distinct_class_names, read_class_names, unknown_order_error
from sixdof_data.labels.dialects import DIALECTS, MAX_ELEVATION_DEG, NEAREST_CM, choose_dialects
from sixdof_data.labels.label_array import LABEL_TYPE, Labels, active_frames, make_labels
from sixdof_data.labels.label_files import LabelFile, read_label_file
from sixdof_schemas.names import folded

MAX_FRAME = 100_000_000
MAX_CLASSES = 10_000
_LONGEST_EVENT_S = 12 * 3600
_METRES_IN = {"cm": 0.01, "m": 1.0, "": np.nan}


def dcase_csv(labels: Labels) -> bytes:
    """No header; integer frame, class, track, azimuth, elevation, and distance in cm (0 if unknown)."""
    columns = [labels[name] for name in ("frame", "class", "track", "azimuth_deg", "elevation_deg")]
    distance_cm = np.nan_to_num(labels["distance_m"]) * 100
    values = np.rint(np.column_stack([*columns, distance_cm])).astype(int)
    template = b"%d,%d,%d,%d,%d,%d\n" * len(labels)
    return template % tuple(values.ravel().tolist())


def read_dcase(
    path: PathLike, dialect: str | None = None, fps: int = 10, classes: Sequence[str] = ()
) -> Labels:
    """One file's labels.

    `fps` and `classes` only matter for `events`, whose class names are numbered in the order of `classes`,
    or else of a classes.txt beside the file.
    """
    file = read_label_file(Path(path))
    order = distinct_class_names(classes, "classes")
    if file.names and not order:
        order = read_class_names(file.path.parent)
        if not order:
            raise unknown_order_error(file.path)
    return labels_of([file], dialect, fps, order)[0]


def labels_of(
    files: Sequence[LabelFile],
    dialect: str | None,
    fps: int,
    classes: Sequence[str],
    option: str = "--dialect",
) -> list[Labels]:
    """Each file's labels. Files of one width share a dialect; `option` is how the user would state it."""
    dialects = choose_dialects(files, dialect, option)
    return [interpret(file, own, fps, classes) for file, own in zip(files, dialects, strict=True)]


def interpret(file: LabelFile, dialect: str, fps: int, classes: Sequence[str]) -> Labels:
    if not len(file.values):
        return np.empty(0, LABEL_TYPE)
    _require_titles_in_order(file, dialect)
    values = file.values
    layout, _, unit = dialect.partition("-")
    if layout == "events":
        values = _event_frames(file, fps, classes)
        unit = "m"
    elif layout == "trackless":
        values = np.insert(values, 2, 0, axis=1)

    if layout == "xyz":
        azimuth_deg, elevation_deg, _ = spherical(values[:, 3:6]).T
        has_direction = np.any(values[:, 3:6], axis=1)
    else:
        azimuth_deg, elevation_deg = values[:, 3:5].T
        has_direction = np.abs(elevation_deg) <= MAX_ELEVATION_DEG
    if unit == "cm":
        _require_centimetres(file.path, values[:, -1])
    _require_whole_labels(file.path, values, has_direction)

    distance_m = np.where(values[:, -1] == 0, np.nan, values[:, -1] * _METRES_IN[unit])
    azimuth_deg = np.where(np.abs(azimuth_deg) > 180, (azimuth_deg + 180) % 360 - 180, azimuth_deg)
    frame, class_index, track = values[:, :3].T
    return make_labels(frame, class_index, track, azimuth_deg, elevation_deg, distance_m)


def _require_titles_in_order(file: LabelFile, dialect: str) -> None:
    for title, meant in zip(file.header, DIALECTS[dialect].split(","), strict=False):
        word = re.search("frame|class|azi|ele|dist", title)
        if word and word[0] not in meant:
            raise SixdofError(
                f"{file.path} has {title} where {meant} belongs; order its columns as {DIALECTS[dialect]}."
            )


def _require_centimetres(path: Path, distance_cm: Floats) -> None:
    """A small fraction is a distance in metres, or 1392 written as 1.392."""
    suspect = (distance_cm > 0) & (distance_cm < NEAREST_CM) & (distance_cm % 1 > 0)
    if suspect.any():
        row = suspect.argmax()
        raise SixdofError(
            f"{path}, label {row + 1}: {distance_cm[row]:g} is no distance in cm; "
            "use one unit throughout, and no thousands separator."
        )


def _require_whole_labels(path: Path, values: Floats, has_direction: Mask) -> None:
    indices = values[:, :3]
    in_range = (indices >= 0) & (indices < [MAX_FRAME, MAX_CLASSES, MAX_FRAME])
    valid = (in_range & (indices == np.rint(indices))).all(axis=1) & has_direction
    if not valid.all():
        row = valid.argmin()
        shown = ",".join(f"{value:g}" for value in values[row])
        raise SixdofError(
            f"{path}, label {row + 1}: {shown} needs a frame, a class (under {MAX_CLASSES:,}) and a track "
            "counted from 0, and a direction; correct it."
        )


def _event_frames(file: LabelFile, fps: int, classes: Sequence[str]) -> Floats:
    """DCASE 2019's list of events, as rows of `polar-m`. Events that overlap take different tracks."""
    class_indices = _class_indices(file, classes)
    last_frames: list[int] = []  # of the latest event on each track
    rows = []
    for event in np.argsort(file.values[:, 1], kind="stable"):
        _, start_s, end_s, elevation_deg, azimuth_deg, distance_m = file.values[event]
        frames = np.empty(0, int)
        if 0 <= start_s < end_s < start_s + _LONGEST_EVENT_S:
            frames = active_frames(np.array([[start_s, end_s]]), fps, MAX_FRAME)
        if not len(frames):
            raise SixdofError(
                f"{file.path}, event {event + 1} runs from {start_s:g} to {end_s:g}; "
                "give its start and its later end in seconds."
            )
        free_tracks = [track for track, last in enumerate(last_frames) if last < frames[0]]
        if free_tracks:
            track = free_tracks[0]
            last_frames[track] = frames[-1]
        else:
            track = len(last_frames)
            last_frames.append(frames[-1])
        constant = [class_indices[event], track, azimuth_deg, elevation_deg, distance_m]
        rows.append(np.column_stack([frames, np.tile(constant, (len(frames), 1))]))
    return np.concatenate(rows)


def _class_indices(file: LabelFile, classes: Sequence[str]) -> Floats:
    if not file.names:
        return file.values[:, 0]
    index_of = {folded(name): index for index, name in enumerate(classes)}
    for event, name in enumerate(file.names, 1):
        if folded(name) not in index_of:
            raise SixdofError(
                f"{file.path}, event {event}: {name!r} is not among the classes {', '.join(classes)}; "
                "correct it, or add it to them."
            )
    return np.array([index_of[folded(name)] for name in file.names], float)
