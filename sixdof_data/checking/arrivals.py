"""Deciding, for each window of a take, whether its clip is heard, and how long after its logged time.

Every window is first tried at its logged time. An event that is not heard there is searched for, and a delay
that is found is tried on the events around it too. Scores are added over an event's windows, and the
chance level of their sum is known.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import bdtr, gammaincc

from sixdof_data.acoustics.delay_search import DelaySearch
from sixdof_data.acoustics.event_gains import relative_gains
from sixdof_data.acoustics.gate import REACH_S, Gated
from sixdof_data.acoustics.listening import Listener
from sixdof_data.checking.timeline import FRAME_S, MIN_SHIFTED_WINDOWS
from sixdof_data.core.arrays import Floats, Ints, Mask, runs

# Unrelated sound passes a score s >= 0 with a chance of at most 0.15 exp(-s). That is the figure for noise
# at one microphone, which tests/test_timing.py measures. More microphones give less.
CHANCE_OF_A_SCORE = 0.15
MAX_COUNTED_SCORE = 8.0  # of one window, since any click matches any other
MAX_CHANCE = 5e-4  # that an event is taken as heard at a delay at which it is not
MIN_SCORE_ALONE = 3.0  # of a window in which the clip is heard: a chance under 0.008
MIN_SCORE_IN_PAIR = 1.0  # of two in a row: under 0.003

# A window that is not heard lacks its clip if its gain is under this share of the usual one. Our choices.
MIN_GAIN_RATIO = 0.45  # 7 dB
MIN_GAIN_RATIO_FEW_PATHS = 0.12  # reflections can all but cancel a tone at each of a few microphones
FEW_PATHS = 2  # up to this many microphones times independent bands
MANY_PATHS = 8
INDEPENDENT_BAND_HZ = 500
MIN_JUDGED_HZ = 300  # a small loudspeaker may not play a clip that lies lower

# When is an event searched for?
BROADBAND_HZ = 500  # a narrower window is seldom heard even when it is there
MIN_UNHEARD_RUN = 16  # of broadband windows, with none heard between them; fewer will do at the take's end
MIN_DOUBTFUL_WINDOWS = 3  # of an event that is otherwise heard, and is followed by others that are
MAX_FAILURES = 3  # a delay is tried on further events until this many in a row are not heard at it
MAX_RIVAL_SHARE = 0.6  # of a window's best score; a clip that matches as well at another delay tells no time


@dataclass(frozen=True, slots=True, eq=False)
class Arrivals:
    """One row a window of the listener."""

    late_s: Floats  # after its logged time; NaN where it is not heard, or is at several delays
    heard: Mask  # at any delay
    faint: Mask  # its event is heard in no window, but the search found it at its logged time


def chance(score: Floats) -> float:
    """How likely unrelated sound is to give windows whose positive scores add up to as much as these.

    The number of positive scores is binomial, and the sum of each such number has a gamma distribution.
    """
    total = score.clip(0, MAX_COUNTED_SCORE).sum()
    if not total:
        return 1.0
    counts = np.arange(len(score) + 1)
    chance_of_count = np.diff(bdtr(counts, len(score), CHANCE_OF_A_SCORE))
    return float(chance_of_count @ gammaincc(counts[1:], total))


def heard_windows(score: Floats) -> Mask:
    """Which of one event's windows hold its clip; none, if chance could explain their scores together."""
    if chance(score) > MAX_CHANCE:
        return np.zeros(len(score), bool)
    likely = np.pad(score > MIN_SCORE_IN_PAIR, 1)
    result: Mask = (score > MIN_SCORE_ALONE) | (likely[1:-1] & (likely[:-2] | likely[2:]))
    return result


def weak_windows(listener: Listener, gated: Gated, heard: Mask) -> Mask:
    """Which windows hold too little of their clip's energy, going by the gains of the `heard` ones."""
    paths = listener.take.audio.channels * np.maximum(gated.bandwidth_hz / INDEPENDENT_BAND_HZ, 1)
    min_ratio = np.interp(paths, [FEW_PATHS, MANY_PATHS], [MIN_GAIN_RATIO_FEW_PATHS, MIN_GAIN_RATIO])
    is_low_tone = (gated.hertz[:, 0] < MIN_JUDGED_HZ) & (gated.bandwidth_hz < BROADBAND_HZ)
    min_ratio[is_low_tone] = MIN_GAIN_RATIO_FEW_PATHS
    result: Mask = ~heard & (relative_gains(gated, listener.windows.track, heard) < min_ratio)
    return result


def find_arrivals(listener: Listener, as_logged: Gated) -> Arrivals:
    """`as_logged` is what the listener hears with no delay."""
    trials = _Trials(listener, as_logged)
    weak = weak_windows(listener, as_logged, trials.heard)
    broadband = (as_logged.bandwidth_hz > BROADBAND_HZ) & np.isfinite(as_logged.gain)
    if not trials.heard.any():  # tones too are worth a search before a take is refused
        broadband = np.isfinite(as_logged.gain)
    doubtful = weak | _in_unheard_runs(listener.windows.logged_s, trials.heard, broadband)

    search = DelaySearch(listener.take.audio)
    onsets_s = np.array([event.onset_s for event in listener.take.events])
    last_heard_s = listener.windows.logged_s.max(where=trials.heard, initial=-np.inf)
    faint = np.zeros(len(weak), bool)
    for number, rows in enumerate(trials.events):
        unexplained = rows[doubtful[rows] & ~trials.heard[rows]]
        is_heard = trials.heard[rows].any()
        is_at_end = (listener.windows.logged_s[unexplained] > last_heard_s).any()
        least = MIN_SHIFTED_WINDOWS if is_at_end else MIN_DOUBTFUL_WINDOWS
        if len(unexplained) < (least if is_heard else 1):
            continue
        # The same sound may be played twice, and its other playing is no sign of a delay.
        others_s = onsets_s - onsets_s[listener.windows.event[rows[0]]]
        ruled_out_s = others_s[np.abs(others_s) > FRAME_S]
        if is_heard:
            ruled_out_s = np.append(ruled_out_s, trials.delays_s[number])
        delay_s = search.best_delay_s(listener.only(unexplained if is_heard else rows), ruled_out_s)
        if trials.attempt(number, delay_s):
            trials.spread(number, delay_s)
        elif abs(delay_s) < FRAME_S and not is_heard:  # by chance, once in 200 searches
            faint[rows] = True
    return Arrivals(trials.late_s(), trials.heard, faint)


def _in_unheard_runs(time_s: Floats, heard: Mask, broadband: Mask) -> Mask:
    """The broadband windows of each long stretch in which nothing is heard."""
    order = np.argsort(time_s)
    doubtful = np.zeros(len(order), bool)
    for first, stop in zip(*runs(~heard[order]), strict=True):
        rows = order[first:stop]
        if broadband[rows].sum() >= MIN_UNHEARD_RUN or stop == len(order):
            doubtful[rows] = broadband[rows]
    return doubtful


class _Trials:
    """For each window, the best delay of those tried so far, and the best score at any other."""

    def __init__(self, listener: Listener, as_logged: Gated) -> None:
        self._listener = listener
        self.events = listener.windows.by_event()
        self.delays_s = [[0.0] for _ in self.events]  # that have been tried on each
        self.heard = np.zeros(len(listener.windows), bool)
        self._late_s = as_logged.delay_s.copy()
        self._score = as_logged.score.copy()
        self._rival_score = np.zeros(len(listener.windows))
        for rows in self.events:
            self.heard[rows] = heard_windows(as_logged.score[rows])

    def attempt(self, number: int, delay_s: float) -> bool:
        """Listen for one event at this delay, unless that was done. Is it newly heard there?"""
        if np.abs(np.subtract(self.delays_s[number], delay_s)).min() < REACH_S / 2:
            return False
        self.delays_s[number].append(delay_s)
        rows = self.events[number]
        gated = self._listener.only(rows).listen(delay_s)
        heard = heard_windows(gated.score)
        self._record(rows[heard], gated.score[heard], delay_s + gated.delay_s[heard])
        return bool(heard.any())

    def spread(self, number: int, delay_s: float) -> None:
        """Try the delay on later events and on earlier ones, for as long as it holds."""
        for others in range(number + 1, len(self.events)), range(number - 1, -1, -1):
            failures = 0
            for other in others:
                failures = 0 if self.attempt(other, delay_s) else failures + 1
                if failures == MAX_FAILURES:
                    break

    def late_s(self) -> Floats:
        is_unique = self._rival_score < MAX_RIVAL_SHARE * self._score
        return np.where(self.heard & is_unique, self._late_s, np.nan)

    def _record(self, rows: Ints, score: Floats, late_s: Floats) -> None:
        is_rival = np.abs(late_s - self._late_s[rows]) > REACH_S
        lesser = np.where(is_rival, np.minimum(score, self._score[rows]), 0)
        self._rival_score[rows] = np.maximum(self._rival_score[rows], lesser)
        is_better = score > self._score[rows]
        self._score[rows[is_better]] = score[is_better]
        self._late_s[rows[is_better]] = late_s[is_better]
        self.heard[rows] = True
