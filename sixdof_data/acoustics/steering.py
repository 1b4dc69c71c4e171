"""How well the phases that were heard fit a direction. Only phases count, so gains need not match."""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from sixdof_data.acoustics.direct_sound import BANDS_HZ, DirectSound
from sixdof_data.core.arrays import Floats
from sixdof_data.core.geometry import SOUND_M_S, unit
from sixdof_data.rig.sphere import RigidSphere, pressure

_STEP_HZ = 25.0
_COSINES = 257
_NEARNESS = 0.55  # the usual distance; the phases hardly depend on it
_GRID = 1200  # directions, 6 degrees apart
_AT_ONCE = 128  # windows whose power over the grid fits the processor's cache
_AMBIGUOUS = 0.02


@lru_cache(4)
def _tables(array: RigidSphere) -> tuple[Floats, Floats, Floats, np.ndarray, np.ndarray]:
    radii_m, which = np.unique(array.radii_m.round(3), return_inverse=True)
    hertz, cosines = np.arange(0, BANDS_HZ[-1] + 501, _STEP_HZ), np.linspace(-1, 1, _COSINES)
    phase = np.unwrap(
        np.angle([pressure(hertz, cosines, one, array.sphere_m, _NEARNESS).T for one in radii_m])
    )
    # In a dip of the head's shadow the phase swings, and says nothing.
    steepest = 2.5 * 2 * np.pi / SOUND_M_S * np.multiply.outer(radii_m, hertz)[..., None]
    slope = np.gradient(phase, cosines, axis=2).clip(-steepest, steepest)
    height = (np.arange(_GRID) + 0.5) / _GRID * 2 - 1
    around = np.sqrt(1 - height**2) * np.exp(1j * np.pi * (1 + 5**0.5) * np.arange(_GRID))
    grid = np.column_stack([around.real, around.imag, height])
    nearest = np.rint((array.directions @ grid.T + 1) / 2 * (_COSINES - 1)).astype(int)
    beams = np.exp(
        -1j * phase[which[:, None], np.rint(BANDS_HZ / _STEP_HZ).astype(int)[:, None, None], nearest]
    )
    return phase.astype(np.float32), slope.astype(np.float32), grid, beams.astype(np.complex64), which


@dataclass(frozen=True, slots=True, eq=False)
class Fit:
    """At one direction a window. A small move d adds 2 d·pull − d·stiffness·d to the score."""

    score: Floats  # 1 for a perfect match
    pull: Floats  # (windows, 3)
    stiffness: Floats  # (windows, 3, 3)


class Steering:
    def __init__(self, array: RigidSphere, direct: DirectSound, highest_hz: float = np.inf) -> None:
        self._phase, self._slope, self._grid, self._beams, which = _tables(array)
        self._directions = array.directions.astype(np.float32)
        size = np.abs(direct.spectra)
        self.share = (size / (size.sum(axis=2, keepdims=True) + 1e-30)).astype(np.float32)
        self.observed = np.angle(direct.spectra).astype(np.float32)
        weight = (direct.weight + 1e-3) * (highest_hz >= BANDS_HZ)
        self.weight = (weight / weight.sum(axis=1, keepdims=True)).astype(np.float32)
        self.trust = np.minimum(weight.sum(axis=1) / 25, 1)
        row = np.rint(direct.hertz / _STEP_HZ).astype(int).clip(0, self._phase.shape[1] - 1)
        self._rows = (which * self._phase.shape[1] + row[..., None]) * _COSINES

    def predicted(self, toward: Floats) -> tuple[Floats, Floats]:
        """(windows, bands, microphones) phases for unit vectors, and their slopes by the cosine."""
        at = (toward.astype(np.float32) @ self._directions.T + 1) * np.float32((_COSINES - 1) / 2)
        nearest = np.rint(at).clip(0, _COSINES - 1)
        index = self._rows + nearest.astype(int)[:, None]
        slope = self._slope.take(index)
        return self._phase.take(index) + slope * ((at - nearest) * np.float32(2 / (_COSINES - 1)))[
            :, None
        ], slope

    def fit(self, toward: Floats) -> Fit:
        phase, slope = self.predicted(toward)
        cos, sin = np.cos(self.observed - phase) * self.share, np.sin(self.observed - phase) * self.share
        real, imaginary = cos.sum(axis=2, keepdims=True), sin.sum(axis=2, keepdims=True)
        score = np.sum(self.weight * (real**2 + imaginary**2)[..., 0], axis=1)
        # The loudspeaker's own phase in each band is unknown, so only differences between microphones count.
        pull = np.einsum("wb,wbm->wm", self.weight, (sin * real - cos * imaginary) * slope) @ self._directions
        mean = (self.share * slope) @ self._directions
        spread = np.einsum("wb,wbm->wm", self.weight, self.share * slope**2)
        stiffness = (self._directions.T * spread[:, None]) @ self._directions
        stiffness -= (mean * self.weight[..., None]).swapaxes(1, 2) @ mean
        across = np.eye(3) - toward[:, :, None] * toward[:, None]
        return Fit(score, np.einsum("wij,wj->wi", across, pull), across @ stiffness @ across)

    def noise_deg(self, fit: Fit) -> Floats:
        """How far noise alone is likely to have moved each peak."""
        freedom = (len(self._directions) - 1) / np.sum(self.weight**2, axis=1)
        sharpness = np.trace(fit.stiffness, axis1=1, axis2=2) * fit.score + 1e-9
        result: Floats = np.degrees(np.sqrt(4 * np.maximum(1 - fit.score, 0.01) / freedom / sharpness))
        return result

    def climb(self, toward: Floats) -> tuple[Floats, Fit]:
        """To the nearest peak. A direction that the array cannot resolve stays about where it began."""
        for _ in range(4):
            fit = self.fit(toward)
            damping = (0.05 * np.trace(fit.stiffness, axis1=1, axis2=2) + 1e-6)[:, None, None] * np.eye(3)
            toward = unit(
                toward + np.linalg.solve(fit.stiffness + damping, fit.pull[..., None])[..., 0].clip(-0.3, 0.3)
            )
        return toward, self.fit(toward)

    def locate(self, labelled: Floats) -> tuple[Floats, Fit]:
        """Where each window's sound came from. The label only chooses among directions that fit equally."""
        spectra = (self.share * np.exp(1j * self.observed) * np.sqrt(self.weight)[..., None]).swapaxes(0, 1)
        loudest = [
            np.argmax(
                sum(np.abs(band @ beams) ** 2 for band, beams in zip(some, self._beams, strict=True)), axis=1
            )
            for some in np.array_split(spectra, 1 + len(labelled) // _AT_ONCE, axis=1)
        ]
        (free, free_fit), (near, near_fit) = (
            self.climb(self._grid[np.concatenate(loudest)]),
            self.climb(labelled),
        )
        elsewhere = free_fit.score > near_fit.score + _AMBIGUOUS + (0.2 + 4 / len(self._directions)) * (
            1 - free_fit.score
        )
        toward = np.where(elsewhere[:, None], free, near)
        return toward, self.fit(toward)


def resolved_miss_deg(labelled: Floats, acoustic: Floats, fit: Fit) -> Floats:
    """The angle between the two, less what the array cannot resolve, such as a flat one's elevation."""
    angle_deg = np.degrees(np.arccos(np.einsum("wi,wi->w", labelled, acoustic).clip(-1, 1)))
    away = unit(labelled - acoustic * np.einsum("wi,wi->w", labelled, acoustic)[:, None])
    sharpness = np.einsum("wi,wij,wj->w", away, fit.stiffness, away)
    resolved = np.sqrt(np.clip(10 * sharpness / (np.trace(fit.stiffness, axis1=1, axis2=2) + 1e-9), 0, 1))
    result: Floats = np.where(angle_deg > 45, angle_deg, angle_deg * resolved)
    return result


def with_best_sphere(array: RigidSphere, direct: DirectSound, labelled: Floats) -> RigidSphere:
    """A head's radius is only ever a guess, and one that is too large bends every direction."""
    some = slice(None, None, len(direct) // 200 + 1)

    def misfit(guess: RigidSphere) -> float:
        steering = Steering(guess, direct[some])
        return float(steering.trust @ (1 - steering.locate(labelled[some])[1].score)) * (
            0.97 if guess == array else 1
        )

    guesses = dict.fromkeys(replace(array, sphere_m=array.sphere_m * factor) for factor in (1, 0.87, 1.15))
    return min(guesses, key=misfit) if len(guesses) > 1 else array
