"""`predict`: running a model over a dataset's split or a raw take."""

import math
from collections.abc import Iterator
from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from sixdof_data.core.arrays import Floats
from sixdof_data.core.atomic import atomic_folder, write_bytes
from sixdof_data.core.errors import SixdofError
from sixdof_data.core.parallel import Progress
from sixdof_data.core.paths import PathLike
from sixdof_data.core.take_fingerprint import fingerprint_audio
from sixdof_data.dataset.identity import take_stem
from sixdof_data.dataset.index import require_recordings
from sixdof_data.dataset.loader import Dataset, load
from sixdof_data.dataset.shared_clips import read_clips
from sixdof_data.labels.activity import read_activity, read_fingerprint
from sixdof_data.labels.dcase import dcase_csv
from sixdof_data.labels.label_array import LABEL_TYPE, Labels
from sixdof_data.models.decoding import Decoder
from sixdof_data.models.learnt import (
    Warn,
    describe_learnt,
    name_fingerprints,
    python_warning,
    refuse_learnt_takes,
    warn_of_learnt_clips,
)
from sixdof_data.models.motion_input import warn_of_other_imus
from sixdof_data.models.mounting import MountingLike
from sixdof_data.models.online import Listener, replay
from sixdof_data.models.runs import Model, best_device
from sixdof_data.models.training_data import choose_data
from sixdof_data.scores.counting import ANGLE, FAR, HITS, Rules, Timeline, count
from sixdof_data.takes.folders import RawTake, is_take, read_lone_take
from sixdof_schemas.names import folded
from sixdof_schemas.run import Carry, Learnt

_CARRIES = [
    Carry(),
    *(
        Carry(memory_s=memory_s, lag_s=lag_s, half_weight_rad_s=speed_rad_s)
        for memory_s, lag_s, speed_rad_s in product((0.3, 1, 3), (0, 0.05, 0.1), (0.3, 1, 5))
    ),
]
_TUNING_RECORDINGS = 60
_FRAMES_APART = 1 << 20  # more than any recording has
_BLOCK_S = 10  # of a raw take, heard at once


def predict(
    run: PathLike,
    source: PathLike,
    destination: PathLike,
    *,
    carry: bool = False,
    split: str = "test",
    allow_learnt: bool = False,
    mounting: MountingLike | None = None,
    progress: Progress | None = None,
    warn: Warn = python_warning,
    **filters: Any,
) -> int:
    """Write one DCASE CSV a recording into the new folder `destination`, and give how many.

    A test take or a raw take that the run learnt from is refused, unless `allow_learnt` is set.
    `warn` is told of learnt clips in such takes, and of a kind of IMU that the run did not learn from.
    `mounting` says how a raw take's IMU sits on the head, so that its trackers are not needed: it is another
    take, a dataset, or qx, qy, qz, qw and perhaps a delay in seconds.
    """
    model = Model.load(Path(run))
    folder = Path(source)
    if folder.is_file():
        raise SixdofError(f"{folder} is a file; name a dataset, or a raw take's folder.")
    if is_take(folder):
        _check_raw_take(model, folder, allow_learnt, warn)
        _predict_raw_take(model, folder, Path(destination), carry, mounting, warn)
        return 1
    if mounting is not None:
        raise SixdofError(
            f"{folder} is no raw take, and a dataset's IMU is in head axes; leave out --mounting."
        )
    data = load(folder, split=split, scheme=model.run.training.scheme, **filters)
    require_recordings(folder, data.index, split)
    _require_same_form(model, folder, data)
    _check_test_split(model, data, allow_learnt, warn)
    warn_of_other_imus(model.folder, model.run, folder, list(data.index["imu_source"]), warn)
    with atomic_folder(Path(destination)) as out:
        for done, (name, vectors, velocities) in enumerate(outputs(model, data, range(len(data))), 1):
            labels = Decoder(len(model.run.classes), data.fps, model.carry(carry)).push(vectors, velocities)
            write_bytes(out / f"{Path(name).name}.csv", dcase_csv(labels))
            if progress:
                progress(done, len(data))
    return len(data)


def _predict_raw_take(
    model: Model, folder: Path, destination: Path, carry: bool, mounting: MountingLike | None, warn: Warn
) -> None:
    listener = Listener(model, carry)
    labels = [np.empty(0, LABEL_TYPE)]
    for audio, motion in replay(model, folder, _BLOCK_S * model.run.fps, mounting, warn):
        labels.append(listener.push(audio, motion))
    stem = take_stem(folder.resolve().parent.name, folder.resolve().name)
    with atomic_folder(destination) as out:
        write_bytes(out / f"{stem}.csv", dcase_csv(np.concatenate(labels)))


def _require_same_form(model: Model, folder: Path, data: Dataset) -> None:
    """The classes, frame rate, microphones and sample rate must be those that the model knows."""
    classes = model.run.classes
    same_classes = list(map(folded, data.classes[: len(classes)])) == list(map(folded, classes))
    if data.fps != model.run.fps or not same_classes:
        raise SixdofError(
            f"{folder} has other classes or another rate than {model.folder}, "
            f"which knows {', '.join(classes[:20])} at {model.run.fps} fps."
        )
    for channels, sample_rate in set(zip(data.index["channels"], data.index["sample_rate"], strict=True)):
        model.require_array(folder, data.microphones_m, channels, sample_rate)


def _check_test_split(model: Model, data: Dataset, allow_learnt: bool, warn: Warn) -> None:
    test = data.index[data.index["split"] == "test"]
    if test.empty:
        return
    learnt = model.run.learnt or _work_out_learnt(model, data.folder)
    if learnt is None:
        warn(_unknown_takes(model))
        return
    if not allow_learnt:
        takes = name_fingerprints(data.folder, test)
        refuse_learnt_takes(model.folder, learnt, takes, "train a new run on these splits")
    warn_of_learnt_clips(model.folder, learnt, data.folder, read_clips(data.folder, test), warn)


def _check_raw_take(model: Model, folder: Path, allow_learnt: bool, warn: Warn) -> None:
    take = read_lone_take(folder)
    model.require_array(
        folder, take.session.rig.microphones_head_m, take.audio.channels, take.audio.sample_rate
    )
    learnt = model.run.learnt
    if learnt is None:
        warn(_unknown_takes(model))
        return
    if not allow_learnt:
        takes = [(str(folder), fingerprint_audio(take.audio))]
        refuse_learnt_takes(model.folder, learnt, takes, "name another take")
    warn_of_learnt_clips(model.folder, learnt, folder, _clips_of(take), warn)


def _clips_of(take: RawTake) -> pd.DataFrame:
    rows = []
    for clip in {event.clip for event in take.events if event.clip}:
        path = take.session.folder / clip
        with suppress(SixdofError):  # predicting needs no clip, so a lost one does not stop it
            rows.append((clip, read_activity(path).identity, read_fingerprint(path)))
    return pd.DataFrame(rows, columns=["path", "clip_id", "fingerprint"])


def _work_out_learnt(model: Model, folder: Path) -> Learnt | None:
    """For a run of format 1, if this dataset and its splits are what it was trained on."""
    with suppress(SixdofError):  # such as a dataset with test takes only
        chosen = choose_data(folder, model.run.training, keep_faulty_channels=True)
        if chosen.has_sound_of(model):
            return describe_learnt(folder, chosen.both.index)
    return None


def _unknown_takes(model: Model) -> str:
    return (
        f"{model.folder} is from an earlier sixdof and does not say which takes it learnt from, so these may "
        "be among them; to record them, repeat its `sixdof train` command on the dataset and splits it had."
    )


def outputs(
    model: Model, data: Dataset, positions: range, cache: bool = False
) -> Iterator[tuple[str, Floats, Floats]]:
    """Each recording's name, multi-ACCDOA vectors, and the velocities that the decoder takes."""
    device = best_device()
    network = model.network.to(device)
    for position in positions:
        item = data.recording(position, model.run.channels, features=model.features, cache=cache)
        motion = item[model.motion.window_key]
        inputs = [torch.from_numpy(values)[None].to(device) for values in (item["features"], motion)]
        with torch.inference_mode():
            vectors = network(*inputs)
        yield item["recording"], vectors[0].cpu().numpy(), model.motion.velocities(motion)


def choose_carry(model: Model, validation: Dataset, cache: bool) -> Carry:
    """The one with the least localization error. No detection changes with it."""
    positions = range(0, len(validation), math.ceil(len(validation) / _TUNING_RECORDINGS))
    rules = Rules(len(model.run.classes), segment_frames=1, with_distance=False, official=False)
    raw_outputs = list(outputs(model, validation, positions, cache))
    truth = _timeline(
        [labels for at, (labels, _) in enumerate(validation.labels_and_motion()) if at in positions]
    )

    def error_deg(carry: Carry) -> float:
        found = [
            Decoder(rules.classes, validation.fps, carry).push(vectors, velocities)
            for _, vectors, velocities in raw_outputs
        ]
        sums = count(truth, _timeline(found), rules).values.sum(axis=0)
        return float(sums[ANGLE] / max(sums[HITS] + sums[FAR], 1))

    return min(_CARRIES, key=error_deg)


def _timeline(recordings: list[Labels]) -> Timeline:
    frames = [labels["frame"].astype(np.int64) + at * _FRAMES_APART for at, labels in enumerate(recordings)]
    return Timeline(np.concatenate(recordings), np.concatenate(frames))
