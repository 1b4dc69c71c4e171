"""Telling a source's moves from its tracker's wander, and averaging the wander out where it stands still."""

from dataclasses import dataclass

import numpy as np

from sixdof_data.core.arrays import Floats, Mask, fill, norm
from sixdof_data.tracking.source_bins import BIN_S, MAX_DROPOUT_S

MAX_WANDER_M = 0.2  # a displacement that a wander of 3 cm on each axis all but never makes

_MIN_MOVE_M = 0.02  # about a degree at 1 m
_MIN_SPEED_M_S = 0.005  # nobody carries anything more slowly
_MOVE_DEVIATIONS = 7.0  # noise reaches 5 in a long take, and its quietest direction understates it
_MAX_FLAT_SPEED_M_S = 0.015  # on one axis; what stays in a plane and is faster is a curved path, not noise
_MEDIAN_DEVIATIONS = 0.6745  # the median size of a Gaussian error
_NOISE_SAMPLE = 200  # displacements of each lag, spread over the take

# Subtracting a stay's own mean hides its slowest errors. The gain makes up for that, so that the bound holds
# 90% of simulated errors in a minute, at time scales of 0.3 to 20 s.
# The share is that of a straight drift.
_HIDDEN_ERROR_GAIN = 10.0
_MAX_CORRELATED_SHARE = 0.33
_MAX_HIDDEN_M = 0.035  # on one axis; more is assumed only of a tracker that scatters more


@dataclass(frozen=True, slots=True, eq=False)
class Stay:
    """What the bins of a standing source say of its place and its tracker. Variances are per axis."""

    place_m: Floats
    place_variance_m2: float
    noise_variance_m2: float  # of one bin, white and slow together
    correlated_bins: float  # this many are worth one independent reading


def find_moves(time_s: Floats, position_m: Floats) -> tuple[Mask, float]:
    """Which of the (n,) bins are on the move, and the variance of one axis of the noise, in m².

    Noise is bounded and a move goes on. So displacements are compared with the noise's variogram at doubling
    lags: a brisk move shows at a short one, and a slow move at a long one. A window that holds a sleep or a
    known move is left out, so a move neither spreads nor passes for noise.
    """
    count = len(time_s)
    moving = np.zeros(count, bool)
    sleeps = np.cumsum(np.diff(time_s, prepend=time_s[0]) > MAX_DROPOUT_S)
    obstacles = sleeps
    deviation_m = 0.0
    for lag in 2 ** np.arange((count - 1).bit_length()):
        firsts = np.flatnonzero(obstacles[lag:] == obstacles[:-lag])
        if not len(firsts):
            break
        displacement_m = (position_m[lag:] - position_m[:-lag])[firsts]
        distance_m = norm(displacement_m)
        least_m = max(_MIN_MOVE_M, _MIN_SPEED_M_S * BIN_S * lag)
        if distance_m.max() <= min(least_m, MAX_WANDER_M):
            continue
        deviation_m = max(deviation_m, _noise_deviation_m(displacement_m, BIN_S * lag))
        limit_m = min(max(least_m, _MOVE_DEVIATIONS * deviation_m), MAX_WANDER_M)
        moved = firsts[distance_m > limit_m]
        if len(moved):
            margin = int(lag) + 1  # which may hold the move's start or end, too gentle to show
            moving |= fill(moved - margin, moved + lag + 1 + margin, count)
            obstacles = sleeps + np.cumsum(moving)
    return moving, deviation_m**2 / 2


def _noise_deviation_m(displacement_m: Floats, lag_s: float) -> float:
    """A robust standard deviation across the main direction: noise goes every way, and a move does not.

    Noise may lie in a plane, as that of an orientation does at the end of an offset. So the middle principal
    axis counts where it is slow and small enough for noise, and otherwise the least.
    """
    sample_m = displacement_m[:: 1 + len(displacement_m) // _NOISE_SAMPLE]
    _, axes = np.linalg.eigh(sample_m.T @ sample_m)
    sizes_m = np.sort(np.abs(sample_m @ axes[:, :2]), axis=0)
    least_m, middle_m = sizes_m[len(sizes_m) // 2] / _MEDIAN_DEVIATIONS
    is_noise = middle_m < min(_MAX_FLAT_SPEED_M_S * lag_s, np.sqrt(2) * _MAX_HIDDEN_M)
    return float(middle_m if is_noise else least_m)


def measure_stay(position_m: Floats) -> Stay:
    """The mean of (n, 3) positions, with its variance from their integrated autocorrelation time."""
    count = len(position_m)
    place_m = position_m.mean(axis=0)
    size = 1 << (2 * count).bit_length()
    spectrum = np.fft.rfft((position_m - place_m).T, size)
    covariance_m2 = np.fft.irfft((np.abs(spectrum) ** 2).mean(axis=0))[:count] / count
    scatter_m2 = float(covariance_m2[0])
    if scatter_m2 <= 0:
        return Stay(place_m, 0.0, 0.0, 1.0)
    first_zero = int(np.argmax(covariance_m2 <= 0))  # past it, the estimates are mostly noise
    correlated_bins = 1 + 2 * float(covariance_m2[1:first_zero].sum()) / scatter_m2
    share = min(correlated_bins / count, _MAX_CORRELATED_SHARE)
    place_variance_m2 = scatter_m2 * share * np.exp(_HIDDEN_ERROR_GAIN * share)
    place_variance_m2 = min(place_variance_m2, max(scatter_m2, _MAX_HIDDEN_M**2))
    noise_variance_m2 = scatter_m2 + place_variance_m2
    return Stay(place_m, place_variance_m2, noise_variance_m2, count * place_variance_m2 / noise_variance_m2)
