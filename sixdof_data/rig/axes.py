"""The axes in which trackers and session.toml give positions, and the change to x front, y left, z up."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sixdof_data.core.arrays import Floats
from sixdof_data.core.geometry import change_axes
from sixdof_schemas.raw import AxesName


@dataclass(frozen=True, slots=True, eq=False)
class Axes:
    """A tracking system's convention. "Raw" is in its axes, and "built" is in x front, y left, z up."""

    built_from_raw: Floats  # (3, 3): its rows are front, left and up in the raw axes

    def built_vectors(self, raw_m: Sequence[float] | Floats) -> Floats:
        """(..., 3) positions or offsets."""
        built_m: Floats = np.asarray(raw_m, float) @ self.built_from_raw.T + 0.0  # adding 0 turns -0 into 0
        return built_m

    def built_poses(self, raw_pose: Floats) -> Floats:
        """(..., 7) positions and xyzw quaternions."""
        return change_axes(raw_pose, self.built_from_raw)

    def raw_poses(self, built_pose: Floats) -> Floats:
        return change_axes(built_pose, self.built_from_raw.T)


AXES: dict[AxesName, Axes] = {
    "openvr": Axes(np.array([[0.0, 0, -1], [-1, 0, 0], [0, 1, 0]])),
    "z-up": Axes(np.eye(3)),
    "unity": Axes(np.array([[0.0, 0, 1], [-1, 0, 0], [0, 1, 0]])),
}
