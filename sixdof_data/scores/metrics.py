"""Scores from counts (Politis et al., 2021): macro and micro, by class, and their jackknife intervals."""

from dataclasses import dataclass

import numpy as np

from sixdof_data.core.arrays import Floats, Ints, Mask
from sixdof_data.scores.counting import ANGLE, DISTANCE, EXTRA, FAR, HITS, MISSED, REFERENCES, Counts, Rules

Numbers = dict[str, float | None]  # None where a score is undefined
NAMES = {
    "dcase2023": ("error_rate", "f_score", "localization_error_deg", "localization_recall", "seld_score"),
    "dcase2024": ("f_score", "localization_error_deg", "relative_distance_error"),
}
_WORST_ANGLE_DEG = 180  # DCASE 2023 gives this error to a class that is never found
_INTERVAL_QUANTILE = 0.975  # of Student's t, for DCASE's two-sided 95%


@dataclass(frozen=True, slots=True)
class Scores:
    macro: Numbers
    micro: Numbers
    references: int
    intervals: dict[str, tuple[float, float]]  # of the macro scores; may be empty
    by_class: dict[int, Numbers]


def score(counts: Counts, file: Ints, chosen: Mask, rules: Rules, *, intervals: bool) -> Scores:
    """Of the `chosen` cells of `counts`. `file` says which file each cell is in."""
    values = counts.values[chosen]
    # Only the jackknife needs the files apart.
    file = np.unique(file[chosen], return_inverse=True)[1] if intervals else np.zeros(len(values), int)
    files = int(file.max(initial=0)) + 1
    group = file * rules.classes + counts.class_index[chosen]
    column_sums = [np.bincount(group, column, files * rules.classes) for column in values.T]
    file_sums = np.stack(column_sums, axis=-1).reshape(files, rules.classes, -1)
    file_errors = _errors_by_file(values, counts.segment[chosen], file, files)
    sums = file_sums.sum(axis=0)
    errors = file_errors.sum()

    class_scores = _class_scores(sums, errors, rules)
    by_class = {}
    for index in np.flatnonzero(sums.any(axis=1)).tolist():
        by_class[index] = _numbers({name: scores[index] for name, scores in class_scores.items()})
    macro = _macro_average(sums, errors, rules)
    micro = _macro_average(sums.sum(axis=0, keepdims=True), errors, rules)  # all classes as one
    bounds = {}
    if files > 1:
        bounds = _jackknife(macro, _macro_average(sums - file_sums, errors - file_errors, rules))
    return Scores(_numbers(macro), _numbers(micro), int(sums[:, REFERENCES].sum()), bounds, by_class)


def _errors_by_file(values: Floats, segment: Ints, file: Ints, files: int) -> Floats:
    """Substitutions, deletions and insertions: in each segment, the more of false positives and negatives."""
    if not len(segment):
        return np.zeros(files)
    first = np.flatnonzero(np.diff(segment, prepend=-1))
    false_positives = np.add.reduceat(values[:, FAR] + values[:, EXTRA], first)
    false_negatives = np.add.reduceat(values[:, MISSED], first)
    return np.asarray(np.bincount(file[first], np.maximum(false_positives, false_negatives), files), float)


def _class_scores(sums: Floats, errors: Floats, rules: Rules) -> dict[str, Floats]:
    """From (..., classes, 7) sums and (...) errors, each score as (..., classes)."""
    hits = sums[..., HITS]
    missed = sums[..., MISSED]
    matched = hits + sums[..., FAR]
    f_score = _ratio(hits, matched + (sums[..., EXTRA] + missed) / 2, otherwise=0)
    if rules.with_distance:
        return {
            "f_score": f_score,
            "localization_error_deg": _ratio(sums[..., ANGLE], matched, otherwise=np.nan),
            "relative_distance_error": _ratio(sums[..., DISTANCE], matched, otherwise=np.nan),
        }
    overall_error_rate = _ratio(errors, sums[..., REFERENCES].sum(axis=-1), otherwise=np.nan)
    error_rate = np.broadcast_to(overall_error_rate[..., None], hits.shape)  # DCASE has none by class
    angle_deg = _ratio(sums[..., ANGLE], matched, otherwise=_WORST_ANGLE_DEG)
    recall = _ratio(matched, matched + missed, otherwise=0)
    return {
        "error_rate": error_rate,
        "f_score": f_score,
        "localization_error_deg": angle_deg,
        "localization_recall": recall,
        # The mean of ER, 1 - F, LE / 180 and 1 - LR.
        "seld_score": (error_rate + 2 - f_score + angle_deg / _WORST_ANGLE_DEG - recall) / 4,
    }


def _macro_average(sums: Floats, errors: Floats, rules: Rules) -> dict[str, Floats]:
    """Each score's mean over the classes in which it is defined."""
    # A class that no one mentions is neither right nor wrong, but the official scorers count it.
    is_counted = (sums[..., REFERENCES] + sums[..., EXTRA] > 0) | rules.official
    means = {}
    for name, scores in _class_scores(sums, errors, rules).items():
        included = is_counted & np.isfinite(scores)
        total = np.where(included, scores, 0).sum(axis=-1)
        means[name] = _ratio(total, included.sum(axis=-1), otherwise=np.nan)
    return means


def _jackknife(whole: dict[str, Floats], without_each: dict[str, Floats]) -> dict[str, tuple[float, float]]:
    """Leaving out one file at a time, and correcting for bias, as DCASE does."""
    from scipy.special import stdtrit

    bounds = {}
    for name, values in without_each.items():
        if np.isfinite(values).all():
            freedom = len(values) - 1
            centre = whole[name] - freedom * (values.mean() - whole[name])
            half_width = stdtrit(freedom, _INTERVAL_QUANTILE) * np.sqrt(freedom * values.var())
            bounds[name] = float(centre - half_width), float(centre + half_width)
    return bounds


def _ratio(numerator: Floats, denominator: Floats, *, otherwise: float) -> Floats:
    is_defined = denominator > 0
    return np.where(is_defined, numerator / np.where(is_defined, denominator, 1), otherwise)


def _numbers(scores: dict[str, Floats]) -> Numbers:
    return {name: float(value) if np.isfinite(value) else None for name, value in scores.items()}
