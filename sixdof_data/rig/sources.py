"""The things that sound, and where they are."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from sixdof_data.core.arrays import Floats


@dataclass(frozen=True, slots=True, eq=False)
class Source:
    """A loudspeaker or a moving source, in built axes. Its place in the rig is its DCASE track."""

    name: str
    tracker: str | None
    offset_tracker_m: Floats  # from its tracker to its cone or mouth
    position_room_m: Floats | None  # if it has no tracker
    moves: bool = False  # whether it is under [rig.sources], and so is not expected to stand still


class SourcePath(Protocol):
    """Where one source is during one take."""

    def position_room_m(self, time_s: Floats) -> Floats:
        """(n, 3) at (n,) times; NaN where it is unknown."""

    def uncertainty_m(self, time_s: Floats) -> Floats:
        """(n,): the bound that holds its error across any line of sight 95% of the time."""


@dataclass(frozen=True, slots=True, eq=False)
class FixedPlace:
    """The path of a source that never moves."""

    place_room_m: Floats

    def position_room_m(self, time_s: Floats) -> Floats:
        return np.tile(self.place_room_m, (len(time_s), 1))

    def uncertainty_m(self, time_s: Floats) -> Floats:
        return np.zeros(len(time_s))
