"""Establishing the published dataset's rates, units and signs, which its README leaves open, from its files.

A source's place in the room follows from its head-relative label and the three trackers. Only under the
right conventions does that place match the absolute label, up to one fixed change of axes.
"""

import csv
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sixdof_data.labels.table import Labels
from sixdof_data.tracking.headband import sides_m
from sixdof_schemas.arrays import Floats, norm
from sixdof_schemas.errors import SixdofError
from sixdof_schemas.geometry import BUILT_FROM_RAW, LENGTHS_M, direction, triangle_posture
from sixdof_schemas.raw import AxesName
from sixdof_schemas.text import read_text, separator_of

SIGNS = {"left": 1, "right": -1}  # the side that a positive azimuth is on
_KEY = ["frame", "class", "track"]
_LABEL_RATES = (10, 20, 25, 30, 40, 50, 100)
_GOOD_FIT, _CLEARLY_WORSE = 0.25, 2.0  # as shares of the source's distance; as a factor


@dataclass(frozen=True, slots=True, eq=False)
class Sample:
    """One recording's files as they are: distances in their own unit, and all of the trackers' columns."""

    duration_s: float
    relative: Labels
    absolute: Labels | None
    trackers: Floats  # (3, rows, columns)
    header: list[str]


@dataclass(frozen=True, slots=True)
class Conventions:
    fps: int
    distance_unit: str
    azimuth: str
    tracker_rate_hz: float
    tracker_start_s: float
    tracker_columns: tuple[int, ...]
    built_from_tracker: tuple[tuple[float, ...], ...]  # with the unit
    absolute_sign: int = 1
    room_centre_m: tuple[float, ...] = (0, 0, 0)
    misfit: float | None = None

    def corners_m(self, trackers: Floats) -> Floats:
        result: Floats = trackers[..., list(self.tracker_columns)] @ np.array(self.built_from_tracker).T
        return result

    def __str__(self) -> str:
        matrix = np.array(self.built_from_tracker)
        axes = ", ".join("-+"[int(row.sum() > 0)] + "xyz"[np.abs(row).argmax()] for row in matrix)
        evidence = (
            "as stated"
            if self.misfit is None
            else f"relative and absolute labels then agree to {self.misfit:.1%}"
        )
        return (
            f"Concluded: labels at {self.fps} fps, distances in {self.distance_unit}, "
            "positive azimuth on the "
            f"{self.azimuth}; trackers at {self.tracker_rate_hz:g} Hz, "
            f"in columns {self.tracker_columns} and units of "
            f"{np.abs(matrix).max():g} m, with front, left and up along {axes}; {evidence}"
        )


def read_tracker(path: Path) -> tuple[Floats, list[str]]:
    """Every column as numbers, and the header if there is one. A row's place is its time."""
    lines = read_text(path).replace("−", "-").splitlines()
    separator = separator_of(next((line for line in reversed(lines) if re.search(r"\d", line)), ""))
    top = [
        [cell.strip() for cell in row]
        for row in csv.reader((line[:10_000] for line in lines[:30]), delimiter=separator)
    ]
    numbers = [
        sum(bool(re.fullmatch(r"[-+]?[\d.,]*\d(e[-+]?\d+)?|nan", cell, re.I)) for cell in row) for row in top
    ]
    before = top[: next((at for at, count in enumerate(numbers) if count >= 3), len(top))]
    # An empty row after the last title is a reading that was lost.
    titles = max((at + 1 for at, row in enumerate(before) if re.search(r"[^\W\d]", "".join(row))), default=0)
    header = [
        cell.lower()
        for cell in max(reversed(before[:titles]), key=lambda row: sum(map(bool, row)), default=[])
    ]
    header *= sum(map(bool, header)) >= 3
    try:
        table = pd.read_csv(
            io.StringIO("\n".join(lines[titles:]).replace(",", "," if separator == "," else ".")),
            sep=separator,
            header=None,
            skipinitialspace=True,
            low_memory=False,
        )
    except ValueError:
        raise SixdofError(f"{path} is not a table of numbers; copy it again.") from None
    values = table.apply(pd.to_numeric, errors="coerce").to_numpy(float)
    # A column of text, such as dates, is passed over. Text among numbers is a mistake.
    for row, column in np.argwhere(
        np.isnan(values) & table.notna().to_numpy() & np.isfinite(values).any(axis=0)
    )[:1]:
        raise SixdofError(
            f"{path}, reading {row + 1}: {str(table.iat[row, column])[:40]!r} is not a plain number; "
            "write one there."
        )
    return values, header


def establish(
    samples: Sequence[Sample],
    fps: int | None,
    distance_unit: str | None,
    azimuth: str | None,
    tracker_rate_hz: float | None,
    tracker_columns: Sequence[int] | None,
    tracker_axes: AxesName | None,
) -> Conventions:
    columns = tuple(tracker_columns or _position_columns(samples))
    if len(columns) != 3 or not 0 <= min(columns) <= max(columns) < min(
        one.trackers.shape[2] for one in samples
    ):
        raise SixdofError("--tracker-columns needs the three columns of x, y and z, counted from 0.")
    corners = np.concatenate([one.trackers[..., list(columns)] for one in samples], axis=1)
    size = float(np.nanmedian(sides_m(corners)))
    scale = next((scale for scale in LENGTHS_M.values() if 0.05 < size * scale < 0.45), None)
    if scale is None:
        raise SixdofError(
            f"The head trackers are {size:g} apart, which is no headband in m, cm or mm; "
            "give --tracker-columns."
        )
    rate_hz, start_s = _tracker_clock(samples, tracker_rate_hz)
    ends = max((one.relative["frame"].max(initial=0) - 1) / one.duration_s for one in samples)
    rates = [fps] if fps else [rate for rate in _LABEL_RATES if rate / 4 < ends <= rate]
    up = _nearest_axis(np.nanmean(corners[0] - (corners[1] + corners[2]) / 2, axis=0))
    front = np.roll(np.abs(up), 1)
    frames = (
        [BUILT_FROM_RAW[tracker_axes]]
        if tracker_axes
        else [np.array([front, hand * np.cross(up, front), up]) for hand in (1, -1)]
    )
    options: dict[str, list[Any]] = {
        "--fps": rates,
        "--distance-unit": [distance_unit] if distance_unit else list(LENGTHS_M),
        "--azimuth": [azimuth] if azimuth else list(SIGNS),
        "--tracker-axes": [tuple(map(tuple, (scale * frame).tolist())) for frame in frames],
    }
    guesses = [
        (choice, Conventions(choice[0], choice[1], choice[2], rate_hz, start_s, columns, choice[3]))
        for choice in product(*options.values())
    ]
    paired = [one for one in samples if one.absolute is not None and len(one.relative)]
    if not paired or not guesses:
        if len(guesses) == 1:
            return guesses[0][1]
        unsettled = [name for name, values in options.items() if len(values) != 1]
        raise SixdofError(
            f"The files cannot settle these, for lack of labels to compare; give {' and '.join(unsettled)}."
        )
    ranked = sorted(
        ((_test(paired, guess), choice) for choice, guess in guesses), key=lambda pair: pair[0].misfit or 0
    )
    (best, choice), misfit = ranked[0], ranked[0][0].misfit or 0
    if misfit > _GOOD_FIT and len(ranked) > 1:
        raise SixdofError(
            "Under no convention do the relative labels follow from the absolute ones and the trackers "
            "(at best, to "
            f"{misfit:.0%}). To import them as they are, give {', '.join(options)}."
        )
    rivals = [other for guess, other in ranked[1:] if (guess.misfit or 0) < _CLEARLY_WORSE * misfit + 0.005]
    if unsettled := [
        name for at, name in enumerate(options) if any(other[at] != choice[at] for other in rivals)
    ]:
        raise SixdofError(f"The files fit more than one convention equally; give {' and '.join(unsettled)}.")
    return best


def _nearest_axis(vector: Floats) -> Floats:
    result: Floats = np.sign(vector) * (np.arange(3) == np.abs(vector).argmax())
    return result


def _position_columns(samples: Sequence[Sample]) -> list[int]:
    """By name; otherwise the three neighbouring columns in which the trackers keep their distances."""
    named = [
        [
            at
            for at, name in enumerate(samples[0].header)
            if re.fullmatch(rf"(pos\w*?|p|t)?[_. ]?{axis}(\W.*|_c?m+)?", name)
        ]
        for axis in "xyz"
    ]
    if all(len(found) == 1 for found in named):
        return [found[0] for found in named]
    width = min(one.trackers.shape[2] for one in samples)
    trackers, rigid = np.concatenate([one.trackers[..., :width] for one in samples], axis=1), []
    for first in range(width - 2):
        corners = trackers[..., first : first + 3]
        lengths = sides_m(corners[:, np.isfinite(corners).all(axis=(0, 2))])
        differs = len(lengths) and np.ptp(corners, axis=0).any(axis=0).all()  # time is the same for all three
        if (
            differs
            and (
                np.median(np.abs(lengths - np.median(lengths, axis=0)), axis=0)
                < 0.03 * np.median(lengths, axis=0)
            ).all()
        ):
            rigid.append((np.median(lengths), first))
    rigid = [
        (size, first)
        for size, first in rigid
        if any(0.05 < size * scale < 0.45 for scale in LENGTHS_M.values())
    ]
    if len(rigid) != 1:
        raise SixdofError(
            "The trackers' files do not show which columns are the position; give --tracker-columns."
        )
    return list(range(rigid[0][1], rigid[0][1] + 3))


def _tracker_clock(samples: Sequence[Sample], stated_hz: float | None) -> tuple[float, float]:
    """The rate, and the time of the first row."""
    rates_hz = np.array([one.trackers.shape[1] / one.duration_s for one in samples])
    rate_hz = stated_hz or round(float(np.median(rates_hz)))
    off_s = np.abs(rates_hz / max(rate_hz, 1) - 1) * [one.duration_s for one in samples]
    if not stated_hz and (rate_hz < 8 or np.median(off_s) > 0.15):
        raise SixdofError(
            f"The trackers have {rates_hz.min():.1f} to {rates_hz.max():.1f} rows for each second of audio, "
            "which is no one rate; give --tracker-rate."
        )
    time_s = samples[0].trackers[0, :, 0]
    timed = (
        len(time_s) > 1
        and abs(np.median(np.diff(time_s)) * rate_hz - 1) < 0.02
        and abs(time_s[0]) < 1 / rate_hz
    )
    return rate_hz, float(time_s[0]) if timed else 0.0


def _test(samples: Sequence[Sample], guess: Conventions) -> Conventions:
    """The guess with its misfit, and with the room's front and centre where the absolute labels have them."""
    ours_m, theirs_m, ranges_m = [], [], []

    def vectors_m(labels: Labels, sign: int) -> Floats:
        result: Floats = (
            direction(sign * labels["azimuth_deg"], labels["elevation_deg"])
            * labels["distance_m"][:, None]
            * LENGTHS_M[guess.distance_unit]
        )
        return result

    for one in samples:
        absolute = one.relative if one.absolute is None else one.absolute
        _, rows, others = np.intersect1d(one.relative[_KEY], absolute[_KEY], return_indices=True)
        corners_m = guess.corners_m(one.trackers)
        at = (
            (one.relative["frame"][rows] + 0.25) / guess.fps - guess.tracker_start_s
        ) * guess.tracker_rate_hz
        T_room_head = triangle_posture(*corners_m[:, np.rint(at).astype(int).clip(0, corners_m.shape[1] - 1)])
        ours_m.append(T_room_head.apply(vectors_m(one.relative[rows], SIGNS[guess.azimuth])))
        theirs_m.append(vectors_m(absolute[others], 1))
        ranges_m.append(one.relative["distance_m"][rows] * LENGTHS_M[guess.distance_unit])
    ours, theirs, range_m = (np.concatenate(part) for part in (ours_m, theirs_m, ranges_m))
    known = np.isfinite(ours + theirs).all(axis=1)
    if not known.any() or not 0.3 < np.median(range_m[known]) < 15:
        return replace(guess, misfit=np.inf)
    fits = []
    for quarter, sign in product(range(4), (1, -1)):
        cos, sin = round(np.cos(quarter * np.pi / 2)), round(np.sin(quarter * np.pi / 2))
        turn = np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])
        apart_m = ours[known] @ turn.T - theirs[known] * [1, sign, 1]
        centre_m = np.median(apart_m, axis=0)
        misfit = float(np.quantile(norm(apart_m - centre_m) / range_m[known], 0.8))
        matrix = tuple(map(tuple, (turn @ guess.built_from_tracker + 0.0).tolist()))
        fits.append(
            replace(
                guess,
                built_from_tracker=matrix,
                absolute_sign=sign,
                room_centre_m=tuple(centre_m.round(3).tolist()),
                misfit=misfit,
            )
        )
    return min(fits, key=lambda fit: fit.misfit or 0)
