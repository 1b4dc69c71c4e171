"""Opening a shard as HDF5, once it has passed its checksum."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import xxhash
from numpy.typing import NDArray

from sixdof_data.core.errors import SixdofError
from sixdof_data.dataset.reading import REPAIR


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()


@contextmanager
def open_hdf5(path: Path, shard_xxh128: str) -> Iterator[Any]:
    """Only a shard that passes its checksum, since damage can hang or crash HDF5."""
    if not path.is_file() or checksum(path) != shard_xxh128:
        raise SixdofError(f"{path} is missing, or fails its checksum; {REPAIR}.")
    # Through Python's file, so that it takes no lock and cannot clash with the user's own handle.
    with path.open("rb") as file, h5py.File(file, "r") as shard:
        yield shard


def read_microphones_m(path: Path, shard_xxh128: str) -> NDArray[Any] | None:
    with open_hdf5(path, shard_xxh128) as shard:
        return np.array(shard.attrs["microphones_m"]) if "microphones_m" in shard.attrs else None
