"""`train`: fitting a model to a dataset's training split."""

import math
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
import xxhash
from pydantic import ValidationError
from torch import distributed

from sixdof_data.dataset.index import clean_filters, take_keys
from sixdof_data.dataset.loader import Dataset, load
from sixdof_data.dataset.mirror import mirror_channels
from sixdof_data.features.kinds import SalsaLite, default_channels
from sixdof_data.models.prediction import choose_carry
from sixdof_data.models.runs import Model, best_device, load_tensors, make_network, read_run, save_tensors
from sixdof_data.models.trainer import Epoch, Trainer
from sixdof_data.parallel import Progress
from sixdof_schemas.atomic import atomic_output, write_text
from sixdof_schemas.errors import SixdofError
from sixdof_schemas.lock import STATE_FOLDER, writing
from sixdof_schemas.paths import PathLike
from sixdof_schemas.run import CHECKPOINT_FILE, PAPER_TRAINING, RUN_FILE, WEIGHTS_FILE, Run, Training
from sixdof_schemas.settings import explain


def train(
    dataset: PathLike,
    run: PathLike,
    model: str = "mmtm",
    *,
    preset: str | None = None,
    cache: bool = True,
    progress: Progress | None = None,
    announce: Callable[[Epoch], None] | None = None,
    **options: Any,
) -> list[Epoch]:
    """Train into the folder `run`, or go on there.

    `options` are `Training`'s fields, and filters of the index.
    """
    own = {name: options.pop(name) for name in options.keys() & Training.model_fields.keys()}
    if preset not in (None, "paper"):
        raise SixdofError(f"There is no preset {preset!r}; the one preset is paper.")
    try:
        settings = Training.model_validate(
            {"model": model, **(PAPER_TRAINING if preset else {}), **own, "filters": clean_filters(options)}
        )
    except ValidationError as error:
        raise SixdofError(f"Cannot train: {explain(error)}.") from None
    folder, (training, validation) = Path(run), _choose_data(Path(dataset), settings)
    described = _describe(training, validation, settings)
    features, channels = SalsaLite(**described.features), described.channels
    mirror, cache = (
        settings.mirror and _is_symmetric(training, channels),
        cache and os.access(training.folder, os.W_OK),
    )
    reading: dict[str, Any] = {"targets": "multi_accdoa", "features": features, "cache": cache}
    seconds = min(settings.seconds, *(data.index["duration_s"].max() for data in (training, validation)))
    windows = (
        training.windows(seconds, channels, mirror=mirror, **reading),
        validation.windows(seconds, channels, **reading),
    )
    with _processes() as (rank, processes), ExitStack() as stack:
        if rank == 0:
            stack.enter_context(writing(folder))
            if _begin(folder, described).carry:
                return [Epoch(**epoch) for epoch in load_tensors(folder / CHECKPOINT_FILE)[1]]
        elif (folder / RUN_FILE).exists() and read_run(folder).carry:
            return []
        for data, mirrored in (training, mirror), (validation, False):
            own_share = load(data.folder, recording=data.index["recording"][rank::processes])
            if cache:  # either way, damage is found now and not trained on
                own_share.cache_features(features, channels, mirror=mirrored)
            else:
                own_share.verify(
                    [*channels, *(mirror_channels(data.microphones_m, channels) if mirrored else [])]
                )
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
            write_text(
                folder / RUN_FILE, described.model_copy(update={"carry": carry}).model_dump_json(indent=1)
            )
    return history if rank == 0 else []


def _choose_data(folder: Path, settings: Training) -> tuple[Dataset, Dataset]:
    training, validation = (
        load(folder, split=split, scheme=settings.scheme, **settings.filters) for split in ("train", "valid")
    )
    if not len(training) or not len(validation):
        raise SixdofError(
            f"{folder} has no {'valid' if len(training) else 'train'} recording"
            f"{' under these filters' * bool(settings.filters)}; add takes. "
            "`sixdof info` shows what it holds."
        )
    if settings.share < 1:  # the same share of each subset's takes
        keys = take_keys(training.index)
        rank = (
            keys.map(lambda key: xxhash.xxh3_64_hexdigest(key.encode()))
            .groupby(training.index["subset"])
            .rank(method="dense")
        )
        kept = rank <= np.ceil(rank.groupby(training.index["subset"]).transform("max") * settings.share)
        training = load(folder, scheme=settings.scheme, recording=training.index["recording"][kept])
    return training, validation


def _describe(training: Dataset, validation: Dataset, settings: Training) -> Run:
    both = load(training.folder, recording=[*training.index["recording"], *validation.index["recording"]])
    index, microphones_m = both.index, both.microphones_m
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
        data=xxhash.xxh3_128_hexdigest(
            " ".join([*training.index["recording"], *index["shard_xxh128"]]).encode()
        ),
    )


def _is_symmetric(data: Dataset, channels: list[int]) -> bool:
    try:
        return bool(mirror_channels(data.microphones_m, channels))
    except SixdofError:
        return False


@contextmanager
def _processes() -> Iterator[tuple[int, int]]:
    """This process's rank, and how many `torchrun` started."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield 0, 1
        return
    if (device := best_device()).type == "cuda":
        if (processes := int(os.environ.get("LOCAL_WORLD_SIZE", 1))) > torch.cuda.device_count():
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


def _begin(folder: Path, run: Run) -> Run:
    if not (folder / RUN_FILE).exists():
        if any(not path.name.startswith(".") and path.name != STATE_FOLDER for path in folder.iterdir()):
            raise SixdofError(f"{folder} holds files that are no run; name a new folder.")
        write_text(folder / RUN_FILE, run.model_dump_json(indent=1))
    stored = read_run(folder)
    ours, theirs = ({**one.training.model_dump(), "data": one.data} for one in (run, stored))
    if different := [
        "other data" if name == "data" else f"{name} {theirs[name]}"
        for name in ours
        if ours[name] != theirs[name]
    ]:
        raise SixdofError(
            f"{folder} was begun with {' and '.join(different)}; repeat its settings to go on, "
            "or name a new folder."
        )
    return stored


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
