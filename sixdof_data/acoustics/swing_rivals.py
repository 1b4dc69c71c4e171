"""How well the labels, and rivals to them, explain the phases of event sounds through an array's response.

A fit is the correlation between measured and predicted cross-spectra, in bands so low that a rough response
serves. The mean is taken out of their real parts, since diffuse sound adds the same to every window there.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from sixdof_data.acoustics.event_phases import BANDS_HZ, EventPhases, channel_pairs, chosen_channels
from sixdof_data.core.arrays import Floats, Ints, Spectra
from sixdof_data.core.geometry import direction, spherical
from sixdof_data.rig.response import ArrayResponse

_MODELLED = BANDS_HZ < 1700  # higher up, a sphere predicts a real head's phases poorly
_DISTANCE_M = 2.0  # a usual one; it hardly changes the phases
_MIN_PAIR_RAD = 0.15  # smaller phases may be the microphones' own mismatch, and are not magnified
_STEP_DEG = 10
_AZIMUTHS = 360 // _STEP_DEG
_AZIMUTH_DEG, _ELEVATION_DEG = np.meshgrid(np.arange(0.0, 360, _STEP_DEG), np.arange(-90.0, 91, _STEP_DEG))
GRID = direction(_AZIMUTH_DEG, _ELEVATION_DEG).reshape(-1, 3)
_TINY = 1e-12  # only prevents a division by zero


@dataclass(frozen=True, slots=True, eq=False)
class DirectionFits:
    """Every window against every direction of `GRID`. A hypothesis gives each window one cell of it."""

    measured: Spectra  # (windows, bands, pairs)
    predicted: Spectra  # (cells, bands, pairs)
    weight: Floats  # (windows, bands, 1)
    product: Floats  # (windows, cells): of the measured and the predicted cross-spectra
    predicted_energy: Floats  # (windows, cells)
    measured_energy: float
    stretches: Floats  # (windows, stretches)
    free_fit: float  # of each window's own best cell, found in half of its bins and tested in the others

    def by_stretch(self, cells: Ints) -> Floats:
        """(..., stretches) for (..., windows) cells: each one's part of the fit, which is their sum."""
        by_window = _fit_by_window(self.product, self.predicted_energy, self.measured_energy, cells)
        return np.asarray(by_window @ self.stretches)

    def by_channel(self, cells: Ints) -> Floats:
        """(chosen channels,): the fit of a hypothesis in the pairs that hold each."""
        predicted = self.predicted[cells] * np.sqrt(self.weight)
        measured = self.measured * np.sqrt(self.weight)
        channels = round(np.sqrt(2 * measured.shape[2]) + 0.5)  # n channels make n (n - 1) / 2 pairs
        first, second = np.triu_indices(channels, 1)
        holds_channel = np.eye(channels)[first] + np.eye(channels)[second]

        def inner(one: Spectra, other: Spectra) -> Floats:
            return np.asarray(np.sum((one * other.conj()).real, axis=(0, 1)) @ holds_channel)

        scale = np.sqrt(inner(measured, measured) * inner(predicted, predicted))
        return np.asarray(inner(measured, predicted) / (scale + _TINY))

    def best_turned(self, cells: Ints, track: Ints) -> Ints:
        """`cells`, with each source's turned about the head's vertical by the one angle that fits best."""
        azimuth = cells % _AZIMUTHS
        turned = cells - azimuth + (azimuth + np.arange(_AZIMUTHS)[:, None]) % _AZIMUTHS
        return self._best_of_each_source(turned, track)

    def best_fixed(self, track: Ints) -> Ints:
        """Each source in the one cell that fits it best, as if the head never moved."""
        fixed = np.broadcast_to(np.arange(len(GRID))[:, None], (len(GRID), len(track)))
        return self._best_of_each_source(fixed, track)

    def _best_of_each_source(self, candidates: Ints, track: Ints) -> Ints:
        """(windows,) cells from (candidates, windows)."""
        best = np.empty(len(track), int)
        for one in np.unique(track):
            windows = np.flatnonzero(track == one)
            cells = candidates[:, windows]
            scale = np.sqrt(self.predicted_energy[windows, cells].sum(axis=1)) + _TINY
            best[windows] = cells[np.argmax(self.product[windows, cells].sum(axis=1) / scale)]
        return best


def nearest_cells(directions: Floats) -> Ints:
    """Of `GRID`, for (..., 3) vectors."""
    azimuth_deg, elevation_deg, _ = np.moveaxis(spherical(directions), -1, 0)
    column = np.rint(azimuth_deg / _STEP_DEG).astype(int) % _AZIMUTHS
    row = np.rint((elevation_deg + 90) / _STEP_DEG).astype(int)
    return np.asarray(row * _AZIMUTHS + column)


def fit_directions(phases: EventPhases, response: ArrayResponse) -> DirectionFits:
    """Correlate each window with each cell."""
    weight = phases.weight[:, _MODELLED, None]
    share = weight / (weight.sum(axis=0) + _TINY)
    halves = np.stack([phases.lower, phases.upper])[:, :, _MODELLED]
    halves = halves - np.sum(share * halves.real.mean(axis=0), axis=0)
    predicted = _predicted(response)

    # A close pair's phases change little, but may be all that tells front from back. So pairs count alike.
    measured_power = np.sum(share * np.abs(halves.mean(axis=0)) ** 2, axis=0)
    predicted_power = np.mean(np.abs(predicted) ** 2, axis=0)
    size = np.sqrt(np.maximum(measured_power, predicted_power)).clip(min=_MIN_PAIR_RAD)
    halves = halves / size
    predicted = predicted / size

    weighted = (weight * halves).reshape(2, len(weight), -1)
    lower_product, upper_product = (weighted @ predicted.reshape(len(GRID), -1).conj().T).real
    predicted_energy = weight[..., 0] @ np.sum(np.abs(predicted) ** 2, axis=2).T
    measured_energy = float(np.sum(weight * np.abs(halves.mean(axis=0)) ** 2))

    free_fits = []
    for searched, tested in (lower_product, upper_product), (upper_product, lower_product):
        best = np.argmax(searched / np.sqrt(predicted_energy + _TINY), axis=1)
        free_fits.append(_fit_by_window(tested, predicted_energy, measured_energy, best).sum())
    return DirectionFits(
        measured=halves.mean(axis=0),
        predicted=predicted,
        weight=weight,
        product=(lower_product + upper_product) / 2,
        predicted_energy=predicted_energy,
        measured_energy=measured_energy,
        stretches=phases.stretches,
        free_fit=float(np.mean(free_fits)),
    )


def _fit_by_window(product: Floats, predicted_energy: Floats, measured_energy: float, cells: Ints) -> Floats:
    windows = np.arange(len(product))
    scale = np.sqrt(predicted_energy[windows, cells].sum(axis=-1, keepdims=True) * measured_energy)
    return np.asarray(product[windows, cells] / (scale + _TINY))


@lru_cache(maxsize=4)
def _predicted(response: ArrayResponse) -> Spectra:
    """(cells, bands, pairs), less the real parts' mean over the sphere."""
    spectra = response.spectra(BANDS_HZ[_MODELLED], GRID, _DISTANCE_M)
    cross = channel_pairs(spectra[:, chosen_channels(spectra.shape[1])].swapaxes(1, 2))
    cell_area = np.cos(np.radians(_ELEVATION_DEG)).ravel()
    return np.asarray(cross - np.average(cross.real, axis=0, weights=cell_area), np.complex64)
