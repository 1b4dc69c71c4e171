"""The trackers' error towards the edge of their area: a polynomial, fitted to surveyed points."""

from itertools import product
from pathlib import Path

import numpy as np

from sixdof_data.core.arrays import Floats, norm
from sixdof_data.core.errors import SixdofError
from sixdof_data.core.tables import read_blocks
from sixdof_data.rig.axes import AXES
from sixdof_schemas.raw import AxesName, Distortion, SurveyRow

MIN_POINTS, MAX_POINTS = 8, 100_000
_MAX_ERROR_M = 0.5
_REACH_M = 0.3  # how far past the surveyed box the polynomial is followed


def _terms(position_m: Floats, low_m: Floats, high_m: Floats, powers: list[tuple[int, int, int]]) -> Floats:
    scaled = (
        (position_m.clip(low_m - _REACH_M, high_m + _REACH_M) - (low_m + high_m) / 2)
        / np.max(high_m - low_m)
        * 2
    )
    return np.column_stack([scaled[:, 0] ** a * scaled[:, 1] ** b * scaled[:, 2] ** c for a, b, c in powers])


def undistort(position_m: Floats, distortion: Distortion) -> Floats:
    terms = _terms(position_m, np.array(distortion.low_m), np.array(distortion.high_m), distortion.powers)
    result: Floats = position_m + terms @ np.array(distortion.coefficients_m)
    return result


def fit_distortion(path: Path, axes: AxesName) -> Distortion | None:
    """The degree, up to 4, that best predicts each point from the others; None if none helps."""
    blocks = [
        np.column_stack([block.numbers(name) for name in SurveyRow.model_fields])
        for block in read_blocks(path, SurveyRow)
    ]
    tracked_m, true_m = (
        np.concatenate([np.empty((0, 6)), *blocks]).reshape(-1, 2, 3).swapaxes(0, 1)
        @ AXES[axes].built_from_raw.T
    )
    if not MIN_POINTS <= len(true_m) <= MAX_POINTS or np.ptp(tracked_m, axis=0).max() < 0.5:
        raise SixdofError(
            f"{path} has {len(true_m)} points; survey {MIN_POINTS} to {MAX_POINTS:,}, spread over the room."
        )
    error_m = true_m - tracked_m
    if norm(error_m).max() > _MAX_ERROR_M:
        raise SixdofError(
            f"{path}: point {norm(error_m).argmax() + 1} is tracked {norm(error_m).max():.3g} m from its "
            "true place; "
            "give both in metres, in the session's room axes and from the trackers' origin."
        )
    low_m, high_m = tracked_m.min(axis=0), tracked_m.max(axis=0)
    # A survey at one or two heights says nothing of higher powers of the height.
    most = [
        min(len(np.unique(np.round(column / 0.2))) - 1, 4) * (np.ptp(column) > 0.3) for column in true_m.T
    ]
    before_m = best_m = float(np.sqrt(np.mean(norm(error_m) ** 2)))
    best = None
    for degree in range(5):
        powers = [(a, b, c) for a, b, c in product(*(range(top + 1) for top in most)) if a + b + c <= degree]
        terms = _terms(tracked_m, low_m, high_m, powers)
        solver = np.linalg.solve(terms.T @ terms + 1e-5 * np.eye(len(powers)), terms.T)
        left_out_m = (error_m - terms @ (solver @ error_m)) / np.maximum(
            1 - np.einsum("np,pn->n", terms, solver), 1e-9
        )[:, None]
        if (
            len(powers) <= 0.7 * len(terms)
            and (after_m := float(np.sqrt(np.mean(norm(left_out_m) ** 2)))) < 0.9 * best_m
        ):
            best_m, coefficients_m = after_m, (solver @ error_m).round(7).tolist()
            best = Distortion(
                low_m=low_m.tolist(),
                high_m=high_m.tolist(),
                powers=powers,
                coefficients_m=coefficients_m,
                error_before_m=round(before_m, 5),
                error_after_m=round(after_m, 5),
            )
    return best
