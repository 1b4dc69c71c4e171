"""The sentences for clips that are not heard when the log says."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sixdof_schemas.findings import Fault, FaultKind

if TYPE_CHECKING:  # checking a dataset needs none of these, and they are slow to import
    from sixdof_data.takes.playback import Event

_CALIBRATE = "run `sixdof calibrate` on the session"


def playback_latency(late_s: float) -> Fault:
    cause = f"sounds come {late_s * 1000:+.0f} ms from their logged times"
    return Fault(kind=FaultKind.PLAYBACK_LATENCY, cause=cause, remedy=_CALIBRATE)


def no_event_heard() -> Fault:
    cause = "no clip is heard at its logged time"
    remedy = "check the loudspeakers and playback.csv, and repeat the take"
    return Fault(kind=FaultKind.UNHEARD_EVENT, cause=cause, remedy=remedy)


def unheard_event(event: Event, class_name: str, source_name: str) -> Fault:
    place = f"at {event.onset_s:.2f} s (playback.csv, line {event.line})"
    cause = f"{class_name} on {source_name} {place} never sounded"
    remedy = "check that loudspeaker, then repeat the take, or delete the row and lower `events` in take.toml"
    return Fault(kind=FaultKind.UNHEARD_EVENT, cause=cause, remedy=remedy)
