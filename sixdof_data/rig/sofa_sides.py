"""Test a SOFA file against its own delays, since real files have mirrored azimuths and swapped ears.

Sound reaches a microphone earlier when it comes from that microphone's side. A linear fit of the arrivals to
the directions therefore gives each microphone an apparent place, which is compared with the stated one.
"""

from dataclasses import dataclass

import numpy as np

from sixdof_data.core.arrays import Floats, Mask, norm
from sixdof_data.core.geometry import SOUND_M_S

MIRROR = np.array([1.0, -1, 1])  # swaps left and right
TWO_EARS_M = np.array([[0, 0.0875, 0], [0, -0.0875, 0]])  # by SOFA's rule, the left ear is the first
# These are our choices.
_MIN_DIRECTION_RMS = 0.25  # of unit vectors along an axis that can be tested; an arc of 50 degrees has this
_MODEL_ERROR_SHARE = 0.2  # of the array's radius: the misfit that a ruler and a real head explain
_MIN_MISFIT_RATIO = 1.5  # a reversed axis must fit this many times better
_APPARENT_SIZES = (0.7, 2.0)  # sound goes around a head, which makes an array seem up to 1.5 times as large
_MISPLACED_M = 0.07  # on the glasses and dummy heads that we tried, right places are nearer than this


@dataclass(frozen=True, slots=True, eq=False)
class ApparentPlaces:
    """Where a file's delays put its microphones, as far as its directions can show."""

    offsets_m: Floats  # (microphones, 3) from their mean
    onto_tested: Floats  # (3, 3): projects onto what the directions span, such as the plane of a ring

    def mirrored(self) -> "ApparentPlaces":
        return ApparentPlaces(self.offsets_m * MIRROR, self.onto_tested * np.outer(MIRROR, MIRROR))

    def reversed_axes(self, stated_m: Floats) -> Mask:
        """(3,): the axes along which these places run against (microphones, 3) stated ones."""
        return np.array([self._is_reversed(stated_m - stated_m.mean(axis=0), axis) for axis in range(3)])

    def is_mirror_of(self, stated_m: Floats) -> bool:
        return bool(self.reversed_axes(stated_m)[1])

    def misplaced(self, stated_m: Floats) -> list[int]:
        """The microphones that are far from their stated places, whatever the array's apparent size."""
        misfit_m = norm(self._misfit_m(stated_m - stated_m.mean(axis=0)))
        return [int(row) for row in np.flatnonzero(misfit_m > _MISPLACED_M)]

    def _is_reversed(self, stated_m: Floats, axis: int) -> bool:
        """Whether the array fits far better with this axis reversed."""
        reversed_m = stated_m.copy()
        reversed_m[:, axis] *= -1
        as_stated_m = _rms_m(self._misfit_m(stated_m))
        as_reversed_m = _rms_m(self._misfit_m(reversed_m))
        model_error_m = _MODEL_ERROR_SHARE * _rms_m(stated_m)
        return bool(as_stated_m > _MIN_MISFIT_RATIO * np.hypot(as_reversed_m, model_error_m))

    def _misfit_m(self, stated_m: Floats) -> Floats:
        """(microphones, 3), from centred places."""
        seen_m = stated_m @ self.onto_tested
        if not seen_m.any():
            return seen_m
        size = np.clip(np.sum(seen_m * self.offsets_m) / np.sum(seen_m**2), *_APPARENT_SIZES)
        misfit_m: Floats = self.offsets_m / size - seen_m
        return misfit_m


def _rms_m(vectors_m: Floats) -> float:
    return float(np.sqrt(np.mean(norm(vectors_m) ** 2)))


def apparent_places(directions: Floats, arrival_s: Floats) -> ApparentPlaces:
    """From (directions, 3) unit vectors and (directions, microphones) times of arrival, by least squares."""
    mean_squares, axes = np.linalg.eigh(directions.T @ directions / len(directions))
    tested = mean_squares >= _MIN_DIRECTION_RMS**2
    axes = axes[:, tested]
    lead_m = (arrival_s.mean(axis=1, keepdims=True) - arrival_s) * SOUND_M_S
    along_axes_m = lead_m.T @ (directions @ axes) / len(directions) / mean_squares[tested]
    return ApparentPlaces(along_axes_m @ axes.T, axes @ axes.T)
