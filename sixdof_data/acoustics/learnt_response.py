"""Learning an array's response from the direct sound of known clips.

A rough prior gives each microphone's delay for each direction. Once those delays are taken out, what remains
of a window's spectra is a smooth function of its direction, whatever the head is like. That remainder is
learnt for each band by ridge regression on Gaussian bumps over the sphere. The loudspeaker's own phase is
unknown in each window and band, so it is fitted in turn with the regression (alternating least squares).
"""

from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations_with_replacement

import numpy as np

from sixdof_data.acoustics.direct_sound import DirectSound
from sixdof_data.core.arrays import Floats, Mask, Spectra
from sixdof_data.core.geometry import unit
from sixdof_data.rig.response import ArrayResponse

# The prior's delays are a polynomial in the direction, fitted to its phases at these frequencies.
_PRIOR_HZ = np.arange(250.0, 3001, 250)
_PRIOR_DIRECTIONS = 120
_PRIOR_DISTANCE_M = 2.0
_POWERS = np.array(
    [
        np.bincount(axes, minlength=3)
        for degree in (2, 3)  # on the unit sphere these span the lower degrees too
        for axes in combinations_with_replacement(range(3), degree)
    ]
)

# The remainder is a constant, a gradient and bumps. The sizes are standard deviations before any sound is
# heard, for spectra of unit length. They were chosen on measured glasses and dummy heads.
_BUMPS = 64  # 25 degrees apart
_BUMP_WIDTH_RAD = 0.33
_BUMP_SIZE = 0.25
_GRADIENT_SIZE = 0.5
_CONSTANT_SIZE = 2.0
_ALTERNATIONS = 3


def even_directions(count: int) -> Floats:
    """(count, 3) unit vectors on a Fibonacci lattice."""
    height = (np.arange(count) + 0.5) / count * 2 - 1
    around = np.sqrt(1 - height**2) * np.exp(1j * np.pi * (1 + 5**0.5) * np.arange(count))
    return np.column_stack([around.real, around.imag, height])


_BUMP_CENTRES = even_directions(_BUMPS)


def smooth_basis(directions: Floats) -> Floats:
    """(n, functions) at (n, 3) unit vectors, each function scaled by how large it is expected to be."""
    bumps = np.exp(np.maximum((directions @ _BUMP_CENTRES.T - 1) / _BUMP_WIDTH_RAD**2, -12))
    constant = np.full(len(directions), _CONSTANT_SIZE)
    return np.column_stack([constant, _GRADIENT_SIZE * directions, _BUMP_SIZE * bumps]).astype(np.float32)


def phasors(phase_rad: Floats) -> Spectra:
    """exp(1j * phase) in single precision, several times faster than `np.exp`."""
    phase_rad = phase_rad.astype(np.float32, copy=False)
    result = np.empty(phase_rad.shape, np.complex64)
    result.real = np.cos(phase_rad)
    result.imag = np.sin(phase_rad)
    return result


def real_times_complex(matrices: Floats, spectra: Spectra) -> Spectra:
    """`matrices @ spectra` in single precision, without the cost of making the matrices complex."""
    product = matrices.astype(np.float32, copy=False) @ np.ascontiguousarray(spectra, np.complex64).view(
        np.float32
    )
    result: Spectra = product.view(np.complex64)
    return result


def inner(one: Spectra, other: Spectra) -> Spectra:
    """The inner product over the last axis, which holds the microphones. It conjugates `one`."""
    result: Spectra = np.einsum("...m,...m->...", one.conj(), other)
    return result


def unit_spectra(spectra: Spectra) -> Spectra:
    """Scaled to unit length over the microphones."""
    result: Spectra = spectra * (1 / np.sqrt(inner(spectra, spectra).real + 1e-30))[..., None]
    return result


@dataclass(frozen=True, slots=True, eq=False)
class PriorDelays:
    """When sound from a direction reaches each microphone, after it would reach the array's centre."""

    coefficients_s: Floats  # (monomials, microphones)

    def at(self, directions: Floats) -> Floats:
        """(n, microphones) seconds."""
        return (_monomials(directions) @ self.coefficients_s).astype(np.float32)

    def slopes(self, directions: Floats) -> Floats:
        """(n, microphones, 3) seconds a radian, for a move of each direction along each head axis."""
        step_rad = 1e-4
        here = _monomials(directions)
        changes = [_monomials(unit(directions + step)) - here for step in step_rad * np.eye(3)]
        slopes = np.stack([change @ self.coefficients_s for change in changes], axis=-1) / step_rad
        return slopes.astype(np.float32)


def _monomials(directions: Floats) -> Floats:
    squares = directions * directions
    powers = np.stack([np.ones_like(directions), directions, squares, squares * directions], axis=-1)
    result: Floats = powers[:, 0, _POWERS[:, 0]] * powers[:, 1, _POWERS[:, 1]] * powers[:, 2, _POWERS[:, 2]]
    return result


@lru_cache(4)
def prior_delays(response: ArrayResponse) -> PriorDelays:
    """The delays that best match the response's unwrapped phases."""
    directions = even_directions(_PRIOR_DIRECTIONS)
    spectra = response.spectra(_PRIOR_HZ, directions, _PRIOR_DISTANCE_M)
    phase_rad = np.unwrap(np.angle(spectra))
    delay_s = -(phase_rad @ _PRIOR_HZ) / (2 * np.pi * _PRIOR_HZ @ _PRIOR_HZ)
    return PriorDelays(np.linalg.lstsq(_monomials(directions), delay_s, rcond=None)[0])


@dataclass(frozen=True, slots=True, eq=False)
class Observations:
    """Windows of direct sound, with bands first so that each band is one matrix."""

    spectra: Spectra  # (bands, windows, microphones), of unit length over the microphones
    hertz: Floats  # (bands, windows)
    precision: Floats  # (bands, windows): the direct sound's power over that of what else is in its gate
    delays: PriorDelays

    @staticmethod
    def of(direct: DirectSound, response: ArrayResponse) -> "Observations":
        return Observations(
            unit_spectra(np.ascontiguousarray(direct.spectra.swapaxes(0, 1), np.complex64)),
            np.ascontiguousarray(direct.hertz.T, np.float32),
            np.ascontiguousarray(direct.weight.T, np.float32),
            prior_delays(response),
        )

    def lowest(self, bands: int) -> "Observations":
        return Observations(self.spectra[:bands], self.hertz[:bands], self.precision[:bands], self.delays)

    def remainder(self, directions: Floats) -> Spectra:
        """The spectra less the prior's delays, if the windows came from these (windows, 3) directions."""
        return self.spectra * phasors(2 * np.pi * self.hertz[..., None] * self.delays.at(directions))


@dataclass(frozen=True, slots=True, eq=False)
class LearntResponse:
    """The remainder as a function of direction, and how the windows that it was learnt from fit it."""

    coefficients: Spectra  # (bands, functions, microphones)
    basis: Floats  # (windows, functions)
    covariance: Floats  # (bands, functions, functions): of the coefficients
    weight: Floats  # (bands, windows): the precision, lowered where a window fits badly
    fitted: Spectra  # (bands, windows, microphones)
    residual: Spectra  # (bands, windows, microphones)

    def misfit(self, observations: Observations, directions: Floats) -> Floats:
        """(bands, windows): the share of each window's power that its direction does not explain."""
        expected = unit_spectra(real_times_complex(smooth_basis(directions), self.coefficients))
        result: Floats = 1 - np.abs(inner(expected, observations.remainder(directions))) ** 2
        return result

    def smoothed(self, values: Spectra) -> Spectra:
        """The part of (bands, windows, n) values that the regression would take for the response."""
        projected = real_times_complex(self.basis.T * self.weight[:, None], values)
        return real_times_complex(self.basis, real_times_complex(self.covariance, projected))


def learn_response(
    observations: Observations, directions: Floats, used: Mask | bool = True
) -> LearntResponse:
    """Learn from windows that came from (windows, 3) `directions`. Only those that are `used` count."""
    remainder = observations.remainder(directions)
    basis = smooth_basis(directions)
    weight = (observations.precision * used).astype(np.float32)

    # The first guess is each band's main eigenvector, which allows for microphones of unequal phase.
    cross_spectra = (remainder * weight[..., None]).swapaxes(1, 2) @ remainder.conj()
    fitted = np.linalg.eigh(cross_spectra)[1][:, None, :, -1]

    for alternation in range(_ALTERNATIONS):
        if alternation == _ALTERNATIONS - 1:  # Student's weights discount windows that fit nothing
            misfit = 1 - np.abs(inner(unit_spectra(fitted), remainder)) ** 2
            weight = weight / (1 + observations.precision * misfit / 2)
        if alternation in (0, _ALTERNATIONS - 1):
            weighted_basis = basis.T * weight[:, None]
            covariance = np.linalg.inv(weighted_basis @ basis + np.eye(basis.shape[1]))
        aligned = remainder * phasors(-np.angle(inner(fitted, remainder)))[..., None]
        coefficients = real_times_complex(covariance, real_times_complex(weighted_basis, aligned))
        fitted = real_times_complex(basis, coefficients)
    return LearntResponse(coefficients, basis, covariance, weight, fitted, aligned - fitted)
