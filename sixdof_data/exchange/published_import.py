"""The published 6DoF SELD Dataset, with its splits and conditions."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from sixdof_data.build.outcome import BuildReport
from sixdof_data.build.take_outputs import Content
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

_SAMPLES = 24
_PAPER_CLASSES = 12
_INFO_COLUMNS = (Column("name", str, required=True), Column("t60_s", float, required=True))


@dataclass(frozen=True, slots=True)
class _Files:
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
    samples, problem = [], ""
    for at in np.unique(np.linspace(0, len(found) - 1, _SAMPLES).astype(int)):
        try:
            samples.append(_sample(found[at]))
        except (SixdofError, OSError) as error:
            problem = str(error)
    if not samples:
        raise SixdofError(problem)
    try:
        conventions = establish(
            samples, fps, distance_unit, azimuth, tracker_rate_hz, tracker_columns, tracker_axes
        )
    except SixdofError as error:
        raise SixdofError(f"{folder}: {error}") from None
    if announce:
        announce(str(conventions))
    count = max(_PAPER_CLASSES, *(int(one.relative["class"].max(initial=0)) + 1 for one in samples))
    names, rooms = class_names(classes or read_class_names(folder), count), _stated_t60_s(folder)
    items = []
    for files in found:
        split = files.audio.parents[1].name
        if not (match := layout.NAME.fullmatch(files.audio.stem)):
            items.append(Imported(split, files.audio.stem, [files.audio], partial(_misnamed, files.audio)))
            continue
        facts = {
            "subject": match["subject"],
            "subset": layout.ACTIONS[int(match["action"])],
            # Its README has -6, -10 and -20 where its paper has 6, 10 and 20.
            "snr_db": abs(float(match["snr_db"])),
            "t60_s": rooms.get(files.audio.stem, layout.ROOM_T60_S.get(int(match["room"]))),
            "planned_split": split,
            "classes": names,
            "room_centre_m": conventions.room_centre_m,
        }
        paths = [files.audio, files.relative, files.absolute, *files.trackers]
        items.append(Imported(split, files.audio.stem, paths, partial(_read, files, conventions, facts)))
    return import_items(
        folder, Path(out), items, conventions.fps, repr((conventions, names)), workers, progress, prune
    )


def _find(split: Path) -> list[_Files]:
    trackers: dict[tuple[str, str], Path] = {}
    for path in (split / layout.TRACKERS).rglob("*.csv"):
        trackers[path.stem[:-1].rstrip("_-. "), path.stem[-1].upper()] = path
    found = []
    for audio in sorted((split / layout.AUDIO).glob("[!.]*.[wW][aA][vV]")):
        stem = audio.stem
        corners = [
            trackers.get((stem, letter), split / layout.TRACKERS / f"{stem}_{letter}.csv")
            for letter in layout.CORNERS
        ]
        found.append(
            _Files(
                audio,
                split / layout.RELATIVE / f"{stem}.csv",
                split / layout.ABSOLUTE / f"{stem}.csv",
                corners,
            )
        )
    return found


def _misnamed(path: Path) -> Content:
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
        for at, value in zip(name_index, block.numbers("t60_s").tolist(), strict=True):
            t60_s[names[at]] = value
    return t60_s


def _sample(files: _Files) -> Sample:
    tables = [read_tracker(path) for path in files.trackers]
    for path, (_, header) in zip(files.trackers, tables, strict=True):
        if header and tables[0][1] and any(map(operator.ne, header, tables[0][1])):
            raise SixdofError(
                f"{path} and {files.trackers[0]} have different headers; give them the same columns."
            )
    rows, columns = np.min([values.shape for values, _ in tables], axis=0)
    if rows < 3 or columns < 3:
        raise SixdofError(
            f"{files.trackers[0]} or its fellows have almost no rows or columns; copy them again."
        )
    absolute = read_dcase(files.absolute, "polar-m") if files.absolute.exists() else None
    trackers = np.stack([values[:rows, :columns] for values, _ in tables])
    duration_s = max(open_audio(files.audio).duration_s, 1e-3)
    return Sample(duration_s, read_dcase(files.relative, "polar-m"), absolute, trackers, tables[0][1])


def _read(files: _Files, conventions: Conventions, facts: dict[str, Any]) -> Content:
    sample, audio, fps = _sample(files), open_audio(files.audio), conventions.fps
    frames = whole_frames(audio, fps)
    if sample.trackers.shape[2] <= max(conventions.tracker_columns):
        raise SixdofError(f"{files.trackers[0]} has fewer columns than the others; copy it again.")
    corners_m = conventions.corners_m(sample.trackers)
    # Two more rows at each end, so that the first and last frames' centres are covered.
    corners_m = np.pad(corners_m, ((0, 0), (2, 2), (0, 0)), "reflect", reflect_type="odd")
    time_s = conventions.tracker_start_s + (np.arange(corners_m.shape[1]) - 2) / conventions.tracker_rate_hz
    tracked = (np.isfinite(corners_m).all(axis=2) & corners_m.any(axis=2)).all(axis=0)
    head = Readings(time_s[tracked], triangle_posture(*corners_m[:, tracked]).as_array())
    centre_s = (np.arange(frames) + 0.5) / fps
    pose = smooth(head, centre_s)
    motion = estimate_motion([head], Headband.one_body(), IDENTITY, centre_s, centre_s + 0.5 / fps)
    kept, cuts = cut_out(
        cuts_of({CutCause.TRACKING_LOST: np.isnan(pose[:, 0] + motion.velocity[:, 0])}, fps), frames, fps
    )

    def converted(labels: Labels, path: Path, sign: int) -> Labels:
        labels = checked(labels, path, frames, fps, len(facts["classes"]))
        labels["azimuth_deg"] *= sign
        labels["distance_m"] *= LENGTHS_M[conventions.distance_unit]
        return labels

    relative = converted(sample.relative, files.relative, SIGNS[conventions.azimuth])
    if sample.absolute is not None and len(sample.absolute) == len(relative):
        absolute = converted(sample.absolute, files.absolute, conventions.absolute_sign)
    else:
        source_m = Transform.from_array(pose[relative["frame"].clip(max=frames - 1)]).apply(
            sources_m(relative)
        )
        absolute = make_labels(
            relative["frame"],
            relative["class"],
            relative["track"],
            *spherical(source_m - np.array(conventions.room_centre_m)).T,
        )

    def both(first: int, stop: int) -> tuple[Labels, Labels]:
        return labels_between(relative, first, stop), labels_between(absolute, first, stop)

    return Content(
        audio, facts, {"pose": pose, "motion": motion.velocity, "imu": motion.imu}, both, kept, cuts
    )
