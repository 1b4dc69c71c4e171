"""Establishing the published dataset's rates, units and signs, which its README leaves open, from its files.

A source's place in the room follows from its head-relative label and the three trackers. Only under the
right conventions does that place match the absolute label, up to one fixed change of axes. So every
combination of the open conventions is tried, and the best is taken if it fits well and has no close rival.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from sixdof_data.core.arrays import Floats, norm
from sixdof_data.core.errors import SixdofError
from sixdof_data.core.geometry import LENGTHS_M, direction, triangle_posture
from sixdof_data.exchange.published_trackers import Sample, position_columns, position_unit_m, tracker_clock
from sixdof_data.labels.label_array import Labels
from sixdof_data.rig.axes import AXES
from sixdof_schemas.raw import AxesName

SIGNS = {"left": 1, "right": -1}  # the side that a positive azimuth is on
LABEL_RATES_FPS = (10, 20, 25, 30, 40, 50, 100)
MIN_LABELLED_SHARE = 0.25  # in some recording, the last label comes at least this far into the audio

# A misfit is how far apart the two places of a source are, as a share of its distance from the head.
MISFIT_QUANTILE = 0.8  # so that a fifth of the frames may be badly tracked
MAX_MISFIT = 0.25  # about 14 degrees of direction
RIVAL_MISFIT_FACTOR = 2.0  # a guess is ruled out if it fits this many times worse than the best,
RIVAL_MISFIT_MARGIN = 0.005  # and by this much more, which is about the rounding to whole degrees
# The median distance of the sources in a room. A wrong unit moves it by a factor of 10 or more.
MIN_SOURCE_DISTANCE_M = 0.3
MAX_SOURCE_DISTANCE_M = 15.0

_LABEL_KEY = ["frame", "class", "track"]
_POSE_PHASE_FRAMES = 0.25  # a label may hold for its frame's start or its centre; this is between the two
_QUARTER_TURNS = ((1, 0), (0, 1), (-1, 0), (0, -1))  # cosine and sine

Matrix = tuple[tuple[float, ...], ...]


@dataclass(frozen=True, slots=True)
class Conventions:
    """What the dataset's numbers mean."""

    fps: int
    distance_unit: str
    azimuth: str  # a key of SIGNS, for the relative labels
    tracker_rate_hz: float
    tracker_start_s: float
    tracker_columns: tuple[int, ...]
    built_from_tracker: Matrix  # to x front, y left, z up, and to metres
    absolute_sign: int = 1  # of the absolute labels' azimuth
    room_centre_m: tuple[float, ...] = (0, 0, 0)  # the absolute labels' origin
    misfit: float | None = None  # None if there were no labels to compare

    def corners_m(self, trackers: Floats) -> Floats:
        """(3, rows, 3) positions in the room, from the trackers' (3, rows, columns) values."""
        positions = trackers[..., list(self.tracker_columns)]
        corners_m: Floats = positions @ np.array(self.built_from_tracker).T
        return corners_m

    def __str__(self) -> str:
        matrix = np.array(self.built_from_tracker)
        axes = ", ".join(_axis_name(row) for row in matrix)
        unit_m = np.abs(matrix).max()
        evidence = "as stated"
        if self.misfit is not None:
            evidence = f"relative and absolute labels then agree to {self.misfit:.1%}"
        return (
            f"Concluded: labels at {self.fps} fps, distances in {self.distance_unit}, "
            f"positive azimuth on the {self.azimuth}; trackers at {self.tracker_rate_hz:g} Hz, "
            f"in columns {self.tracker_columns} and units of {unit_m:g} m, "
            f"with front, left and up along {axes}; {evidence}"
        )


@dataclass(frozen=True, slots=True)
class _Trial:
    """One guess, tested against the labels."""

    choices: dict[str, Any]  # by the option that would state each
    fitted: Conventions
    misfit: float


@dataclass(frozen=True, slots=True, eq=False)
class _SourcePlaces:
    """Each label's source, placed in two ways."""

    from_head_m: Floats  # (labels, 3): by the relative label and the trackers
    absolute_m: Floats  # (labels, 3): by the absolute label, with its azimuth as written
    distance_m: Floats  # (labels,): from the head


def establish(
    samples: Sequence[Sample],
    fps: int | None,
    distance_unit: str | None,
    azimuth: str | None,
    tracker_rate_hz: float | None,
    tracker_columns: Sequence[int] | None,
    tracker_axes: AxesName | None,
) -> Conventions:
    """The conventions that the samples show. An argument that is not None is stated, and is not searched."""
    columns = position_columns(samples, tracker_columns)
    corners = np.concatenate([sample.trackers[..., list(columns)] for sample in samples], axis=1)
    unit_m = position_unit_m(corners)
    clock = tracker_clock(samples, tracker_rate_hz)
    axes = [AXES[tracker_axes].built_from_raw] if tracker_axes else _possible_axes(corners)
    candidates: dict[str, list[Any]] = {
        "--fps": [fps] if fps else _possible_label_rates(samples),
        "--distance-unit": [distance_unit] if distance_unit else list(LENGTHS_M),
        "--azimuth": [azimuth] if azimuth else list(SIGNS),
        "--tracker-axes": [_as_matrix(unit_m * built_from_tracker) for built_from_tracker in axes],
    }
    combinations = [dict(zip(candidates, values, strict=True)) for values in product(*candidates.values())]

    def guess(choices: dict[str, Any]) -> Conventions:
        return Conventions(
            fps=choices["--fps"],
            distance_unit=choices["--distance-unit"],
            azimuth=choices["--azimuth"],
            tracker_rate_hz=clock.rate_hz,
            tracker_start_s=clock.start_s,
            tracker_columns=columns,
            built_from_tracker=choices["--tracker-axes"],
        )

    comparable = [sample for sample in samples if sample.absolute is not None and len(sample.relative)]
    if comparable and combinations:
        return _clear_winner([_try(comparable, choices, guess(choices)) for choices in combinations])
    if len(combinations) == 1:
        return guess(combinations[0])
    unsettled = [option for option, values in candidates.items() if len(values) != 1]
    raise SixdofError(
        f"The files cannot settle these, for lack of labels to compare; give {' and '.join(unsettled)}."
    )


def _possible_label_rates(samples: Sequence[Sample]) -> list[int]:
    """The rates at which the labels end within the audio, and not implausibly early."""
    least_fps = max((sample.relative["frame"].max(initial=0) - 1) / sample.duration_s for sample in samples)
    return [fps for fps in LABEL_RATES_FPS if MIN_LABELLED_SHARE * fps < least_fps <= fps]


def _possible_axes(corners: Floats) -> list[Floats]:
    """A right-handed and a left-handed matrix whose rows are front, left and up in the trackers' axes.

    Up is the axis along which the top tracker stands above the other two. Any level axis serves as the
    front, since `_fit_room` turns it.
    """
    top, left, right = corners
    upwards = np.nanmean(top - (left + right) / 2, axis=0)
    is_up_axis = np.arange(3) == np.abs(upwards).argmax()
    up = np.sign(upwards) * is_up_axis
    front = np.roll(np.abs(up), 1)
    return [np.array([front, handedness * np.cross(up, front), up]) for handedness in (1, -1)]


def _clear_winner(trials: Sequence[_Trial]) -> Conventions:
    """The best trial's conventions, if they fit well and no others come close."""
    best, *others = sorted(trials, key=lambda trial: trial.misfit)
    if others and best.misfit > MAX_MISFIT:
        raise SixdofError(
            "Under no convention do the relative labels follow from the absolute ones and the trackers "
            f"(at best, to {best.misfit:.0%}). To import them as they are, give {', '.join(best.choices)}."
        )
    ruled_out_from = RIVAL_MISFIT_FACTOR * best.misfit + RIVAL_MISFIT_MARGIN
    rivals = [trial for trial in others if trial.misfit < ruled_out_from]
    unsettled = [
        option
        for option, choice in best.choices.items()
        if any(rival.choices[option] != choice for rival in rivals)
    ]
    if unsettled:
        raise SixdofError(f"The files fit more than one convention equally; give {' and '.join(unsettled)}.")
    return replace(best.fitted, misfit=best.misfit)


def _try(samples: Sequence[Sample], choices: dict[str, Any], guess: Conventions) -> _Trial:
    """Test a guess under each way in which the absolute labels may face and count their azimuth."""
    places = _place_sources(samples, guess)
    is_in_a_room = (
        len(places.distance_m) > 0
        and MIN_SOURCE_DISTANCE_M < np.median(places.distance_m) < MAX_SOURCE_DISTANCE_M
    )
    if not is_in_a_room:
        return _Trial(choices, guess, np.inf)
    trials = []
    for (cos, sin), absolute_sign in product(_QUARTER_TURNS, (1, -1)):
        R_room_guessed = np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])
        centre_m, misfit = _fit_room(places, R_room_guessed, absolute_sign)
        fitted = replace(
            guess,
            built_from_tracker=_as_matrix(R_room_guessed @ guess.built_from_tracker + 0.0),  # no -0.0
            absolute_sign=absolute_sign,
            room_centre_m=tuple(centre_m.round(3).tolist()),
        )
        trials.append(_Trial(choices, fitted, misfit))
    return min(trials, key=lambda trial: trial.misfit)


def _fit_room(places: _SourcePlaces, R_room_guessed: Floats, absolute_sign: int) -> tuple[Floats, float]:
    """The absolute labels' origin, as the median offset between the two places, and the misfit that stays."""
    offset_m = places.from_head_m @ R_room_guessed.T - places.absolute_m * [1, absolute_sign, 1]
    centre_m = np.median(offset_m, axis=0)
    misfits = norm(offset_m - centre_m) / places.distance_m
    return centre_m, float(np.quantile(misfits, MISFIT_QUANTILE))


def _place_sources(samples: Sequence[Sample], guess: Conventions) -> _SourcePlaces:
    """Both places of each label that is in both files and has a tracked head."""
    unit_m = LENGTHS_M[guess.distance_unit]
    from_head_parts = []
    absolute_parts = []
    distance_parts = []
    for sample in samples:
        if sample.absolute is None:
            continue
        _, relative_rows, absolute_rows = np.intersect1d(
            sample.relative[_LABEL_KEY], sample.absolute[_LABEL_KEY], return_indices=True
        )
        relative = sample.relative[relative_rows]
        T_room_head = triangle_posture(*_corners_at_m(sample, relative, guess))
        from_head_parts.append(T_room_head.apply(_vectors_m(relative, SIGNS[guess.azimuth], unit_m)))
        absolute_parts.append(_vectors_m(sample.absolute[absolute_rows], 1, unit_m))
        distance_parts.append(relative["distance_m"] * unit_m)
    from_head_m = np.concatenate(from_head_parts)
    absolute_m = np.concatenate(absolute_parts)
    known = np.isfinite(from_head_m + absolute_m).all(axis=1)
    return _SourcePlaces(from_head_m[known], absolute_m[known], np.concatenate(distance_parts)[known])


def _corners_at_m(sample: Sample, labels: Labels, guess: Conventions) -> Floats:
    """(3, labels, 3): the trackers' positions in the row that is nearest in time to each label."""
    corners_m = guess.corners_m(sample.trackers)
    time_s = (labels["frame"] + _POSE_PHASE_FRAMES) / guess.fps
    rows = np.rint((time_s - guess.tracker_start_s) * guess.tracker_rate_hz).astype(int)
    return corners_m[:, rows.clip(0, corners_m.shape[1] - 1)]


def _vectors_m(labels: Labels, azimuth_sign: int, unit_m: float) -> Floats:
    """(labels, 3) vectors to the sources, from labels whose distances are still in the file's unit."""
    directions = direction(azimuth_sign * labels["azimuth_deg"], labels["elevation_deg"])
    vectors_m: Floats = directions * labels["distance_m"][:, None] * unit_m
    return vectors_m


def _as_matrix(values: Floats) -> Matrix:
    return tuple(tuple(row) for row in values.tolist())


def _axis_name(vector: Floats) -> str:
    """Such as "-z", for a vector along one axis."""
    sign = "+" if vector.sum() > 0 else "-"
    return sign + "xyz"[np.abs(vector).argmax()]
