"""A tracker's readings: the one form in which all the library handles them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sixdof_data.core.arrays import Floats
from sixdof_data.core.geometry import Transform


@dataclass(frozen=True, slots=True, eq=False)
class Readings:
    """Poses in time order: (n,) seconds on the tracker clock, and (n, 7) position and xyzw quaternion."""

    time_s: Floats
    pose: Floats

    def __len__(self) -> int:
        return len(self.time_s)

    def __getitem__(self, index: Any) -> "Readings":
        return Readings(self.time_s[index], self.pose[index])

    def between(self, start_s: float, end_s: float) -> "Readings":
        return self[slice(*np.searchsorted(self.time_s, [start_s, end_s]))]

    @property
    def transform(self) -> Transform:
        return Transform(self.pose[:, :3], self.pose[:, 3:])

    @staticmethod
    def merge(parts: Sequence["Readings"]) -> "Readings":
        time_s = np.concatenate([part.time_s for part in parts])
        order = np.argsort(time_s, kind="stable")
        return Readings(time_s[order], np.concatenate([part.pose for part in parts])[order])
