"""Judging whether the known clips are heard when the log says, and cutting where they are not."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from sixdof_data.acoustics.background import silent_spans_s
from sixdof_data.acoustics.deafness import deaf_channels
from sixdof_data.acoustics.direct_sound import DirectSound
from sixdof_data.acoustics.gate import REACH_S, Gated
from sixdof_data.acoustics.listening import Listener
from sixdof_data.checking.arrivals import (
    MAX_CHANCE,
    MIN_SCORE_ALONE,
    Arrivals,
    chance,
    find_arrivals,
    weak_windows,
)
from sixdof_data.checking.judgement import Aspect, Judgement
from sixdof_data.checking.timeline import FRAME_S, Timeline, find_latency_s
from sixdof_data.checking.wording import timing as wording
from sixdof_data.checking.wording.channels import deaf_channels as deaf_fault
from sixdof_data.core.arrays import Floats, Mask
from sixdof_data.labels.activity import read_activity
from sixdof_data.labels.labelling import LabelledTake
from sixdof_data.takes.cuts import Cut
from sixdof_data.takes.folders import RawTake
from sixdof_data.takes.playback import Event
from sixdof_schemas.cuts import CutCause
from sixdof_schemas.findings import Fault, UnverifiedReason

MAX_LATE_S = FRAME_S / 2  # a larger latency is named, and one over a whole frame keeps the take out

# Should the clips have been heard? Our choices.
MIN_IDEAL_SCORE = 20  # of a window that can be told from other sound: about half of what white noise scores
MIN_TELLING_WINDOWS = 16  # fewer might all be drowned
MIN_SURE_EVENTS = 3  # heard at their logged times; so many show that the audio is this take's
MIN_HEARD_SHARE = 0.25  # of the events with such windows; another take's audio may match a few by chance

# The end of a take, after its last window in step. Our choices.
MAX_UNTIMED_S = 0.5  # so short a tail is kept on trust
MIN_CLOCK_READINGS = 20  # fewer may be typed, and then need not lie inside the audio

# The direct sound that is handed on.
MIN_WINDOWS = 8  # the median of fewer is too easily moved by a reflection
MIN_CLEAR_SHARE = 0.06  # of the windows; unrelated sound makes about 0.01 of them look clear
MAX_LOCATED_WINDOWS = 4000  # bounds the work on a long take, whose every event is still listened for

_EDGE_S = 0.2  # how closely the ends of a silence are placed
_THOROUGH_WINDOWS_A_MINUTE = 500
_QUICK_WINDOWS_A_MINUTE = 300
_MIN_THOROUGH_WINDOWS = 400
_MIN_CHANNEL_WINDOWS = 8000  # windows times channels: few microphones need more windows, and cost less each
_FEW_CHANNELS = 8
_MIN_QUICK_WINDOWS = 150

_Finding = tuple[Fault, list[Cut]]


@dataclass(frozen=True, slots=True, eq=False)
class Timing:
    judgement: Judgement
    direct: DirectSound | None = None  # the windows in which the direct sound stands out
    late_s: float = 0.0  # by which sounds come after their logged times


def judge_timing(take: RawTake, labelled: LabelledTake, thorough: bool) -> Timing:
    """Listen for the direct sound of every event that names a clip."""
    if not any(event.clip for event in take.events):
        return Timing(Judgement(unverified=UnverifiedReason.NO_CLIPS))
    if not labelled.kept.any():
        return Timing(Judgement(unverified=UnverifiedReason.NO_DIRECT_SOUND))
    minutes = take.audio.duration_s / 60
    if thorough:
        least = max(_MIN_THOROUGH_WINDOWS, _MIN_CHANNEL_WINDOWS // max(take.audio.channels, _FEW_CHANNELS))
        windows = max(round(minutes * _THOROUGH_WINDOWS_A_MINUTE), least)
    else:
        windows = max(round(minutes * _QUICK_WINDOWS_A_MINUTE), _MIN_QUICK_WINDOWS)
    timing = _judge(Listener.of(take, labelled, windows))
    if timing.judgement.cuts and not thorough:  # more windows place a fault better, or clear the take
        return judge_timing(take, labelled, thorough=True)
    return timing


def _judge(listener: Listener) -> Timing:
    if not len(listener.windows):
        return Timing(Judgement(unverified=UnverifiedReason.NO_DIRECT_SOUND))
    gated = listener.listen(0.0)
    deaf = deaf_channels(listener.take.audio, gated, gated.score > MIN_SCORE_ALONE)
    is_placed = listener.take.session.rig.microphones_head_m is not None  # else they may share no gate
    if not (is_placed and deaf.any()):
        return _judge_arrivals(listener, gated)

    listener = listener.ignoring(deaf)
    timing = _judge_arrivals(listener, listener.listen(0.0))
    faults = [*timing.judgement.faults, deaf_fault(np.flatnonzero(deaf).tolist())]
    return replace(timing, judgement=replace(timing.judgement, faults=faults))


def _judge_arrivals(listener: Listener, gated: Gated) -> Timing:
    """`gated` is what the listener hears with no delay."""
    arrivals = find_arrivals(listener, gated)
    if np.isnan(arrivals.late_s).all():
        return _without_timed_clips(listener, gated, arrivals)

    late_s, tolerance_s = find_latency_s(listener.windows, arrivals.late_s)
    shift_s = arrivals.late_s - late_s
    in_step = np.abs(shift_s) <= tolerance_s
    sure_events = np.unique(listener.windows.event[in_step | arrivals.faint])
    is_sure = abs(late_s) <= FRAME_S and len(sure_events) >= MIN_SURE_EVENTS
    if not is_sure and _is_mostly_unheard(listener, gated, in_step | _at_commonest(shift_s, tolerance_s)):
        return _nothing_heard()
    listened_s = late_s if abs(late_s) > REACH_S / 2 else 0.0
    if listened_s:
        gated = listener.listen(listened_s)
    if abs(late_s) > FRAME_S:  # the first search began in the wrong place, and may have mistaken a repeat
        arrivals = find_arrivals(listener.delayed(late_s), gated)
        shift_s = arrivals.late_s
        arrivals = replace(arrivals, late_s=late_s + shift_s)
        in_step = np.abs(shift_s) <= tolerance_s
    direct = _clear_windows(listener.direct_sound(gated, listened_s))
    faults = [wording.playback_latency(late_s)] if abs(late_s) > MAX_LATE_S else []

    is_aimed_at = in_step & (np.abs(arrivals.late_s - listened_s) <= REACH_S)
    missing = weak_windows(listener, gated, is_aimed_at) & ~in_step & ~arrivals.faint
    missing &= ~(arrivals.heard & np.isnan(arrivals.late_s))  # heard at several delays, so perhaps in step
    timeline = Timeline(
        listener.windows, in_step, np.where(in_step, np.nan, shift_s), missing, np.isfinite(gated.gain)
    )
    cuts: list[Cut] = []
    for fault, own_cuts in _contradictions(listener.take, timeline, late_s):
        if not _is_explained(own_cuts[0], cuts):
            faults.append(fault)
        cuts += own_cuts
    if tail := _untimed_tail(timeline, cuts, listener.take.audio.duration_s):
        if any(cut.end_s > tail.start_s for cut in cuts):  # that fault may last, and nothing shows its end
            cuts.append(tail)
        elif (lost_s := _shortfall_s(listener.take)) > FRAME_S:
            faults.append(wording.lost_in_tail(tail.start_s, lost_s))
            cuts.append(tail)

    refuses = abs(late_s) > FRAME_S
    judgement = Judgement(
        faults,
        cuts,
        refuses=refuses,
        verified={} if refuses else {Aspect.TIMING: None},
        unverified=UnverifiedReason.NO_DIRECT_SOUND if direct is None else None,
    )
    return Timing(judgement, direct, late_s)


def _without_timed_clips(listener: Listener, gated: Gated, arrivals: Arrivals) -> Timing:
    """No window tells the time. That contradicts the log, unless the clips are tones or are faintly there."""
    is_faintly_there = (
        chance(gated.score) < MAX_CHANCE or len(np.unique(listener.windows.event[arrivals.faint])) > 1
    )
    if not is_faintly_there and _is_mostly_unheard(listener, gated, arrivals.heard | arrivals.faint):
        return _nothing_heard()
    direct = _clear_windows(listener.direct_sound(gated, 0.0))
    findings = list(_silences(listener.take, 0.0))
    judgement = Judgement(
        faults=[fault for fault, _ in findings],
        cuts=[cut for _, cuts in findings for cut in cuts],
        unverified=UnverifiedReason.NO_DIRECT_SOUND if direct is None else None,
    )
    return Timing(judgement, direct)


def _at_commonest(shift_s: Floats, tolerance_s: float) -> Mask:
    """The windows at the shift that most have, give or take the tolerance. NaN is no shift."""
    known_s = np.sort(shift_s[np.isfinite(shift_s)])
    near = np.searchsorted(known_s, known_s + tolerance_s) - np.searchsorted(known_s, known_s - tolerance_s)
    result: Mask = np.abs(shift_s - known_s[near.argmax()]) <= tolerance_s
    return result


def _nothing_heard() -> Timing:
    faults = [wording.no_event_heard()]
    return Timing(Judgement(faults, refuses=True, unverified=UnverifiedReason.NO_DIRECT_SOUND))


def _is_mostly_unheard(listener: Listener, gated: Gated, heard: Mask) -> bool:
    """Few of the events that could be told from other sound are heard. In digital silence, any could."""
    is_telling = (listener.ideal_score() > MIN_IDEAL_SCORE) | (gated.gain == 0)
    is_telling &= np.isfinite(gated.gain)
    if is_telling.sum() < MIN_TELLING_WINDOWS:
        return False
    event = listener.windows.event
    return bool(np.isin(np.unique(event[is_telling]), event[heard]).mean() < MIN_HEARD_SHARE)


def _contradictions(take: RawTake, timeline: Timeline, late_s: float) -> Iterator[_Finding]:
    """Each fault with its cuts, the widest causes first."""
    duration_s = take.audio.duration_s
    in_step_until_s = np.inf
    if lasting := timeline.lasting_shift():
        in_step_until_s, shift_s = lasting
        cut = Cut(in_step_until_s, duration_s, CutCause.SOUND_MISTIMED, detail=wording.shift(shift_s))
        yield wording.lasting_shift(in_step_until_s, shift_s), [cut]
    yield from _silences(take, late_s)
    for number, shift_s in timeline.mistimed_events():
        event = take.events[number]
        start_s, end_s = _logged_span_s(take, event)
        if end_s > in_step_until_s:
            continue
        cuts = [
            Cut(start_s + by_s, end_s + by_s, CutCause.SOUND_MISTIMED, detail=wording.shift(shift_s))
            for by_s in (0, shift_s)  # where it is labelled, and where it sounds
        ]
        yield wording.mistimed_event(_describe(take, event), shift_s), cuts
    for start_s, end_s in timeline.unheard_stretches():
        cut = Cut(max(start_s, 0), min(end_s, duration_s), CutCause.SOUND_UNHEARD)
        yield wording.unheard_stretch(cut.start_s, cut.end_s), [cut]
    for number, start_s, end_s in timeline.unheard_parts():
        event = take.events[number]
        onset_s, offset_s = _logged_span_s(take, event)
        cut = Cut(max(start_s, onset_s), min(end_s, offset_s), CutCause.SOUND_UNHEARD)
        if np.isinf(start_s) and np.isinf(end_s):
            yield wording.unheard_event(_describe(take, event)), [cut]
        else:
            yield wording.partly_unheard_event(_describe(take, event), cut.start_s, cut.end_s), [cut]


def _untimed_tail(timeline: Timeline, cuts: Sequence[Cut], duration_s: float) -> Cut | None:
    """All after the last window in step, if it has events that tell no time and are not cut already."""
    last_s = timeline.last_in_step_s()
    logged_s = timeline.windows.logged_s
    is_untimed = (logged_s > last_s + MAX_UNTIMED_S) & (logged_s < duration_s)
    for cut in cuts:
        is_untimed &= (logged_s < cut.start_s) | (logged_s > cut.end_s)
    return Cut(last_s, duration_s, CutCause.SOUND_UNHEARD) if is_untimed.any() else None


def _shortfall_s(take: RawTake) -> float:
    """How much less audio a finished take holds than was planned, or else than its clock.csv counts."""
    readings_s = take.clock.audio_s[1:-1]  # the outer knots are no readings
    if not take.settings.complete or len(readings_s) < MIN_CLOCK_READINGS:
        return 0.0
    if take.settings.planned_s is not None:  # our recorder logs its clock past the end of the take
        return take.settings.planned_s - take.audio.duration_s
    return float(readings_s[-1] - take.audio.duration_s)


def _silences(take: RawTake, late_s: float) -> Iterator[_Finding]:
    for start_s, end_s in silent_spans_s(take, late_s).tolist():
        if not _is_excluded(take, start_s, end_s):
            yield wording.falls_silent(start_s, end_s), [Cut(start_s, end_s, CutCause.SOUND_UNHEARD)]


def _is_excluded(take: RawTake, start_s: float, end_s: float) -> bool:
    """Whether take.toml cuts this stretch already, as when the user muted it."""
    return any(cut.start_s - _EDGE_S <= start_s and end_s <= cut.end_s + _EDGE_S for cut in take.excluded)


def _is_explained(cut: Cut, earlier: Sequence[Cut]) -> bool:
    """Its middle lies in a stretch that an earlier fault has cut."""
    middle_s = (cut.start_s + cut.end_s) / 2
    return any(one.start_s <= middle_s <= one.end_s for one in earlier)


def _logged_span_s(take: RawTake, event: Event) -> tuple[float, float]:
    """From the first of the event's labels to the last."""
    audible_s = read_activity(take.session.folder / str(event.clip)).audible_s
    span_s = np.minimum(event.onset_s + audible_s[[0, -1], [0, 1]], event.offset_s)
    start_s, end_s = np.clip(span_s + take.session.rig.playback_latency_s, 0, take.audio.duration_s)
    return float(start_s), float(end_s)


def _describe(take: RawTake, event: Event) -> str:
    class_name = take.session.settings.classes[event.class_index]
    return wording.event_name(event, class_name, take.session.rig.source_names[event.track])


def _clear_windows(direct: DirectSound) -> DirectSound | None:
    """Those in which the direct sound stands out, thinned evenly; None if chance could explain them."""
    rows = np.flatnonzero(direct.clear)
    if len(rows) < max(MIN_WINDOWS, MIN_CLEAR_SHARE * len(direct)):
        return None
    step = 1 + len(rows) // MAX_LOCATED_WINDOWS
    return direct[rows[::step]]
