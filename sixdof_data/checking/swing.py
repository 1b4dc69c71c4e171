"""Judging a take without known clips: its sound must swing against the head's turns.

There are two tests. If the rig places its microphones, the labels compete with rival hypotheses to explain
the phases between channels. On any rig, equal labels must come with equal phases. A take is refused only on
positive evidence: a rival that fits, or event sounds that clearly swing in another way than the labels.

Every threshold is our choice, from trials on measured and made-up heads. There, right labels have a fit of
0.4 to 0.8, and explain 0.6 to 0.9 of the swing.
"""

from collections.abc import Iterator

import numpy as np

from sixdof_data.acoustics import event_phases
from sixdof_data.acoustics.event_phases import EventPhases, measure_event_phases, spread_evenly
from sixdof_data.acoustics.swing import Hypotheses, Swing, label_spread_deg, measure_swing
from sixdof_data.acoustics.swing_consistency import jackknife_error
from sixdof_data.checking.judgement import Aspect, Judgement
from sixdof_data.checking.wording import swing as wording
from sixdof_data.core.arrays import Floats
from sixdof_data.labels.labelling import LabelledTake
from sixdof_data.takes.folders import RawTake
from sixdof_schemas.findings import Fault

# Is there anything to hear?
FIRST_WINDOWS = 32
MIN_WINDOWS = 48  # four for each stretch
MAX_WINDOWS = 480  # bounds the work on a long take
MIN_SPREAD_DEG = 15.0  # of a source's labels; with less, the head counts as still
MIN_WEIGHT = 0.01  # the share of the bands that stand over the pauses
MIN_COHERENCE = 0.04  # independent noise has 0
MIN_OVER_PAUSES_DB = 2.0  # events must be so much louder to show that the sound is theirs, and no noise's

# Does a rival win?
MIN_FIT = 0.3  # for a hypothesis to explain the sound
MIN_SHARE_OF_FREE_FIT = 0.75  # the same, against the most that any could reach
MIN_ADVANTAGE = 0.12  # in fit; a rough response may favour a near rival by less
MIN_LAG_ADVANTAGE = 0.04  # the response's errors hardly favour one lag over another
MIN_STANDARD_ERRORS = 3.5  # between the stretches of the take
SEARCH_PENALTY = 0.04  # in fit, for a rival with free parameters, so that a simpler one is named first

# Is the lag gross? Reverberation alone makes the sound trail a little.
MIN_GROSS_LAG_S = 0.1
MIN_GROSS_LAG_DEG = 8.0

# What may be called verified?
MIN_WORST_SHARE = 0.3  # of the usual fit, in the worst sixth of the take
MIN_CHANNEL_SHARE = 0.5  # of the usual fit, in the worst channel, which may be on the wrong side
MAX_VERIFIED_LAG_S = 0.05
MAX_VERIFIED_DEG = 30.0  # a looser bound on the lag is not worth the word

# Do equal labels come with equal sound?
MIN_SWING = 0.25  # a mean squared change of unit phasors; changes in loudness alone cause less
MIN_EXPLAINED = 0.5  # of the swing, by labels that are right
MAX_UNRELATED_EXPLAINED = 0.3  # by labels that are unrelated to the sound, and would average 0
MIN_EXPLAINED_ADVANTAGE = 0.2
MIN_JACKKNIFE_ERRORS = 3.0
MAX_UNRELATED_SHARE_OF_FREE_FIT = 0.5


def judge_swing(take: RawTake, labelled: LabelledTake) -> Judgement:
    """Refuse the take, or verify its timing and its sides, or say nothing. No stretch is ever cut."""
    phases = _listen(take, labelled)
    if phases is None:
        return Judgement()
    swing = measure_swing(take.session.rig, labelled, phases)
    fault = _winning_rival(swing, take.session.rig.source_names) or _consistent_lag(swing)
    if fault is None and _is_unrelated(swing):
        fault = wording.unrelated_turns()
    if fault is not None:
        return Judgement(faults=[fault], refuses=True)
    return Judgement(verified=_verified(swing))


def _listen(take: RawTake, labelled: LabelledTake) -> EventPhases | None:
    """None, after as little work as may be, unless the labels swing and the sound has a direction."""
    audio = take.audio
    if audio.channels < 2 or audio.sample_rate < event_phases.MIN_SAMPLE_RATE:
        return None
    lone = event_phases.lone_labels(labelled)
    apart = int(len(lone) / labelled.fps / event_phases.WINDOW_S)  # how many windows fit without overlap
    labels = spread_evenly(lone, min(apart, MAX_WINDOWS))
    if len(labels) < MIN_WINDOWS or label_spread_deg(take.session.rig, labelled, labels) < MIN_SPREAD_DEG:
        return None
    for windows in FIRST_WINDOWS, MAX_WINDOWS:
        phases = measure_event_phases(audio, labelled, spread_evenly(labels, windows))
        if phases.weight.mean() < MIN_WEIGHT or phases.mean_coherence < MIN_COHERENCE:
            return None
    return phases


def _is_events_sound(swing: Swing) -> bool:
    return swing.over_pauses_db >= MIN_OVER_PAUSES_DB


# With a response: the labels against their rivals


def _beats(one: Floats, other: Floats, advantage: float = MIN_ADVANTAGE) -> bool:
    """Whether one (stretches,) fit is better by `advantage`, and by more than its stretches differ."""
    gain = one - other
    standard_error = np.sqrt(len(gain)) * gain.std(ddof=1)
    return bool(gain.sum() > max(advantage, MIN_STANDARD_ERRORS * standard_error))


def _explains(fit: Floats, hypotheses: Hypotheses) -> bool:
    return bool(fit.sum() > max(MIN_FIT, MIN_SHARE_OF_FREE_FIT * hypotheses.free_fit))


def _winning_rival(swing: Swing, source_names: list[str]) -> Fault | None:
    """The best of those that explain the sound, and surely better than the labels do."""
    if swing.hypotheses is None:
        return None
    labels_fit = swing.hypotheses.lagged[swing.no_lag].sum()
    winners = [
        (float(fit.sum()) - penalty, fault)
        for fit, penalty, fault in _better_rivals(swing, swing.hypotheses, source_names)
        # An inverted channel of a pair negates the labels' fit, and looks somewhat like a mirror image.
        if _explains(fit, swing.hypotheses) and fit.sum() > -labels_fit
    ]
    return max(winners, key=lambda winner: winner[0])[1] if winners else None


def _better_rivals(
    swing: Swing, hypotheses: Hypotheses, source_names: list[str]
) -> Iterator[tuple[Floats, float, Fault]]:
    """The fit of each that beats the labels, its penalty, and the fault that it would mean."""
    is_events_sound = _is_events_sound(swing)
    # Otherwise the sound may be that of a noise somewhere else, which would leave the labels right.
    innocent = hypotheses.lagged[swing.no_lag] if is_events_sound else hypotheses.elsewhere
    mix_ups = [
        (hypotheses.left_for_right, 0.0, wording.mirrored_left_for_right()),
        (hypotheses.front_for_back, 0.0, wording.mirrored_front_for_back()),
        (hypotheses.half_turn, SEARCH_PENALTY, wording.half_turn()),  # to two ears, it is left for right
    ]
    for (one, other), fit in hypotheses.swapped.items():
        mix_ups.append((fit, 0.0, wording.swapped_sources(source_names[one], source_names[other])))
    yield from (mix_up for mix_up in mix_ups if _beats(mix_up[0], innocent))

    if _beats(hypotheses.reversed_turns, hypotheses.elsewhere):
        yield hypotheses.reversed_turns, SEARCH_PENALTY, wording.reversed_turns()
    if is_events_sound and _beats(hypotheses.head_still, hypotheses.elsewhere) and not _is_consistent(swing):
        yield hypotheses.head_still, SEARCH_PENALTY, wording.sound_stands_still()
    # While the head turns one way, a source that is elsewhere looks like a lag.
    lag = int(hypotheses.lagged.sum(axis=1).argmax())
    if _is_gross(swing, lag) and _beats(hypotheses.lagged[lag], hypotheses.elsewhere, MIN_LAG_ADVANTAGE):
        yield hypotheses.lagged[lag], SEARCH_PENALTY, wording.lag(swing.lag_s[lag], swing.moved_deg[lag])


def _is_gross(swing: Swing, lag: int) -> bool:
    return bool(abs(swing.lag_s[lag]) >= MIN_GROSS_LAG_S and swing.moved_deg[lag] >= MIN_GROSS_LAG_DEG)


# Without one: equal labels must come with equal sound


def _explained_error(swing: Swing, lag: int) -> float:
    return jackknife_error(swing.consistency.explained_without_each_stretch(lag))


def _is_consistent(swing: Swing, lag: int | None = None) -> bool:
    """Whether the labels surely explain the swing, as they are or at a lag."""
    lag = swing.no_lag if lag is None else lag
    least = max(MIN_EXPLAINED, MIN_JACKKNIFE_ERRORS * _explained_error(swing, lag))
    return bool(swing.consistency.swing >= MIN_SWING and swing.consistency.explained[lag] >= least)


def _is_more_consistent(swing: Swing, lag: int, other_lag: int) -> bool:
    consistency = swing.consistency
    without_each = consistency.explained_without_each_stretch
    error = jackknife_error(without_each(lag) - without_each(other_lag))
    gain = consistency.explained[lag] - consistency.explained[other_lag]
    return bool(gain > max(MIN_EXPLAINED_ADVANTAGE, MIN_JACKKNIFE_ERRORS * error))


def _most_consistent_lag(swing: Swing) -> int:
    return int(np.nan_to_num(swing.consistency.explained, nan=-np.inf).argmax())


def _consistent_lag(swing: Swing) -> Fault | None:
    """A gross lag that makes consistent the labels which are not so as they stand."""
    lag = _most_consistent_lag(swing)
    if _is_consistent(swing) or _labels_explain(swing) or not _is_gross(swing, lag):
        return None
    if _is_consistent(swing, lag) and _is_more_consistent(swing, lag, swing.no_lag):
        return wording.lag(swing.lag_s[lag], swing.moved_deg[lag])
    return None


def _is_unrelated(swing: Swing) -> bool:
    """Whether the events' own sound clearly swings, and the labels explain about as much as chance."""
    explained = swing.consistency.explained[swing.no_lag]
    if not _is_events_sound(swing) or swing.consistency.swing < MIN_SWING:
        return False
    if np.isnan(explained) or explained > MAX_UNRELATED_EXPLAINED or _labels_explain(swing):
        return False
    if explained + MIN_JACKKNIFE_ERRORS * _explained_error(swing, swing.no_lag) < MIN_EXPLAINED:
        return True
    # That test alone is unsure on a short take. A response that finds directions can settle it.
    hypotheses = swing.hypotheses
    if hypotheses is None or hypotheses.free_fit < MIN_FIT:
        return False
    return bool(hypotheses.elsewhere.sum() < MAX_UNRELATED_SHARE_OF_FREE_FIT * hypotheses.free_fit)


# What is confirmed


def _labels_explain(swing: Swing) -> bool:
    hypotheses = swing.hypotheses
    return hypotheses is not None and _explains(hypotheses.lagged[swing.no_lag], hypotheses)


def _holds_throughout(swing: Swing) -> bool:
    """Whether the labels do about as well in every two stretches on end as in the whole take."""
    if swing.hypotheses is not None and _labels_explain(swing):
        by_stretch = swing.hypotheses.lagged[swing.no_lag]
    else:
        by_stretch = (swing.consistency.chance - swing.consistency.mismatch)[swing.no_lag]
    worst = np.min(by_stretch[1:] + by_stretch[:-1]) / 2
    return bool(worst > MIN_WORST_SHARE * np.median(by_stretch))


def _verified(swing: Swing) -> dict[Aspect, float | None]:
    verified: dict[Aspect, float | None] = {}
    if not _holds_throughout(swing):
        return verified
    timing_deg = _timing_deg(swing)
    if timing_deg is not None and timing_deg <= MAX_VERIFIED_DEG and _is_events_sound(swing):
        verified[Aspect.TIMING] = timing_deg
    if swing.hypotheses is not None and _labels_explain(swing):
        labels_fit = swing.hypotheses.lagged[swing.no_lag]
        by_channel = swing.hypotheses.by_channel
        channels_agree = by_channel.min() > MIN_CHANNEL_SHARE * np.median(by_channel)
        is_followed = (
            labels_fit.sum() > swing.hypotheses.head_still.sum()
        )  # not just on the same side by luck
        if channels_agree and is_followed and _beats(labels_fit, swing.hypotheses.left_for_right):
            verified[Aspect.SIDES] = None
    return verified


def _timing_deg(swing: Swing) -> float | None:
    """How far the labels are moved by the nearest lags, early and late, that the sound rules out.

    None unless the sound fits best with about no lag.
    """
    if swing.hypotheses is not None and _labels_explain(swing):
        lagged = swing.hypotheses.lagged
        best = int(lagged.sum(axis=1).argmax())
        is_ruled_out = np.array([_beats(lagged[best], fit, MIN_LAG_ADVANTAGE) for fit in lagged])
    elif _is_consistent(swing):
        best = _most_consistent_lag(swing)
        is_ruled_out = np.array([_is_more_consistent(swing, best, lag) for lag in range(len(swing.lag_s))])
    else:
        return None
    early = np.flatnonzero(is_ruled_out & (swing.lag_s < 0))
    late = np.flatnonzero(is_ruled_out & (swing.lag_s > 0))
    if abs(swing.lag_s[best]) > MAX_VERIFIED_LAG_S or not len(early) or not len(late):
        return None
    return float(max(swing.moved_deg[early[-1]], swing.moved_deg[late[0]]))
