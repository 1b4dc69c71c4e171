"""The published 6DoF SELD Dataset, with its splits and conditions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from math import isfinite, isnan
from pathlib import Path
from typing import Any

import numpy as np

from sixdof_data.build.outcome import BuildReport
from sixdof_data.build.take_outputs import TakeContent
from sixdof_data.core.arrays import Floats
from sixdof_data.core.errors import SixdofError
from sixdof_data.core.geometry import IDENTITY, LENGTHS_M, Transform, spherical, triangle_posture
from sixdof_data.core.parallel import Progress
from sixdof_data.core.paths import PathLike
from sixdof_data.core.tables import column_key, find_columns, read_top
from sixdof_data.core.wav import open_audio
from sixdof_data.exchange import published_layout as layout
from sixdof_data.exchange.importing import Imported, checked, class_names, import_items, whole_frames
from sixdof_data.exchange.published_conventions import SIGNS, Conventions, establish
from sixdof_data.exchange.published_trackers import Sample, read_tracker
from sixdof_data.labels.class_order import read_class_names
from sixdof_data.labels.cutting import cut_out, cuts_of
from sixdof_data.labels.dcase import read_dcase
from sixdof_data.labels.label_array import Labels, labels_between, make_labels, sources_m
from sixdof_data.rig.readings import Readings
from sixdof_data.tracking.headband import Headband
from sixdof_data.tracking.motion import estimate_motion
from sixdof_data.tracking.resampling import smooth
from sixdof_schemas.columns import Column
from sixdof_schemas.cuts import CutCause
from sixdof_schemas.raw import SPLITS, AxesName

_MAX_SAMPLED_RECORDINGS = 24  # our choice: enough to establish the conventions, and quick to read
_MIN_TRACKER_ROWS = 3  # fewer cannot be extended by _EXTRA_ROWS
_MIN_TRACKER_COLUMNS = 3  # x, y and z
_EXTRA_ROWS = 2  # at each end of a tracker's file, so that the first and last frames' centres are covered
_MIN_DURATION_S = 1e-3  # only prevents a division by zero
_PAPER_CLASSES = 12
_INFO_COLUMNS = (Column("name", str, required=True), Column("t60_s", float, required=True))


@dataclass(frozen=True, slots=True)
class _Files:
    """One recording's audio, its two label files, and its top, left and right trackers."""

    audio: Path
    relative: Path
    absolute: Path
    trackers: list[Path]


def import_6dof(
    source: PathLike,
    out: PathLike,
    *,
    fps: int | None = None,
    distance_unit: str | None = None,
    azimuth: str | None = None,
    tracker_rate_hz: float | None = None,
    tracker_columns: Sequence[int] | None = None,
    tracker_axes: AxesName | None = None,
    classes: Sequence[str] = (),
    prune: bool = False,
    workers: int | None = None,
    progress: Progress | None = None,
    announce: Callable[[str], None] | None = None,
) -> BuildReport:
    """What is not stated is established from the files, or asked for. `announce` gets the conclusion."""
    folder = Path(source)
    found = [files for split in SPLITS for files in _find(folder / split)]
    if not found:
        raise SixdofError(
            f"{folder} has no train/{layout.AUDIO}/room…wav; name the folder that holds train, "
            "valid and test."
        )
    samples = _spread_samples(found)
    try:
        conventions = establish(
            samples, fps, distance_unit, azimuth, tracker_rate_hz, tracker_columns, tracker_axes
        )
    except SixdofError as error:
        raise SixdofError(f"{folder}: {error}") from None
    if announce:
        announce(str(conventions))
    highest_class = max(int(sample.relative["class"].max(initial=0)) for sample in samples)
    names = class_names(classes or read_class_names(folder), max(_PAPER_CLASSES, highest_class + 1))
    stated_t60_s = _stated_t60_s(folder)
    items = [_item(files, conventions, names, stated_t60_s) for files in found]
    settings = repr((conventions, names))
    return import_items(folder, Path(out), items, conventions.fps, settings, workers, progress, prune)


def _find(split: Path) -> list[_Files]:
    """The files of each recording in a split's folder. A missing one gets its usual path."""
    trackers: dict[tuple[str, str], Path] = {}
    for path in (split / layout.TRACKERS).rglob("*.csv"):
        recording = path.stem[:-1].rstrip("_-. ")
        letter = path.stem[-1].upper()
        trackers[recording, letter] = path
    found = []
    for audio in sorted((split / layout.AUDIO).glob("[!.]*.[wW][aA][vV]")):
        stem = audio.stem
        corners = [
            trackers.get((stem, letter), split / layout.TRACKERS / f"{stem}_{letter}.csv")
            for letter in layout.CORNERS
        ]
        relative = split / layout.RELATIVE / f"{stem}.csv"
        absolute = split / layout.ABSOLUTE / f"{stem}.csv"
        found.append(_Files(audio, relative, absolute, corners))
    return found


def _spread_samples(found: Sequence[_Files]) -> list[Sample]:
    """Evenly spaced recordings. One that cannot be read is named later, when it is imported."""
    samples = []
    last_problem = ""
    for index in np.unique(np.linspace(0, len(found) - 1, _MAX_SAMPLED_RECORDINGS).astype(int)):
        try:
            samples.append(_sample(found[index]))
        except (SixdofError, OSError) as error:
            last_problem = str(error)
    if not samples:
        raise SixdofError(last_problem)
    return samples


def _item(
    files: _Files, conventions: Conventions, classes: list[str], stated_t60_s: dict[str, float]
) -> Imported:
    """One recording to import, with the conditions that its name gives."""
    split = files.audio.parents[1].name
    stem = files.audio.stem
    match = layout.NAME.fullmatch(stem)
    if not match:
        return Imported(split, stem, [files.audio], partial(_misnamed, files.audio))
    snr_db = float(match["snr_db"])
    facts = {
        "subject": match["subject"],
        "subset": layout.ACTIONS[int(match["action"])],
        # Its README has -6, -10 and -20 where its paper has 6, 10 and 20.
        "snr_db": None if isnan(snr_db) else abs(snr_db),
        "t60_s": stated_t60_s.get(stem, layout.ROOM_T60_S.get(int(match["room"]))),
        "planned_split": split,
        "classes": classes,
        "room_centre_m": conventions.room_centre_m,
    }
    paths = [files.audio, files.relative, files.absolute, *files.trackers]
    return Imported(split, stem, paths, partial(_read, files, conventions, facts))


def _misnamed(path: Path) -> TakeContent:
    raise SixdofError(
        f"{path} is not named like room1_action1_snr-6_s2_sbja_recid1.wav; rename or remove it."
    )


def _stated_t60_s(folder: Path) -> dict[str, float]:
    """Each recording's T60, which sixdof's own export lists, since it may have other rooms."""
    path = folder / layout.INFO_FILE
    if not path.is_file() or not any("t60_s" in map(column_key, cells) for cells in read_top(path).rows):
        return {}
    t60_s = {}
    for block in find_columns(path, _INFO_COLUMNS).blocks():
        names, name_index = block.words("name")
        for at, value in zip(name_index, block.numbers("t60_s", required=False).tolist(), strict=True):
            if isfinite(value):
                t60_s[names[at]] = value
    return t60_s


def _sample(files: _Files) -> Sample:
    """A recording's numbers as they are written, with the trackers cut to the rows that all three have."""
    tables = [read_tracker(path) for path in files.trackers]
    _, first_header = tables[0]
    for path, (_, header) in zip(files.trackers, tables, strict=True):
        shared_titles = zip(header or (), first_header or (), strict=False)
        if any(title != first_title for title, first_title in shared_titles):
            raise SixdofError(
                f"{path} and {files.trackers[0]} have different headers; give them the same columns."
            )
    rows, columns = np.min([values.shape for values, _ in tables], axis=0)
    if rows < _MIN_TRACKER_ROWS or columns < _MIN_TRACKER_COLUMNS:
        raise SixdofError(
            f"{files.trackers[0]} or its fellows have almost no rows or columns; copy them again."
        )
    absolute = read_dcase(files.absolute, "polar-m") if files.absolute.exists() else None
    trackers = np.stack([values[:rows, :columns] for values, _ in tables])
    duration_s = max(open_audio(files.audio).duration_s, _MIN_DURATION_S)
    return Sample(duration_s, read_dcase(files.relative, "polar-m"), absolute, trackers, first_header)


def _read(files: _Files, conventions: Conventions, facts: dict[str, Any]) -> TakeContent:
    """A recording in sixdof's units and axes, less the frames in which the head was not tracked."""
    sample = _sample(files)
    audio = open_audio(files.audio)
    fps = conventions.fps
    frames = whole_frames(audio, fps)
    if sample.trackers.shape[2] <= max(conventions.tracker_columns):
        raise SixdofError(f"{files.trackers[0]} has fewer columns than the others; copy it again.")
    series = _track_head(_head_readings(sample, conventions), frames, fps)
    is_lost = np.isnan(series["pose"][:, 0]) | np.isnan(series["motion"][:, 0])
    kept, cuts = cut_out(cuts_of({CutCause.TRACKING_LOST: is_lost}, fps), frames, fps)

    def converted(labels: Labels, path: Path, azimuth_sign: int) -> Labels:
        labels = checked(labels, path, frames, fps, len(facts["classes"]))
        labels["azimuth_deg"] *= azimuth_sign
        labels["distance_m"] *= LENGTHS_M[conventions.distance_unit]
        return labels

    relative = converted(sample.relative, files.relative, SIGNS[conventions.azimuth])
    if sample.absolute is not None and len(sample.absolute) == len(relative):
        absolute = converted(sample.absolute, files.absolute, conventions.absolute_sign)
    else:
        absolute = _seen_from_the_room(relative, series["pose"], conventions.room_centre_m)

    def labels_of_span(first: int, stop: int) -> tuple[Labels, Labels]:
        return labels_between(relative, first, stop), labels_between(absolute, first, stop)

    return TakeContent(audio, facts, series, labels_of_span, kept, cuts)


def _head_readings(sample: Sample, conventions: Conventions) -> Readings:
    """The head's pose, on the audio's clock, in each row where all three trackers have a position."""
    corners_m = conventions.corners_m(sample.trackers)  # (3, rows, 3)
    padding = ((0, 0), (_EXTRA_ROWS, _EXTRA_ROWS), (0, 0))
    corners_m = np.pad(corners_m, padding, "reflect", reflect_type="odd")  # the movement goes straight on
    row_numbers = np.arange(corners_m.shape[1]) - _EXTRA_ROWS
    time_s = conventions.tracker_start_s + row_numbers / conventions.tracker_rate_hz
    has_position = np.isfinite(corners_m).all(axis=2) & corners_m.any(axis=2)
    tracked = has_position.all(axis=0)
    return Readings(time_s[tracked], triangle_posture(*corners_m[:, tracked]).as_array())


def _track_head(head: Readings, frames: int, fps: int) -> dict[str, Floats]:
    """The (frames, 7) pose and the (frames, 6) motion and imu, with NaN where they are unknown."""
    centre_s = (np.arange(frames) + 0.5) / fps
    end_s = centre_s + 0.5 / fps
    pose = smooth(head, centre_s)
    motion = estimate_motion([head], Headband.one_body(), IDENTITY, centre_s, end_s)
    return {"pose": pose, "motion": motion.velocity, "imu": motion.imu}


def _seen_from_the_room(relative: Labels, pose: Floats, room_centre_m: Sequence[float]) -> Labels:
    """Room-centred labels, from head-relative ones and the head's (frames, 7) poses."""
    frames = relative["frame"].clip(max=len(pose) - 1)  # labels may overhang the audio a little
    source_room_m = Transform.from_array(pose[frames]).apply(sources_m(relative))
    azimuth_deg, elevation_deg, distance_m = spherical(source_room_m - np.array(room_centre_m)).T
    return make_labels(
        relative["frame"], relative["class"], relative["track"], azimuth_deg, elevation_deg, distance_m
    )
