"""Lasting steps in the delay of clock readings.

The method is a two-sided running minimum: a step lies where the promptest of the next few readings differs
from the promptest of the last few by more than jitter explains. All arrays have one value a reading.
"""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import minimum_filter1d

from sixdof_data.core.arrays import Floats, Ints, Mask, runs

MIN_STEP_S = 1e-3  # 0.3 degrees in a fast turn
MAX_TOOTH_S = 0.012  # a USB driver's grid is 1 to 10 ms; the rest allows for jitter
MAX_WANDER = 2e-5  # how far warming up may move the drift from its mean
# All of n readings are late by over this many mean delays divided by n once in exp(14), a million, times.
_CHANCE = 14.0
_WINDOW_READINGS = (8, 40)  # the least and the most; more jitter needs more
_MIN_READINGS = 3  # on each side of a step
MAX_BUSY_S = 10.0  # our choice: how long a busy computer may keep every reading late
_MAX_BUSY_DELAY_S = 0.1
_TOOTH_TOLERANCE = 0.15  # of the period


@dataclass(frozen=True, slots=True)
class Jump:
    """A step between two prompt readings, by their positions. Any between them may be on either side."""

    before: int
    after: int
    size_s: float


def mean_lateness_s(level_s: Floats) -> float:
    """For exponential delays, the median change between neighbours is ln 2 times their mean."""
    return float(np.median(np.abs(np.diff(level_s))) / np.log(2)) if len(level_s) > 1 else 0.0


def too_early(level_s: Floats) -> Mask:
    """Single readings far under all their neighbours. No reading is early, so their stamps are wrong."""
    reach = _WINDOW_READINGS[0]
    if len(level_s) <= reach:
        return np.zeros(len(level_s), bool)
    neighbours = np.pad(level_s, reach, constant_values=np.inf)
    lowest_s = np.full(len(level_s), np.inf)
    for shift in (*range(reach), *range(reach + 1, 2 * reach + 1)):
        np.minimum(lowest_s, neighbours[shift : shift + len(level_s)], out=lowest_s)
    early: Mask = lowest_s - level_s > MIN_STEP_S + 2 * mean_lateness_s(level_s)
    return early


def find_jumps(audio_s: Floats, level_s: Floats, lateness_s: float, least_s: float) -> list[Jump]:
    """Steps of over `least_s`, in order, in delays from which the drift has been taken."""
    count = len(level_s)
    if count < 2 * _MIN_READINGS:
        return []
    window = int(np.clip(_CHANCE * lateness_s / MIN_STEP_S, *_WINDOW_READINGS))
    padded_s = np.pad(level_s, window, constant_values=np.inf)
    lowest_from_s = minimum_filter1d(padded_s, window, origin=-(window // 2))
    position = np.arange(_MIN_READINGS, count - _MIN_READINGS + 1)
    before_s = lowest_from_s[position]
    after_s = lowest_from_s[position + window]
    change_s = after_s - before_s
    # Only the higher side can be high by chance.
    witnesses = np.minimum(np.where(change_s > 0, count - position, position), window)
    wander_s = MAX_WANDER * window * float(np.median(np.diff(audio_s)))
    limit_s = np.maximum(least_s, _CHANCE * lateness_s / witnesses) + wander_s

    jumps = []
    for rising in (True, False):
        starts, stops = runs(change_s > limit_s if rising else -change_s > limit_s)
        for start, stop in zip(starts, stops, strict=True):
            first = start + int(np.argmax(np.abs(change_s[start:stop])))
            old_s = float(before_s[start:stop].min() if rising else before_s[start:stop].max())
            new_s = float(after_s[start:stop].max() if rising else after_s[start:stop].min())
            rows = np.arange(max(position[start] - window, 0), min(position[stop - 1] + window, count))
            prompt_s = min(float(limit_s[first]), abs(new_s - old_s) / 2)
            jump = _locate(rows, level_s[rows], old_s, new_s, prompt_s)
            if jump:
                jumps.append(_widened(jump, lateness_s, count))
    return _without_busy_spells(audio_s, sorted(jumps, key=lambda jump: jump.before))


def _locate(rows: Ints, level_s: Floats, old_s: float, new_s: float, prompt_s: float) -> Jump | None:
    """The nearest prompt reading on each side. A late reading of the lower side can pass for the higher."""
    on_old = rows[np.abs(level_s - old_s) <= prompt_s]
    on_new = rows[np.abs(level_s - new_s) <= prompt_s]
    if new_s > old_s:
        on_old = on_old[on_old < on_new[-1]]
        on_new = on_new[on_new > on_old.max(initial=-1)]
    else:
        on_new = on_new[on_new > on_old[0]]
        on_old = on_old[on_old < on_new.min(initial=rows[-1] + 1)]
    if not len(on_old) or not len(on_new):
        return None
    return Jump(int(on_old[-1]), int(on_new[0]), new_s - old_s)


def _widened(jump: Jump, lateness_s: float, count: int) -> Jump:
    """Leave out as many readings of the higher side as could, by chance, be late ones of the lower."""
    doubtful = int(_CHANCE * lateness_s / abs(jump.size_s))
    if jump.size_s > 0:
        return Jump(jump.before, min(jump.after + doubtful, count - 1), jump.size_s)
    return Jump(max(jump.before - doubtful, 0), jump.after, jump.size_s)


def _without_busy_spells(audio_s: Floats, jumps: list[Jump]) -> list[Jump]:
    """A small rise that soon falls back was only lateness. Jumps that overlap become one."""
    kept: list[Jump] = []
    for jump in jumps:
        if not kept:
            kept.append(jump)
            continue
        last = kept[-1]
        net_s = last.size_s + jump.size_s
        brief = audio_s[jump.after] - audio_s[last.before] < MAX_BUSY_S
        if brief and 0 < last.size_s < _MAX_BUSY_DELAY_S and abs(net_s) < last.size_s / 3:
            kept.pop()
        elif jump.before < last.after:
            kept[-1] = Jump(last.before, max(last.after, jump.after), net_s)
        else:
            kept.append(jump)
    return kept


def find_teeth(audio_s: Floats, jumps: list[Jump], block_s: float) -> tuple[set[Jump], float]:
    """The jumps of a USB driver's sawtooth, and its period: they are small, go one way and come regularly.

    Two are enough if they are smaller than a driver's block, which is the least audio that can be lost.
    """
    small = [jump for jump in jumps if abs(jump.size_s) <= MAX_TOOTH_S]
    if not small:
        return set(), 0.0
    usual_s = sorted(jump.size_s for jump in small)[len(small) // 2]
    alike = [jump for jump in small if abs(jump.size_s - usual_s) < abs(usual_s) / 4 + MIN_STEP_S / 2]
    if len(alike) < 2:
        return set(), 0.0
    gaps_s = np.diff([audio_s[jump.after] for jump in alike])
    period_s = float(np.median(gaps_s))
    if is_under_a_block(usual_s, block_s):
        return set(alike), period_s
    regular = np.abs(gaps_s - period_s) < _TOOTH_TOLERANCE * period_s
    if regular.sum() < 2 or regular.mean() < 0.6:
        return set(), 0.0
    in_step = np.append(regular, False) | np.append(False, regular)
    return {jump for jump, tooth in zip(alike, in_step, strict=True) if tooth}, period_s


def is_under_a_block(size_s: float, block_s: float) -> bool:
    """Whether a step is small enough for a tooth, and too small for a lost block."""
    return abs(size_s) < min(MAX_TOOTH_S, 0.75 * block_s)
