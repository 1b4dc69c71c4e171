"""How well the phase between each two channels fits that between two microphones of an array.

A model of a head is best for low bands and for microphones close together, which share most of its error. So
each pair and band is weighted by the inverse of the variance that is expected of it.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, cast

import numpy as np

from sixdof_data.acoustics.direct_sound import DirectSound
from sixdof_data.core.arrays import Floats, Ints, Mask, Spectra, norm
from sixdof_data.core.geometry import SOUND_M_S, unit
from sixdof_data.rig.resolved import ResolvedRig
from sixdof_data.rig.response import ArrayResponse

if TYPE_CHECKING:
    from collections.abc import Hashable

# The expected error of a pair's phase has three parts. These are our choices, from measured heads.
NOISE_RAD = 0.3  # from reflections that pass the gate
PATH_ERROR = 0.2  # as a share of the distance between the two microphones
DETAIL_RAD_PER_HZ = 1e-4  # from ears, frames and hair
ALIKE_DEG = 15.0  # directions closer than this share their error

_DIRECTIONS = 600  # 8 degrees apart
_STEP_HZ = 125.0  # between tabulated frequencies
_HIGHEST_HZ = 5000.0
_DISTANCE_M = 2.0


@dataclass(frozen=True, slots=True, eq=False)
class PairPhases:
    """Some windows of direct sound, and the array's model. Make it with `pair_phases`.

    Its methods take `heard`: `observed`, with the channels in some order and polarity.
    """

    observed: Spectra  # (bands, windows, channels): phases, with the square root of their weight as size
    table: Spectra  # (frequencies, directions, microphones): the model's phases, of size 1
    frequency: Ints  # (bands, windows): rows of `table`
    trust: Floats  # (bands, microphones, microphones): each pair's weight
    labelled: Floats  # (windows, 3): unit vectors towards the labelled source

    def directions_near_labels(self, angle_deg: float) -> Mask:
        """(windows, directions)."""
        near: Mask = self.labelled @ _grid().T >= np.cos(np.radians(angle_deg))
        return near

    def distinct_directions(self) -> float:
        """The effective number of labelled directions at which the model's errors are independent."""
        weight = np.sum(np.abs(self.observed) ** 2, axis=(0, 2))
        share = weight / max(weight.sum(), np.finfo(np.float32).tiny)
        alike = self.labelled @ self.labelled.T > np.cos(np.radians(ALIKE_DEG))
        return float(1 / max(share @ alike @ share, 1 / len(share)))

    def predicted_at_labels(self) -> Spectra:
        """(bands, windows, microphones)."""
        predicted: Spectra = self.table[self.frequency, (self.labelled @ _grid().T).argmax(axis=1)]
        return predicted

    def predicted_at_best(self, heard: Spectra, allowed: Mask | bool = True) -> Spectra:
        """(bands, windows, microphones), for the allowed direction that fits each window best."""
        one, other = np.triu_indices(heard.shape[2], 1)
        agreement = np.zeros((heard.shape[1], _DIRECTIONS), np.float32)
        for frequency in np.unique(self.frequency):
            model = self.table[frequency]
            model_pairs = model[:, one] * model[:, other].conj()
            bands, windows = np.nonzero(self.frequency == frequency)
            rows = heard[bands, windows]
            heard_pairs = rows[:, one] * rows[:, other].conj() * self.trust[bands][:, one, other]
            np.add.at(agreement, windows, (heard_pairs.conj() @ model_pairs.T).real)
        best = np.where(allowed, agreement, -np.inf).argmax(axis=1)
        predicted: Spectra = self.table[self.frequency, best]
        return predicted

    def misfit(self, heard: Spectra, predicted: Spectra) -> Floats:
        """(microphones, microphones): the weighted sum of 1 - cos(the error of the pair's phase)."""
        errors = heard * predicted.conj()
        agreement = (errors.conj().swapaxes(1, 2) @ errors).real
        weight = np.diagonal(agreement, axis1=1, axis2=2).max(axis=1)
        misfit: Floats = np.sum(self.trust * (weight[:, None, None] - agreement), axis=0)
        return misfit

    def chance_misfit(self) -> Floats:
        """What `misfit` gives for unrelated phases."""
        weight = np.sum(np.abs(self.observed) ** 2, axis=1).max(axis=1)
        misfit: Floats = np.tensordot(weight, self.trust, 1)
        return misfit

    def matches(self, heard: Spectra, predicted: Spectra) -> Floats:
        """(channels, microphones): how well each channel would fit at each place, if the others stayed."""
        neighbours_error = (heard * predicted.conj()) @ self.trust
        expected = predicted * neighbours_error
        count = heard.shape[2]
        matches: Floats = (heard.reshape(-1, count).T @ expected.reshape(-1, count).conj()).real
        return matches


def pair_phases(rig: ResolvedRig, direct: DirectSound, channels: Ints) -> PairPhases:
    """Of these channels only. The rig must place its microphones."""
    assert rig.microphones_head_m is not None
    phases = np.exp(1j * np.angle(direct.spectra[..., channels]))
    observed = (phases * np.sqrt(direct.weight)[..., None]).swapaxes(0, 1).astype(np.complex64, order="C")
    table = _phase_table(cast("Hashable", rig.response), rig.array)[..., channels]
    frequency = np.rint(direct.hertz.T / _STEP_HZ).astype(int).clip(0, len(table) - 1)

    places_m = rig.microphones_head_m[channels]
    apart_m = norm(places_m[:, None] - places_m)
    band_hz = np.median(direct.hertz, axis=0)[:, None, None]
    path_rad = PATH_ERROR * apart_m * 2 * np.pi * band_hz / SOUND_M_S
    variance = NOISE_RAD**2 + path_rad**2 + (DETAIL_RAD_PER_HZ * band_hz) ** 2
    trust = (1 - np.eye(len(channels))) / variance

    source_head_m = direct.head().inverse().apply(direct.source_room_m)
    labelled = unit(source_head_m - rig.response.centre_head_m)
    return PairPhases(observed, table, frequency, trust.astype(np.float32), labelled)


@lru_cache(maxsize=1)
def _grid() -> Floats:
    """(directions, 3) unit vectors on a Fibonacci lattice."""
    number = np.arange(_DIRECTIONS)
    height = (number + 0.5) / _DIRECTIONS * 2 - 1
    azimuth = np.pi * (1 + np.sqrt(5)) * number
    radius = np.sqrt(1 - height**2)
    return np.column_stack([radius * np.cos(azimuth), radius * np.sin(azimuth), height])


@lru_cache(maxsize=4)
def _phase_table(response: ArrayResponse, sphere: ArrayResponse) -> Spectra:
    """(frequencies, directions, microphones). The sphere fills in where the response was not measured."""
    hertz = np.arange(0, _HIGHEST_HZ + 1, _STEP_HZ)
    spectra = sphere.spectra(hertz, _grid(), _DISTANCE_M).astype(np.complex64)
    covered = response.covers(_grid())
    if response.is_measured and covered.any():
        spectra[covered] = response.spectra(hertz, _grid()[covered], _DISTANCE_M)
    phases: Spectra = spectra / np.maximum(np.abs(spectra), np.finfo(np.float32).tiny)
    return np.ascontiguousarray(phases.transpose(2, 0, 1))
