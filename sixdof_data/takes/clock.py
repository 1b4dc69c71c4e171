"""The tracker clock as a function of the audio's timeline.

A reading's delay is its time minus its sample's nominal time. Readings are never early, so the true delay
is the floor under them: a line that drifts slowly, and steps where audio was lost or the clock was set.

1. Drop the readings that say nothing: those that queued up or share a rounded stamp, and lone early ones.
2. Find the steps (clock_steps.py), and pass over those of a USB driver's sawtooth.
3. Between steps, join the promptest reading of every ten seconds.

Only the tracker log can show what a step was; stamp_repair.py asks it.
"""

from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from sixdof_data.core.arrays import Floats, Ints, Mask
from sixdof_data.core.errors import SixdofError
from sixdof_data.core.tables import read_blocks
from sixdof_data.takes.clock_steps import (
    MAX_TOOTH_S,
    MAX_WANDER,
    MIN_STEP_S,
    Jump,
    find_jumps,
    find_teeth,
    is_under_a_block,
    mean_lateness_s,
    too_early,
)
from sixdof_data.takes.cuts import Cut
from sixdof_data.takes.rounding import grid_s, tick_s, widest_phase_gap_s
from sixdof_schemas.cuts import CutCause
from sixdof_schemas.raw import ClockRow

MAX_BLIND_S = 3.0  # how far past its first and last reading the clock is believed
MAX_DOUBT_S = 0.1  # the head's speed says nothing of a larger error, so its stretch is cut
MAX_READINGS = 20_000_000
# Crystals differ by 1e-4, a sawtooth may climb 10 ms in a second, and 44.1 kHz taken for 48 kHz is 8e-2.
_MAX_RAMP = 1e-2
_MIN_TEETH_TO_FIT = 6  # a line under fewer may rest on a ramp
_ANCHOR_SPACING_S = 10.0
_MAX_TYPED_ROWS = 10  # so few were typed by hand, for the whole take
_MAX_TYPED_DRIFT = 5e-4
_MAX_TYPING_ERROR_S = 0.01
_MAX_QUEUED_PACE = 0.25  # readings whose stamps advance slower than this share of the audio had queued up
_MAX_TOOTH_READINGS = 8  # a rise that jitter blurs over more is cut, as a loss would be
_OFF_FLOOR_READINGS = 5  # in a row; fewer were only late
_BOUND_95 = 3.0  # the least of n exponential delays is under 3 / n of their mean 95% of the time
_IN_PACE_S = 3e-6  # writing six decimals moves a delay by less
_FAR_S = 1e6


@dataclass(frozen=True, slots=True)
class Step:
    """A lasting step in the delay, somewhere between two moments of the audio."""

    start_s: float
    end_s: float
    size_s: float
    stamp_s: float  # what the tracker clock showed at `start_s`
    may_be_a_tooth: bool = False
    undone: bool = False  # taken out of the clock's time

    @property
    def is_loss(self) -> bool:
        return self.size_s > 0 and not self.undone and not self.may_be_a_tooth


@dataclass(frozen=True, slots=True, eq=False)
class Clock:
    """Piecewise linear and increasing, through the knots (audio_s, tracker_s).

    Where the tracker clock was set back, `tracker_s` runs on as if it had not been.
    """

    audio_s: Floats
    tracker_s: Floats
    error_s: Floats  # the 95% bound at each knot
    steps: tuple[Step, ...] = ()
    untrusted: tuple[Cut, ...] = ()
    doubts: tuple[tuple[float, float, float], ...] = ()  # (start_s, end_s, a further error in seconds)
    measured: bool = True  # whether there is a clock.csv
    cell_s: float = 0.0  # the grid of its stamps, if they are coarse
    # Stamps that keep exact pace with the audio on this grid may be exact, or all rounded alike.
    # They count as rounded unless the tracker log shows otherwise.
    unproven_grid_s: float = 0.0

    @staticmethod
    def shared() -> "Clock":
        """Tracker time 0 is the first sample."""
        knots_s = np.array([-_FAR_S, 0, _FAR_S])
        return Clock(knots_s, knots_s, np.zeros(3), measured=False)

    @property
    def losses(self) -> list[tuple[float, float]]:
        """(seconds into the audio, seconds lost). Only a tracker log's `clock` leaves out its own steps."""
        return [(step.end_s, step.size_s) for step in self.steps if step.is_loss]

    @property
    def cuts(self) -> list[Cut]:
        lost = [
            Cut(step.start_s, step.end_s, CutCause.AUDIO_LOST, detail=f"about {step.size_s * 1000:.0f} ms")
            for step in self.steps
            if step.is_loss
        ]
        return [*lost, *self.untrusted, *_too_coarse(self.unproven_grid_s / 2)]

    def uncertainty_s(self, audio_s: Floats) -> Floats:
        """The bound that holds the error of `to_tracker_s` 95% of the time."""
        bound_s: Floats = np.interp(audio_s, self.audio_s, self.error_s)
        for start_s, end_s, error_s in self.doubts:
            bound_s[(audio_s >= start_s) & (audio_s <= end_s)] += error_s
        # If a lone small step was a sawtooth's, either side of it may be late by its size.
        teeth_s = [abs(step.size_s) for step in self.steps if step.may_be_a_tooth and not step.undone]
        return bound_s + max(teeth_s, default=0.0) + self.unproven_grid_s / 2

    def to_tracker_s(self, audio_s: Floats) -> Floats:
        return np.interp(audio_s, self.audio_s, self.tracker_s)

    def undo(self, step: Step) -> "Clock":
        """The clock as it would have run without this step."""
        if step.undone:
            return self
        steps = tuple(replace(one, undone=True) if one == step else one for one in self.steps)
        tracker_s = self.tracker_s - step.size_s * (self.audio_s >= step.end_s)
        return replace(self, tracker_s=tracker_s, steps=steps)


@dataclass(frozen=True, slots=True)
class _Readings:
    audio_s: Floats
    delay_s: Floats  # counted from `origin_s`
    origin_s: float  # the first stamp
    block_s: float
    rough_drift: float
    typed: bool
    cell_s: float  # the grid of rounded stamps, or 0
    phase_gap_s: float  # how well rounded stamps can place the floor
    unproven_grid_s: float

    @property
    def least_step_s(self) -> float:
        # Where rows are too sparse to share stamps, rounding alone makes steps of up to a cell.
        beat_s = self.cell_s if self.block_s > self.cell_s / 2 else 0.0
        return max(MIN_STEP_S, 1.5 * self.phase_gap_s, 1.1 * beat_s)


@dataclass(frozen=True, slots=True)
class _Trend:
    drift: float  # seconds of delay for each second of audio
    jumps: list[Jump]  # without the sawtooth's
    lateness_s: float  # a reading's mean height over the floor
    tooth_s: float
    tooth_period_s: float


def read_clock(path: Path, sample_rate: int, duration_s: float) -> Clock:
    parts = [np.empty((0, 2))]
    count = 0
    for block in read_blocks(path, ClockRow, log=True):
        parts.append(np.column_stack([block.numbers("sample") / sample_rate, block.numbers("time_s")]))
        count += len(block)
        if count > MAX_READINGS:
            raise SixdofError(f"{path} has over {MAX_READINGS:,} rows; keep about 50 a second.")
    audio_s, tracker_s = np.concatenate(parts).T
    if not count:
        raise SixdofError(
            f"{path} has no rows; add them, or delete it if tracker time 0 is the first sample."
        )
    try:
        return fit_clock(audio_s, tracker_s, duration_s)
    except SixdofError as error:
        raise SixdofError(f"{path}: {error}") from None


def fit_clock(audio_s: Floats, tracker_s: Floats, duration_s: float) -> Clock:
    """Fit readings (nominal time of a sample, tracker time at which it was seen), in any order."""
    order = np.lexsort((tracker_s, audio_s))
    order = order[np.diff(audio_s[order], prepend=-np.inf) > 0]  # the earliest sight of each sample
    readings = _useful_readings(audio_s[order], tracker_s[order])
    trend = _find_trend(readings)
    if readings.typed:
        _require_plausible(trend.drift, float(np.ptp(readings.audio_s)))
    floor_s, error_s = _floor(readings, trend)
    stamps_s = readings.origin_s + readings.audio_s * (1 + trend.drift) + floor_s

    steps = []
    for jump in trend.jumps:
        size_s = float(floor_s[jump.after] - floor_s[jump.before])
        sharp = jump.after - jump.before <= _MAX_TOOTH_READINGS
        small = (sharp and is_under_a_block(size_s, readings.block_s)) or -MAX_TOOTH_S < size_s < 0
        start_s, end_s = readings.audio_s[[jump.before, jump.after]].tolist()
        steps.append(Step(start_s, end_s, size_s, float(stamps_s[jump.before]), small))

    fitted = np.isfinite(floor_s)
    knot_s = np.concatenate([[-_FAR_S], readings.audio_s[fitted], [_FAR_S]])
    clock = Clock(
        audio_s=knot_s,
        tracker_s=readings.origin_s + knot_s * (1 + trend.drift) + np.pad(floor_s[fitted], 1, mode="edge"),
        error_s=np.pad(error_s[fitted], 1, mode="edge"),
        steps=tuple(steps),
        untrusted=(
            *_uncovered(audio_s[order], readings.block_s, duration_s),
            *_too_coarse(readings.phase_gap_s / 2),
        ),
        cell_s=readings.cell_s,
        unproven_grid_s=readings.unproven_grid_s,
    )
    for step in steps:
        if step.size_s <= -(step.end_s - step.start_s) or (step.size_s < 0 and not step.may_be_a_tooth):
            clock = clock.undo(step)
    return clock


def _useful_readings(audio_s: Floats, tracker_s: Floats) -> _Readings:
    """Step 1, for readings in the order of their samples."""
    block_s = float(np.median(np.diff(audio_s))) if len(audio_s) > 1 else 0.0
    typed = len(audio_s) <= _MAX_TYPED_ROWS

    # A rounded stamp may be early by half its grid. Stamps in exact pace with the audio all err alike.
    in_pace = np.ptp(tracker_s - audio_s) < MIN_STEP_S or mean_lateness_s(tracker_s - audio_s) < _IN_PACE_S
    unproven_grid_s = float(grid_s(tracker_s).max()) if in_pace else 0.0
    rounding_s = np.zeros(len(audio_s))
    if not typed and not in_pace:
        rounding_s = np.maximum(grid_s(tracker_s), tick_s(tracker_s))
    cell_s = float(rounding_s.max())
    rounded = cell_s > 0
    one_stretch = np.abs(audio_s - audio_s[len(audio_s) // 2]) <= _ANCHOR_SPACING_S / 2  # gives one anchor
    phase_gap_s = widest_phase_gap_s(audio_s[one_stretch], cell_s) if rounded else 0.0
    origin_s = float(tracker_s[0])
    delay_s = tracker_s - origin_s - audio_s + np.maximum(rounding_s - phase_gap_s, 0) / 2

    informative = np.ones(len(audio_s), bool) if typed else _informative(audio_s, tracker_s, rounded)
    audio_s = audio_s[informative]
    delay_s = delay_s[informative]
    # Rounding beats against the rows, which looks like a ramp, but never parts the clocks by over a cell.
    only_beats = rounded and np.ptp(delay_s) <= cell_s + _MAX_RAMP * np.ptp(audio_s)
    drift = 0.0 if only_beats else _rough_drift(audio_s, delay_s)
    if rounded:
        drift = 0.0
    kept = ~too_early(delay_s - drift * audio_s)
    return _Readings(
        audio_s[kept], delay_s[kept], origin_s, block_s, drift, typed, cell_s, phase_gap_s, unproven_grid_s
    )


def _find_trend(readings: _Readings) -> _Trend:
    """Step 2."""
    audio_s = readings.audio_s
    delay_s = readings.delay_s
    drift = readings.rough_drift
    lateness_s = mean_lateness_s(delay_s - drift * audio_s)
    for _ in range(2):  # a better drift shows smaller steps, and the reverse
        jumps = find_jumps(audio_s, delay_s - drift * audio_s, lateness_s, readings.least_step_s)
        drift = _drift_under(audio_s, delay_s, _pieces(len(audio_s), jumps), drift)
    teeth, period_s = find_teeth(audio_s, jumps, readings.block_s)
    jumps = [jump for jump in jumps if jump not in teeth]
    if teeth:  # the slope so far is that of their ramps, which their steps take back
        drift += float(np.median([tooth.size_s for tooth in teeth])) / period_s
        if np.ptp(audio_s) > _MIN_TEETH_TO_FIT * period_s:
            drift = _drift_under(audio_s, delay_s, _pieces(len(audio_s), jumps), drift)
    tooth_s = max((abs(tooth.size_s) for tooth in teeth), default=0.0)
    return _Trend(drift, jumps, lateness_s, tooth_s, period_s)


def _floor(readings: _Readings, trend: _Trend) -> tuple[Floats, Floats]:
    """Step 3: the floor, less the drift, at each reading (NaN inside a step), and its 95% bound."""
    audio_s = readings.audio_s
    level_s = readings.delay_s - trend.drift * audio_s
    spacing_s = max(_ANCHOR_SPACING_S, 1.5 * trend.tooth_period_s)
    floor_s = np.full(len(audio_s), np.nan)
    error_s = np.zeros(len(audio_s))
    for start, stop in _pieces(len(audio_s), trend.jumps):
        own = slice(start, stop)
        anchors = start + _anchors(audio_s[own], level_s[own], spacing_s)
        floor_s[own] = np.interp(audio_s[own], audio_s[anchors], level_s[anchors])
        error_s[own] = _BOUND_95 * trend.lateness_s * len(anchors) / (stop - start) + readings.phase_gap_s / 2
        # A piece shorter than two teeth may not show both the foot of one and the drift.
        short = np.ptp(audio_s[own]) < 2 * trend.tooth_period_s
        error_s[own] += trend.tooth_s if short else trend.tooth_s / 10
        if readings.cell_s:  # rounding hides small steps, which leave the readings off the floor for a while
            from scipy.ndimage import grey_opening

            error_s[own] += np.abs(grey_opening(level_s[own] - floor_s[own], (_OFF_FLOOR_READINGS,)))
    # No later reading shows whether the last was only late.
    last_above_s = level_s[-1] - floor_s[-1]
    if not readings.typed and last_above_s > readings.least_step_s + 10 * trend.lateness_s:
        error_s[-1] += last_above_s
    return floor_s, error_s


def _informative(audio_s: Floats, tracker_s: Floats, rounded: bool) -> Mask:
    """Of readings that came together, or that share a rounded stamp, only the last is prompt."""
    pace = np.diff(tracker_s) / np.diff(audio_s)
    queued = pace == 0 if rounded else (pace >= 0) & (pace < _MAX_QUEUED_PACE)
    if queued.all():
        raise SixdofError("time_s hardly advances; check that it is in seconds, and save all its decimals.")
    return np.append(~queued, not queued[-1])


def _pieces(count: int, jumps: list[Jump]) -> list[tuple[int, int]]:
    """The start and the stop of each range of readings between jumps."""
    starts = [0, *(jump.after for jump in jumps)]
    stops = [*(jump.before + 1 for jump in jumps), count]
    return list(zip(starts, stops, strict=True))


def _uncovered(audio_s: Floats, block_s: float, duration_s: float) -> tuple[Cut, ...]:
    """The start and the end of the audio, if they are far from any reading."""
    in_a_burst = len(audio_s) > 2 and np.ptp(audio_s) < 1
    if len(audio_s) <= _MAX_TYPED_ROWS and not in_a_burst:
        return ()
    ends_s = ((0.0, float(audio_s[0])), (float(audio_s[-1]), duration_s))
    blind_s = max(MAX_BLIND_S, 2 * block_s)
    return tuple(
        Cut(start_s, end_s, CutCause.NO_CLOCK) for start_s, end_s in ends_s if end_s - start_s > blind_s
    )


def _too_coarse(error_s: float) -> tuple[Cut, ...]:
    """All of the audio, if rounding leaves too much in doubt."""
    if error_s <= MAX_DOUBT_S:
        return ()
    detail = (
        f"the round time stamps of clock.csv leave {error_s:.2f} s in doubt; save all their decimals, "
        "or keep only the first and the last row if they are exact"
    )
    return (Cut(0.0, _FAR_S, CutCause.CLOCK_UNCERTAIN, detail=detail),)


def _require_plausible(drift: float, span_s: float) -> None:
    if abs(drift) > _MAX_TYPED_DRIFT and abs(drift) * span_s > _MAX_TYPING_ERROR_S:
        raise SixdofError(
            f"the clocks part by {abs(drift) * span_s * 1000:.0f} ms, more than drift explains, and "
            "there are too few rows to show where audio was lost; add rows, or divide the take there."
        )


def _anchors(audio_s: Floats, level_s: Floats, spacing_s: float) -> Ints:
    """The promptest reading of each stretch, unless another shows that even it was late."""
    lowest = _lowest(audio_s, level_s, spacing_s)
    slack_s = MAX_WANDER * audio_s[lowest]
    under_later = np.minimum.accumulate((level_s[lowest] + slack_s)[::-1])[::-1] - slack_s
    under_earlier = np.minimum.accumulate(level_s[lowest] - slack_s) + slack_s
    anchors: Ints = lowest[level_s[lowest] <= np.minimum(under_later, under_earlier) + 1e-9]
    return anchors


def _lowest(audio_s: Floats, level_s: Floats, span_s: float) -> Ints:
    """The index of the lowest reading in each of some equal stretches, about `span_s` long."""
    stretches = max(1, round((audio_s[-1] - audio_s[0]) / span_s))
    edges = np.searchsorted(
        audio_s, np.linspace(audio_s[0], audio_s[-1], min(stretches, len(audio_s)) + 1)[:-1]
    )
    bounds = [*np.unique(edges), len(audio_s)]
    return np.array([start + level_s[start:stop].argmin() for start, stop in pairwise(bounds)])


def _rough_drift(audio_s: Floats, delay_s: Floats) -> float:
    """The median slope between nearby low readings, which steps and stalls do not move."""
    if len(audio_s) < 2:
        return 0.0
    span_s = audio_s[-1] - audio_s[0]
    lowest = (
        _lowest(audio_s, delay_s, min(span_s / 16, 5.0)) if len(audio_s) > 16 else np.arange(len(audio_s))
    )
    slopes = np.diff(delay_s[lowest]) / np.diff(audio_s[lowest]) if len(lowest) > 1 else np.zeros(1)
    drift = float(np.median(slopes))
    if abs(drift) * span_s > _MAX_RAMP * span_s + 0.05:
        raise SixdofError(
            f"time_s advances {1 + drift:.4g} s for each second of audio; check that time_s is in seconds, "
            "that sample counts one channel's samples, and that audio.wav states its true rate."
        )
    plausible = slopes[np.abs(slopes) <= _MAX_RAMP]
    return float(np.median(plausible)) if len(plausible) else 0.0


def _drift_under(audio_s: Floats, delay_s: Floats, pieces: list[tuple[int, int]], rough: float) -> float:
    """The slope of the parallel lines, one a piece, that lie closest under the readings."""
    if max(audio_s[stop - 1] - audio_s[start] for start, stop in pieces) < 1:
        return 0.0  # too short to tell drift from jitter, and too short for drift to matter
    lowest = [a + _lowest(audio_s[a:b], delay_s[a:b] - rough * audio_s[a:b], 0.25) for a, b in pieces]
    parts = [(audio_s[index] - audio_s[index].mean(), delay_s[index]) for index in lowest]
    low = -_MAX_RAMP
    high = _MAX_RAMP
    for _ in range(30):  # the gap is convex in the slope, so bisect on its derivative
        slope = (low + high) / 2
        lean = sum(len(at_s) * at_s[np.argmin(value_s - slope * at_s)] for at_s, value_s in parts)
        low, high = (low, slope) if lean > 0 else (slope, high)
    return (low + high) / 2
