"""A dataset in the published 6DoF SELD Dataset's layout."""

import io
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sixdof_data.core.arrays import Floats
from sixdof_data.core.atomic import atomic_folder, flush_to_disk, write_bytes, write_text
from sixdof_data.core.errors import SixdofError
from sixdof_data.core.geometry import NOMINAL_CORNERS_M, Transform
from sixdof_data.core.parallel import Progress
from sixdof_data.core.paths import PathLike, plain_name
from sixdof_data.core.wav_headers import plain_wav_header
from sixdof_data.dataset.reading import RecordingLocation, open_shard, read_label_file, stored_blocks
from sixdof_data.dataset.schemes import DEFAULT_SCHEME
from sixdof_data.exchange import published_layout as layout
from sixdof_data.exchange.exporting import ExportReport, choose, labels_and_pose, write_all
from sixdof_data.labels.class_order import CLASSES_FILE
from sixdof_data.labels.dcase import dcase_csv
from sixdof_schemas.built import ROOM_LABELS_FOLDER
from sixdof_schemas.raw import SUBSETS

_INTERLEAVED_SAMPLES = 6000  # at a time, so that they stay in the processor's cache
_INFO_COLUMNS = ["name", "split", "subset", "snr_db", "t60_s", "duration_s", "recording"]
_TRACKER_HEADER = b"time,x,y,z\n"
_TRACKER_ROW = b"%.4f,%.6f,%.6f,%.6f\n"


def export_6dof(
    dataset: PathLike,
    destination: PathLike,
    *,
    scheme: str = DEFAULT_SCHEME,
    workers: int | None = None,
    progress: Progress | None = None,
    **filters: Any,
) -> ExportReport:
    """Write each recording's audio, both kinds of labels and three trackers, in a folder for each split."""
    data, notes = choose(Path(dataset), scheme, filters)
    index = data.index.astype({"snr_db": float, "t60_s": float})
    if (index["snr_db"] < 0).any():
        raise SixdofError(
            f"{dataset} has a negative SNR, which this layout's names cannot say; choose others with --snr."
        )
    if index[["snr_db", "t60_s"]].isna().any(axis=None):
        notes.append(
            f"Names have snrnan where no SNR is stated, and room{layout.UNKNOWN_ROOM} where no T60 is"
        )
    rows = index.assign(name=_file_names(index))
    with atomic_folder(Path(destination)) as folder:
        write_all(partial(_write, data.folder, folder, data.fps), rows, workers, progress)
        info = rows[_INFO_COLUMNS].assign(fps=data.fps)
        write_text(folder / layout.INFO_FILE, info.to_csv(index=False, lineterminator="\n"))
        write_text(folder / CLASSES_FILE, "".join(f"{name}\n" for name in data.classes))
    notes.append(
        f"Labels and trackers are at {data.fps} fps; the trackers are the corners of a nominal headband"
    )
    return ExportReport(Path(destination), len(rows), float(rows["duration_s"].sum()), notes)


def _file_names(index: pd.DataFrame) -> list[str]:
    """Such as room1_action1_snr-6_s2_sbja_recid0001."""
    rooms = _room_numbers(set(index["t60_s"].dropna()))
    subjects = _subject_names(list(index["subject"]))
    names = []
    for number, row in enumerate(index.to_dict("records"), 1):
        action = SUBSETS.index(row["subset"]) + 1
        noise_db = -row["snr_db"]  # the published names give the noise's level against the events'
        room = rooms.get(row["t60_s"], layout.UNKNOWN_ROOM)
        names.append(
            f"room{room}_action{action}_snr{noise_db:zg}"
            f"_s{row['polyphony']}_sbj{subjects[row['subject']]}_recid{number:04d}"
        )
    return names


def _room_numbers(t60s_s: set[float]) -> dict[float, int]:
    """By T60. The published rooms keep their numbers, and any others follow."""
    rooms = {t60_s: room for room, t60_s in layout.ROOM_T60_S.items()}
    for t60_s in sorted(t60s_s - rooms.keys()):
        rooms[t60_s] = len(rooms) + 1
    return rooms


def _subject_names(subjects: list[str]) -> dict[str, str]:
    """Names that are safe in a file's name, or numbers if two would become the same."""
    names = {subject: plain_name(subject) for subject in subjects}
    if len(set(names.values())) == len(names):
        return names
    return {subject: str(number) for number, subject in enumerate(names, 1)}


def _write(dataset: Path, folder: Path, fps: int, row: dict[str, Any]) -> None:
    """One recording's files."""
    split_folder = folder / row["split"]
    name = row["name"]
    location = RecordingLocation.of(row)
    with open_shard(dataset, location) as shard:
        labels, pose = labels_and_pose(shard, location)
        _write_audio(shard, location, split_folder / layout.AUDIO / f"{name}.wav")
    room_labels = read_label_file(dataset, location, ROOM_LABELS_FOLDER)
    write_bytes(split_folder / layout.RELATIVE / f"{name}.csv", layout.LABEL_HEADER, dcase_csv(labels))
    write_bytes(split_folder / layout.ABSOLUTE / f"{name}.csv", layout.LABEL_HEADER, room_labels)
    _write_trackers(pose, fps, split_folder / layout.TRACKERS, name)


def _write_audio(shard: io.FileIO, location: RecordingLocation, path: Path) -> None:
    """The stored samples, unchanged, as a WAV file."""
    dtype = np.dtype(location.audio_type)
    bits = 8 * dtype.itemsize
    data_bytes = location.samples * location.channels * dtype.itemsize
    header = plain_wav_header(
        location.sample_rate, location.channels, bits, data_bytes, floats=dtype.kind == "f"
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.write(header)
        for block in stored_blocks(shard, location, range(location.channels)):
            for first in range(0, block.shape[1], _INTERLEAVED_SAMPLES):
                interleaved = np.ascontiguousarray(block[:, first : first + _INTERLEAVED_SAMPLES].T)
                file.write(interleaved.data)
    flush_to_disk(path)


def _write_trackers(pose: Floats, fps: int, folder: Path, name: str) -> None:
    """The corners of a nominal headband, carried by the head's (frames, 7) poses."""
    centre_s = (np.arange(len(pose)) + 0.5) / fps
    T_room_head = Transform.from_array(pose)
    for letter, corner_head_m in zip(layout.CORNERS, NOMINAL_CORNERS_M, strict=True):
        values = np.column_stack([centre_s, T_room_head.apply(corner_head_m)])
        template = _TRACKER_ROW * len(values)
        write_bytes(
            folder / f"{name}_{letter}.csv", _TRACKER_HEADER, template % tuple(values.ravel().tolist())
        )
