"""Faults of the head's tracking that can be judged only over a whole take."""

from collections.abc import Iterator, Sequence

import numpy as np

from sixdof_data.core.arrays import (
    Floats,
    Mask,
    count_within,
    distance_to_nearest,
    fill,
    norm,
    runs,
    runs_touching,
    within,
)
from sixdof_data.rig.readings import Readings
from sixdof_data.tracking.consensus import Vote, vote
from sixdof_data.tracking.headband import Headband
from sixdof_data.tracking.resampling import MAX_GAP_S
from sixdof_data.tracking.screening import find_leaps, remove_spikes

PROVEN_S = 5.0  # a take's first state may itself have been the fault, unless it lasted this long
_SETTLING_S = 0.3  # how far a bad reading reaches through the filters
_DRIFT_BEFORE_SNAP_S = 2.0  # a hidden tracker coasts for this long, still valid, and then snaps back


class Evidence:
    """What the vote found, by frame, so that faults longer than a chunk are judged as a whole."""

    def __init__(self, shown_s: Floats, sources: int) -> None:
        self._shown_s = shown_s
        self._frame_s = float(np.median(np.diff(shown_s))) if len(shown_s) > 1 else 1.0
        self.alone, self.rejected, self._jumped = np.zeros((3, sources, len(shown_s)), bool)
        self._common_jumps: list[tuple[float, Floats]] = []

    def weigh(self, frames: slice, trackers: Sequence[Readings], headband: Headband) -> Readings:
        """Record the votes on these frames, and return the body poses that were believed."""
        cleaned = [remove_spikes(readings) for readings in trackers]
        jumps_s = [readings.time_s[jumps] for readings, jumps, _ in cleaned]
        votes = vote([readings for readings, _, _ in cleaned], headband, jumps_s)
        if not headband.oriented:  # a small jump of one corner is a large one of the triangle
            self.rejected[0, frames] = self._near(frames, votes[0].body.time_s[~votes[0].accepted])
            cleaned = [remove_spikes(votes[0].body[votes[0].accepted])]
            body, jumps, _ = cleaned[0]
            jumps_s, votes = (
                [body.time_s[jumps]],
                [Vote(body, np.ones(len(body), bool), np.zeros(len(body), bool))],
            )
        for source, one in enumerate(votes):
            time_s = one.body.time_s
            self.rejected[source, frames] |= self._near(frames, time_s[~one.accepted])
            if len(votes) > 1:
                self.alone[source, frames] = self._near(frames, time_s[one.alone])
                self._jumped[source, frames] = self._near(frames, jumps_s[source])
            # A jump that the vote let through on both sides moved the whole head, or the room.
            agreed = one.accepted & (~one.alone | (len(votes) == 1))
            for at_s, size_m in zip(jumps_s[source], cleaned[source][2], strict=True):
                after = int(np.searchsorted(time_s, at_s))
                if 0 < after < len(time_s) and agreed[after - 1 : after + 1].all():
                    self._add_jump(frames, at_s, size_m)
        believed = Readings.merge([one.body[one.accepted] for one in votes])
        for at_s, size_m in zip(*find_leaps(believed), strict=True):
            self._add_jump(frames, at_s, size_m)
        return believed

    def _near(self, frames: slice, marks_s: Floats) -> Mask:
        return distance_to_nearest(self._shown_s[frames], marks_s) <= max(self._frame_s, MAX_GAP_S) / 2

    def _add_jump(self, frames: slice, at_s: float, size_m: Floats) -> None:
        ours = frames.start <= max(np.searchsorted(self._shown_s, at_s) - 1, 0) < frames.stop
        if ours and not any(abs(at_s - other_s) < MAX_GAP_S for other_s, _ in self._common_jumps[-50:]):
            self._common_jumps.append((float(at_s), size_m))

    def alone_and_faulty(self, lost: Mask) -> Mask:
        """A tracker on its own is believed only if it was right before, right after, and steady between."""
        reach = 1 + round(_SETTLING_S / self._frame_s)
        faulty = np.zeros(len(self._shown_s), bool)
        for alone, rejected, jumped in zip(self.alone, self.rejected, self._jumped, strict=True):
            faulty |= runs_touching(alone, rejected | jumped, reach)
            starts, stops = runs(alone)  # one that then vanishes too may have been coasting
            vanished = count_within(lost, stops - reach, stops + reach) > 0
            coasting = np.maximum(starts, stops - round(_DRIFT_BEFORE_SNAP_S / self._frame_s))
            lasting = (stops - starts) * self._frame_s > 2 * _SETTLING_S
            faulty |= fill(coasting[vanished & lasting], stops[vanished & lasting], len(alone))
        return distance_to_nearest(self._shown_s, self._shown_s[faulty]) <= _SETTLING_S

    def after_jumps(self) -> Mask:
        """Frames that a jump of the whole head puts in other coordinates than the rest of the take."""
        jumps = [
            jump
            for jump in sorted(self._common_jumps, key=lambda jump: jump[0])
            if self._shown_s[0] - _SETTLING_S < jump[0] < self._shown_s[-1] + _SETTLING_S
        ]
        if not jumps:
            return np.zeros(len(self._shown_s), bool)
        at_s, sizes_m = np.array([at_s for at_s, _ in jumps]), np.array([size_m for _, size_m in jumps])
        piece = np.searchsorted(at_s, self._shown_s)
        shift_m = np.cumsum([np.zeros(6), *sizes_m], axis=0)
        # The loudspeakers were placed in the coordinates that the take began with.
        at_home = norm(shift_m) < 0.3 * norm(sizes_m).min()
        if not at_home[-1] and at_home[piece].sum() * self._frame_s < PROVEN_S:
            at_home[:] = False  # nothing says which side is right
        lead_s = _SETTLING_S if at_home[-1] else _DRIFT_BEFORE_SNAP_S
        result: Mask = ~at_home[piece] | within(
            self._shown_s, np.column_stack([at_s - lead_s, at_s + _SETTLING_S])
        )
        return result

    def notes(self, names: Sequence[str]) -> Iterator[str]:
        for name, alone in zip(names, self.alone, strict=False):
            if alone[-1] and (seconds := np.ptp(runs(alone), axis=0)[-1] * self._frame_s) > PROVEN_S:
                yield f"only {name!r} was in view for the last {seconds:.0f} s, so a drift would not show"
        for name, rejected in zip(names, self.rejected, strict=False):
            starts, stops = runs(rejected)
            lasting = (stops - starts) * self._frame_s >= 1
            if len(self.rejected) > 1 and lasting.any():
                yield (
                    f"tracker {name!r} disagreed with the others and was ignored for "
                    f"{rejected.sum() * self._frame_s:.1f} s, "
                    f"from {starts[lasting][0] * self._frame_s:.1f} s; "
                    "check that it is in view and has not slipped"
                )
