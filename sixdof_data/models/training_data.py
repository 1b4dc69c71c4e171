"""Choosing a run's training and validation recordings, and recognising them later."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import xxhash

from sixdof_data.core.errors import SixdofError
from sixdof_data.dataset.identity import take_ids
from sixdof_data.dataset.index import take_keys
from sixdof_data.dataset.loader import Dataset, load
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


def choose_data(folder: Path, settings: Training) -> TrainingData:
    scheme = settings.scheme
    training = load(folder, split="train", scheme=scheme, **settings.filters)
    validation = load(folder, split="valid", scheme=scheme, **settings.filters)
    for split, data in ("train", training), ("valid", validation):
        if not len(data):
            where = " under these filters" if settings.filters else ""
            raise SixdofError(
                f"{folder} has no {split} recording{where}; add takes. `sixdof info` shows what it holds."
            )
    if settings.share < 1:
        training = load(folder, scheme=scheme, recording=_share_of(training.index, settings.share))
    recordings = [*training.index["recording"], *validation.index["recording"]]
    return TrainingData(training, validation, load(folder, scheme=scheme, recording=recordings))


def _share_of(index: pd.DataFrame, share: float) -> "pd.Series[str]":
    """The recordings of the same share of each subset's takes."""
    lots = take_keys(index).map(lambda key: xxhash.xxh3_64_hexdigest(key.encode()))
    rank = (lots + take_ids(index)).groupby(index["subset"]).rank(method="dense")
    takes_in_subset = rank.groupby(index["subset"]).transform("max")
    kept = index[rank <= np.ceil(takes_in_subset * share)]
    recordings: pd.Series[str] = kept["recording"]
    return recordings
