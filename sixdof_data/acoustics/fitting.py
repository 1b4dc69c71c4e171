"""Fitting the trackers' lag and the head frame's rotation and offset to what was heard."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from sixdof_data.acoustics.direct_sound import DirectSound
from sixdof_data.acoustics.steering import Steering
from sixdof_data.core.arrays import Floats, Ints, Mask, norm
from sixdof_data.core.geometry import Transform, unit
from sixdof_data.rig.sphere import RigidSphere

LAG, ROTATION, OFFSET = 0, slice(1, 4), slice(4, 7)  # seconds; yaw, pitch, roll in degrees; metres
MIN_EVENTS = 3
_PRIOR = np.array([0.1, 30, 30, 30, 0.05, 0.05, 0.05])
_DETERMINED = np.array(
    [0.004, 1.5, 1.5, 1.5, 0.012, 0.012, 0.012]
)  # the largest standard error that is of use
_BIAS_RAD = np.radians(0.3)  # by which reflections may turn one loudspeaker throughout a take
_MISFIT_FLOOR = 0.01
_FREEDOM = 20  # about how many independent phases a window holds; it weighs the data against the prior


@dataclass(frozen=True, slots=True, eq=False)
class Correction:
    """To the labels as they are. What was not determined, or is within twice its error of nothing, is 0."""

    values: Floats
    errors: Floats  # standard errors
    determined: Mask
    improves: bool  # events that it was not fitted on


def transform(values: Floats) -> Transform:
    """T_labelled_true, of one set of values or of one a window."""
    return Transform.from_euler(values[..., OFFSET], values[..., ROTATION])


def toward_source(array: RigidSphere, direct: DirectSound, values: Floats | None = None) -> Floats:
    """Unit vectors from the array's centre, in the head frame, under a correction."""
    values = np.zeros(7) if values is None else values
    T_room_head = direct.head(values[..., LAG]) @ transform(values)
    return unit(T_room_head.inverse().apply(direct.source_room_m) - np.array(array.centre_m))


def fit_correction(array: RigidSphere, direct: DirectSound, acoustic: Floats, placement: Ints) -> Correction:
    """`direct` has clear windows only; `placement` is the same where one loudspeaker stands in one take."""
    problem, free = _Problem(array, direct, Steering(array, direct), placement), np.ones(7, bool)
    values: Floats = np.zeros(7)
    labelled = toward_source(array, direct)
    if np.median(norm(labelled - acoustic)) > 0.5:  # too far off to be reached by small steps
        values[ROTATION] = _align(labelled, acoustic)
    for highest_hz in 1000, 2000:  # wide peaks first
        values = _Problem(array, direct, Steering(array, direct, highest_hz), placement).descend(
            values, free, 3
        )
    values = problem.descend(values, free, 4)
    while ((errors := problem.errors(values, free)[0]) > _DETERMINED).any():
        too_vague = errors / _DETERMINED
        too_vague[OFFSET] *= 1 + 1e3 * (too_vague[OFFSET] > 1)  # a vague offset makes the rotation vague too
        free[too_vague.argmax()] = False
        values = problem.descend(values * free, free, 2)
    determined, free = free, free & (np.abs(values) > 2 * errors)
    values = problem.descend(values * free, free, 3)
    held_out = problem.errors(values, free)[1]
    improves = len(held_out) >= MIN_EVENTS and problem.loss(held_out[problem.event]) < problem.loss(
        np.zeros(7)
    )
    return Correction(values, errors, determined, bool(improves and free.any()))


def _align(labelled: Floats, acoustic: Floats) -> Floats:
    """Yaw, pitch and roll that turn (n, 3) `acoustic` onto `labelled`, reweighted to discount outliers."""
    weights = np.ones(len(labelled))
    for _ in range(5):
        rotation = Rotation.align_vectors(labelled, acoustic, weights)[0]
        weights = 1 / (0.01 + norm(labelled - rotation.apply(acoustic)) ** 2)
    return rotation.as_euler("ZYX", degrees=True)


class _Problem:
    """Gauss-Newton on the logarithm of each window's misfit, which discounts those that fit nothing."""

    def __init__(self, array: RigidSphere, direct: DirectSound, steering: Steering, placement: Ints) -> None:
        self._array, self._direct, self._steering, self._placement = array, direct, steering, placement
        self.event = np.unique(direct.event, return_inverse=True)[1]

    def loss(self, values: Floats) -> float:
        score = self._steering.fit(toward_source(self._array, self._direct, values)).score
        return float(self._steering.trust @ np.log(1 - score + _MISFIT_FLOOR))

    def _linearise(self, values: Floats, free: Mask) -> tuple[Floats, Floats, Floats]:
        """By window, in units of the prior: the gradient, the curvature, and the effect of a bias."""
        toward = toward_source(self._array, self._direct, values)
        nudged = np.stack(
            [toward_source(self._array, self._direct, values + 1e-3 * step) for step in np.diag(_PRIOR)], 1
        )
        jacobian = (nudged - toward[:, None]) / 1e-3 * free[:, None]
        fit = self._steering.fit(toward)
        jacobian_weighted = (
            jacobian * (_FREEDOM * self._steering.trust / (1 - fit.score + _MISFIT_FLOOR))[:, None, None]
        )
        by_bias = jacobian_weighted @ fit.stiffness
        return (
            np.einsum("wpi,wi->wp", jacobian_weighted, fit.pull),
            by_bias @ jacobian.swapaxes(1, 2),
            by_bias,
        )

    def descend(self, values: Floats, free: Mask, steps: int) -> Floats:
        for _ in range(steps if free.any() else 0):
            gradient, curvature, _ = self._linearise(values, free)
            step = np.linalg.solve(curvature.sum(axis=0) + np.eye(7), gradient.sum(axis=0) - values / _PRIOR)
            values = values + step.clip(-0.6, 0.6) * _PRIOR
        return values

    def errors(self, values: Floats, free: Mask) -> tuple[Floats, Floats]:
        """Standard errors, and the (events, 7) values fitted without each event in turn."""
        gradient, curvature, by_bias = self._linearise(values, free)
        own_gradient, own_curvature = _sum_by(self.event, gradient), _sum_by(self.event, curvature)
        total = curvature.sum(axis=0) + np.eye(7)
        shifts = -np.linalg.solve(total - own_curvature, own_gradient[..., None])[..., 0]
        inverse = np.linalg.inv(total)
        biased = inverse @ _sum_by(self._placement, by_bias) * _BIAS_RAD
        variance = (
            np.sum((shifts - shifts.mean(axis=0)) ** 2, axis=0)
            + np.diag(inverse @ inverse)
            + np.sum(biased**2, axis=(0, 2))
        )
        return np.sqrt(variance) * _PRIOR * free, values + shifts * _PRIOR


def _sum_by(groups: Ints, values: Floats) -> Floats:
    sums = np.zeros((groups.max() + 1, *values.shape[1:]))
    np.add.at(sums, groups, values)
    return sums
