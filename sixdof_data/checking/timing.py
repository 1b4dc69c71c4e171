"""Judging whether the known clips are heard when the log says."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from sixdof_data.acoustics.direct_sound import DirectSound, find_direct_sound
from sixdof_data.acoustics.event_gains import measure_event_gains
from sixdof_data.checking.judgement import Aspect, Judgement
from sixdof_data.checking.wording import timing as wording
from sixdof_data.labels.labelling import LabelledTake
from sixdof_data.takes.folders import RawTake
from sixdof_schemas.findings import Fault, UnverifiedReason

MIN_WINDOWS = 8  # the median of fewer is too easily moved by a reflection
MIN_CLEAR_SHARE = 0.06  # of the windows; unrelated sound makes about 0.01 of them look clear
MAX_LOCATED_WINDOWS = 4000  # bounds the work on a long take, whose every event is still listened for
MAX_LATE_S = 0.025  # half a label frame at 20 frames a second
CONTRADICTING_LATE_S = 0.05  # a whole frame

# Did an event sound?
MIN_GAIN_RATIO = 0.45  # to the take's usual gain: 7 dB under it
MIN_GAIN_RATIO_SMALL_ARRAY = 0.15  # reflections can cancel a tone at all of a few microphones
LARGE_ARRAY_CHANNELS = 8
SOUNDED_CLEAR_SHARE = 0.5  # an event with this share of clear windows sounded, however weakly
MIN_EVENTS_ALL_UNHEARD = 5  # fewer might all be steady tones, which are never clear


# How many windows of direct sound are judged. The upper limit bounds the work on a long take.
_THOROUGH_WINDOWS_A_MINUTE = 500
_QUICK_WINDOWS_A_MINUTE = 300
_MIN_WINDOWS = 400
_MAX_WINDOWS = 4000


@dataclass(frozen=True, slots=True, eq=False)
class Timing:
    judgement: Judgement
    direct: DirectSound | None = None  # the windows in which the direct sound stands out
    late_s: float = 0.0  # by which sounds come after their logged times


def judge_timing(take: RawTake, labelled: LabelledTake, thorough: bool) -> Timing:
    """Listen for the direct sound of every event that names a clip."""
    if not any(event.clip for event in take.events):
        return Timing(Judgement(unverified=UnverifiedReason.NO_CLIPS))
    windows_a_minute = _THOROUGH_WINDOWS_A_MINUTE if thorough else _QUICK_WINDOWS_A_MINUTE
    windows = int(np.clip(take.audio.duration_s / 60 * windows_a_minute, _MIN_WINDOWS, _MAX_WINDOWS))
    every_window = find_direct_sound(take, labelled, windows)
    faults: list[Fault] = []
    if every_window is not None and thorough:
        faults += _unheard_events(take, every_window)
    direct = _clear_windows(every_window)
    if direct is None:
        return Timing(Judgement(faults, unverified=UnverifiedReason.NO_DIRECT_SOUND))

    late_s = float(np.median(direct.late_s))
    if abs(late_s) > MAX_LATE_S:
        faults.append(wording.playback_latency(late_s))
    if abs(late_s) > CONTRADICTING_LATE_S:
        return Timing(Judgement(faults, refuses=True), direct, late_s)
    return Timing(Judgement(faults, verified={Aspect.TIMING: None}), direct, late_s)


def _clear_windows(direct: DirectSound | None) -> DirectSound | None:
    """Those in which the direct sound stands out, thinned evenly; None if chance could explain them."""
    if direct is None:
        return None
    rows = np.flatnonzero(direct.clear)
    if len(rows) < max(MIN_WINDOWS, MIN_CLEAR_SHARE * len(direct)):
        return None
    step = 1 + len(rows) // MAX_LOCATED_WINDOWS
    return direct[rows[::step]]


def _unheard_events(take: RawTake, direct: DirectSound) -> Iterator[Fault]:
    """Events that are much weaker than the take's others, and seldom clear."""
    gains = measure_event_gains(direct)
    if not gains.clear_share.any() and len(gains.event) >= MIN_EVENTS_ALL_UNHEARD:
        yield wording.no_event_heard()
    is_large = take.audio.channels >= LARGE_ARRAY_CHANNELS
    min_ratio = MIN_GAIN_RATIO if is_large else MIN_GAIN_RATIO_SMALL_ARRAY
    unheard = (gains.gain < min_ratio * gains.usual_gain) & (gains.clear_share < SOUNDED_CLEAR_SHARE)
    for number in gains.event[unheard]:
        event = take.events[number]
        class_name = take.session.settings.classes[event.class_index]
        yield wording.unheard_event(event, class_name, take.session.rig.source_names[event.track])
