"""The sentences for clips that are not heard when the log says."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sixdof_schemas.findings import Fault, FaultKind

if TYPE_CHECKING:  # checking a dataset needs none of these, and they are slow to import
    from sixdof_data.takes.playback import Event

_AVOID_LOSS = "give the sound card a larger buffer, close other programs, and repeat the take"
_CHECK_PLAYBACK = "check the loudspeakers, the cables and playback.csv, and repeat the take"


def playback_latency(late_s: float) -> Fault:
    cause = f"sounds come {late_s * 1000:+.0f} ms from their logged times"
    change = f"add {late_s:.3f} s to" if late_s > 0 else f"subtract {-late_s:.3f} s from"
    remedy = (
        f"{change} every onset_s and offset_s in this take's playback.csv, "
        "or run `sixdof calibrate` on the session if all its takes are off by as much"
    )
    return Fault(kind=FaultKind.PLAYBACK_LATENCY, cause=cause, remedy=remedy)


def no_event_heard() -> Fault:
    cause = "no clip is heard at its logged time"
    remedy = "check that audio.wav and playback.csv are of the same take, and that the loudspeakers play"
    return Fault(kind=FaultKind.UNHEARD_EVENT, cause=cause, remedy=remedy)


def event_name(event: Event, class_name: str, source_name: str) -> str:
    return f"{class_name} on {source_name} at {event.onset_s:.2f} s (playback.csv, line {event.line})"


def unheard_event(name: str) -> Fault:
    remedy = "check that loudspeaker, then repeat the take, or delete the row and lower `events` in take.toml"
    return Fault(kind=FaultKind.UNHEARD_EVENT, cause=f"{name} never sounded", remedy=remedy)


def partly_unheard_event(name: str, start_s: float, end_s: float) -> Fault:
    cause = f"{name} is not heard from {start_s:.1f} to {end_s:.1f} s"
    return Fault(kind=FaultKind.UNHEARD_EVENT, cause=cause, remedy=_CHECK_PLAYBACK)


def unheard_stretch(start_s: float, end_s: float) -> Fault:
    cause = f"the logged clips are not heard from {start_s:.1f} to {end_s:.1f} s"
    return Fault(kind=FaultKind.UNHEARD_EVENT, cause=cause, remedy=_CHECK_PLAYBACK)


def falls_silent(start_s: float, end_s: float) -> Fault:
    cause = f"every channel is silent from {start_s:.1f} to {end_s:.1f} s, without even the room's noise"
    remedy = "check the microphones' power and cables, and repeat the take"
    return Fault(kind=FaultKind.UNHEARD_EVENT, cause=cause, remedy=remedy)


def shift(shift_s: float) -> str:
    return f"{abs(shift_s) * 1000:.0f} ms {'late' if shift_s > 0 else 'early'}"


def lasting_shift(start_s: float, shift_s: float) -> Fault:
    likely_cause = "playback stalled" if shift_s > 0 else "audio was lost"
    cause = (
        f"after {start_s:.1f} s the clips come {shift(shift_s)}, so {likely_cause} with no trace in the logs"
    )
    return Fault(kind=FaultKind.MISTIMED_EVENTS, cause=cause, remedy=_AVOID_LOSS)


def lost_in_tail(start_s: float, lost_s: float) -> Fault:
    cause = (
        f"the audio is {lost_s * 1000:.0f} ms shorter than clock.csv counts, "
        f"and no clip after {start_s:.1f} s shows where that was lost"
    )
    return Fault(kind=FaultKind.LOST_AUDIO, cause=cause, remedy=_AVOID_LOSS)


def mistimed_event(name: str, shift_s: float) -> Fault:
    remedy = "correct that row's times, or repeat the take"
    return Fault(kind=FaultKind.MISTIMED_EVENTS, cause=f"{name} comes {shift(shift_s)}", remedy=remedy)
