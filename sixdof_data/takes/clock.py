"""The tracker clock as a function of the audio's timeline.

A reading's delay is its time minus its sample's nominal time. Readings are never early, so the true
delay is the floor under them: a line that drifts slowly, and steps up where audio was lost.
"""

from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

import numpy as np

from sixdof_data.core.arrays import Floats, Ints, runs
from sixdof_data.core.errors import SixdofError
from sixdof_data.core.tables import read_blocks
from sixdof_data.takes.cuts import Cut
from sixdof_schemas.cuts import CutCause
from sixdof_schemas.raw import ClockRow

MAX_DRIFT = 2e-3  # crystals differ by 1e-4; 44.1 kHz taken for 48 kHz is 8e-2
MAX_WANDER = 2e-5  # how far warming up may move the drift from its mean
MIN_STEP_S = 1e-3  # 0.3 degrees in a fast turn
MAX_BLIND_S = 3.0  # how far past its first and last reading the clock is believed
MAX_READINGS = 20_000_000
_ANCHOR_SPACING_S = 10.0
_MAX_SPARSE_DRIFT = 5e-4
_FAR_S = 1e6


@dataclass(frozen=True, slots=True, eq=False)
class Clock:
    """Piecewise linear and increasing, through the knots (audio_s, tracker_s)."""

    audio_s: Floats
    tracker_s: Floats
    cuts: list[Cut] = field(default_factory=list)
    losses: list[tuple[float, float]] = field(default_factory=list)  # (seconds into the audio, seconds lost)

    @staticmethod
    def shared() -> "Clock":
        """Tracker time 0 is the first sample."""
        return Clock(np.array([-_FAR_S, 0, _FAR_S]), np.array([-_FAR_S, 0, _FAR_S]))

    def uncertainty_s(self, audio_s: Floats) -> Floats:
        """The bound that holds the error of `to_tracker_s` 95% of the time."""
        return np.zeros(len(audio_s))

    def to_tracker_s(self, audio_s: Floats) -> Floats:
        return np.interp(audio_s, self.audio_s, self.tracker_s)


def read_clock(path: Path, sample_rate: int, duration_s: float) -> Clock:
    parts, count = [np.empty((0, 2))], 0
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
    audio_s, origin_s = audio_s[order], tracker_s[order[0]]
    delay_s = tracker_s[order] - origin_s - audio_s
    drift = _rough_drift(audio_s, delay_s)
    for _ in range(2):  # a better drift shows smaller steps, and the reverse
        pieces, tolerance_s = _steady_pieces(audio_s, delay_s - drift * audio_s)
        drift = _drift_under(audio_s, delay_s, pieces, drift)
    level_s = delay_s - drift * audio_s

    anchors = [
        start + _lowest(audio_s[start:stop], level_s[start:stop], _ANCHOR_SPACING_S) for start, stop in pieces
    ]
    knots: list[tuple[float, float]] = []
    cuts = []
    for (start, stop), lowest in zip(pieces, anchors, strict=True):
        lowest = lowest[level_s[lowest] <= _floor(audio_s[lowest], level_s[lowest]) + 1e-9]
        at_s = np.union1d(audio_s[lowest], audio_s[[start, stop - 1]])
        knots += zip(at_s, np.interp(at_s, audio_s[lowest], level_s[lowest]), strict=True)
        floor_s = np.interp(audio_s[start:stop], audio_s[lowest], level_s[lowest])
        cuts += _long_delays(audio_s[start:stop], level_s[start:stop] - floor_s, tolerance_s)
    knot_s, knot_level_s = np.array([(-_FAR_S, knots[0][1]), *knots, (_FAR_S, knots[-1][1])]).T

    losses = []
    for (_, stop), (start, _) in pairwise(pieces):
        before_s, after_s = float(audio_s[stop - 1]), float(audio_s[start])
        lost_s = float(np.diff(np.interp([before_s, after_s], knot_s, knot_level_s))[0])
        cuts.append(Cut(before_s, after_s, CutCause.AUDIO_LOST, detail=f"about {lost_s * 1000:.0f} ms"))
        losses.append((after_s, lost_s))
    if pieces[-1][1] < len(audio_s):
        cuts.append(
            Cut(
                audio_s[pieces[-1][1] - 1],
                duration_s,
                CutCause.AUDIO_LOST,
                detail="or the last clock readings were late",
            )
        )
    if len(audio_s) <= 10 and abs(drift) > _MAX_SPARSE_DRIFT and abs(drift) * np.ptp(audio_s) > 0.01:
        raise SixdofError(
            f"the clocks part by {abs(drift) * np.ptp(audio_s) * 1000:.0f} ms, more than drift explains, and "
            "there are too few rows to show where audio was lost; add rows, or divide the take there."
        )
    # A few rows far apart were typed by hand, for the whole take.
    if len(audio_s) > 10 or (len(audio_s) > 2 and np.ptp(audio_s) < 1):
        blind_s = max(MAX_BLIND_S, 2 * float(np.median(np.diff(audio_s))))
        if audio_s[0] > blind_s:
            cuts.append(Cut(0, audio_s[0], CutCause.NO_CLOCK))
        if audio_s[-1] < duration_s - blind_s:
            cuts.append(Cut(audio_s[-1], duration_s, CutCause.NO_CLOCK))
    return Clock(knot_s, origin_s + knot_s * (1 + drift) + knot_level_s, cuts, losses)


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
    if abs(drift) * span_s > MAX_DRIFT * span_s + 0.05:
        raise SixdofError(
            f"time_s advances {1 + drift:.4g} s for each second of audio; check that time_s is in seconds, "
            "that sample counts one channel's samples, and that audio.wav states its true rate."
        )
    plausible = slopes[np.abs(slopes) <= MAX_DRIFT]
    return float(np.median(plausible)) if len(plausible) else 0.0


def _floor(audio_s: Floats, level_s: Floats) -> Floats:
    """The highest that the true delay can be at each reading, given that one and all later ones."""
    slack_s = MAX_WANDER * audio_s
    result: Floats = np.minimum.accumulate((level_s + slack_s)[::-1])[::-1] - slack_s
    return result


def _steady_pieces(audio_s: Floats, level_s: Floats) -> tuple[list[tuple[int, int]], float]:
    """Index ranges with no loss inside them, and how late an ordinary reading is."""
    count = len(audio_s)
    floor_s = _floor(audio_s, level_s)
    late_s = level_s - floor_s
    usual_s = float(np.median(late_s))
    step_s = max(MIN_STEP_S * min(max(100 / count, 1), 15), 1.5 * usual_s)  # few readings hide their jitter
    touching = np.flatnonzero(late_s <= 1e-9)  # these readings hold the floor down
    rise_s = np.diff(floor_s[touching])
    # The last few readings have none after them to show that they were only late.
    left = count - touching[1:]
    worst_s = float(np.max(late_s[late_s <= 10 * usual_s + 1e-9]))
    needed_s = np.where(left < 16, max(step_s, 1.5 * worst_s), step_s)
    wander_s = MAX_WANDER * np.diff(audio_s[touching])
    pieces, start = [], 0
    for step in np.flatnonzero(rise_s > needed_s + wander_s):
        last = int(touching[step])
        pieces.append((start, last + 1))
        # A very late reading may still be from before the loss, so the next piece starts at a prompt one.
        start = last + 1 + int((late_s[last + 1 : touching[step + 1] + 1] <= step_s).argmax())
    if count - start > 2 or not pieces:
        pieces.append((start, count))
    if usual_s > 2 * MIN_STEP_S and count >= 400:  # smaller steps show in the promptest of every few readings
        prompt = np.arange(0, count - 7, 8) + level_s[: count // 8 * 8].reshape(-1, 8).argmin(axis=1)
        coarse, _ = _steady_pieces(audio_s[prompt], level_s[prompt])
        for (_, stop), (start, _) in pairwise(coarse):
            before, after = int(prompt[stop - 1]) + 1, int(prompt[start])
            if any(a < before and after < b for a, b in pieces):
                parts = (part for a, b in pieces for part in ((a, min(b, before)), (max(a, after), b)))
                pieces = [(a, b) for a, b in parts if a < b]
    return pieces, step_s + 4 * usual_s


def _drift_under(audio_s: Floats, delay_s: Floats, pieces: list[tuple[int, int]], rough: float) -> float:
    """The slope of the parallel lines, one a piece, that lie closest under the readings."""
    if max(audio_s[stop - 1] - audio_s[start] for start, stop in pieces) < 1:
        return 0.0  # too short to tell drift from jitter, and too short for drift to matter
    lowest = [a + _lowest(audio_s[a:b], delay_s[a:b] - rough * audio_s[a:b], 0.25) for a, b in pieces]
    parts = [(audio_s[index] - audio_s[index].mean(), delay_s[index]) for index in lowest]
    low, high = -MAX_DRIFT, MAX_DRIFT
    for _ in range(30):  # the gap is convex in the slope, so bisect on its derivative
        slope = (low + high) / 2
        lean = sum(len(at_s) * at_s[np.argmin(value_s - slope * at_s)] for at_s, value_s in parts)
        low, high = (low, slope) if lean > 0 else (slope, high)
    return (low + high) / 2


def _long_delays(audio_s: Floats, late_s: Floats, tolerance_s: float) -> list[Cut]:
    """Stretches that stay off the floor for longer than a stall: the tracker clock was set back."""
    return [
        Cut(audio_s[start], audio_s[stop - 1], CutCause.CLOCK_UNSTEADY)
        for start, stop in zip(*runs(late_s > tolerance_s), strict=True)
        if audio_s[stop - 1] - audio_s[start] > (MAX_BLIND_S if start == 0 else 10)
    ]
