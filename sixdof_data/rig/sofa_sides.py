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
_MIN_DIRECTION_SPREAD = 0.15  # the standard deviation of unit vectors along an axis that can be tested
_MIN_SPREAD_M = 0.004  # the same, of microphones
_REVERSED_CORRELATION = -0.7
_APPARENT_SIZES = (0.7, 2.0)  # sound goes around a head, which makes an array seem up to 1.5 times as large
_MISPLACED_M = 0.06  # measured glasses are within 0.03 of a ruler's places, and ears are 0.17 apart


@dataclass(frozen=True, slots=True, eq=False)
class ApparentPlaces:
    """Where a file's delays put its microphones."""

    offsets_m: Floats  # (microphones, 3) from their mean; 0 along an axis that is not tested
    tested: Mask  # (3,): the axes along which the directions vary

    def mirrored(self) -> "ApparentPlaces":
        return ApparentPlaces(self.offsets_m * MIRROR, self.tested)

    def reversed_axes(self, stated_m: Floats) -> Mask:
        """(3,): the axes along which these places run against (microphones, 3) stated ones."""
        stated_m = stated_m - stated_m.mean(axis=0)
        stated_spread_m = stated_m.std(axis=0)
        apparent_spread_m = self.offsets_m.std(axis=0)
        covariance_m2 = np.mean(stated_m * self.offsets_m, axis=0)
        spread_out = np.minimum(stated_spread_m, apparent_spread_m) >= _MIN_SPREAD_M
        if len(stated_m) == 2:  # two places always correlate, so only their main axis says anything
            spread_out &= stated_spread_m == stated_spread_m.max()
        return spread_out & (covariance_m2 < _REVERSED_CORRELATION * stated_spread_m * apparent_spread_m)

    def is_mirror_of(self, stated_m: Floats) -> bool:
        return bool(self.reversed_axes(stated_m)[1])

    def misplaced(self, stated_m: Floats) -> list[int]:
        """The microphones that are far from their stated places, whatever the array's apparent size."""
        stated_m = (stated_m - stated_m.mean(axis=0)) * self.tested
        if not stated_m.any():
            return []
        size = np.clip(np.sum(stated_m * self.offsets_m) / np.sum(stated_m**2), *_APPARENT_SIZES)
        return [int(row) for row in np.flatnonzero(norm(self.offsets_m / size - stated_m) > _MISPLACED_M)]


def apparent_places(directions: Floats, arrival_s: Floats) -> ApparentPlaces:
    """From (directions, 3) unit vectors and (directions, microphones) times of arrival."""
    tested = directions.std(axis=0) >= _MIN_DIRECTION_SPREAD
    centred = (directions - directions.mean(axis=0)) * tested
    lead_m = (arrival_s.mean(axis=1, keepdims=True) - arrival_s) * SOUND_M_S
    offsets_m, *_ = np.linalg.lstsq(centred, lead_m)
    return ApparentPlaces(offsets_m.T, tested)
