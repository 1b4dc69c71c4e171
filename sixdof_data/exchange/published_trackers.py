"""The published dataset's tracker files: which columns are the position, in what unit, and at what rate."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sixdof_data.core.arrays import Floats
from sixdof_data.core.errors import SixdofError
from sixdof_data.core.geometry import LENGTHS_M
from sixdof_data.core.tables import read_numbers
from sixdof_data.labels.label_array import Labels
from sixdof_data.tracking.headband import sides_m

# Trackers on one head are this far apart. The range spans under a factor of 10, so one unit at most fits.
MIN_HEADBAND_SIDE_M = 0.05
MAX_HEADBAND_SIDE_M = 0.45
# The median change of a rigid triangle's side, as a share of its length: some millimetres of tracking noise.
MAX_SIDE_VARIATION = 0.03
MIN_RATE_HZ = 8  # below the slowest label rate, 10 fps
MAX_LENGTH_MISMATCH_S = 0.15  # between the rows and the audio: a little over one row at the lowest rate
MAX_STEP_ERROR = 0.02  # of a column of times, as a share of the time between rows


@dataclass(frozen=True, slots=True, eq=False)
class Sample:
    """One recording's files as they are: distances in their own unit, and all of the trackers' columns."""

    duration_s: float
    relative: Labels
    absolute: Labels | None
    trackers: Floats  # (3, rows, columns): top, left and right
    header: list[str]


@dataclass(frozen=True, slots=True)
class TrackerClock:
    rate_hz: float
    start_s: float  # of the first row


def read_tracker(path: Path) -> tuple[Floats, list[str]]:
    """(rows, columns) numbers, and the header in lower case if there is one.

    A row's place is its time, so an empty row is a lost reading, and is NaN. So is a column of text, such as
    dates. Text among numbers is a mistake, and is refused.
    """
    table = read_numbers(path, keep_empty_rows=True)
    if not len(table):
        raise SixdofError(f"{path} is not a table of numbers; copy it again.")
    numeric = np.flatnonzero(np.isfinite(table.values).any(axis=0)).tolist()
    values = np.full(table.values.shape, np.nan)
    values[:, numeric] = table.numbers(numeric, required=False)
    return values, [title.lower() for title in table.header]


def position_columns(samples: Sequence[Sample], stated: Sequence[int] | None) -> tuple[int, ...]:
    """The columns of x, y and z: as stated, by their titles, or where the trackers keep their distances."""
    width = min(sample.trackers.shape[2] for sample in samples)
    columns = tuple(stated or _titled_position(samples[0].header) or _rigid_position(samples, width))
    if len(columns) != 3 or min(columns) < 0 or max(columns) >= width:
        raise SixdofError("--tracker-columns needs the three columns of x, y and z, counted from 0.")
    return columns


def _titled_position(header: Sequence[str]) -> list[int] | None:
    """The columns with titles such as x, pos_x, tx or x_mm, if there is one for each axis."""
    columns = []
    for axis in "xyz":
        title_pattern = rf"(pos\w*?|p|t)?[_. ]?{axis}(\W.*|_c?m+)?"
        found = [column for column, title in enumerate(header) if re.fullmatch(title_pattern, title)]
        if len(found) != 1:
            return None
        columns.append(found[0])
    return columns


def _rigid_position(samples: Sequence[Sample], width: int) -> list[int]:
    """The one run of three columns in which the trackers form a headband."""
    trackers = np.concatenate([sample.trackers[..., :width] for sample in samples], axis=1)
    firsts = [first for first in range(width - 2) if _is_headband(trackers[..., first : first + 3])]
    if len(firsts) != 1:
        raise SixdofError(
            "The trackers' files do not show which columns are the position; give --tracker-columns."
        )
    return list(range(firsts[0], firsts[0] + 3))


def _is_headband(corners: Floats) -> bool:
    """Whether (3, rows, 3) values are the corners of a rigid triangle of a headband's size, in some unit."""
    tracked = np.isfinite(corners).all(axis=(0, 2))
    if not tracked.any():
        return False
    differs_between_trackers = np.ptp(corners, axis=0).any(axis=0)
    if not differs_between_trackers.all():  # such as a column of times
        return False
    sides = sides_m(corners[:, tracked])
    usual_sides = np.median(sides, axis=0)
    variation = np.median(np.abs(sides - usual_sides), axis=0)
    is_rigid = bool((variation < MAX_SIDE_VARIATION * usual_sides).all())
    return is_rigid and _unit_that_fits_m(float(np.median(sides))) is not None


def position_unit_m(corners: Floats) -> float:
    """The unit, in metres, in which (3, rows, 3) positions have a headband's size."""
    side = float(np.nanmedian(sides_m(corners)))
    unit_m = _unit_that_fits_m(side)
    if unit_m is None:
        raise SixdofError(
            f"The head trackers are {side:g} apart, which is no headband in m, cm or mm; "
            "give --tracker-columns."
        )
    return unit_m


def _unit_that_fits_m(side: float) -> float | None:
    for unit_m in LENGTHS_M.values():
        if MIN_HEADBAND_SIDE_M < side * unit_m < MAX_HEADBAND_SIDE_M:
            return unit_m
    return None


def tracker_clock(samples: Sequence[Sample], stated_hz: float | None) -> TrackerClock:
    """The rate, and the first row's time: from the first column if that holds seconds, and otherwise 0."""
    rate_hz = stated_hz or _rate_from_lengths_hz(samples)
    first_column = samples[0].trackers[0, :, 0]
    if len(first_column) < 2:
        return TrackerClock(rate_hz, 0.0)
    step_error = abs(np.median(np.diff(first_column)) * rate_hz - 1)
    holds_seconds = step_error < MAX_STEP_ERROR and abs(first_column[0]) < 1 / rate_hz
    return TrackerClock(rate_hz, float(first_column[0]) if holds_seconds else 0.0)


def _rate_from_lengths_hz(samples: Sequence[Sample]) -> int:
    """The whole number of rows that the files have for each second of audio."""
    durations_s = np.array([sample.duration_s for sample in samples])
    rates_hz = np.array([sample.trackers.shape[1] for sample in samples]) / durations_s
    rate_hz = round(float(np.median(rates_hz)))
    mismatch_s = np.abs(rates_hz / max(rate_hz, 1) - 1) * durations_s
    if rate_hz < MIN_RATE_HZ or np.median(mismatch_s) > MAX_LENGTH_MISMATCH_S:
        raise SixdofError(
            f"The trackers have {rates_hz.min():.1f} to {rates_hz.max():.1f} rows for each second of audio, "
            "which is no one rate; give --tracker-rate."
        )
    return rate_hz
