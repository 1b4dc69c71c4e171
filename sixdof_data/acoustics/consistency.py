"""Finding the change to the labels that makes the sound one consistent function of direction.

This needs no model of the head, since the response is learnt anew at every step. It is Gauss-Newton with
variable projection: whatever a change does that the learnt response could do as well counts for nothing.
So a lag or a slip can be found in this way, and a fixed tilt cannot.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sixdof_data.acoustics.learnt_response import (
    LearntResponse,
    Observations,
    even_directions,
    inner,
    learn_response,
    unit_spectra,
)
from sixdof_data.core.arrays import Floats, Ints, Mask, Spectra

# From values, in units of their likely size, to the (windows, 3) directions that they imply.
DirectionsAt = Callable[[Floats], Floats]

COARSE_TO_FINE_BANDS = (3, 5, None)  # low bands first, whose phases do not wrap; None is all of them
_MAX_STEPS = 8  # for each set of bands
_MAX_STEP = 0.7  # of a value's likely size
_SETTLED_STANDARD_ERRORS = (1.5, 1.0, 0.2)  # a step smaller than this ends the work on a set of bands
_NUDGE = 1e-2

# Of the variance that the windows' weights imply. It is a floor, for values that rest on too few events to
# show their scatter. Lags on measured heads scatter by about a tenth of that variance.
NOISE_SHARE = 0.25

# Where a head and its prior disagree, sound seems to come from elsewhere. On measured heads that warp is
# up to about this large, and changes over about this angle. It matters where directions are heard only once.
_WARP_RAD = np.radians(8)
_WARP_WIDTH_RAD = 0.5
_WARP_CENTRES = even_directions(48)


@dataclass(frozen=True, slots=True, eq=False)
class Linearised:
    """How each window's fit depends on a few values."""

    directions: Floats  # (windows, 3)
    pull: Floats  # (windows, values): each window's share of the gradient
    information: Floats  # (values, values), with the values' likely sizes as a prior
    by_move: Floats  # (windows, values, 3): the pull that a move of the window's sound would add

    @property
    def step(self) -> Floats:
        return np.linalg.solve(self.information, self.pull.sum(axis=0))

    def covariance(self, event: Ints, *biases: tuple[Ints, float]) -> Floats:
        """Of the values: from noise, the scatter between events, the head's warp, and any `biases`.

        Each bias is a group for each window, and the angle in radians by which a whole group may be off.
        """
        by_event = sum_by(event, self.pull)
        scatter = NOISE_SHARE * self.information + (1 - NOISE_SHARE) * np.eye(len(self.information))
        scatter += by_event.T @ by_event

        by_turn = np.cross(self.directions[:, None], self.by_move)
        bumps = np.exp((self.directions @ _WARP_CENTRES.T - 1) / _WARP_WIDTH_RAD**2)
        bumps /= np.linalg.norm(bumps, axis=1, keepdims=True)
        effects = [_WARP_RAD * np.tensordot(bumps.T, by_turn, axes=1)]
        effects += [bias_rad * sum_by(group, by_turn) for group, bias_rad in biases]
        for effect in effects:
            scatter += np.einsum("gvi,gui->vu", effect, effect)

        inverse = np.linalg.inv(self.information)
        result: Floats = inverse @ scatter @ inverse
        return result


def sum_by(groups: Ints, values: Floats) -> Floats:
    """One sum of rows for each group that occurs."""
    present, group = np.unique(groups, return_inverse=True)
    sums = np.zeros((len(present), *values.shape[1:]))
    np.add.at(sums, group, values)
    return sums


def spectral_slopes(observations: Observations, learnt: LearntResponse, delay_slopes_s: Floats) -> Spectra:
    """(bands, windows, values, microphones): how spectra change with (windows, values, microphones) delays.

    A change of phase that all microphones share is left out, since the loudspeaker could cause it.
    """
    expected = unit_spectra(learnt.fitted)
    power = expected.real**2 + expected.imag**2
    shared_s = (delay_slopes_s @ power.transpose(1, 2, 0)).transpose(2, 0, 1)
    per_second = expected * (-2j * np.pi * observations.hertz[..., None]).astype(np.complex64)
    result: Spectra = per_second[:, :, None] * (delay_slopes_s - shared_s[..., None])
    return result


def linearise(
    observations: Observations, learnt: LearntResponse, directions: Floats, moves: Floats
) -> Linearised:
    """`moves` is (windows, values, 3): how each direction moves with each value."""
    moves = moves.astype(np.float32)
    by_axis_s = np.ascontiguousarray(observations.delays.slopes(directions).swapaxes(1, 2))
    by_axis = spectral_slopes(observations, learnt, by_axis_s).view(np.float32)
    by_value = (moves @ by_axis).view(np.complex64)
    absorbed = learnt.smoothed(by_value.reshape(*by_value.shape[:2], -1)).reshape(by_value.shape)
    telling = (by_value - absorbed) * (2 * learnt.weight[..., None, None])

    by_move = (telling.view(np.float32) @ by_axis.swapaxes(2, 3)).sum(axis=0, dtype=float)
    information = np.einsum("wvi,wui->vu", by_move, moves)
    information = (information + information.T) / 2 + np.eye(len(information))
    pull = np.einsum("bw,bwv->wv", 2 * learnt.weight, inner(by_value, learnt.residual[:, :, None]).real)
    return Linearised(directions, pull.astype(float), information, by_move)


def fit_values(
    observations: Observations, directions_at: DirectionsAt, start: Floats
) -> tuple[Floats, Linearised]:
    """The values that make the sound most consistent, and the problem as it looks from there."""
    values = start
    for bands, settled in zip(COARSE_TO_FINE_BANDS, _SETTLED_STANDARD_ERRORS, strict=True):
        some = observations if bands is None else observations.lowest(bands)
        for _ in range(_MAX_STEPS):
            directions = directions_at(values)
            nudged = [directions_at(values + nudge) for nudge in _NUDGE * np.eye(len(values))]
            moves = (np.stack(nudged, axis=1) - directions[:, None]) / _NUDGE
            problem = linearise(some, learn_response(some, directions), directions, moves)
            step = problem.step - np.linalg.solve(problem.information, values)  # the prior pulls towards 0
            values = values + step / max(1, np.abs(step).max() / _MAX_STEP)
            if step @ problem.information @ step < settled**2:
                break
    return values, problem


def mean_misfit(observations: Observations, directions: Floats, windows: Mask | bool = True) -> float:
    """The share of the sound in some `windows` that no smooth function of all the directions explains."""
    misfit = learn_response(observations, directions).misfit(observations, directions)
    return float(np.average(misfit, weights=observations.precision * windows + 1e-9))
