"""The error that steps leave where no other tracker can outvote them."""

from dataclasses import dataclass

import numpy as np

from sixdof_data.core.arrays import Floats, Ints, Mask, norm, running_max, runs
from sixdof_data.tracking.fusion import Fused
from sixdof_data.tracking.headband import PROVEN_S
from sixdof_data.tracking.resampling import MAX_GAP_S
from sixdof_data.tracking.steps import length_m
from sixdof_data.tracking.tracks import Tracks

# A hidden Vive tracker coasts for up to this long, still reported as valid, before it snaps back or vanishes.
COASTING_S = 2.0
_SIZE_MARGIN = 1.25  # a step is measured against noise and motion, and all of it is error
_MIN_COASTING_S = 0.6  # trackers that vanish within this time of one another were hidden together


@dataclass(frozen=True, slots=True, eq=False)
class JumpBounds:
    """(n, 2): how far the body may be shifted, in metres, and turned, in radians."""

    of_all: Floats  # by steps of the whole head, as when the room is centred anew
    of_lone_tracker: Floats  # by the only tracker in view, until the others come back


def bound_jumps(tracks: Tracks, fused: Fused, oriented: bool) -> JumpBounds:
    """Sort each step into outvoted, made alone, or made together, and sum up the last two kinds."""
    count = len(tracks.time_s)
    viewers = tracks.in_view.sum(axis=0)
    has_others = oriented and len(tracks.pose) > 1
    alone_starts, alone_stops = runs((viewers == 1) & has_others)
    of_lone_tracker = np.zeros((count, 2))
    together: Floats = np.zeros((count, 6))
    reach = int(np.ceil(MAX_GAP_S / tracks.spacing_s))
    every_step_s = np.concatenate([steps.time_s for steps in tracks.steps])
    for one, steps in enumerate(tracks.steps):
        seen = np.flatnonzero(tracks.in_view[one])
        for step_s, size in zip(steps.time_s, steps.size, strict=True):
            position = int(np.searchsorted(tracks.time_s[seen], step_s))
            before = seen[max(position - reach, 0) : position]
            after = seen[position : position + reach]
            if not len(before) or not len(after):
                continue
            near = np.concatenate([before, after])
            is_outvoted = (fused.disagreement_m[one, near] > length_m(size) / 2).any()
            is_shared = np.count_nonzero(np.abs(every_step_s - step_s) <= MAX_GAP_S) > 1
            if has_others and min(viewers[before].max(), viewers[after].max()) == 1:
                touched = (alone_starts <= after[0]) & (alone_stops > before[-1])
                for start, stop in zip(alone_starts[touched], alone_stops[touched], strict=True):
                    of_lone_tracker[start:stop] = np.maximum(of_lone_tracker[start:stop], _lengths(size))
            elif (is_shared or not has_others) and not is_outvoted:
                together[after[0]] += size / viewers[near].max()  # each of them adds its share
    if not oriented:
        together = _common_shifts(tracks)
    of_lone_tracker[_coasting(alone_starts, alone_stops, viewers, tracks.spacing_s), 0] = np.inf
    return JumpBounds(
        _SIZE_MARGIN * _since_the_start(together, tracks.spacing_s), _SIZE_MARGIN * of_lone_tracker
    )


def _common_shifts(tracks: Tracks) -> Floats:
    """(n, 6): the steps that most of a bare triangle's corners made. `fusion` allows for the others."""
    steps = np.zeros((3, len(tracks.time_s) + 1, 6))
    for own, found in zip(steps, tracks.steps, strict=True):
        np.add.at(own, np.searchsorted(tracks.time_s, found.time_s), found.size)
    return np.diff(np.median(np.cumsum(steps[:, :-1], axis=1), axis=0), axis=0, prepend=0)


def _since_the_start(steps: Floats, spacing_s: float) -> Floats:
    """(n, 2) bounds on the shift and the turn that (n, 6) steps of the whole head leave at each time.

    The loudspeakers were placed in the take's first coordinates, so the error is the sum of the steps so far.
    """
    offset = _lengths(np.cumsum(steps, axis=0))

    # Trackers that are read in turn step a frame apart, so each offset holds for its neighbours too.
    bound = np.column_stack([running_max(column, 1, 1) for column in offset.T])

    # A step that is never undone may be the snap that ends a coasting, which puts the time before in doubt.
    never_undone = bound[-1].copy()
    coasting_frames = round(COASTING_S / spacing_s)
    for at in np.flatnonzero(steps.any(axis=1)):
        coasted = slice(max(at - coasting_frames, 0), at)
        bound[coasted] = np.maximum(bound[coasted], np.minimum(_lengths(steps[at]), never_undone))

    # The first coordinates may be the wrong ones, unless they held for `PROVEN_S` or half the take. So no
    # frame is surer than the best such time, whose offset is zero if they did hold.
    proven_frames = min(round(PROVEN_S / spacing_s), len(bound) // 2)
    least_lasting_offset = np.partition(offset, proven_frames, axis=0)[proven_frames]
    return np.asarray(np.maximum(bound, least_lasting_offset))


def _coasting(alone_starts: Ints, alone_stops: Ints, viewers: Ints, spacing_s: float) -> Mask:
    """The last moments of a tracker that was alone in view, and then vanished too."""
    coasting = np.zeros(len(viewers), bool)
    for start, stop in zip(alone_starts, alone_stops, strict=True):
        vanished = stop < len(viewers) and not viewers[stop : stop + round(MAX_GAP_S / spacing_s) + 1].any()
        if vanished and (stop - start) * spacing_s > _MIN_COASTING_S:
            coasting[max(start, stop - round(COASTING_S / spacing_s)) : stop] = True
    return coasting


def _lengths(change: Floats) -> Floats:
    """(..., 2) from (..., 6)."""
    return norm(change.reshape(*change.shape[:-1], 2, 3))
