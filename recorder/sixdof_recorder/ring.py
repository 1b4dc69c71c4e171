"""A ring buffer in shared memory, with no lock for the audio callback to wait on."""

import multiprocessing
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from sixdof_recorder.devices import DeviceError

SPAWN = multiprocessing.get_context("spawn")
_SAFE_SHARE = 0.95  # our choice: rows older than this share of the ring may be being overwritten


class Ring:
    """Rows are numbered from 0 for ever. One process advances `count`; any may read."""

    def __init__(self, shape: tuple[int, ...], dtype: DTypeLike) -> None:
        self._shape = shape
        self._dtype = np.dtype(dtype)
        self._memory = SPAWN.RawArray("b", int(np.prod(shape)) * self._dtype.itemsize)
        self._count = SPAWN.RawValue("q")

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "rows"}

    @cached_property
    def rows(self) -> NDArray[Any]:
        return np.frombuffer(self._memory, self._dtype).reshape(self._shape)

    @property
    def count(self) -> int:
        return int(self._count.value)

    def _pieces(self, start: int, length: int) -> Iterator[tuple[slice, slice]]:
        """Matching slices of the ring and of a block: one pair, or two if the block wraps around."""
        at = start % len(self.rows)
        first = min(length, len(self.rows) - at)
        yield slice(at, at + first), slice(first)
        if first < length:
            yield slice(length - first), slice(first, length)

    def put(self, start: int, block: NDArray[Any]) -> None:
        for in_ring, in_block in self._pieces(start, len(block)):
            self.rows[in_ring] = block[in_block]

    def append(self, block: NDArray[Any]) -> None:
        self.put(self.count, block)
        self._count.value += len(block)

    def consume(self, out: NDArray[Any]) -> None:
        """Move the next rows into `out`, leaving zeros so that nothing is ever played twice."""
        for in_ring, in_block in self._pieces(self.count, len(out)):
            out[in_block] = self.rows[in_ring]
            self.rows[in_ring] = 0
        self._count.value += len(out)

    def read(self, start: int, stop: int) -> NDArray[Any]:
        block = np.concatenate([self.rows[in_ring] for in_ring, _ in self._pieces(start, stop - start)])
        if self.count - start > _SAFE_SHARE * len(self.rows):
            raise DeviceError(
                "The disk stalled for longer than the recorder can buffer; use a faster, local disk."
            )
        return block

    def latest(self, rows: int) -> NDArray[Any]:
        stop = self.count
        return self.read(max(stop - rows, 0), stop)
