"""Pairing predictions with references: in each frame and class, the pairs with the least total angle."""

from dataclasses import dataclass
from itertools import permutations
from math import perm

import numpy as np

from sixdof_data.core.arrays import Floats, Ints, norm

MAX_SOUNDS = 100  # of one class in one frame; far above real use, and it bounds the time of a match
_MAX_PERMUTATIONS = 120  # five sounds; larger matchings go to SciPy one by one
# Sources on one circle can tie. The evener match then wins, and then the nearer in distance. The weights
# are our choice: too small to overturn a real difference in angle.
_EVENNESS_WEIGHT = 1e-7
_DISTANCE_WEIGHT = 3e-8


@dataclass(frozen=True, slots=True, eq=False)
class Sounds:
    """The references or the predictions, one row for each sound in each frame."""

    key: Ints  # sorted; equal for the sounds of one frame and class
    direction: Floats  # (rows, 3) unit vectors
    distance_m: Floats


@dataclass(frozen=True, slots=True, eq=False)
class Matches:
    reference_row: Ints
    predicted_row: Ints
    angle_deg: Floats

    def reordered(self, order: Ints) -> "Matches":
        return Matches(self.reference_row[order], self.predicted_row[order], self.angle_deg[order])


def equal_runs(keys: Ints) -> tuple[Ints, Ints]:
    """The first row and the size of each run of equal keys."""
    first = np.flatnonzero(np.diff(keys, prepend=-1))
    return first, np.diff(first, append=len(keys))


def match(reference: Sounds, predicted: Sounds, *, break_ties: bool) -> Matches:
    """Solve every frame's assignment problem. Those of one shape are solved together."""
    reference_first, reference_size = equal_runs(reference.key)
    predicted_first, predicted_size = equal_runs(predicted.key)
    _, in_reference, in_predicted = np.intersect1d(
        reference.key[reference_first],
        predicted.key[predicted_first],
        assume_unique=True,
        return_indices=True,
    )
    shape_codes = reference_size[in_reference] * (MAX_SOUNDS + 1) + predicted_size[in_predicted]
    found = [Matches(np.empty(0, int), np.empty(0, int), np.empty(0))]
    for code in np.flatnonzero(np.bincount(shape_codes)).tolist():
        references, predictions = divmod(code, MAX_SOUNDS + 1)
        has_shape = shape_codes == code
        reference_rows = reference_first[in_reference[has_shape], None] + np.arange(references)
        predicted_rows = predicted_first[in_predicted[has_shape], None] + np.arange(predictions)
        found.append(_match_rows(reference, predicted, reference_rows, predicted_rows, break_ties))
    return Matches(
        np.concatenate([part.reference_row for part in found]),
        np.concatenate([part.predicted_row for part in found]),
        np.concatenate([part.angle_deg for part in found]),
    )


def _match_rows(
    reference: Sounds, predicted: Sounds, reference_rows: Ints, predicted_rows: Ints, break_ties: bool
) -> Matches:
    """The rows are (problems, references) and (problems, predictions)."""
    expected = reference.direction[reference_rows][:, :, None]
    found = predicted.direction[predicted_rows][:, None]
    angle_deg = np.degrees(2 * np.arctan2(norm(expected - found), norm(expected + found)))
    cost = angle_deg
    if break_ties:
        apart_m = (
            reference.distance_m[reference_rows][:, :, None] - predicted.distance_m[predicted_rows][:, None]
        )
        tie_break = _EVENNESS_WEIGHT * angle_deg**2 + _DISTANCE_WEIGHT * np.log1p(np.nan_to_num(apart_m) ** 2)
        cost = angle_deg + tie_break
    row, column = _assign(cost)
    problem = np.arange(len(cost))[:, None]
    return Matches(
        reference_rows[problem, row].ravel(),
        predicted_rows[problem, column].ravel(),
        angle_deg[problem, row, column].ravel(),
    )


def _assign(cost: Floats) -> tuple[Ints, Ints]:
    """The rows and the columns of the cheapest matching of each matrix in (problems, rows, columns).

    SciPy's solver takes one matrix a call, so small ones are tried in every permutation at once.
    """
    _, rows, columns = cost.shape
    if rows > columns:
        column, row = _assign(cost.swapaxes(1, 2))
        return row, column
    if perm(columns, rows) > _MAX_PERMUTATIONS:
        from scipy.optimize import linear_sum_assignment

        chosen = np.array([linear_sum_assignment(matrix)[1] for matrix in cost])
    else:
        candidates = np.array(list(permutations(range(columns), rows)))
        totals = cost[:, np.arange(rows), candidates].sum(axis=2)
        chosen = candidates[totals.argmin(axis=1)]
    return np.broadcast_to(np.arange(rows), chosen.shape), chosen
