"""A folder that the DCASE 2023 and 2024 baselines read."""

import io
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import soxr
from numpy.typing import NDArray

from sixdof_data.core.atomic import atomic_folder, write_bytes, write_text
from sixdof_data.core.errors import SixdofError
from sixdof_data.core.parallel import Progress
from sixdof_data.core.paths import PathLike
from sixdof_data.core.sound import FULL_SCALE
from sixdof_data.core.wav_headers import plain_wav_header
from sixdof_data.dataset.ambisonic_recordings import ambisonics_error
from sixdof_data.dataset.loader import Dataset
from sixdof_data.dataset.reading import RecordingLocation, open_shard, read_audio
from sixdof_data.dataset.schemes import DEFAULT_SCHEME
from sixdof_data.exchange.exporting import ExportReport, choose, labels_and_pose, write_all
from sixdof_data.exchange.label_rate import at_rate
from sixdof_data.features.kinds import default_channels
from sixdof_data.labels.class_order import CLASSES_FILE
from sixdof_data.labels.dcase import dcase_csv

# These are as both baselines have them.
SAMPLE_RATE = 24_000
FPS = 10
_CHANNELS = 4
_FIRST_ORDER = [0, 1, 2, 3]  # the channels of Ambisonics that they read
_TRAIN_FOLD = 3
_TEST_FOLD = 4
_FOLDS_TRAINED_ON = (1, 2, _TRAIN_FOLD)
_FOLDS = range(1, 10)  # a file's name has one digit for its fold

_LISTED_COLUMNS = ["name", "recording", "split", "subset", "snr_db", "t60_s"]


def export_dcase(
    dataset: PathLike,
    destination: PathLike,
    *,
    channels: Sequence[int] | None = None,
    scheme: str = DEFAULT_SCHEME,
    valid_fold: int = 5,
    test_fold: int = _TEST_FOLD,
    workers: int | None = None,
    progress: Progress | None = None,
    **filters: Any,
) -> ExportReport:
    """Four channels at 24 kHz, with labels at the centres of 100 ms frames. Train is fold 3."""
    folds = _folds(valid_fold, test_fold)
    data, notes = choose(Path(dataset), scheme, filters, allow_ambisonics=True)
    audio_format = _audio_format(data, channels)
    if audio_format == "foa":
        channels = _FIRST_ORDER
        notes.append("This is Ambisonics, in its own channel order and scale; the baselines expect ACN, SN3D")
    channels = _four_channels(data.index, channels)
    working = data.with_working_channels(channels, warn=lambda text: notes.append(text.rstrip(".")))
    rows = data.index.assign(name=_file_names(data.index, folds))
    rows = rows[rows["recording"].isin(working.index["recording"])]
    if rows.empty:
        raise SixdofError(f"{dataset} has no take to export. {notes[-1]}.")
    with atomic_folder(Path(destination)) as folder:
        write = partial(_write, data.folder, folder, data.fps, channels, audio_format)
        written = write_all(write, rows, workers, progress)
        kept = rows[rows["name"].isin(written)]
        write_text(folder / "recordings.csv", kept[_LISTED_COLUMNS].to_csv(index=False, lineterminator="\n"))
        write_text(folder / CLASSES_FILE, "".join(f"{name}\n" for name in data.classes))
    if len(kept) < len(rows):
        notes.append(
            f"{len(rows) - len(kept)} recordings with no labels were left out, "
            "since the baselines crash on them"
        )
    notes.append(
        f"In parameters.py, set dataset_dir, dataset='{audio_format}' and unique_classes={len(data.classes)}"
    )
    return ExportReport(Path(destination), len(kept), float(kept["duration_s"].sum()), notes)


def _folds(valid_fold: int, test_fold: int) -> dict[str, int]:
    """Each split's fold."""
    test_is_apart = test_fold not in (*_FOLDS_TRAINED_ON, valid_fold)
    if not test_is_apart or valid_fold not in _FOLDS or test_fold not in _FOLDS:
        raise SixdofError(
            f"Test in fold {test_fold} and valid in fold {valid_fold} could mix test into training, "
            "which reads folds 1 to 3; give test a fold of its own, from 4 to 9."
        )
    return {"train": _TRAIN_FOLD, "valid": valid_fold, "test": test_fold}


def _four_channels(index: pd.DataFrame, stated: Sequence[int] | None) -> list[int]:
    """The user's choice or the default, which every recording must have."""
    fewest = int(index["channels"].min())
    channels = list(stated or default_channels(fewest))
    if len(channels) != _CHANNELS or min(channels) < 0 or max(channels) >= fewest:
        raise SixdofError(
            f"The baselines take four channels; choose them from 0 to {fewest - 1} with --channels."
        )
    return channels


def _file_names(index: pd.DataFrame, folds: dict[str, int]) -> list[str]:
    """Such as fold3_room1_mix001. Rooms are numbered in the order of their T60, an unknown one last."""
    rooms = index["t60_s"].astype(float).rank(method="dense", na_option="bottom").astype(int)
    return [
        f"fold{folds[split]}_room{room}_mix{number:03d}"
        for number, (split, room) in enumerate(zip(index["split"], rooms, strict=True), 1)
    ]


def _audio_format(data: Dataset, channels: Sequence[int] | None) -> str:
    """The baselines' name for what the channels are: mic or foa."""
    ambisonic = data.ambisonic_recordings
    if not ambisonic:
        return "mic"
    if len(ambisonic) < len(data):
        raise ambisonics_error(data.folder, min(ambisonic), "it cannot share an export with microphones")
    if channels and list(channels) != _FIRST_ORDER:
        raise ambisonics_error(data.folder, min(ambisonic), "--channels cannot choose among its channels")
    return "foa"


def _write(
    dataset: Path, folder: Path, fps: int, channels: list[int], audio_format: str, row: dict[str, Any]
) -> str | None:
    """Write one recording and return its name, or None if it has no label after frame 0."""
    location = RecordingLocation.of(row)
    with open_shard(dataset, location) as shard:
        labels, pose = labels_and_pose(shard, location)
        labels = at_rate(labels, pose, fps, FPS)
        if not labels["frame"].any():
            return None
        frames = row["frames"] * FPS // fps
        sound = _resampled_audio(shard, location, channels, frames * SAMPLE_RATE // FPS)
    name = f"dev-{row['split']}/{row['name']}"
    header = plain_wav_header(SAMPLE_RATE, len(channels), 8 * sound.itemsize, sound.nbytes)
    write_bytes(folder / f"{audio_format}_dev/{name}.wav", header, sound.data)
    write_bytes(folder / f"metadata_dev/{name}.csv", dcase_csv(labels))
    return str(row["name"])


def _resampled_audio(
    shard: io.FileIO, location: RecordingLocation, channels: list[int], samples: int
) -> NDArray[np.int16]:
    """(samples, channels) at SAMPLE_RATE, cut or padded with silence to that length."""
    sound = np.zeros((samples, len(channels)), np.int16)
    limits = np.iinfo(np.int16)
    for column, channel in enumerate(channels):
        values = read_audio(shard, location, [channel], 0, location.samples)[0]
        if location.sample_rate != SAMPLE_RATE:
            values = soxr.resample(values, location.sample_rate, SAMPLE_RATE)
        values = values[:samples]
        sound[: len(values), column] = np.rint(values * FULL_SCALE["int16"]).clip(limits.min, limits.max)
    return sound
