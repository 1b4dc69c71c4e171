"""Checking a built dataset: every shard's checksum, and that its tables and files agree."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sixdof_data.checking.take_summary import (
    EXCERPT_S,
    TakeSeries,
    TakeSummary,
    ear_channels,
    encode_excerpt,
    summarise,
)
from sixdof_data.checking.wording import datasets as wording
from sixdof_data.checking.wording.verdicts import unverified
from sixdof_data.core.arrays import Floats
from sixdof_data.core.errors import SixdofError
from sixdof_data.dataset.excluded import read_excluded
from sixdof_data.dataset.index import inside, read_index, read_table
from sixdof_data.dataset.reading import RecordingLocation, read_label_file
from sixdof_data.dataset.schemes import read_schemes, splits_of
from sixdof_data.dataset.shards import open_hdf5
from sixdof_data.dataset.verification import verified_aspects
from sixdof_data.labels.dcase import dcase_csv
from sixdof_data.labels.label_array import (
    TABLE_LABEL_COLUMNS,
    TABLE_LABEL_TYPE,
    as_table_labels,
    without_recording,
)
from sixdof_data.splitting.split_lists import list_path, list_texts
from sixdof_schemas import built
from sixdof_schemas.findings import Fault, UnverifiedReason, Verdict


@dataclass(frozen=True, slots=True, eq=False)
class ShardJob:
    folder: Path
    rows: list[dict[Any, Any]]  # of the index
    labels: dict[str, Any]  # by recording, from labels.parquet
    for_report: bool


def plan_dataset_check(folder: Path, for_report: bool) -> tuple[list[ShardJob], Verdict]:
    """A job for each shard, and the verdict on the tables."""
    index, _ = read_index(folder)
    labels: dict[str, Any] = {}
    try:
        labels = _labels_by_recording(folder, index)
        faults = [*_table_faults(folder, index, set(labels)), *_split_faults(folder, index)]
    except SixdofError as error:
        faults = [wording.damaged_file(error)]
    jobs: dict[str, ShardJob] = {}
    for row in index.to_dict("records"):
        job = jobs.setdefault(row["shard"], ShardJob(folder, [], {}, for_report))
        job.rows.append(row)
        if labels:
            job.labels[row["recording"]] = labels[row["recording"]]
    return list(jobs.values()), Verdict(name="tables", faults=faults)


def _labels_by_recording(folder: Path, index: pd.DataFrame) -> dict[str, Any]:
    """labels.parquet as a label array for each recording that it or the index names."""
    table = read_table(folder / built.LABELS_FILE, built.LabelRow)
    labels = np.empty(len(table), TABLE_LABEL_TYPE)
    for column in TABLE_LABEL_COLUMNS:
        labels[column] = table[column].to_numpy()
    recordings = table["recording"].combine_chunks().dictionary_encode()
    recording_number = recordings.indices.to_numpy()
    grouped = labels[np.argsort(recording_number, kind="stable")]
    parts = np.split(grouped, np.cumsum(np.bincount(recording_number))[:-1])

    by_recording = dict.fromkeys(index["recording"], labels[:0])
    by_recording.update(zip(recordings.dictionary.to_pylist(), parts, strict=False))
    return by_recording


def _table_faults(folder: Path, index: pd.DataFrame, labelled: set[str]) -> Iterator[Fault]:
    read_excluded(folder)  # raises if it is damaged
    with_clips = set(read_table(folder / built.CLIPS_FILE, built.ClipRow)["recording"].to_pylist())
    if index["recording"].duplicated().any():
        yield wording.repeated_recording()
    unindexed = (labelled | with_clips) - set(index["recording"])
    if unindexed:
        yield wording.unindexed_recording(min(unindexed))


def _split_faults(folder: Path, index: pd.DataFrame) -> Iterator[Fault]:
    for name, scheme in read_schemes(folder).items():
        if splits_of(index, scheme).isna().any():
            yield wording.incomplete_scheme(name)
        for listed, text in list_texts(scheme, index).items():
            path = list_path(folder, listed)
            if not path.is_file() or path.read_bytes().split() != text.encode().split():
                yield wording.stale_split_list(path)


def check_shard(job: ShardJob) -> tuple[Verdict, TakeSummary | None]:
    """The verdict on one take's shard, and what the report shows of it if that is asked for."""
    first = job.rows[0]
    name = f"{first['session']}/{first['take']}"
    path = inside(job.folder, first["shard"])
    summary = None
    try:
        with open_hdf5(path, first["shard_xxh128"]) as shard:
            faults = [fault for row in job.rows for fault in _recording_faults(job, row, shard)]
            if job.for_report and not faults:
                summary = _summarise_shard(job.rows, shard)
    except SixdofError as error:
        return Verdict(name=name, faults=[wording.damaged_file(error)]), None
    reason = None if first["verified"] else UnverifiedReason.BUILT_UNVERIFIED
    verdict = Verdict(
        name=name,
        faults=faults,
        unverified=unverified(reason),
        unverified_reason=reason,
        error_deg=None if pd.isna(first["sound_error_deg"]) else first["sound_error_deg"],
        verified=verified_aspects(first),
    )
    return verdict, summary


def _recording_faults(job: ShardJob, row: dict[Any, Any], shard: Any) -> Iterator[Fault]:
    """Compare a recording in its shard with the index, labels.parquet and its label files."""
    location = RecordingLocation.of(row)
    name = location.recording
    group = shard.get(name)
    agrees_with_index = (
        group is not None
        and group["audio"].shape == (location.channels, location.samples)
        and group["audio"].id.get_offset() == location.audio_offset
        and len(group["pose"]) == location.frames
    )
    if not agrees_with_index:
        yield wording.table_disagrees(built.INDEX_FILE, location.shard, name)
        return
    stored = group["labels"][:]
    labels = without_recording(stored)
    if name in job.labels and as_table_labels(stored).tobytes() != job.labels[name].tobytes():
        yield wording.table_disagrees(built.LABELS_FILE, location.shard, name)
    try:  # reading a label file tests its checksum, if the index has one
        head_relative_csv = read_label_file(job.folder, location, built.LABELS_FOLDER)
        read_label_file(job.folder, location, built.ROOM_LABELS_FOLDER)
        if not location.checksums and head_relative_csv.split() != dcase_csv(labels).split():
            yield wording.label_file_differs(job.folder / built.LABELS_FOLDER / f"{name}.csv")
    except SixdofError as error:
        yield wording.damaged_file(error)


def _summarise_shard(rows: list[dict[Any, Any]], shard: Any) -> TakeSummary:
    groups = [shard[row["recording"]] for row in rows]
    attributes = shard.attrs
    sample_rate = int(attributes["sample_rate"])
    audio = groups[0]["audio"]
    ears = ear_channels(attributes.get("microphones_m"), len(audio))
    sound = np.array([audio[channel, : EXCERPT_S * sample_rate] for channel in ears])
    series = _end_to_end(groups, int(attributes["fps"]))
    excerpt_wav = encode_excerpt(sound, sample_rate)
    return summarise(series, attributes["subset"], list(attributes["classes"]), excerpt_wav)


def _end_to_end(groups: list[Any], fps: int) -> TakeSeries:
    """A shard's recordings as one series, with a frame of NaN after each."""
    labels = []
    acoustic = []
    start_frame = 0
    for group in groups:
        own_labels = without_recording(group["labels"][:]).copy()
        own_labels["frame"] += start_frame
        labels.append(own_labels)
        acoustic.append(group["heard"][:] + np.array([start_frame / fps, 0, 0, 0]))
        start_frame += len(group["pose"]) + 1

    def joined(key: str) -> Floats:
        return np.vstack([np.pad(one[key][:], ((0, 1), (0, 0)), constant_values=np.nan) for one in groups])

    return TakeSeries(fps, joined("pose"), joined("motion"), np.concatenate(labels), np.vstack(acoustic))
