"""Faults that show in one tracker's own readings: freezes, spikes and jumps."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from sixdof_data.core.arrays import Floats, Ints, Mask, distance_to_nearest, fill, norm, within
from sixdof_data.core.geometry import conjugate, multiply, unit
from sixdof_data.rig.readings import Readings
from sixdof_data.tracking.resampling import MAX_GAP_S, polynomial_weights

LEVER_M = 0.5  # turns an angle into a length, so that one limit serves both: 1 cm is 1.15 degrees
HOLD_S = 0.1  # shorter runs of one value come from polling faster than the device updates
MAX_SPIKE_S = 0.4
_JUMP_M = 0.02
_JUMP_M_PER_S = 0.6  # a real change of speed between readings, which grows with their spacing
_STAMP_ERROR_S = 0.02  # a coarse clock shifts readings along their path, which is no jump
_NOISY_M = 1e-4


def is_fresh(readings: Readings) -> Mask:
    """Which readings differ from the one before."""
    fresh = np.ones(len(readings), bool)
    fresh[1:] = _steps_differ(readings.pose)
    return fresh


def _steps_differ(pose: Floats) -> Mask:
    moved: Mask = (pose[1:, :3] != pose[:-1, :3]).any(axis=1)
    rows = np.flatnonzero(~moved)
    moved[rows] = (np.abs(np.abs(pose[rows + 1, 3:]) - np.abs(pose[rows, 3:])) > 0).any(axis=1)
    return moved


def steps_m(pose: Floats) -> Floats:
    """(n - 1, 6): each step's shift, and its turn in room axes times the lever."""
    turn = multiply(pose[1:, 3:], conjugate(pose[:-1, 3:]))
    scale = np.where(turn[:, 3:] < 0, -2 * LEVER_M, 2 * LEVER_M)
    return np.concatenate([pose[1:, :3] - pose[:-1, :3], np.nan_to_num(scale * turn[:, :3])], axis=1)


def find_jumps(readings: Readings) -> tuple[Ints, Floats]:
    """The readings that follow a step which the steps around it do not explain, and (n, 6) by how much."""
    spacing_s = np.diff(readings.time_s)
    if len(spacing_s) < 3:
        return np.empty(0, int), np.empty((0, 6))
    velocity = steps_m(readings.pose) / spacing_s[:, None]
    limit = _JUMP_M / spacing_s + _JUMP_M_PER_S
    change = norm(np.diff(velocity, axis=0))
    # The median is the costly part, so take it only where the velocity changes sharply.
    sharp = np.maximum(np.append(change, 0), np.insert(change, 0, 0)) > limit / 2
    rows = np.flatnonzero(sharp & (spacing_s <= MAX_GAP_S))
    around = rows[:, None] + np.arange(-2, 3)
    around = np.abs(len(velocity) - 1 - np.abs(len(velocity) - 1 - np.abs(around)))  # mirrored at the ends
    usual = np.median(velocity[around], axis=1)
    excess = velocity[rows] - usual
    slack = norm(usual) * _STAMP_ERROR_S / spacing_s[rows]
    along = np.einsum("ni,ni->n", excess, unit(usual)).clip(-slack, slack)
    jumped = norm(excess - along[:, None] * unit(usual)) > limit[rows]
    return rows[jumped] + 1, excess[jumped] * spacing_s[rows[jumped], None]


def find_leaps(readings: Readings) -> tuple[Floats, Floats]:
    """The times that end a gap in which the body went further than it could, and (n, 6) by how much."""
    time_s, position_m = readings.time_s, readings.pose[:, :3]
    after = np.flatnonzero(np.diff(time_s) > MAX_GAP_S) + 1
    before, gap_s = after - 1, time_s[after] - time_s[after - 1]
    early = np.searchsorted(time_s, time_s[before] - 0.1)
    late = np.searchsorted(time_s, time_s[after] + 0.1) - 1
    miss_m = position_m[after] - position_m[before]
    for first, last in (early, before), (after, late):
        share = gap_s / 2 / np.maximum(time_s[last] - time_s[first], 0.02)
        miss_m -= (position_m[last] - position_m[first]) * share[:, None]
    leapt = norm(miss_m) > 0.05 + 2 * gap_s**2  # 8 m/s², one way and then the other
    return time_s[after[leapt]], np.pad(miss_m[leapt], ((0, 0), (0, 3)))


def _drop_backlog(readings: Readings) -> Readings:
    """A logger that stalls stamps its backlog all at once; only the last of those readings is on time."""
    spacing_s = np.diff(readings.time_s)
    if len(spacing_s) < 3 or not (bunched := spacing_s < 0.1 * np.quantile(spacing_s, 0.75)).any():
        return readings
    return readings[np.append(~bunched, True)]


def remove_spikes(readings: Readings) -> tuple[Readings, Ints, Floats]:
    """Drop brief excursions. What remains, and its lasting jumps as `find_jumps` gives them."""
    readings = _drop_backlog(readings)
    jumps, sizes_m = find_jumps(readings)
    for longest_s in (0, 0, MAX_GAP_S, MAX_SPIKE_S):  # shortest first, or the good readings between spikes go
        if not len(jumps):
            break
        gaps = np.flatnonzero(np.diff(readings.time_s, prepend=-np.inf, append=np.inf) > MAX_GAP_S)
        edges = np.union1d(jumps, gaps)
        starts, stops = edges[:-1], edges[1:]
        brief = readings.time_s[stops - 1] - readings.time_s[starts] <= longest_s
        brief &= np.isin(starts, jumps) | np.isin(stops, jumps)
        if brief.any():
            readings = readings[~fill(starts[brief], stops[brief], len(readings))]
            jumps, sizes_m = find_jumps(readings)
    return readings, jumps, sizes_m


def is_surprising(readings: Readings) -> Mask:
    """Which readings are far from where the few before them lead. Uses no later reading."""
    surprising = np.zeros(len(readings), bool)
    if len(readings) < 8:
        return surprising
    spacing_s = np.diff(readings.time_s)
    step = steps_m(readings.pose)
    velocity = step / spacing_s[:, None]
    limit_m = 2 * (_JUMP_M + _JUMP_M_PER_S * spacing_s)
    sharp = np.flatnonzero(norm(step[1:] - velocity[:-1] * spacing_s[1:, None]) > limit_m[1:]) + 1
    rows = np.unique(sharp[:, None] + np.arange(3))
    rows = rows[(rows >= 6) & (rows < len(step))]
    before = rows[:, None] - np.arange(5)
    usual = np.median(velocity[before - 1], axis=1)
    # The miss from each of the last five readings; the median forgives two that were spikes themselves.
    miss_m = norm(np.cumsum(step[before] - usual[:, None] * spacing_s[before, None], axis=1))
    span_s = np.cumsum(spacing_s[before], axis=1)
    ratio = np.median(miss_m / (2 * (_JUMP_M + _JUMP_M_PER_S * span_s)), axis=1)
    surprising[rows + 1] = (ratio > 1) & (span_s[:, 0] <= MAX_GAP_S)
    return surprising


@dataclass(frozen=True, slots=True, eq=False)
class Holds:
    """Long runs of one value: (n, 2) start and end times of those that are stillness, and of freezes."""

    still_s: Floats
    frozen_s: Floats


def find_holds(chunks: Iterable[Readings]) -> Holds:
    """Judge each long run of identical readings in a whole log.

    A tracker with noise never repeats itself unless it has frozen. A log that is rounded, or computed,
    does so when the head is still, and then the run ends without a jump or begins with a slowing down.
    """
    verdicts: dict[float, tuple[float, bool]] = {}
    noise_m, resolution_m = [], np.inf
    tail = Readings(np.empty(0), np.empty((0, 7)))
    for chunk in chunks:
        readings = Readings.merge([tail, chunk]) if len(tail) else chunk
        if not len(chunk):
            continue
        fresh = np.flatnonzero(is_fresh(readings))
        until_s = readings.time_s[np.append(fresh[1:], len(readings)) - 1]
        for run in np.flatnonzero(until_s - readings.time_s[fresh] > HOLD_S):
            start_s = float(readings.time_s[fresh[run]])
            if run >= 3 or start_s not in verdicts or run >= len(fresh) - 3:
                entering = norm(steps_m(readings.pose[fresh[max(run - 3, 0) : run + 1]]))
                leaving = norm(steps_m(readings.pose[fresh[run : run + 3]]))
                verdicts[start_s] = float(until_s[run]), _is_gentle(entering, leaving)
        sample = readings[fresh[:400]]
        if len(sample) > 20:
            around = np.arange(2, len(sample) - 2)[:, None] + np.array([-2, -1, 1, 2])
            weights = polynomial_weights(sample.time_s[around] - sample.time_s[2:-2, None])
            miss_m = norm(np.einsum("nk,nki->ni", weights, sample.pose[around, :3]) - sample.pose[2:-2, :3])
            noise_m.append(np.median(miss_m))
            moves_m = np.abs(np.diff(sample.pose[:, :3], axis=0))
            resolution_m = min(resolution_m, moves_m[moves_m > 0].min(initial=np.inf))
        tail = readings[np.union1d(fresh[-7:], np.searchsorted(readings.time_s, until_s[-7:]))]
    noisy = bool(noise_m) and np.median(noise_m) > max(_NOISY_M, resolution_m)
    spans_s = np.array([(start_s, end_s) for start_s, (end_s, _) in sorted(verdicts.items())]).reshape(-1, 2)
    still = np.array([gentle and not noisy for _, (_, gentle) in sorted(verdicts.items())], bool)
    return Holds(spans_s[still], spans_s[~still])


def _is_gentle(entering_m: Floats, leaving_m: Floats) -> bool:
    if len(leaving_m):
        return bool(leaving_m[0] <= 2e-3 + (3 * leaving_m[1] if len(leaving_m) > 1 else 0))
    return not len(entering_m) or bool(entering_m[-1] <= 0.4 * entering_m[0] or entering_m.max() < 2e-3)


def drop_repeats(
    trackers: Sequence[Readings], holds: Sequence[Holds] | None, oriented: bool
) -> list[Readings]:
    """Keep a repeated value only as stillness. Without `holds`, no later reading is used to decide."""
    fresh = [is_fresh(readings) for readings in trackers]
    if all(mask.all() for mask in fresh):
        return list(trackers)
    fresh_s = [readings.time_s[mask] for readings, mask in zip(trackers, fresh, strict=True)]
    any_fresh_s = np.sort(np.concatenate(fresh_s))
    kept = []
    for index, readings in enumerate(trackers):
        time_s = readings.time_s
        # With orientations, no tracker on a moving head can keep one value; a bare position on the axis can.
        if holds is None:
            moving_s = any_fresh_s if oriented else fresh_s[index]
            keep = fresh[index] | (distance_to_nearest(time_s, moving_s, past_only=True) > HOLD_S)
        else:
            still = within(time_s, holds[index].still_s)
            if oriented:
                still &= distance_to_nearest(time_s, any_fresh_s) > HOLD_S / 3
            frozen = within(time_s, holds[index].frozen_s)
            keep = (fresh[index] & ~frozen) | still
        kept.append(readings[keep])
    return kept
