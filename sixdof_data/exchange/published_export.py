"""A dataset in the published 6DoF SELD Dataset's layout."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from sixdof_data.core.atomic import atomic_folder, flush_to_disk, write_bytes, write_text
from sixdof_data.core.errors import SixdofError
from sixdof_data.core.geometry import NOMINAL_CORNERS_M, Transform
from sixdof_data.core.parallel import Progress
from sixdof_data.core.paths import PathLike, plain_name
from sixdof_data.core.wav_headers import plain_wav_header
from sixdof_data.dataset.reading import Place, open_shard, read_label_file, stored_blocks
from sixdof_data.dataset.schemes import DEFAULT_SCHEME
from sixdof_data.exchange import published_layout as layout
from sixdof_data.exchange.exporting import ExportReport, choose, labels_and_pose, write_all
from sixdof_data.labels.class_order import CLASSES_FILE
from sixdof_data.labels.dcase import dcase_csv
from sixdof_schemas.built import ROOM_LABELS_FOLDER
from sixdof_schemas.raw import SUBSETS

_CACHED = 6000  # samples interleaved at a time


def export_6dof(
    dataset: PathLike,
    destination: PathLike,
    *,
    scheme: str = DEFAULT_SCHEME,
    workers: int | None = None,
    progress: Progress | None = None,
    **filters: Any,
) -> ExportReport:
    data, notes = choose(Path(dataset), scheme, filters)
    index = data.index
    if index[["snr_db", "t60_s"]].isna().any(axis=None) or index["snr_db"].min() < 0:
        raise SixdofError(
            f"{dataset} has an unknown condition or a negative SNR, which this layout's names cannot say."
        )
    rooms = {t60_s: room for room, t60_s in layout.ROOM_T60_S.items()}
    rooms |= {
        t60_s: room for room, t60_s in enumerate(sorted(set(index["t60_s"]) - set(rooms)), len(rooms) + 1)
    }
    subjects = {name: plain_name(name) for name in index["subject"]}
    if len(set(subjects.values())) < len(subjects):
        subjects = {name: str(number) for number, name in enumerate(subjects, 1)}
    names = [
        f"room{rooms[row['t60_s']]}_action{SUBSETS.index(row['subset']) + 1}_snr{-row['snr_db'] + 0:g}"
        f"_s{row['polyphony']}_sbj{subjects[row['subject']]}_recid{number:04d}"
        for number, row in enumerate(index.to_dict("records"), 1)
    ]
    rows = index.assign(name=names)
    with atomic_folder(Path(destination)) as folder:
        write_all(partial(_write, data.folder, folder, data.fps), rows, workers, progress)
        info = rows[["name", "split", "subset", "snr_db", "t60_s", "duration_s", "recording"]].assign(
            fps=data.fps
        )
        write_text(folder / layout.INFO_FILE, info.to_csv(index=False, lineterminator="\n"))
        write_text(folder / CLASSES_FILE, "".join(f"{name}\n" for name in data.classes))
    notes.append(
        f"Labels and trackers are at {data.fps} fps; the trackers are the corners of a nominal headband"
    )
    return ExportReport(Path(destination), len(rows), float(rows["duration_s"].sum()), notes)


def _write(dataset: Path, folder: Path, fps: int, row: dict[str, Any]) -> None:
    folder, name = folder / row["split"], row["name"]
    with open_shard(dataset, place := Place.of(row)) as shard:
        labels, pose = labels_and_pose(shard, place)
        dtype, path = np.dtype(place.audio_type), folder / layout.AUDIO / f"{name}.wav"
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as file:
            form = place.sample_rate, place.channels, 8 * dtype.itemsize
            size = place.samples * place.channels * dtype.itemsize
            file.write(plain_wav_header(*form, size, floats=dtype.kind == "f"))
            for block in stored_blocks(shard, place, range(place.channels)):
                for at in range(0, block.shape[1], _CACHED):
                    file.write(np.ascontiguousarray(block[:, at : at + _CACHED].T).data)
        flush_to_disk(path)
    absolute = read_label_file(dataset, place, ROOM_LABELS_FOLDER)
    for kind, text in (layout.RELATIVE, dcase_csv(labels)), (layout.ABSOLUTE, absolute):
        write_bytes(folder / kind / f"{name}.csv", layout.LABEL_HEADER, text)
    time_s = (np.arange(len(pose)) + 0.5) / fps
    for letter, corner_m in zip(layout.CORNERS, NOMINAL_CORNERS_M, strict=True):
        values = np.column_stack([time_s, Transform.from_array(pose).apply(corner_m)])
        text = b"%.4f,%.6f,%.6f,%.6f\n" * len(values) % tuple(values.ravel().tolist())
        write_bytes(folder / layout.TRACKERS / f"{name}_{letter}.csv", b"time,x,y,z\n", text)
