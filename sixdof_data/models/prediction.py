"""`predict`: running a model over a dataset's split or a raw take."""

from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import torch

from sixdof_data.dataset.index import require_recordings
from sixdof_data.dataset.loader import Dataset, load
from sixdof_data.dataset.records import take_stem
from sixdof_data.labels.dcase import dcase_csv
from sixdof_data.labels.table import LABEL_TYPE
from sixdof_data.models.decoding import Decoder
from sixdof_data.models.listening import Listener, replay
from sixdof_data.models.runs import Model, best_device
from sixdof_data.parallel import Progress
from sixdof_data.scores.counting import ANGLE, FAR, HITS, count
from sixdof_data.takes.session import is_take
from sixdof_schemas.arrays import Floats
from sixdof_schemas.atomic import atomic_folder, write_bytes
from sixdof_schemas.errors import SixdofError
from sixdof_schemas.paths import PathLike
from sixdof_schemas.run import Carry
from sixdof_schemas.text import folded

_CARRIES = [
    Carry(),
    *(
        Carry(memory_s=memory_s, lag_s=lag_s, doubt_rad_s=doubt)
        for memory_s, lag_s, doubt in product((0.3, 1, 3), (0, 0.05, 0.1), (0.3, 1, 5))
    ),
]
_TUNING_RECORDINGS = 60


def predict(
    run: PathLike,
    source: PathLike,
    destination: PathLike,
    *,
    carry: bool = False,
    split: str = "test",
    progress: Progress | None = None,
    **filters: Any,
) -> int:
    """Write one DCASE CSV a recording into the new folder `destination`, and give how many."""
    model, folder = Model.load(Path(run)), Path(source)
    if folder.is_file():
        raise SixdofError(f"{folder} is a file; name a dataset, or a raw take's folder.")
    if is_take(folder):
        listener = Listener(model, carry)
        labels = np.concatenate(
            [
                np.empty(0, LABEL_TYPE),
                *(listener.push(*block) for block in replay(model, folder, 10 * model.run.fps)),
            ]
        )
        with atomic_folder(Path(destination)) as out:
            write_bytes(
                out / f"{take_stem(folder.resolve().parent.name, folder.resolve().name)}.csv",
                dcase_csv(labels),
            )
        return 1
    data = load(folder, split=split, scheme=model.run.training.scheme, **filters)
    require_recordings(folder, data.index, split)
    classes = model.run.classes
    if data.fps != model.run.fps or [folded(name) for name in data.classes[: len(classes)]] != list(
        map(folded, classes)
    ):
        raise SixdofError(
            f"{folder} has other classes or another rate than {run}, "
            f"which knows {', '.join(classes[:20])} at {model.run.fps} fps."
        )
    for channels, sample_rate in set(zip(data.index["channels"], data.index["sample_rate"], strict=True)):
        model.require_array(folder, data.microphones_m, channels, sample_rate)
    with atomic_folder(Path(destination)) as out:
        for done, (name, vectors, motion) in enumerate(outputs(model, data, range(len(data))), 1):
            labels = Decoder(len(classes), data.fps, model.carry(carry)).push(vectors, motion)
            write_bytes(out / f"{Path(name).name}.csv", dcase_csv(labels))
            if progress:
                progress(done, len(data))
    return len(data)


def outputs(
    model: Model, data: Dataset, positions: range, cache: bool = False
) -> Iterator[tuple[str, Floats, Floats]]:
    """Each recording's name, multi-ACCDOA vectors and motion."""
    network = model.network.to(device := best_device())
    for position in positions:
        item = data.recording(position, model.run.channels, features=model.features, cache=cache)
        with torch.inference_mode():
            vectors = network(
                *(torch.from_numpy(item[key])[None].to(device) for key in ("features", "motion"))
            )
        yield item["recording"], vectors[0].cpu().numpy(), item["motion"]


def choose_carry(model: Model, validation: Dataset, cache: bool) -> Carry:
    """The one with the least localization error. No detection changes with it."""
    positions, classes, fps = (
        range(0, len(validation), -(-len(validation) // _TUNING_RECORDINGS)),
        len(model.run.classes),
        validation.fps,
    )
    heard = list(outputs(model, validation, positions, cache))
    truth = [labels for at, (labels, _) in enumerate(validation.labels_and_motion()) if at in positions]

    def error_deg(carry: Carry) -> float:
        found = [Decoder(classes, fps, carry).push(vectors, motion) for _, vectors, motion in heard]
        ours, theirs = (
            np.concatenate([labels["frame"] + (at << 20) for at, labels in enumerate(side)]).astype(np.int64)
            for side in (truth, found)
        )
        sums = count(
            np.concatenate(truth),
            np.concatenate(found),
            (ours, theirs),
            classes,
            1,
            with_distance=False,
            official=False,
        ).values.sum(axis=0)
        return float(sums[ANGLE] / max(sums[HITS] + sums[FAR], 1))

    return min(_CARRIES, key=error_deg)
