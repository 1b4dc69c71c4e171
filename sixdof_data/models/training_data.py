"""Choosing a run's training and validation recordings, and recognising them later."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xxhash

from sixdof_data.core.errors import SixdofError
from sixdof_data.dataset.identity import take_ids
from sixdof_data.dataset.index import take_keys
from sixdof_data.dataset.loader import Dataset, load
from sixdof_data.dataset.mirror import mirror_channels
from sixdof_data.features.kinds import default_channels
from sixdof_data.models.learnt import Warn
from sixdof_data.models.runs import Model
from sixdof_schemas.run import Training

# In standard deviations of a feature. Summing the same recordings in another order moves a mean far less.
_MAX_MEAN_DIFFERENCE = 1e-4


@dataclass(frozen=True, slots=True, eq=False)
class TrainingData:
    training: Dataset
    validation: Dataset
    both: Dataset

    @property
    def checksum(self) -> str:
        """What `Run.data` holds."""
        parts = [*self.training.index["recording"], *self.both.index["shard_xxh128"]]
        return xxhash.xxh3_128_hexdigest(" ".join(parts).encode())

    def has_sound_of(self, model: Model) -> bool:
        """For a run that names no takes: whether it was trained on these.

        A rebuild or a new name changes the checksum, but not the features' means, which the weights hold.
        """
        if self.checksum == model.run.data:
            return True
        fitted = self.training.normalisation(model.features, model.run.channels)
        learnt_mean = model.network.mean.cpu().numpy()
        return bool(np.abs((fitted.mean - learnt_mean) * fitted.scale).max() < _MAX_MEAN_DIFFERENCE)


def choose_data(
    folder: Path, settings: Training, *, keep_faulty_channels: bool = False, warn: Warn | None = None
) -> TrainingData:
    """`warn` is told of takes that are left out because a channel of the run is faulty in them."""
    select = partial(load, folder, scheme=settings.scheme, keep_faulty_channels=keep_faulty_channels)
    filters: dict[str, Any] = settings.filters
    both = select(split=["train", "valid"], **filters)
    _require_both_splits(both, " under these filters" if settings.filters else "")
    channels = settings.channels or default_channels(int(both.index["channels"].min()))
    mirror = settings.mirror and is_symmetric(both, channels)
    both = both.with_working_channels(channels, mirror=mirror, warn=warn)
    _require_both_splits(both, f" in which channels {list(channels)} all work")

    index = both.index
    training = index[index["split"] == "train"]
    to_train = _share_of(training, settings.share) if settings.share < 1 else training["recording"]
    to_validate = index["recording"][index["split"] == "valid"]
    return TrainingData(
        select(recording=to_train), select(recording=to_validate), select(recording=[*to_train, *to_validate])
    )


def is_symmetric(data: Dataset, channels: Sequence[int]) -> bool:
    """Whether each of these channels has a mirror image in the array."""
    try:
        return bool(mirror_channels(data.microphones_m, channels))
    except (SixdofError, IndexError):  # a channel that the array lacks is named elsewhere
        return False


def _require_both_splits(data: Dataset, condition: str) -> None:
    for split in "train", "valid":
        if not (data.index["split"] == split).any():
            raise SixdofError(
                f"{data.folder} has no {split} recording{condition}; add takes. "
                "`sixdof info` shows what it holds."
            )


def _share_of(index: pd.DataFrame, share: float) -> "pd.Series[str]":
    """The recordings of the same share of each subset's takes."""
    lots = take_keys(index).map(lambda key: xxhash.xxh3_64_hexdigest(key.encode()))
    rank = (lots + take_ids(index)).groupby(index["subset"]).rank(method="dense")
    takes_in_subset = rank.groupby(index["subset"]).transform("max")
    kept = index[rank <= np.ceil(takes_in_subset * share)]
    recordings: pd.Series[str] = kept["recording"]
    return recordings
