"""Putting a tracker log and its take's clock on one unbroken time.

A step that both files show was the tracker clock's, and is undone in both. A forward step in clock.csv alone
is lost audio. Two steps that cancel are undone in the file that shows them. Any other step leaves in doubt
how the files align after it. Readings that share a stamp are spread over the time that it stands for.

A tracker's `rows` are (n, 4): each reading's stamp and position, in the order of the file.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from sixdof_data.core.arrays import Floats, Ints, Mask, norm, runs
from sixdof_data.takes.clock import MAX_DOUBT_S, Clock, Step
from sixdof_data.takes.clock_steps import MAX_BUSY_S
from sixdof_data.takes.cuts import Cut
from sixdof_data.takes.rounding import grid_s, ticks_through_grid
from sixdof_schemas.cuts import CutCause

_MIN_ROWS = 10
_MAX_REVERSED_SHARE = 0.02  # with more stamps going back, the rows are in no order
_MATCH_S = 0.5  # how far apart the two files may place one step
_NEIGHBOURS = 5  # readings on each side, which show how far the head moves between two
_EVEN_S = 1e-3  # intervals that differ by less are a steady rate, which may well lie on a grid
_MIN_SHARED = 0.05  # the share of stamps that hold several readings, if the stamps are coarse
_MIN_SLOW_TICK_S = 0.025  # half a finer tick is under 4 degrees in a fast turn; Windows ticks in 1/64 s
_MIN_GAP_INTERVALS = 2.5  # a shorter gap is jitter, or one missed reading
_MAX_LEAP_SHARE = 0.2  # our choice: of the way that a tracker would have gone during a real gap
_END_S = 1e9


def looks_faulty(time_s: Floats) -> bool:
    """Whether some stamps of one tracker go back, are shared, or are rounded."""
    intervals_s = np.diff(time_s)
    if (intervals_s < 0).any() or _shared_tick_s(intervals_s, intervals_s == 0):
        return True
    return bool(len(intervals_s) and np.ptp(intervals_s) > _EVEN_S and grid_s(time_s).any())


def find_skips(time_s: Floats, position_m: Floats) -> Ints:
    """The rows after which the stamps skip ahead, while the tracker plainly moves on by just one reading."""
    intervals_s = np.diff(time_s)
    usual_s = np.median(intervals_s) if len(intervals_s) > 2 * _NEIGHBOURS else 0.0
    if usual_s <= 0:
        return np.empty(0, int)
    inner_s = intervals_s[_NEIGHBOURS:-_NEIGHBOURS]
    gaps = _NEIGHBOURS + np.flatnonzero(inner_s > _MIN_GAP_INTERVALS * usual_s)
    offsets = np.arange(-_NEIGHBOURS, _NEIGHBOURS + 2)
    around = gaps[:, None] + offsets  # (gaps, readings)

    # Readings that queued up also follow on smoothly, but their stamps then catch up.
    other_intervals_s = np.delete(np.diff(time_s[around]), _NEIGHBOURS, axis=1)
    steady = (np.abs(other_intervals_s - usual_s) < usual_s / 2).all(axis=1)

    # Fit a parabola over the rows' numbers, with a leap at the gap. A real gap leaps by the way it missed.
    basis = np.column_stack([offsets**2, offsets, np.ones(len(offsets)), offsets > 0])
    path_m = position_m[around]
    coefficients = np.linalg.pinv(basis) @ path_m
    bend_m, move_m, _, leap_m = np.linalg.norm(coefficients, axis=2).T
    misfit_m = np.linalg.norm(path_m - basis @ coefficients, axis=2).max(axis=1)
    missed_readings = np.minimum(intervals_s[gaps] / usual_s - 1, len(offsets))
    no_leap = leap_m + misfit_m < _MAX_LEAP_SHARE * missed_readings * move_m
    # A tracker that turned round, or that stuck on one side of the gap, shows nothing.
    keeps_its_pace = 2 * _NEIGHBOURS * bend_m < move_m / 2
    skips: Ints = gaps[steady & no_leap & keeps_its_pace]
    return skips


def repair_stamps(
    rows: Mapping[str, Floats], head_trackers: Sequence[str], clock: Clock
) -> tuple[dict[str, Floats], Clock]:
    """Each tracker's stamps on the unbroken time, and the clock that maps the audio to that time."""
    stamps_s = {name: own[:, 0].copy() for name, own in rows.items()}
    witness = max([name for name in head_trackers if name in rows] or rows, key=lambda name: len(rows[name]))
    cell_s = clock.unproven_grid_s
    if cell_s and any(ticks_through_grid(np.sort(time_s), cell_s) for time_s in stamps_s.values()):
        clock = replace(clock, unproven_grid_s=0.0)  # both files were computed, so round stamps are exact
    if not _is_in_order(rows[witness]):
        unique = np.unique(rows[witness][:, 0], return_index=True)[1]
        _, clock = _settle_steps(rows[witness][unique], clock, may_undo=False)
        return stamps_s, _doubt_rounding(clock, rows[witness])

    stamps_s = {name: _without_strays(time_s) for name, time_s in stamps_s.items()}
    shown, clock = _settle_steps(np.column_stack([stamps_s[witness], rows[witness][:, 1:]]), clock, True)
    repaired_s: dict[str, Floats] = {}
    for name, time_s in stamps_s.items():
        tick_s = _slow_tick_s(time_s, rows[name][:, 1:])
        spread_s, error_s = _spread(time_s, tick_s)
        # A slow timer's stamp may stand for either end of its cell, which cancels if clock.csv shares it.
        if not np.isclose(tick_s, clock.cell_s, rtol=0.05):
            error_s += tick_s / 2
        repaired_s[name] = spread_s - _offsets_s(time_s, shown)
        if name == witness and error_s.any():
            clock = _with_log_error(clock, repaired_s[name], error_s)
    return repaired_s, clock


def _is_in_order(rows: Floats) -> bool:
    """Whether the rows stand as they were measured: then sorting them by stamp does not shorten the path."""
    reversals = (np.diff(rows[:, 0]) < 0).sum()
    if len(rows) < _MIN_ROWS or reversals > _MAX_REVERSED_SHARE * len(rows) + 1:
        return False
    by_stamp = rows[np.argsort(rows[:, 0], kind="stable")]
    lengths_m = [norm(np.diff(one[:, 1:], axis=0)).sum() for one in (rows, by_stamp)]
    return bool(lengths_m[0] <= lengths_m[1])


def _without_strays(time_s: Floats) -> Floats:
    """A single stamp far outside its two neighbours is wrong, and is put between them."""
    before_s = time_s[:-2]
    after_s = time_s[2:]
    outside_s = np.maximum(before_s - time_s[1:-1], time_s[1:-1] - after_s)
    # Neighbours that leave no room for a reading between them lie on two sides of a step back.
    usual_s = max(float(np.median(np.diff(time_s))), 0.0) if len(time_s) > 1 else 0.0
    stray = np.flatnonzero((after_s - before_s > usual_s) & (outside_s > after_s - before_s))
    result = time_s.copy()
    result[stray + 1] = (before_s[stray] + after_s[stray]) / 2
    return result


def _settle_steps(rows: Floats, clock: Clock, may_undo: bool) -> tuple[list[tuple[float, float]], Clock]:
    """The steps to undo in the log, in order, as (the last stamp before it, its size), and the new clock."""
    time_s = rows[:, 0]
    intervals_s = np.diff(time_s)
    forward_s = intervals_s[intervals_s > 0]
    if not len(forward_s):
        return [], clock
    short_s, usual_s, long_s = np.quantile(forward_s, [0.02, 0.5, 0.98])
    sizes_s: dict[int, float] = {}  # by the last row before the step
    unseen = []
    for step in clock.steps:
        reach_s = _MATCH_S + step.end_s - step.start_s + long_s
        near = np.abs(time_s[:-1] - step.stamp_s) < reach_s
        unusual = intervals_s < 0.9 * short_s if step.size_s < 0 else intervals_s > 1.1 * long_s
        fitting = np.abs(intervals_s - step.size_s - usual_s) < 2 * long_s
        found = [int(row) for row in np.flatnonzero(near & unusual & fitting) if row not in sizes_s]
        found = [row for row in found if step.size_s < 0 or _moves_on_smoothly(rows, row)]
        if found and may_undo:
            row = min(found, key=lambda row: abs(intervals_s[row] - step.size_s - usual_s))
            sizes_s[row] = step.size_s
            clock = clock.undo(step)
        else:
            unseen.append(step)
    clock = _settle_unseen(clock, unseen)
    clock = _settle_log_alone(rows, sizes_s, clock)
    return [(float(time_s[row]), sizes_s[row]) for row in sorted(sizes_s)], clock


def _settle_log_alone(rows: Floats, sizes_s: dict[int, float], clock: Clock) -> Clock:
    """Add to `sizes_s` the steps that clock.csv does not show, and put their doubts on the clock."""
    time_s = rows[:, 0]
    intervals_s = np.diff(time_s)
    short_s, usual_s, long_s = np.quantile(intervals_s[intervals_s > 0], [0.02, 0.5, 0.98])
    # The log alone gives a step's size to within an interval.
    size_error_s = max(long_s - usual_s, usual_s - short_s, grid_s(time_s).max())
    gaps = [int(row) for row in np.flatnonzero(intervals_s > 1.1 * long_s)]
    skips = find_skips(time_s, rows[:, 1:]).tolist()

    def audio_s(row: int) -> float:
        unbroken_s = time_s[row] - sum(size_s for earlier, size_s in sizes_s.items() if earlier < row)
        return float(np.interp(unbroken_s, clock.tracker_s, clock.audio_s))

    for row in map(int, np.flatnonzero(intervals_s < 0)):
        if row in sizes_s:
            continue
        size_s = float(intervals_s[row] - usual_s)
        # In clock.csv, a step forward that is soon taken back passes for lateness.
        recent = [gap for gap in gaps if gap < row and gap not in sizes_s]
        recent = [gap for gap in recent if time_s[row] - time_s[gap + 1] < MAX_BUSY_S or gap in skips]
        long_enough = [gap for gap in recent if intervals_s[gap] + size_s > 0]
        later = [skip for skip in skips if skip > row and skip not in sizes_s]
        partners = [
            gap
            for gap in [*reversed(long_enough), *later]
            if abs(intervals_s[gap] + size_s - usual_s) < usual_s / 2 + 2 * size_error_s
            and _moves_on_smoothly(rows, gap)
        ]
        sizes_s[row] = size_s
        first_stamp_s = clock.tracker_s[1]
        began_later = not time_s[0] <= first_stamp_s <= time_s[row] and time_s[row + 1] < first_stamp_s
        if partners:
            sizes_s[partners[0]] = -size_s
            start_s, end_s = sorted([audio_s(partners[0]), audio_s(row)])
            clock = _doubt(clock, start_s, end_s, size_error_s)
        elif not clock.measured:
            clock = _doubt(clock, audio_s(row), _END_S, size_error_s)
        elif began_later:
            clock = replace(clock, tracker_s=clock.tracker_s - size_s)  # before the first clock reading
        else:  # clock.csv may have stepped too, or a gap may have hidden the step that this one takes back
            clock = _doubt(clock, audio_s(min([*long_enough, row])), _END_S, -size_s)

    for row in skips:
        if row not in sizes_s:  # the path alone is too little to move stamps on
            clock = _doubt(clock, audio_s(row), _END_S, float(intervals_s[row] - usual_s))
    return clock


def _moves_on_smoothly(rows: Floats, row: int) -> bool:
    """Whether the gap after a row is only in the stamps. If the computer froze, the head moved meanwhile."""
    first = max(row - _NEIGHBOURS, 0)
    moves_m = norm(np.diff(rows[first : row + _NEIGHBOURS + 2, 1:], axis=0))
    return bool(moves_m[row - first] <= 2 * np.delete(moves_m, row - first).max(initial=0))


def _settle_unseen(clock: Clock, steps: Sequence[Step]) -> Clock:
    """Steps of clock.csv alone. Two that cancel were wrong stamps; one back leaves the rest in doubt."""
    waiting: list[Step] = []
    for step in steps:
        if waiting and abs(waiting[-1].size_s + step.size_s) < min(abs(step.size_s) / 10, 0.005):
            clock = clock.undo(waiting.pop()).undo(step)
        else:
            waiting.append(step)
    for step in waiting:
        if step.undone:
            # If the log did step, and was sorted afterwards, two stretches of it are mixed before the step.
            clock = _doubt(clock, step.start_s + step.size_s, _END_S, -step.size_s)
    return clock


def _doubt(clock: Clock, start_s: float, end_s: float, error_s: float) -> Clock:
    if error_s <= MAX_DOUBT_S:
        return replace(clock, doubts=(*clock.doubts, (start_s, end_s, error_s)))
    detail = f"the time stamps leave {error_s:.2f} s in doubt"
    cut = Cut(max(start_s, 0), end_s, CutCause.CLOCK_UNSTEADY, detail=detail)
    return replace(clock, untrusted=(*clock.untrusted, cut))


def _offsets_s(time_s: Floats, steps: Sequence[tuple[float, float]]) -> Floats:
    """How far the steps have moved each stamp of one tracker."""
    offsets_s = np.zeros(len(time_s))
    first = 0
    for stamp_s, size_s in steps:
        rest_s = time_s[first:]
        passed = rest_s > stamp_s + max(size_s, 0) / 2
        if size_s < 0:
            goes_back = np.diff(rest_s, prepend=-np.inf) < 0
            goes_back &= np.abs(rest_s - size_s - stamp_s) < _MATCH_S + grid_s(time_s).max()
            passed = goes_back if goes_back.any() else passed | (np.diff(rest_s, prepend=-np.inf) < 0)
        if not passed.any():
            break
        first += int(passed.argmax())
        offsets_s[first:] += size_s
    return offsets_s


def _slow_tick_s(time_s: Floats, position_m: Floats) -> float:
    """The usual time between stamps, if different readings share them and no decimal grid explains it."""
    intervals_s = np.diff(time_s)
    shared = (intervals_s == 0) & np.diff(position_m, axis=0).any(axis=1)
    tick_s = _shared_tick_s(intervals_s, shared)
    return tick_s if tick_s > 1.5 * grid_s(time_s).max() else 0.0


def _shared_tick_s(intervals_s: Floats, shared: Mask) -> float:
    """The usual time between stamps, if it is long and many readings share theirs with the next; or 0."""
    forward_s = intervals_s[intervals_s > 0]
    if not len(forward_s) or shared.sum() <= _MIN_SHARED * len(forward_s):
        return 0.0
    tick_s = float(np.median(forward_s))
    return tick_s if tick_s > _MIN_SLOW_TICK_S else 0.0


def _spread(time_s: Floats, tick_s: float = 0.0) -> tuple[Floats, Floats]:
    """Coarse stamps spread evenly over their cells of the grid, and the bound of each one's error."""
    cell_s = np.maximum(grid_s(time_s), tick_s)
    starts = np.flatnonzero(np.diff(time_s, prepend=np.nan) != 0)
    counts = np.diff(starts, append=len(time_s))
    if not cell_s.any():
        return time_s, cell_s
    if np.mean(counts > 1) < _MIN_SHARED:
        # Each reading has its own stamp. If nearly all are evenly spaced, the logger ticks on that grid.
        even = np.ptp(np.quantile(np.diff(time_s), [0.05, 0.95])) < 1e-6 if len(time_s) > 1 else True
        return time_s, np.zeros(len(time_s)) if even else cell_s / 2
    count = np.repeat(counts, counts)
    place = np.arange(len(time_s)) - np.repeat(starts, counts)
    spread_s = time_s + cell_s * ((place + 0.5) / count - 0.5)
    # A cell's readings may all be off by half an interval, and by as many as it has too few or too many.
    error_s = np.zeros(len(time_s))
    for size_s in np.unique(cell_s[cell_s > 0]):
        own = cell_s == size_s
        usual = float(np.median(count[own]))
        surplus = np.abs(count[own] - usual)
        intervals = 0.5 + np.maximum(surplus, 1.5 * np.mean(surplus))
        error_s[own] = size_s * np.minimum(intervals / usual, 1)
    return spread_s, error_s


def _doubt_rounding(clock: Clock, rows: Floats) -> Clock:
    """Rows in no order cannot be spread, so each may be anywhere in its cell."""
    by_stamp = rows[np.argsort(rows[:, 0], kind="stable")]
    sorted_s = by_stamp[:, 0]
    tick_s = _slow_tick_s(sorted_s, by_stamp[:, 1:])
    if tick_s:
        return _doubt(clock, 0, _END_S, tick_s)
    if not _spread(np.unique(sorted_s))[1].any() and len(np.unique(sorted_s)) > len(sorted_s) / 2:
        return clock
    error_s = float(grid_s(sorted_s).max()) / 2
    return _doubt(clock, 0, _END_S, error_s) if error_s else clock


def _with_log_error(clock: Clock, time_s: Floats, error_s: Floats) -> Clock:
    """The clock with the error of the log's stamps added to its own."""
    order = np.argsort(time_s, kind="stable")
    at_s = np.interp(time_s[order], clock.tracker_s, clock.audio_s)
    knots_s = np.union1d(clock.audio_s, at_s)
    total_s = np.interp(knots_s, clock.audio_s, clock.error_s) + np.interp(knots_s, at_s, error_s[order])
    clock = replace(clock, audio_s=knots_s, tracker_s=clock.to_tracker_s(knots_s), error_s=total_s)
    for start, stop in zip(*runs(total_s > MAX_DOUBT_S), strict=True):
        clock = _doubt(clock, knots_s[start], knots_s[stop - 1], total_s[start:stop].max())
    return clock
