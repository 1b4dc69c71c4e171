"""The trackers' error towards the edge of their area: a polynomial, fitted to surveyed points."""

from itertools import product
from pathlib import Path

import numpy as np

from sixdof_data.core.arrays import Floats, norm
from sixdof_data.core.errors import SixdofError
from sixdof_data.core.tables import read_blocks
from sixdof_data.rig.axes import Axes
from sixdof_schemas.raw import Distortion, SurveyRow

# These are all our choices.
MIN_POINTS = 8  # the corners of a box
MAX_POINTS = 100_000  # far more than anyone measures
MIN_SURVEY_SPAN_M = 0.5  # points closer together say nothing of a room
MAX_ERROR_M = 0.5  # more is a mistake of units or axes, not distortion
MAX_DEGREE = 4
MIN_AXIS_SPAN_M = 0.3  # along an axis with less, no slope is fitted
LEVEL_SPACING_M = 0.2  # coordinates that round to the same multiple of this count as one level
MAX_TERMS_A_POINT = 0.7  # with more, the polynomial could pass through the points' noise
MAX_ERROR_RATIO = 0.9  # a higher degree must take a tenth off the best error so far
REACH_M = 0.3  # how far past the surveyed box the polynomial is followed
_RIDGE = 1e-5  # keeps the normal equations solvable where the points leave a term undetermined

Powers = list[tuple[int, int, int]]  # of x, y and z in each term


def undistort(position_m: Floats, distortion: Distortion) -> Floats:
    """Where (n, 3) tracked positions truly are. Both are in the room frame."""
    terms = _terms(position_m, np.array(distortion.low_m), np.array(distortion.high_m), distortion.powers)
    result: Floats = position_m + terms @ np.array(distortion.coefficients_m)
    return result


def fit_distortion(path: Path, axes: Axes) -> Distortion | None:
    """The polynomial whose degree best predicts each surveyed point from the others; None if none helps."""
    tracked_m, true_m = _read_survey(path, axes)
    error_m = true_m - tracked_m
    low_m = tracked_m.min(axis=0)
    high_m = tracked_m.max(axis=0)
    powers_by_axis = [range(_highest_power(coordinates_m) + 1) for coordinates_m in true_m.T]

    uncorrected_m = _rms_m(error_m)
    least_error_m = uncorrected_m
    best = None
    for degree in range(MAX_DEGREE + 1):
        powers = [(x, y, z) for x, y, z in product(*powers_by_axis) if x + y + z <= degree]
        if len(powers) > MAX_TERMS_A_POINT * len(tracked_m):
            break
        coefficients_m, left_out_error_m = _ridge_fit(_terms(tracked_m, low_m, high_m, powers), error_m)
        if left_out_error_m < MAX_ERROR_RATIO * least_error_m:
            least_error_m = left_out_error_m
            best = Distortion(
                low_m=low_m.tolist(),
                high_m=high_m.tolist(),
                powers=powers,
                coefficients_m=coefficients_m.round(7).tolist(),
                error_before_m=round(uncorrected_m, 5),
                error_after_m=round(left_out_error_m, 5),
            )
    return best


def _read_survey(path: Path, axes: Axes) -> tuple[Floats, Floats]:
    """The (points, 3) tracked and true positions, in the room frame."""
    blocks = [
        np.column_stack([block.numbers(name) for name in SurveyRow.model_fields])
        for block in read_blocks(path, SurveyRow)
    ]
    table = np.concatenate([np.empty((0, 6)), *blocks])
    tracked_m = axes.built_vectors(table[:, :3])
    true_m = axes.built_vectors(table[:, 3:])
    if not MIN_POINTS <= len(table) <= MAX_POINTS or np.ptp(tracked_m, axis=0).max() < MIN_SURVEY_SPAN_M:
        raise SixdofError(
            f"{path} has {len(table)} points; survey {MIN_POINTS} to {MAX_POINTS:,}, spread over the room."
        )
    distance_m = norm(true_m - tracked_m)
    if distance_m.max() > MAX_ERROR_M:
        raise SixdofError(
            f"{path}: point {distance_m.argmax() + 1} is tracked {distance_m.max():.3g} m from its true "
            "place; give both in metres, in the session's room axes and from the trackers' origin."
        )
    return tracked_m, true_m


def _highest_power(coordinates_m: Floats) -> int:
    """Along one axis. A survey at two heights, for instance, determines only a slope with height."""
    if np.ptp(coordinates_m) <= MIN_AXIS_SPAN_M:
        return 0
    levels = len(np.unique(np.round(coordinates_m / LEVEL_SPACING_M)))
    return min(levels - 1, MAX_DEGREE)


def _terms(position_m: Floats, low_m: Floats, high_m: Floats, powers: Powers) -> Floats:
    """(n, terms) monomials of positions, scaled so that the surveyed box's longest side spans -1 to 1."""
    within_reach_m = position_m.clip(low_m - REACH_M, high_m + REACH_M)
    centre_m = (low_m + high_m) / 2
    half_side_m = np.max(high_m - low_m) / 2
    x, y, z = ((within_reach_m - centre_m) / half_side_m).T
    return np.column_stack([x**of_x * y**of_y * z**of_z for of_x, of_y, of_z in powers])


def _ridge_fit(terms: Floats, error_m: Floats) -> tuple[Floats, float]:
    """The (terms, 3) coefficients, and their RMS leave-one-out error.

    A point's leave-one-out residual is its ordinary one over (1 - its leverage), so one fit gives them all.
    """
    pseudoinverse = np.linalg.solve(terms.T @ terms + _RIDGE * np.eye(terms.shape[1]), terms.T)
    coefficients_m = pseudoinverse @ error_m
    residual_m = error_m - terms @ coefficients_m
    leverage = np.einsum("np,pn->n", terms, pseudoinverse)
    return coefficients_m, _rms_m(residual_m / np.maximum(1 - leverage, 1e-9)[:, None])


def _rms_m(vectors_m: Floats) -> float:
    return float(np.sqrt(np.mean(norm(vectors_m) ** 2)))
