"""Putting a tracker log and its take's clock on one unbroken time.

A step that both files show was the tracker clock's, and is undone in both. A forward step in clock.csv alone
is lost audio. Any other step leaves in doubt how the files align after it. Readings that share a rounded
stamp are spread over the time that it stands for.

A tracker's `rows` are (n, 4): each reading's stamp and position, in the order of the file.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from sixdof_data.core.arrays import Floats, norm, runs
from sixdof_data.takes.clock import Clock, Step
from sixdof_data.takes.cuts import Cut
from sixdof_data.takes.rounding import grid_s
from sixdof_schemas.cuts import CutCause

_MIN_ROWS = 10
_MAX_REVERSED_SHARE = 0.02  # with more stamps going back, the rows are in no order
_MATCH_S = 0.5  # how far apart the two files may place one step
_MAX_DOUBT_S = 0.1  # the head's speed says nothing of a larger error, so its stretch is cut
_NEIGHBOURS = 5  # readings on each side, which show how far the head moves between two
_EVEN_S = 1e-3  # intervals that differ by less are a steady rate, which may well lie on a grid
_END_S = 1e9


def looks_faulty(time_s: Floats) -> bool:
    """Whether some stamps of one tracker go back, or are rounded."""
    intervals_s = np.diff(time_s)
    if (intervals_s < 0).any():
        return True
    return bool(len(intervals_s) and np.ptp(intervals_s) > _EVEN_S and grid_s(time_s).any())


def repair_stamps(
    rows: Mapping[str, Floats], head_trackers: Sequence[str], clock: Clock
) -> tuple[dict[str, Floats], Clock]:
    """Each tracker's stamps on the unbroken time, and the clock that maps the audio to that time."""
    stamps_s = {name: own[:, 0].copy() for name, own in rows.items()}
    witness = max([name for name in head_trackers if name in rows] or rows, key=lambda name: len(rows[name]))
    if not _is_in_order(rows[witness]):
        unique = np.unique(rows[witness][:, 0], return_index=True)[1]
        _, clock = _settle_steps(rows[witness][unique], clock, may_undo=False)
        return stamps_s, _doubt_rounding(clock, np.sort(stamps_s[witness]))

    stamps_s = {name: _without_strays(time_s) for name, time_s in stamps_s.items()}
    shown, clock = _settle_steps(np.column_stack([stamps_s[witness], rows[witness][:, 1:]]), clock, True)
    repaired_s: dict[str, Floats] = {}
    for name, time_s in stamps_s.items():
        spread_s, error_s = _spread(time_s)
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
    stray = np.flatnonzero((after_s > before_s) & (outside_s > after_s - before_s))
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

    for row in map(int, np.flatnonzero(intervals_s < 0)):
        if row in sizes_s:
            continue
        sizes_s[row] = float(intervals_s[row] - usual_s)
        unbroken_s = time_s[row] - sum(size_s for earlier, size_s in sizes_s.items() if earlier < row)
        first_stamp_s = clock.tracker_s[1]
        began_later = not time_s[0] <= first_stamp_s <= time_s[row] and time_s[row + 1] < first_stamp_s
        if clock.measured and began_later:
            clock = replace(clock, tracker_s=clock.tracker_s - sizes_s[row])  # before the first clock reading
            continue
        # The log alone gives the size to within an interval. A clock.csv that missed it may have stepped too.
        error_s = (
            -sizes_s[row]
            if clock.measured
            else max(long_s - usual_s, usual_s - short_s, grid_s(time_s).max())
        )
        clock = _doubt(clock, float(np.interp(unbroken_s, clock.tracker_s, clock.audio_s)), _END_S, error_s)
    return [(float(time_s[row]), sizes_s[row]) for row in sorted(sizes_s)], clock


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
    if error_s <= _MAX_DOUBT_S:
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


def _spread(time_s: Floats) -> tuple[Floats, Floats]:
    """Rounded stamps spread evenly over their cells of the grid, and the bound of each one's error."""
    cell_s = grid_s(time_s)
    starts = np.flatnonzero(np.diff(time_s, prepend=np.nan) != 0)
    counts = np.diff(starts, append=len(time_s))
    if not cell_s.any():
        return time_s, cell_s
    if np.mean(counts > 1) < 0.05:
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


def _doubt_rounding(clock: Clock, sorted_s: Floats) -> Clock:
    """Rows in no order cannot be spread, so each may be anywhere in its cell."""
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
    for start, stop in zip(*runs(total_s > _MAX_DOUBT_S), strict=True):
        clock = _doubt(clock, knots_s[start], knots_s[stop - 1], total_s[start:stop].max())
    return clock
