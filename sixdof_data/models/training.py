"""`train`: fitting a model to a dataset's training split."""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from pydantic import ValidationError
from torch import distributed

from sixdof_data.core.atomic import atomic_output, write_text
from sixdof_data.core.errors import SixdofError
from sixdof_data.core.lock import STATE_FOLDER, writing
from sixdof_data.core.parallel import Progress
from sixdof_data.core.paths import PathLike
from sixdof_data.core.toml_files import explain
from sixdof_data.dataset.index import clean_filters
from sixdof_data.dataset.loader import Dataset, load
from sixdof_data.dataset.mirror import mirror_channels
from sixdof_data.dataset.shared_clips import shared_clip_warnings, shared_clips
from sixdof_data.features.kinds import default_channels
from sixdof_data.features.salsa import SalsaLite
from sixdof_data.models.learnt import Warn, describe_learnt, python_warning
from sixdof_data.models.motion_input import warn_of_training_imus
from sixdof_data.models.prediction import choose_carry
from sixdof_data.models.runs import (
    Model,
    best_device,
    load_tensors,
    make_network,
    read_run,
    save_tensors,
    write_run,
)
from sixdof_data.models.trainer import Epoch, Trainer
from sixdof_data.models.training_data import TrainingData, choose_data, is_symmetric
from sixdof_schemas.run import CHECKPOINT_FILE, PAPER_TRAINING, RUN_FILE, WEIGHTS_FILE, Run, Training


def train(
    dataset: PathLike,
    run: PathLike,
    model: str | None = None,
    *,
    settings: Training | None = None,
    preset: str | None = None,
    seed: int | None = None,
    motion: str | None = None,
    epochs: int | None = None,
    batch: int | None = None,
    seconds: float | None = None,
    learning_rate: float | None = None,
    spatial_hz: float | None = None,
    channels: Sequence[int] | None = None,
    mirror: bool | None = None,
    anneal: bool | None = None,
    muon: bool | None = None,
    hints: bool | None = None,
    share: float | None = None,
    scheme: str | None = None,
    cache: bool = True,
    keep_faulty_channels: bool = False,
    progress: Progress | None = None,
    announce: Callable[[Epoch], None] | None = None,
    warn: Warn = python_warning,
    **filters: Any,
) -> list[Epoch]:
    """Train into the folder `run`, or go on there.

    `preset` overrides `settings`, and `model` and the keywords from `seed` to `scheme` override both.
    `motion` is "trackers", or "imu" for a model that runs with no trackers.
    `filters` are columns of the index, as in `load`. `warn` is told of clips that splits share, and of
    takes that are left out for a dead, clipping or inverted channel, which `keep_faulty_channels` keeps.
    """
    settings = revise_settings(
        settings or Training(),
        preset,
        model=model,
        seed=seed,
        motion=motion,
        epochs=epochs,
        batch=batch,
        seconds=seconds,
        learning_rate=learning_rate,
        spatial_hz=spatial_hz,
        channels=channels,
        mirror=mirror,
        anneal=anneal,
        muon=muon,
        hints=hints,
        share=share,
        scheme=scheme,
    )
    settings = revise_settings(settings, filters=clean_filters(settings.filters | filters))
    chosen = choose_data(Path(dataset), settings, keep_faulty_channels=keep_faulty_channels, warn=warn)
    return _fit(chosen, Path(run), settings, cache, progress, announce, warn)


def revise_settings(settings: Training, preset: str | None = None, **changes: object) -> Training:
    """Apply the preset and then each change that is not None, and check the result."""
    if preset not in (None, "paper"):
        raise SixdofError(f"There is no preset {preset!r}; the one preset is paper.")
    values = settings.model_dump()
    if preset:
        values |= PAPER_TRAINING
    values |= {name: value for name, value in changes.items() if value is not None}
    try:
        return Training.model_validate(values)
    except ValidationError as error:
        raise SixdofError(f"Cannot train: {explain(error)}.") from None


def _fit(
    chosen: TrainingData,
    folder: Path,
    settings: Training,
    cache: bool,
    progress: Progress | None,
    announce: Callable[[Epoch], None] | None,
    warn: Warn,
) -> list[Epoch]:
    """Every process trains. Only the first, of rank 0, validates, reports and writes."""
    training = chosen.training
    validation = chosen.validation
    described = _describe(chosen, settings)
    features = SalsaLite(**described.features)
    channels = described.channels
    mirror = settings.mirror and is_symmetric(training, channels)
    cache = cache and os.access(training.folder, os.W_OK)
    reading: dict[str, Any] = {"targets": "multi_accdoa", "features": features, "cache": cache}
    seconds = min(settings.seconds, *(data.index["duration_s"].max() for data in (training, validation)))
    windows = (
        training.windows(seconds, channels, mirror=mirror, **reading),
        validation.windows(seconds, channels, **reading),
    )
    with _processes() as (rank, processes), ExitStack() as stack:
        if rank == 0:
            stack.enter_context(writing(folder))
            stored = _begin(folder, described, chosen)
            _warn_of_shared_clips(chosen, settings, warn)
            warn_of_training_imus(training.folder, described, warn)
            if stored.carry:
                return [Epoch(**epoch) for epoch in load_tensors(folder / CHECKPOINT_FILE)[1]]
        elif (folder / RUN_FILE).exists() and read_run(folder).carry:
            return []
        for data, mirrored in (training, mirror), (validation, False):
            own_share = load(
                data.folder,
                recording=data.index["recording"][rank::processes],
                keep_faulty_channels=data.keep_faulty_channels,
            )
            _cache_or_verify(own_share, features, channels, mirrored, cache)
        torch.manual_seed(settings.seed)
        network = make_network(described)
        fitted = training.normalisation(features, channels, cache=cache)
        network.mean.copy_(torch.from_numpy(fitted.mean))
        network.scale.copy_(torch.from_numpy(fitted.scale))
        trainer = Trainer(network, settings, *windows, mirror, rank, processes)
        history = trainer.resume(folder / CHECKPOINT_FILE)
        while len(history) < settings.epochs:
            train_loss = trainer.fit_epoch(len(history), progress if rank == 0 else None)
            history.append(Epoch(len(history) + 1, train_loss, trainer.validate() if rank == 0 else math.nan))
            if rank == 0:
                _keep_epoch(folder, trainer, history)
                if announce:
                    announce(history[-1])
        if rank == 0:
            _draw_curves(folder / "curves.png", history)
            carry = choose_carry(Model.load(folder), validation, cache)
            write_run(folder, described.model_copy(update={"carry": carry}))
    return history if rank == 0 else []


def _cache_or_verify(
    data: Dataset, features: SalsaLite, channels: list[int], mirror: bool, cache: bool
) -> None:
    """Either way, damage is found now and not trained on."""
    if cache:
        data.cache_features(features, channels, mirror=mirror)
    elif mirror:
        data.verify([*channels, *mirror_channels(data.microphones_m, channels)])
    else:
        data.verify(channels)


def _warn_of_shared_clips(chosen: TrainingData, settings: Training, warn: Warn) -> None:
    """Against the whole test split, since `predict` does not follow the run's filters."""
    folder = chosen.both.folder
    test = load(folder, split="test", scheme=settings.scheme)
    shared, _ = shared_clips(folder, pd.concat([chosen.both.index, test.index]))
    for warning in shared_clip_warnings(shared):
        warn(warning)


def _describe(chosen: TrainingData, settings: Training) -> Run:
    both = chosen.both
    index = both.index
    microphones_m = both.microphones_m
    channels = settings.channels or default_channels(int(index["channels"].min()))
    both.windows(1 / both.fps, channels)  # names a missing channel, or mixed rates
    return Run(
        training=settings,
        features=asdict(SalsaLite(spatial_hz=settings.spatial_hz)),
        classes=both.classes,
        fps=both.fps,
        sample_rate=index["sample_rate"].iloc[0],
        channels=channels,
        array_channels=index["channels"].min(),
        microphones_m=None if microphones_m is None else microphones_m[channels].tolist(),
        data=chosen.checksum,
        imu_sources=sorted(set(index["imu_source"])) if settings.motion == "imu" else [],
        learnt=describe_learnt(both.folder, index),
    )


@contextmanager
def _processes() -> Iterator[tuple[int, int]]:
    """This process's rank, and how many `torchrun` started."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield 0, 1
        return
    device = best_device()
    if device.type == "cuda":
        processes = int(os.environ.get("LOCAL_WORLD_SIZE", 1))
        if processes > torch.cuda.device_count():
            raise SixdofError(
                f"torchrun started {processes} processes, and this machine has {torch.cuda.device_count()} "
                "GPUs; give --nproc-per-node gpu."
            )
        torch.cuda.set_device(device)
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield distributed.get_rank(), distributed.get_world_size()
    finally:
        distributed.destroy_process_group()


def _begin(folder: Path, run: Run, chosen: TrainingData) -> Run:
    """Start the run's folder, or check that it holds this same run. Gives what it holds."""
    if not (folder / RUN_FILE).exists():
        if any(not path.name.startswith(".") and path.name != STATE_FOLDER for path in folder.iterdir()):
            raise SixdofError(f"{folder} holds files that are no run; name a new folder.")
        write_run(folder, run)
    stored = read_run(folder)
    asked = run.training.model_dump()
    different = [
        f"{name} {value}" for name, value in stored.training.model_dump().items() if value != asked[name]
    ]
    if not different and not _has_same_data(folder, stored, run, chosen):
        different.append("other data")
    if different:
        raise SixdofError(
            f"{folder} was begun with {' and '.join(different)}; repeat its settings to go on, "
            "or name a new folder."
        )
    if stored.learnt is None:
        stored = run.model_copy(update={"carry": stored.carry})
        write_run(folder, stored)
    return stored


def _has_same_data(folder: Path, stored: Run, run: Run, chosen: TrainingData) -> bool:
    """A run of format 1 may have been begun before a rebuild brought its dataset to a later format."""
    if stored.data == run.data:
        return True
    if stored.learnt is not None:
        return False
    if not (folder / WEIGHTS_FILE).exists():
        return True  # it has learnt nothing yet
    form = {"classes", "fps", "sample_rate", "channels"}
    same_form = stored.model_dump(include=form) == run.model_dump(include=form)
    return same_form and chosen.has_sound_of(Model.load(folder))


def _keep_epoch(folder: Path, trainer: Trainer, history: list[Epoch]) -> None:
    """The checkpoint last: if it is lost to a kill, the same epoch is only done again."""
    if not math.isfinite(history[-1].valid_loss):
        raise SixdofError(
            f"The loss in {folder} is no longer a number; "
            "train into a new folder with a lower --learning-rate."
        )
    if history[-1] == min(history, key=lambda epoch: epoch.valid_loss):
        save_tensors(folder / WEIGHTS_FILE, trainer.network.state_dict(), asdict(history[-1]))
    rows = "".join(f"{one.epoch},{one.train_loss:.6g},{one.valid_loss:.6g}\n" for one in history)
    write_text(folder / "history.csv", f"epoch,train_loss,valid_loss\n{rows}")
    trainer.save(folder / CHECKPOINT_FILE, history)
    if len(history) % 10 == 0:
        _draw_curves(folder / "curves.png", history)


def _draw_curves(path: Path, history: list[Epoch]) -> None:
    from matplotlib.figure import Figure

    figure = Figure((6, 3.5), layout="constrained")
    axes = figure.subplots()
    for name in "train", "valid":
        axes.plot(
            [one.epoch for one in history],
            [getattr(one, f"{name}_loss") for one in history],
            ".-",
            label=name,
        )
    axes.set(xlabel="epoch", ylabel="ADPIT loss", ylim=(0, None))
    axes.legend(frameon=False)
    with atomic_output(path) as partial:
        figure.savefig(partial, format="png")
