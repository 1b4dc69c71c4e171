"""Fitting the trackers' lag and the head frame's rotation and offset to what was heard.

No model of a head is exact, and its error can pass for a tilt. The misfit that remains at the best fit shows
how wrong the model is. By the Cauchy-Schwarz inequality, a phase error of that size can move a value by at
most sqrt(systematic misfit / the value's marginal stiffness). A value counts only outside that bound.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import Rotation

from sixdof_data.acoustics.direct_sound import DirectSound
from sixdof_data.acoustics.directions import Directions, hides_model_error, is_ill_modelled
from sixdof_data.acoustics.phase_table import nearest_node
from sixdof_data.acoustics.steered_response import Match, SteeredResponse
from sixdof_data.core.arrays import Floats, Ints, Mask, norm
from sixdof_data.core.geometry import Transform, unit
from sixdof_data.rig.sphere import RigidSphere

# The seven values of a correction.
LAG = 0  # seconds
ROTATION = slice(1, 4)  # yaw, pitch and roll in degrees
OFFSET = slice(4, 7)  # metres
VALUES = 7
_YAW = 1
MIN_EVENTS = 3

# These are our choices.
SURE_STANDARD_ERRORS = 3
_PRIOR = np.array([0.1, 30, 30, 30, 0.05, 0.05, 0.05])  # how large each value might be; the fit's units
_USEFUL_MARGIN = np.array([0.012, 15, 15, 15, 0.05, 0.05, 0.05])  # a wider margin determines nothing
_COMPANION_MARGIN_DEG = 5.0  # once one angle is surely wrong, the others that are known this well are fitted
_RULER_ERROR_M = 0.003  # of each microphone's stated place, which turns a small array without any misfit
# On measured glasses the sphere's error turns the fit by 0.7 of the bound. Other heads may hide more.
_ANGLE_BOUND_FACTOR = 1.5
_LAG_BOUND_SHARE = 0.2
_EARS_BOUND_DEG = 12.0  # as if one side of the head heard everything 0.1 ms late
_MIN_BOUND_DEG = 0.2  # no response is measured straighter
_MISFIT_FLOOR = 0.01
_PHASES_A_WINDOW = 20  # about how many are independent; it weighs the data against the prior
_WIDE_PEAKS_HZ = (1000, 2000)
_FAR_CHORD = 0.25  # labels this far from the sound, about 15 degrees, may be beyond the reach of small steps
_MAX_STEP = 0.6  # in units of the prior
_SETTLED_STEP = 0.002
_NUDGE = 1e-3
_MIN_MEASURED_SHARE = 0.2  # if a measured response covers this share of the windows, only they are fitted


@dataclass(frozen=True, slots=True, eq=False)
class Correction:
    """To the labels as they are. Each array has the seven values."""

    values: Floats  # 0 where the sound does not surely ask for a change
    errors: Floats  # standard errors, from noise
    bounds: Floats  # how far the model's own error could have moved each value
    determined: Mask
    improves: bool  # events that it was not fitted on

    @property
    def margins(self) -> Floats:
        """A value is sure only if it lies farther than this from 0."""
        margins = self.bounds + SURE_STANDARD_ERRORS * self.errors
        # The head turns both ways, so an error that depends on direction alone mostly cancels in the lag.
        margins[LAG] = SURE_STANDARD_ERRORS * self.errors[LAG] + _LAG_BOUND_SHARE * self.bounds[LAG]
        return margins


def transform(values: Floats) -> Transform:
    """T_labelled_true, of one set of values or of one a window."""
    return Transform.from_euler(values[..., OFFSET], values[..., ROTATION])


def toward_source(array: RigidSphere, direct: DirectSound, values: Floats | None = None) -> Floats:
    """Unit vectors from the array's centre, in the head frame, under a correction."""
    values = np.zeros(VALUES) if values is None else values
    source_labelled_m = direct.head(values[..., LAG]).inverse().apply(direct.source_room_m)
    return unit(transform(values).inverse().apply(source_labelled_m) - array.centre_head_m)


def fit_cautiously(
    array: RigidSphere, direct: DirectSound, found: Directions, *, known_lag_s: float | None = None
) -> Correction:
    """As `fit_correction`, but a rotation or offset must not rest on directions that are ill modelled."""
    correction = fit_correction(array, direct, found.steered, found.acoustic, known_lag_s=known_lag_s)
    is_lag = np.arange(VALUES) == LAG
    usable = np.flatnonzero(
        ~is_ill_modelled(array, found, toward_source(array, direct, correction.values * is_lag))
    )
    if len(usable) == len(direct) or not correction.values[~is_lag].any():
        return correction
    if len(np.unique(direct.event[usable])) >= MIN_EVENTS:
        some = found[usable]
        again = fit_correction(array, direct[usable], some.steered, some.acoustic, known_lag_s=known_lag_s)
        if again.values[~is_lag].any():
            return correction
    return replace(correction, values=correction.values * is_lag, determined=correction.determined & is_lag)


def fit_correction(
    array: RigidSphere,
    direct: DirectSound,
    steered: SteeredResponse,
    acoustic: Floats,
    *,
    known_lag_s: float | None = None,
) -> Correction:
    """Fit every value, then set to 0 those that are not sure, and fit the rest again.

    `steered` and the unit vectors `acoustic` belong to the windows of `direct`.
    """
    free = np.ones(VALUES, bool)
    free[LAG] = known_lag_s is None
    problem = _Problem(array, direct, steered, _hidden_bound_deg(array), known_lag_s or 0.0)
    values = problem.descend(problem.first_guess(acoustic, free), free)

    # The pitch and roll may still be wild, which would take every window out of a measured ring.
    level = np.where(np.arange(VALUES) <= _YAW, values, 0)
    covered = [
        np.flatnonzero(steered.table.measured[nearest_node(problem.toward(one))]) for one in (level, values)
    ]
    rows = max(covered, key=len)
    if len(rows) >= _MIN_MEASURED_SHARE * len(direct):
        problem = replace(problem, direct=direct[rows], steered=steered[rows], least_bound_deg=_MIN_BOUND_DEG)
        values = problem.descend(min(level, values, key=problem.loss), free)

    # A vague offset makes the rotation vague too, and a vague angle the other two, so they go first.
    fit = problem.assess(values, free)
    sure = np.abs(values) > fit.margins
    determined = free & (sure | (fit.margins < _USEFUL_MARGIN))
    free[OFFSET] = sure[OFFSET]
    fit = problem.refit(fit, free)
    while True:
        vagueness = free * fit.margins / np.maximum(_USEFUL_MARGIN, np.abs(fit.values))
        if vagueness.max() <= 1:
            break
        free[vagueness.argmax()] = False
        fit = problem.refit(fit, free)
    determined[: OFFSET.start] = free[: OFFSET.start]

    changed = free & (np.abs(fit.values) > fit.margins)
    if changed[ROTATION].any():
        changed[ROTATION] |= free[ROTATION] & (fit.margins[ROTATION] < _COMPANION_MARGIN_DEG)
    values = problem.descend(fit.values * changed, changed)
    improves = bool(changed.any()) and problem.improves_held_out_events(values, changed)
    return replace(fit, values=values, determined=determined, improves=improves)


def _hidden_bound_deg(array: RigidSphere) -> float:
    """By how much the sphere's error may turn every direction without leaving any misfit to show it."""
    if hides_model_error(array):
        return _EARS_BOUND_DEG
    offsets_m = np.array(array.offsets_m)
    lever_m = np.linalg.norm(offsets_m - offsets_m.mean(axis=0))
    return max(float(np.degrees(_RULER_ERROR_M / lever_m)), _MIN_BOUND_DEG)


@dataclass(frozen=True, slots=True, eq=False)
class _Linearised:
    """By window, in units of the prior."""

    match: Match
    weight: Floats  # (windows,)
    gradient: Floats  # (windows, values)
    curvature: Floats  # (windows, values, values)


@dataclass(frozen=True, slots=True, eq=False)
class _Problem:
    """Gauss-Newton on the logarithm of each window's misfit, which discounts those that fit nothing."""

    array: RigidSphere
    direct: DirectSound
    steered: SteeredResponse
    least_bound_deg: float
    known_lag_s: float

    def first_guess(self, acoustic: Floats, free: Mask) -> Floats:
        """Values within reach of the best fit: the best of some gross turns, refined on the low bands."""
        values: Floats = np.zeros(VALUES)
        labelled = self.toward(values)
        low = [replace(self, steered=self.steered.below(hertz)) for hertz in _WIDE_PEAKS_HZ]
        if np.median(norm(labelled - acoustic)) > _FAR_CHORD:
            turns_deg = [np.array([yaw_deg, 0, 0]) for yaw_deg in range(-150, 181, 30)]
            turns_deg.append(_align(labelled, acoustic))
            guesses = [np.concatenate([[0], turn_deg, np.zeros(3)]) for turn_deg in turns_deg]
            values = min(guesses, key=low[-1].loss)
        for problem in low:
            values = problem.descend(values, free, steps=2)
        return values

    def loss(self, values: Floats) -> float:
        misfit = self.steered.match(self.toward(values)).misfit
        return float(self.steered.trust @ np.log(misfit + _MISFIT_FLOOR))

    def descend(self, values: Floats, free: Mask, steps: int = 6) -> Floats:
        for _ in range(steps if free.any() else 0):
            linear = self._linearise(values, free)
            curvature = linear.curvature.sum(axis=0) + np.eye(VALUES)
            step = np.linalg.solve(curvature, linear.gradient.sum(axis=0) - values / _PRIOR)
            values = values + step.clip(-_MAX_STEP, _MAX_STEP) * _PRIOR
            if np.abs(step).max() < _SETTLED_STEP:
                break
        return values

    def refit(self, before: Correction, free: Mask) -> Correction:
        """With fewer free values. Those that are now held at 0 keep the margins that they had."""
        fit = self.assess(self.descend(before.values * free, free, steps=3), free)
        errors = np.where(free, fit.errors, before.errors)
        return replace(fit, errors=errors, bounds=np.where(free, fit.bounds, before.bounds))

    def assess(self, values: Floats, free: Mask) -> Correction:
        """The standard errors, by a jackknife over events, and the bounds on the model's bias."""
        linear = self._linearise(values, free)
        shifts = self._shifts_without_each_event(linear)
        inverse = np.linalg.inv(linear.curvature.sum(axis=0) + np.eye(VALUES))
        jackknife_variance = np.sum((shifts - shifts.mean(axis=0)) ** 2, axis=0)
        errors = np.sqrt(jackknife_variance + np.diag(inverse @ inverse)) * _PRIOR

        by_band = self.steered.systematic_misfit(linear.match, linear.weight)
        systematic = float(linear.weight @ self.steered.band_weight @ by_band)
        # A false roll lifts the sources out of the array's plane, where the roll then looks well determined.
        # So the stiffness that counts is the lesser of those at the fit and at no correction.
        unchanged = self._linearise(np.zeros(VALUES), free, linear.weight)
        compliance = np.maximum(_compliance(linear), _compliance(unchanged))
        bounds = np.sqrt(systematic * compliance) * _PRIOR
        bounds[ROTATION] *= _ANGLE_BOUND_FACTOR
        # An error that leaves no misfit moves a value the more, the less the array resolves it.
        best_stiffness = linear.weight @ np.linalg.eigvalsh(linear.match.stiffness)[:, 2]
        hidden = np.radians(self.least_bound_deg) ** 2 * best_stiffness
        bounds = np.maximum(bounds, np.sqrt(hidden * compliance) * _PRIOR)
        return Correction(values, errors, bounds, free.copy(), improves=False)

    def improves_held_out_events(self, values: Floats, free: Mask) -> bool:
        event = np.unique(self.direct.event, return_inverse=True)[1]
        held_out = values + self._shifts_without_each_event(self._linearise(values, free)) * _PRIOR
        return len(held_out) >= MIN_EVENTS and self.loss(held_out[event]) < self.loss(np.zeros(VALUES))

    def _shifts_without_each_event(self, linear: _Linearised) -> Floats:
        """(events, values), in units of the prior: one Newton step from the fit to all events."""
        event = np.unique(self.direct.event, return_inverse=True)[1]
        remaining = linear.curvature.sum(axis=0) + np.eye(VALUES) - _sum_by(event, linear.curvature)
        return np.asarray(-np.linalg.solve(remaining, _sum_by(event, linear.gradient)[..., None])[..., 0])

    def toward(self, values: Floats) -> Floats:
        shifted = values.copy()
        shifted[..., LAG] += self.known_lag_s
        return toward_source(self.array, self.direct, shifted)

    def _linearise(self, values: Floats, free: Mask, weight: Floats | None = None) -> _Linearised:
        toward, jacobian = self._jacobian(values)
        jacobian *= free[:, None]
        match = self.steered.match(toward)
        if weight is None:
            weight = _PHASES_A_WINDOW * self.steered.trust / (match.misfit + _MISFIT_FLOOR)
        weighted = jacobian * weight[:, None, None]
        gradient = np.einsum("wpi,wi->wp", weighted, match.pull)
        return _Linearised(match, weight, gradient, weighted @ match.stiffness @ jacobian.swapaxes(1, 2))

    def _jacobian(self, values: Floats) -> tuple[Floats, Floats]:
        """The (windows, 3) directions, and their (windows, values, 3) slopes by finite differences."""
        sets = values + np.vstack([np.zeros(VALUES), _NUDGE * np.diag(_PRIOR)])  # as given, then each nudged
        lags_s, lag_of_set = np.unique(sets[:, LAG] + self.known_lag_s, return_inverse=True)
        seen_m = [self.direct.head(lag_s).inverse().apply(self.direct.source_room_m) for lag_s in lags_s]
        R_labelled_true = Rotation.from_euler("ZYX", sets[:, ROTATION], degrees=True).as_matrix()
        source_head_m = (np.array(seen_m)[lag_of_set] - sets[:, None, OFFSET]) @ R_labelled_true
        toward = unit(source_head_m - self.array.centre_head_m)
        return toward[0], (toward[1:] - toward[0]).swapaxes(0, 1) / _NUDGE


def _compliance(linear: _Linearised) -> Floats:
    """(values,): the inverse of each value's stiffness while the others are free to make up for it."""
    return np.diag(np.linalg.inv(linear.curvature.sum(axis=0) + np.eye(VALUES)))


def _align(labelled: Floats, acoustic: Floats) -> Floats:
    """Yaw, pitch and roll that turn (n, 3) `acoustic` onto `labelled`, reweighted to discount outliers."""
    weights = np.ones(len(labelled))
    for _ in range(5):
        rotation = Rotation.align_vectors(labelled, acoustic, weights)[0]
        weights = 1 / (0.01 + norm(labelled - rotation.apply(acoustic)) ** 2)
    return rotation.as_euler("ZYX", degrees=True)


def _sum_by(groups: Ints, values: Floats) -> Floats:
    """The sums of the rows of `values` that have each group number."""
    sums = np.zeros((groups.max() + 1, *values.shape[1:]))
    np.add.at(sums, groups, values)
    return sums
