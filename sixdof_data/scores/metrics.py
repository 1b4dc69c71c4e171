"""Scores from counts: macro and micro, by class, and their jackknife intervals."""

from dataclasses import dataclass, field

import numpy as np

from sixdof_data.core.arrays import Floats, Ints, Mask
from sixdof_data.scores.counting import ANGLE, DISTANCE, EXTRA, FAR, HITS, MISSED, REFERENCES, Counts

Numbers = dict[str, float | None]  # None where a score is undefined
NAMES = {
    "dcase2023": ("error_rate", "f_score", "localization_error_deg", "localization_recall", "seld_score"),
    "dcase2024": ("f_score", "localization_error_deg", "relative_distance_error"),
}


@dataclass(frozen=True, slots=True)
class Scores:
    macro: Numbers
    micro: Numbers
    references: int
    intervals: dict[str, tuple[float, float]] = field(default_factory=dict)  # 95%, of the macro scores
    by_class: dict[int, Numbers] = field(default_factory=dict)


def score(
    counts: Counts, file: Ints, chosen: Mask, classes: int, metrics: str, *, official: bool, intervals: bool
) -> Scores:
    """Of the `chosen` rows of `counts`, each of which is in a `file`."""
    values, class_index, unit = counts.values[chosen], counts.class_index[chosen], counts.unit[chosen]
    file = np.unique(file[chosen], return_inverse=True)[1] if intervals else np.zeros(len(unit), int)
    files = int(file.max(initial=0)) + 1
    sums = np.stack(
        [np.bincount(file * classes + class_index, column, files * classes) for column in values.T], -1
    ).reshape(files, classes, -1)
    first = np.flatnonzero(np.diff(unit, prepend=-1))
    wrong, missed = (
        np.add.reduceat(part, first) if len(first) else part
        for part in (values[:, FAR] + values[:, EXTRA], values[:, MISSED])
    )
    errors = np.bincount(
        file[first], np.maximum(wrong, missed), files
    )  # substitutions, deletions and insertions
    total = sums.sum(axis=0)
    macro, by_class = _macro(total, errors.sum(), metrics, official)
    micro, _ = _macro(total.sum(axis=0, keepdims=True), errors.sum(), metrics, official)
    return Scores(
        _numbers(macro),
        _numbers(micro),
        int(total[:, REFERENCES].sum()),
        _jackknife(macro, _macro(total - sums, errors.sum() - errors, metrics, official)[0])
        if files > 1
        else {},
        {
            int(at): _numbers({name: own[at] for name, own in by_class.items()})
            for at in np.flatnonzero(total.any(axis=1))
        },
    )


def _numbers(scores: dict[str, Floats]) -> Numbers:
    return {name: float(value) if np.isfinite(value) else None for name, value in scores.items()}


def _ratio(above: Floats, below: Floats, otherwise: float) -> Floats:
    return np.where(below > 0, above / np.maximum(below, 1e-300), otherwise)


def _macro(
    sums: Floats, errors: Floats, metrics: str, official: bool
) -> tuple[dict[str, Floats], dict[str, Floats]]:
    """From (..., classes, 7): the means over classes, and each class's own scores."""
    references, hits, far, extra, missed = (
        sums[..., column] for column in (REFERENCES, HITS, FAR, EXTRA, MISSED)
    )
    matched = hits + far
    own = {
        "error_rate": _ratio(errors, references.sum(axis=-1), np.nan)[..., None] + 0 * hits,
        "f_score": _ratio(hits, matched + (extra + missed) / 2, 0),
        "localization_error_deg": _ratio(
            sums[..., ANGLE], matched, 180 if metrics == "dcase2023" else np.nan
        ),
        "localization_recall": _ratio(matched, matched + missed, 0),
        "relative_distance_error": _ratio(sums[..., DISTANCE], matched, np.nan),
    }
    own["seld_score"] = (
        own["error_rate"]
        + 2
        - own["f_score"]
        + own["localization_error_deg"] / 180
        - own["localization_recall"]
    ) / 4
    own = {name: own[name] for name in NAMES[metrics]}
    counted = (references + extra > 0) | official  # a class that no one mentions is neither right nor wrong
    return {
        name: _ratio(
            np.sum(np.nan_to_num(values) * counted, axis=-1),
            np.sum(np.isfinite(values) & counted, axis=-1),
            np.nan,
        )
        for name, values in own.items()
    }, own


def _jackknife(whole: dict[str, Floats], without_each: dict[str, Floats]) -> dict[str, tuple[float, float]]:
    """Leaving out one file at a time, and correcting for bias, as DCASE does."""
    from scipy.special import stdtrit

    found = {}
    for name, values in without_each.items():
        if np.isfinite(values).all():
            files = len(values)
            centre = whole[name] - (files - 1) * (values.mean() - whole[name])
            reach = stdtrit(files - 1, 0.975) * np.sqrt((files - 1) * values.var())
            found[name] = float(centre - reach), float(centre + reach)
    return found
