"""From what each window holds to the stretches of a take that its sound contradicts."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from sixdof_data.acoustics.windows import WINDOW_S, Windows
from sixdof_data.core.arrays import Floats, Ints, Mask, runs

FRAME_S = 0.05  # a label frame at 20 frames a second

# Our choices.
MIN_STEP_S = 0.012  # a smaller change of delay may be a reflection, or a loudspeaker that is misplaced
STEP_TO_SCATTER = 4  # a step must be this many times the median change from one event to the next
OPENING_EVENTS = 3  # if so many agree at a take's start, theirs is its latency
MAX_STRAY_SHARE = 0.2  # of a late take's events, which may seem to be in time since their clips repeat
IN_STEP_WEIGHT = 3  # a window in step outweighs this many before it that are not, since lost audio stays lost
MIN_SHIFTED_WINDOWS = 2
MIN_MISSING_WINDOWS = 3  # in a stretch, of which they must also be...
MIN_MISSING_SHARE = 0.3  # ...this share. Other sound hides the lack in the rest.
MIN_MISSING_SHARE_OF_WHOLE = 0.08


@dataclass(frozen=True, slots=True, eq=False)
class Timeline:
    """One row a window. Its time is the one at which the labels put it."""

    windows: Windows
    in_step: Mask  # heard at the take's own latency
    shift_s: Floats  # from that latency, where it is heard at another delay; NaN elsewhere
    missing: Mask  # not heard at that latency, and its energy is not there
    measured: Mask  # its gain is known, as it is not past the audio's end

    def last_in_step_s(self) -> float:
        """When the last window in step ends, or 0 if there is none."""
        return float(np.max(self.windows.logged_s + WINDOW_S / 2, where=self.in_step, initial=0))

    def lasting_shift(self) -> tuple[float, float] | None:
        """When the sound was last in step, and how far it is out from then on; None if it ends in step.

        This is the change point of a cumulative sum. Lost audio makes sounds early, and puts the trackers
        out of step too, so any step that way counts. Sounds that are late by under a frame do no harm.
        """
        order = np.argsort(self.windows.logged_s)
        shift_s = self.shift_s[order]
        is_shifted = (shift_s < 0) | (shift_s > FRAME_S)
        total = np.cumsum(np.append(0, IN_STEP_WEIGHT * self.in_step[order] - is_shifted))
        change = int(total.argmax())
        if total[change] - total[-1] < MIN_SHIFTED_WINDOWS:
            return None
        last_s = self.windows.logged_s[order[change - 1]] if change else 0.0
        return float(last_s), float(np.median(shift_s[change:][is_shifted[change:]]))

    def mistimed_events(self) -> Iterator[tuple[int, float]]:
        """Each event that is heard over a frame from where it is missing, and its shift."""
        for rows in self.windows.by_event():
            far = rows[np.abs(self.shift_s[rows]) > FRAME_S]
            is_mostly_far = len(far) > self.in_step[rows].sum()
            if len(far) >= MIN_SHIFTED_WINDOWS and (is_mostly_far or self.missing[far].any()):
                yield int(self.windows.event[rows[0]]), float(np.median(self.shift_s[far]))

    def unheard_stretches(self) -> Iterator[tuple[float, float]]:
        """From one window in step to the next, where several events are missing, or all the take's rest."""
        for rows, start_s, end_s in self._gaps(np.argsort(self.windows.logged_s), is_take=True):
            events, missing = np.unique(self.windows.event[rows[self.missing[rows]]], return_counts=True)
            begun = self.windows.event[self.in_step]
            breaks_off = np.isinf(end_s) and np.isin(events, begun).any()
            if np.count_nonzero(missing > 1) > 1 or breaks_off:
                yield start_s, end_s

    def unheard_parts(self) -> Iterator[tuple[int, float, float]]:
        """Each event that is missing, and from when until when. Infinite times mean its own ends."""
        for own in self.windows.by_event():
            for _, start_s, end_s in self._gaps(own, is_take=False):
                yield int(self.windows.event[own[0]]), start_s, end_s

    def _gaps(self, order: Ints, is_take: bool) -> Iterator[tuple[Ints, float, float]]:
        """The runs of these windows, given in order of time, that lack sound and lie between two in step."""
        bounds_s = np.concatenate([[-np.inf], self.windows.logged_s[order], [np.inf]])
        for first, stop in zip(*runs(~self.in_step[order]), strict=True):
            rows = order[first:stop]
            missing = self.missing[rows[self.measured[rows]]]
            if missing.any() and _lacks_sound(
                missing, is_whole=len(rows) == len(order) or (is_take and stop == len(order))
            ):
                yield rows, float(bounds_s[first]) + WINDOW_S / 2, float(bounds_s[stop + 1]) - WINDOW_S / 2


def _lacks_sound(missing: Mask, is_whole: bool) -> bool:
    """Are enough of a run's windows missing? A whole event needs fewer, as does the whole rest of a take."""
    many = missing.sum() >= MIN_MISSING_WINDOWS
    share = missing.mean()
    if is_whole:
        return bool(share >= (MIN_MISSING_SHARE_OF_WHOLE if many else MIN_MISSING_SHARE))
    return bool(many and share >= MIN_MISSING_SHARE)


def find_latency_s(windows: Windows, late_s: Floats) -> tuple[float, float]:
    """The take's own playback latency, and how far from it a window is still in step.

    `late_s` is NaN in the windows that tell no time, which must not be all. A fault spoils what comes after
    it, so the opening events count before the majority.
    """
    timed = [late_s[rows][np.isfinite(late_s[rows])] for rows in windows.by_event()]
    event_s = np.array([np.quantile(own[:OPENING_EVENTS], 0.5, method="lower") for own in timed if len(own)])
    changes_s = np.abs(np.diff(event_s))
    changes_s = changes_s[changes_s < FRAME_S]
    scatter_s = np.quantile(changes_s, 0.5, method="lower") if len(changes_s) else 0.0
    tolerance_s = float(np.clip(STEP_TO_SCATTER * scatter_s, MIN_STEP_S, FRAME_S))

    opening_s = event_s[:OPENING_EVENTS]
    opening_agrees = len(opening_s) == OPENING_EVENTS and np.ptp(opening_s) < tolerance_s
    in_frame = np.abs(event_s) <= FRAME_S
    if opening_agrees and (in_frame[0] or in_frame.mean() < MAX_STRAY_SHARE):
        rough_s = np.median(opening_s)
    elif in_frame.any():
        earliest_s = event_s[in_frame][:OPENING_EVENTS]
        rough_s = earliest_s[np.abs(earliest_s).argmin()]
    else:
        rough_s = np.quantile(event_s, 0.5, method="lower")
    return float(np.median(late_s[np.abs(late_s - rough_s) <= tolerance_s])), tolerance_s
