"""A shoebox room: its first reflections as image sources, and the envelope of all later ones."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from sixdof_data.core.arrays import Floats, norm
from sixdof_data.core.geometry import SOUND_M_S

_CORNERS_M = np.array([[-2.85, -2.6, 0], [3.15, 2.4, 3]])  # off centre, so that reflections do not coincide
_CLEARANCE_M = 0.15
_WALKED_M = 1.0  # the tail must follow the direct sound wherever the wearer is


@dataclass(frozen=True, slots=True, eq=False)
class Room:
    corners_m: Floats  # (2, 3): lowest and highest
    t60_s: float
    order: int  # of the reflections that are traced

    @staticmethod
    def around(points_m: Floats, t60_s: float, order: int) -> "Room":
        """6 × 5 × 3 m, or larger if the points need it."""
        low_m = np.minimum(_CORNERS_M[0], points_m.min(axis=0) - _CLEARANCE_M)
        high_m = np.maximum(_CORNERS_M[1], points_m.max(axis=0) + _CLEARANCE_M)
        return Room(np.array([low_m, high_m]), t60_s, order if t60_s else 0)

    @property
    def size_m(self) -> Floats:
        result: Floats = np.ptp(self.corners_m, axis=0)
        return result

    @property
    def reflection(self) -> float:
        """Of pressure, at every wall, by Eyring's formula."""
        free_path_m = 2 / np.sum(1 / self.size_m)
        return float(10 ** (-3 * free_path_m / (SOUND_M_S * self.t60_s))) if self.t60_s else 0.0

    def images(self, source_m: Floats, order: int | None = None) -> tuple[Floats, Floats]:
        """(n, 3) places and (n,) numbers of reflections; the source itself is first."""
        order = self.order if order is None else order
        cells = np.array(
            sorted(product(range(-order, order + 1), repeat=3), key=lambda cell: sum(map(abs, cell)))
        )
        cells = cells[np.abs(cells).sum(axis=1) <= order]
        middle_m = self.corners_m.mean(axis=0)
        return middle_m + cells * self.size_m + (source_m - middle_m) * (-1.0) ** cells, np.abs(cells).sum(
            axis=1
        )

    def tail_envelope(self, source_m: Floats, listener_m: Floats, sample_rate: int) -> Floats:
        """The RMS, by sample, of the response that the traced images leave out; 1 is direct sound at 1 m."""
        places_m, bounces = self.images(source_m, self.order + 1)
        paths_m = norm(places_m - listener_m)
        first_m = max(paths_m[bounces > self.order].min(), paths_m[0] + _WALKED_M)
        path_m = (
            np.arange(round((1.1 * self.t60_s + first_m / SOUND_M_S) * sample_rate)) * SOUND_M_S / sample_rate
        )
        untraced = np.interp(
            path_m, [first_m, max(paths_m[bounces <= self.order].max(), first_m + 1)], [0.3, 1], left=0
        )
        power = 4 * np.pi * SOUND_M_S / np.prod(self.size_m) / sample_rate  # one image a room's volume
        result: Floats = np.sqrt(power * untraced) * 10 ** (-3 * path_m / (SOUND_M_S * self.t60_s))
        return result
