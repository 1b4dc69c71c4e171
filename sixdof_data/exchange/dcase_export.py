"""A folder that the DCASE 2023 and 2024 baselines read."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import soxr

from sixdof_data.core.arrays import Floats
from sixdof_data.core.atomic import atomic_folder, write_bytes, write_text
from sixdof_data.core.errors import SixdofError
from sixdof_data.core.geometry import Transform, spherical
from sixdof_data.core.parallel import Progress
from sixdof_data.core.paths import PathLike
from sixdof_data.core.sound import FULL_SCALE
from sixdof_data.core.wav_headers import plain_wav_header
from sixdof_data.dataset.ambisonic_recordings import ambisonics_error
from sixdof_data.dataset.loader import Dataset
from sixdof_data.dataset.reading import Place, open_shard, read_audio
from sixdof_data.dataset.schemes import DEFAULT_SCHEME
from sixdof_data.exchange.exporting import ExportReport, choose, labels_and_pose, write_all
from sixdof_data.features.kinds import default_channels
from sixdof_data.labels.class_order import CLASSES_FILE
from sixdof_data.labels.dcase import dcase_csv
from sixdof_data.labels.label_array import LABEL_TYPE, Labels, active_frames, in_order, make_labels, sources_m
from sixdof_data.rig.readings import Readings
from sixdof_data.tracking.resampling import pose_at

RATE, FPS = 24_000, 10
_FIRST_ORDER = [0, 1, 2, 3]  # the channels of Ambisonics that the baselines read
_TRAIN_FOLD, _TEST_FOLD = 3, 4  # as both baselines have them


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
    if test_fold in (_TRAIN_FOLD, valid_fold, 1, 2) or not {valid_fold, test_fold} <= set(range(1, 10)):
        raise SixdofError(
            f"Test in fold {test_fold} and valid in fold {valid_fold} could mix test into training, "
            "which reads "
            "folds 1 to 3; give test a fold of its own, from 4 to 9."
        )
    data, notes = choose(Path(dataset), scheme, filters, allow_ambisonics=True)
    audio_format = _audio_format(data, channels)
    if audio_format == "foa":
        channels = _FIRST_ORDER
        notes.append("This is Ambisonics, in its own channel order and scale; the baselines expect ACN, SN3D")
    fewest = int(data.index["channels"].min())
    channels = list(channels or default_channels(fewest))
    if len(channels) != 4 or not 0 <= min(channels) <= max(channels) < fewest:
        raise SixdofError(
            f"The baselines take four channels; choose them from 0 to {fewest - 1} with --channels."
        )
    folds = data.index["split"].map({"train": _TRAIN_FOLD, "valid": valid_fold, "test": test_fold})
    rooms = data.index["t60_s"].rank(method="dense").fillna(1).astype(int)
    names = [
        f"fold{fold}_room{room}_mix{number:03d}"
        for number, (fold, room) in enumerate(zip(folds, rooms, strict=True), 1)
    ]
    rows = data.index.assign(name=names)
    with atomic_folder(Path(destination)) as folder:
        write = partial(_write, data.folder, folder, data.fps, channels, audio_format)
        written = write_all(write, rows, workers, progress)
        kept = rows[rows["name"].isin(written)]
        write_text(
            folder / "recordings.csv",
            kept[["name", "recording", "split", "subset", "snr_db", "t60_s"]].to_csv(
                index=False, lineterminator="\n"
            ),
        )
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
    frames = row["frames"] * FPS // fps
    with open_shard(dataset, place := Place.of(row)) as file:
        labels = at_rate(*labels_and_pose(file, place), fps, FPS)
        if not len(labels) or not labels["frame"].any():
            return None
        sound = np.zeros((frames * RATE // FPS, len(channels)), np.int16)
        for column, channel in zip(sound.T, channels, strict=True):
            values = read_audio(file, place, [channel], 0, place.samples)[0]
            values = (
                values if row["sample_rate"] == RATE else soxr.resample(values, row["sample_rate"], RATE)
            )[: len(column)]
            column[: len(values)] = np.rint(values * FULL_SCALE["int16"]).clip(-32_768, 32_767)
    name = f"dev-{row['split']}/{row['name']}"
    write_bytes(
        folder / f"{audio_format}_dev/{name}.wav",
        plain_wav_header(RATE, len(channels), 16, sound.nbytes),
        sound.data,
    )
    write_bytes(folder / f"metadata_dev/{name}.csv", dcase_csv(labels))
    return str(row["name"])


def at_rate(labels: Labels, pose: Floats, fps: int, new_fps: int) -> Labels:
    """Labels at another rate: each source's place, seen from the head at the new frames' centres."""
    if fps == new_fps or not len(labels):
        return labels
    labels = labels[np.lexsort((labels["frame"], labels["track"], labels["class"]))]
    T_room_head, centre_s = Transform.from_array(pose), (np.arange(len(pose)) + 0.5) / fps
    source_room_m = T_room_head[labels["frame"]].apply(sources_m(labels))
    new_s = ((np.arange(len(pose) * new_fps // fps) + 0.5) / new_fps).clip(centre_s[0], centre_s[-1])
    # Counted in frames at 20 fps, so that a slow rate's spacing is not taken for a gap.
    T_head_room = Transform.from_array(
        pose_at(Readings(centre_s * fps / 20, pose), new_s * fps / 20)
    ).inverse()
    begins = (
        (np.diff(labels["frame"]) != 1) | (np.diff(labels["class"]) != 0) | (np.diff(labels["track"]) != 0)
    )
    parts = [np.empty(0, LABEL_TYPE)]
    for rows in np.split(np.arange(len(labels)), np.flatnonzero(begins) + 1):
        first, old = labels[rows[0]], labels["frame"][rows]
        # A centre on the edge of two old frames is active if either is, so no event is lost.
        frames = active_frames(np.array([[old[0] / fps, (old[-1] + 1.001) / fps]]), new_fps, len(new_s))
        place_m = np.column_stack(
            [np.interp(new_s[frames], centre_s[old], axis) for axis in source_room_m[rows].T]
        )
        azimuth_deg, elevation_deg, distance_m = spherical(T_head_room[frames].apply(place_m)).T
        parts.append(
            make_labels(
                frames,
                first["class"],
                first["track"],
                azimuth_deg,
                elevation_deg,
                distance_m + 0 * first["distance_m"],
            )
        )
    result = in_order(np.concatenate(parts))
    return result[np.unique(result[["frame", "class", "track"]], return_index=True)[1]]
