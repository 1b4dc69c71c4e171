"""Interpolation between measured directions, on any grid and any part of the sphere.

The directions are joined into triangles by their convex hull, and a direction's weights are its barycentric
coordinates in its triangle, as in vector base amplitude panning (Pulkki, 1997). Wide gaps are closed with
stand-ins, each of which repeats the nearest measurement, so a ring or a half needs no method of its own.
"""

from typing import Any

import numba
import numpy as np
from scipy.spatial import ConvexHull, KDTree

from sixdof_data.core.arrays import Floats, Ints, Mask, norm
from sixdof_data.core.geometry import unit

# These are our choices.
MAX_OUTSIDE_DEG = 3.0  # how far past the edge of the measurements a direction still counts as covered
MAX_REACH_DEG = 16.0  # the mean angle to the measurements used; a grid of 30 degrees is covered throughout
_STAND_IN_GAP_DEG = 32.0  # stand-ins go where no measurement is this near
_STAND_IN_CANDIDATES = 200
_STAND_IN_WEIGHT = 0.01  # small, so that beside the measurements they alone count
_ON_EDGE = -1e-9  # a barycentric coordinate above this is inside, allowing for rounding


def even_directions(count: int) -> Floats:
    """(count, 3) unit vectors with equal areas around them: a Fibonacci lattice."""
    height = (np.arange(count) + 0.5) / count * 2 - 1
    azimuth_rad = np.pi * (1 + np.sqrt(5)) * np.arange(count)
    radius = np.sqrt(1 - height**2)
    return np.column_stack([radius * np.cos(azimuth_rad), radius * np.sin(azimuth_rad), height])


class DirectionMesh:
    """Made from (measurements, 3) distinct unit vectors."""

    def __init__(self, measured: Floats) -> None:
        self._measured = measured
        candidates = even_directions(_STAND_IN_CANDIDATES)
        chord, nearest = KDTree(measured).query(candidates)
        in_gap = np.asarray(chord) > 2 * np.sin(np.radians(_STAND_IN_GAP_DEG) / 2)
        vertices = np.vstack([measured, candidates[in_gap]])
        measurement_of = np.concatenate([np.arange(len(measured)), np.asarray(nearest)[in_gap]])
        hull = ConvexHull(vertices, qhull_options="QJ")  # joggled, since regular grids have flat faces
        self._corners = measurement_of[hull.simplices]
        self._neighbours = hull.neighbors  # each opposite the corner in the same column
        self._to_barycentric = np.linalg.inv(vertices[hull.simplices].swapaxes(1, 2))
        self._corner_weights = np.where(hull.simplices < len(measured), 1.0, _STAND_IN_WEIGHT)

    def locate(self, directions: Floats) -> tuple[Ints, Floats]:
        """For (..., 3) directions, the (..., 3) measurements around each, and weights that add up to 1."""
        flat = np.ascontiguousarray(directions, float).reshape(-1, 3)
        corners = np.empty(flat.shape, np.int64)
        weights = np.empty(flat.shape, np.float32)
        mesh = (self._to_barycentric, self._neighbours, self._corners, self._corner_weights)
        _walk(flat, *mesh, corners, weights)
        return corners.reshape(directions.shape), weights.reshape(directions.shape)

    def covers(self, directions: Floats) -> Mask:
        """Which of (..., 3) unit vectors lie among measurements that are near enough to interpolate."""
        corners, weights = self.locate(directions)
        used = self._measured[corners]
        rendered = unit(np.einsum("...c,...ci->...i", weights, used))
        reach_deg = np.sum(weights * _angle_deg(used, directions[..., None, :]), axis=-1)
        covered: Mask = (_angle_deg(rendered, directions) <= MAX_OUTSIDE_DEG) & (reach_deg <= MAX_REACH_DEG)
        return covered


def _angle_deg(first: Floats, second: Floats) -> Floats:
    angle_deg: Floats = np.degrees(2 * np.arcsin(np.minimum(norm(first - second) / 2, 1)))
    return angle_deg


@numba.njit(cache=True, nogil=True, error_model="numpy")  # type: ignore[untyped-decorator]
def _walk(
    directions: Any,
    to_barycentric: Any,
    neighbours: Any,
    triangle_corners: Any,
    corner_weights: Any,
    corners: Any,
    weights: Any,
) -> None:
    """From the last direction's triangle, cross the edge that faces this direction until it is inside."""
    triangle = 0
    coordinates = np.empty(3)
    for row in range(len(directions)):
        x = directions[row, 0]
        y = directions[row, 1]
        z = directions[row, 2]
        for _ in range(len(neighbours)):
            lowest = 0
            for corner in range(3):
                along = to_barycentric[triangle, corner]
                coordinates[corner] = along[0] * x + along[1] * y + along[2] * z
                if coordinates[corner] < coordinates[lowest]:
                    lowest = corner
            if not coordinates[lowest] < _ON_EDGE:  # an unknown direction stops here, and its weights are NaN
                break
            triangle = neighbours[triangle, lowest]
        total = 0.0
        for corner in range(3):
            coordinates[corner] = abs(coordinates[corner]) * corner_weights[triangle, corner]
            total += coordinates[corner]
        for corner in range(3):
            corners[row, corner] = triangle_corners[triangle, corner]
            weights[row, corner] = coordinates[corner] / total
