"""How far a take's labels surely miss its sound, allowing for noise and for the model of the head."""

from dataclasses import dataclass

import numpy as np

from sixdof_data.acoustics.direct_sound import DirectSound
from sixdof_data.acoustics.directions import (
    Directions,
    hides_model_error,
    is_ill_modelled,
    resolved_miss_deg,
)
from sixdof_data.acoustics.fitting import (
    VALUES,
    fit_cautiously,
    toward_source,
)
from sixdof_data.checking.stray_stretches import repeats_by_direction
from sixdof_data.core.arrays import Floats, Mask
from sixdof_data.rig.resolved import ResolvedRig
from sixdof_data.takes.folders import RawTake

# These are our choices.
MAX_FITTED_WINDOWS = 1500  # bounds the work on a long take, whose every window is still located
MIN_STANDARD_ERRORS = 4  # a smaller miss may be noise, and counts as none
MAX_LOCAL_ERROR_DEG = 60.0  # measured glasses place some sounds from behind 50 degrees to the side

# The median miss of the take, and of each loudspeaker, may be as large as the largest of these.
MAX_MEDIAN_MISS_DEG = 6.0  # well above what reflections cause
MAX_MEDIAN_ALLOWANCES = 3  # right labels on measured heads miss by up to 1.3 of the model's allowance
MAX_SMALL_ARRAY_MISS_DEG = 15.0  # a few microphones can fit a wrong model perfectly, at a wrong direction


@dataclass(frozen=True, slots=True, eq=False)
class Evidence:
    """The windows of a take that fit some direction."""

    take: RawTake
    direct: DirectSound
    found: Directions

    @property
    def rig(self) -> ResolvedRig:
        return self.take.session.rig

    @property
    def has_small_array(self) -> bool:
        return hides_model_error(self.rig.array) and not self.rig.response.is_measured

    @property
    def median_limit_deg(self) -> float:
        least_deg = MAX_SMALL_ARRAY_MISS_DEG if self.has_small_array else MAX_MEDIAN_MISS_DEG
        return max(least_deg, MAX_MEDIAN_ALLOWANCES * self.found.allowance_deg)

    def only(self, rows: Mask) -> "Evidence":
        return Evidence(self.take, self.direct[rows], self.found[np.flatnonzero(rows)])

    def thinned(self) -> "Evidence":
        step = 1 + len(self.direct) // MAX_FITTED_WINDOWS
        return self.only(np.arange(len(self.direct)) % step == 0)

    def toward(self, values: Floats | None = None) -> Floats:
        return toward_source(self.rig.array, self.direct, values)

    def error_deg(self) -> float:
        return float(np.median(resolved_miss_deg(self.rig.array, self.toward(), self.found.acoustic)))

    def sure_miss_deg(self, values: Floats | None = None) -> Floats:
        """By window: the miss that both the low bands and all bands show.

        It is 0 if it could be noise, or the sphere's error behind the head.
        """
        toward = self.toward(values)
        miss_deg = np.minimum(
            resolved_miss_deg(self.rig.array, toward, self.found.acoustic),
            resolved_miss_deg(self.rig.array, toward, self.found.low_band_acoustic),
        )
        is_rough = is_ill_modelled(self.rig.array, self.found, toward)
        doubt_deg = np.maximum(MIN_STANDARD_ERRORS * self.found.noise_deg, is_rough * MAX_LOCAL_ERROR_DEG)
        return np.where(miss_deg > doubt_deg, miss_deg, 0)

    def without_local_errors(self, miss_deg: Floats, *, other_tracks: bool = False) -> Floats:
        """`miss_deg`, but 0 where the model of the head is seen to be wrong for that direction."""
        could_be = (miss_deg > self.median_limit_deg) & (miss_deg < MAX_LOCAL_ERROR_DEG)
        toward = self.toward()
        is_local = repeats_by_direction(
            self.direct, toward, self.found.acoustic, could_be, other_tracks=other_tracks
        )
        return np.where(is_local, 0, miss_deg)

    def misfit(self, toward: Floats) -> float:
        steered = self.found.steered
        return float(np.average(steered.match(toward).misfit, weights=steered.trust))

    def sure_correction(self) -> Floats:
        """The lag, rotation and offset that the sound surely asks for."""
        some = self.thinned()
        correction = fit_cautiously(self.rig.array, some.direct, some.found)
        return correction.values if correction.improves else np.zeros(VALUES)
