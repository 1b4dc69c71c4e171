"""Checking a built dataset: every shard's checksum, and that its tables and files agree."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sixdof_data.checking.portrait import EXCERPT_S, Portrait, ear_channels, encode_excerpt, portray
from sixdof_data.core.errors import SixdofError
from sixdof_data.dataset.excluded import read_excluded
from sixdof_data.dataset.index import inside, read_index, read_table
from sixdof_data.dataset.reading import REPAIR, Place, read_label_file
from sixdof_data.dataset.schemes import read_schemes, splits_of
from sixdof_data.dataset.shards import open_hdf5
from sixdof_data.labels.dcase import dcase_csv
from sixdof_data.labels.label_array import LABEL_COLUMNS, LABEL_TYPE, without_recording
from sixdof_data.splitting.split_lists import list_path, list_texts
from sixdof_schemas import built
from sixdof_schemas.findings import Fault, Verdict


@dataclass(frozen=True, slots=True, eq=False)
class ShardJob:
    folder: Path
    rows: list[dict[Any, Any]]  # of the index
    labels: dict[str, Any]  # by recording, from labels.parquet
    portrayed: bool


def _damaged(problem: object) -> Fault:
    cause, _, remedy = str(problem).rstrip(".").partition("; ")
    return Fault(kind="damaged", cause=cause, remedy=remedy or REPAIR)


def plan_dataset_check(folder: Path, portrayed: bool) -> tuple[list[ShardJob], list[Verdict]]:
    """A job for each shard, and a verdict on the tables."""
    index, _ = read_index(folder)
    labels: dict[str, Any] = {}
    try:
        table = read_table(folder / built.LABELS_FILE, built.LabelRow)
        names = table["recording"].combine_chunks().dictionary_encode()
        which, values = names.indices.to_numpy(), np.empty(len(table), LABEL_TYPE)
        for column in LABEL_COLUMNS:
            values[column] = table[column].to_numpy()
        parts = np.split(values[np.argsort(which, kind="stable")], np.cumsum(np.bincount(which))[:-1])
        labels = dict.fromkeys(index["recording"], values[:0]) | dict(
            zip(names.dictionary.to_pylist(), parts, strict=False)
        )
        faults = list(map(_damaged, _table_problems(folder, index, set(labels))))
    except SixdofError as error:
        faults = [_damaged(error)]
    jobs: dict[str, ShardJob] = {}
    for row in index.to_dict("records"):
        job = jobs.setdefault(row["shard"], ShardJob(folder, [], {}, portrayed))
        job.rows.append(row)
        if labels:
            job.labels[row["recording"]] = labels[row["recording"]]
    return list(jobs.values()), [Verdict(name="tables", faults=faults)]


def _table_problems(folder: Path, index: pd.DataFrame, labelled: set[str]) -> Iterator[str]:
    read_excluded(folder)
    clipped = set(read_table(folder / built.CLIPS_FILE, built.ClipRow)["recording"].to_pylist())
    if index["recording"].duplicated().any():
        yield f"{built.INDEX_FILE} names a recording twice"
    if strays := (labelled | clipped) - set(index["recording"]):
        yield f"the tables name {min(strays)}, which {built.INDEX_FILE} lacks"
    for name, scheme in read_schemes(folder).items():
        splits = splits_of(index, scheme)
        if splits.isna().any():
            yield f"the split scheme {name!r} lacks some takes; copy it again, or run `sixdof split`"
        for listed, text in list_texts(scheme, index).items():
            path = list_path(folder, listed)
            if not path.is_file() or path.read_bytes().split() != text.encode().split():
                yield f"{path} is missing, or disagrees with its scheme; run `sixdof split` to write it again"


def check_shard(job: ShardJob) -> tuple[Verdict, Portrait | None]:
    first = job.rows[0]
    path, name = inside(job.folder, first["shard"]), f"{first['session']}/{first['take']}"
    try:
        with open_hdf5(path, first["shard_xxh128"]) as shard:
            faults = [
                _damaged(problem) for row in job.rows for problem in _problems(job, Place.of(row), shard)
            ]
            portrait = _portray(name, pd.DataFrame(job.rows), shard) if job.portrayed and not faults else None
    except SixdofError as error:
        return Verdict(name=name, faults=[_damaged(error)]), None
    error_deg = None if pd.isna(first["sound_error_deg"]) else first["sound_error_deg"]
    unverified = None if first["verified"] else "its labels were not compared with its sound"
    return Verdict(name=name, faults=faults, unverified=unverified, error_deg=error_deg), portrait


def _problems(job: ShardJob, place: Place, shard: Any) -> Iterator[object]:
    name = place.recording
    group = shard.get(name)
    if group is None or (group["audio"].shape, len(group["pose"]), group["audio"].id.get_offset()) != (
        (place.channels, place.samples),
        place.frames,
        place.audio_offset,
    ):
        yield f"{built.INDEX_FILE} disagrees with {place.shard} about {name}"
        return
    labels = without_recording(group["labels"][:])
    if name in job.labels and labels.tobytes() != job.labels[name].tobytes():
        yield f"{built.LABELS_FILE} disagrees with {place.shard} about {name}"
    try:
        relative, _ = (
            read_label_file(job.folder, place, kind)
            for kind in (built.LABELS_FOLDER, built.ROOM_LABELS_FOLDER)
        )
        if not place.checksums and relative.split() != dcase_csv(labels).split():
            yield f"{job.folder / built.LABELS_FOLDER / name}.csv differs from the shard's labels"
    except SixdofError as error:
        yield error


def _portray(name: str, rows: pd.DataFrame, shard: Any) -> Portrait:
    """The shard's recordings end to end, with a frame of nothing between them."""
    groups, attributes = [shard[recording] for recording in rows["recording"]], shard.attrs
    starts, fps, rate = (
        np.cumsum([0, *(rows["frames"] + 1)]),
        int(attributes["fps"]),
        int(attributes["sample_rate"]),
    )
    pose, motion = (
        np.vstack([np.pad(group[key][:], ((0, 1), (0, 0)), constant_values=np.nan) for group in groups])
        for key in ("pose", "motion")
    )
    labels = np.concatenate([without_recording(group["labels"][:]) for group in groups])
    labels["frame"] += np.repeat(starts[:-1], rows["label_rows"]).astype(np.int32)
    acoustic = np.vstack(
        [
            group["heard"][:] + np.array([start / fps, 0, 0, 0])
            for group, start in zip(groups, starts, strict=False)
        ]
    )
    audio = groups[0]["audio"]
    sound = np.array(
        [
            audio[channel, : EXCERPT_S * rate]
            for channel in ear_channels(attributes.get("microphones_m"), len(audio))
        ]
    )
    excerpt = encode_excerpt(sound, rate)
    return portray(
        name, attributes["subset"], list(attributes["classes"]), fps, pose, motion, labels, acoustic, excerpt
    )
