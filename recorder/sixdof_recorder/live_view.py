"""Showing a take as it runs, alerting on its faults, and taking the operator's keys."""

from pathlib import Path

from sixdof_data.core.geometry import spherical
from sixdof_data.rig.resolved import resolve_rig
from sixdof_recorder.capture import AudioCapture, TrackerCapture
from sixdof_recorder.console import Console, level_lines
from sixdof_recorder.devices import DeviceError
from sixdof_recorder.disk import disk_is_full, disk_left_s
from sixdof_recorder.live_tracking import LiveTracking
from sixdof_recorder.mark_keys import MarkKeys
from sixdof_recorder.monitor import Meter, RigState
from sixdof_recorder.running_take import RunningTake
from sixdof_schemas.lab import Lab
from sixdof_schemas.raw import Session

_REDRAW_EVERY_S = 0.15
_LOG_EVERY_S = 10  # without a terminal
_REALERT_S = 5  # a fault is announced again only after it has been absent for this long


def watch(
    take: RunningTake,
    sound: AudioCapture,
    trackers: TrackerCapture,
    lab: Lab,
    session: Session,
    folder: Path,
    console: Console,
) -> None:
    """Until the take ends. Raises if a device stops or the disk fills."""
    rate = lab.audio.sample_rate
    meter = Meter(sound)
    rig = RigState(trackers, resolve_rig(lab.rig))
    last_seen_s: dict[str, float] = {}  # by fault
    notes_told = 0
    log_due_s = 0.0
    keys = MarkKeys(session)
    with console.panel() as show, console.keyboard() as next_key:
        while not take.ended:
            sound.check()
            trackers.check()
            meter.update()
            rig.update()
            if disk_is_full(folder):
                raise DeviceError(f"The disk of {folder} is full; free some space.")
            now_s = take.now / rate
            if 0 <= take.now < take.samples:
                take.notes.extend(_new_faults([*meter.faults, *rig.faults()], now_s, last_seen_s))
            for note in take.notes[notes_told:]:
                console.alert(note)
                notes_told += 1
            status = _status_line(take, rate, disk_left_s(folder, lab.audio))
            tracker_lines = [f"{role:>14}  {tracker}" for role, tracker in rig.by_role.items()]
            event_lines = _event_lines(take, rig.tracking)
            show([status, *level_lines(meter.peak_db), *tracker_lines, *keys.lines(take.marks), *event_lines])
            if not console.interactive and now_s >= log_due_s:
                console.say(status)
                log_due_s = now_s + _LOG_EVERY_S
            key = next_key(_REDRAW_EVERY_S)
            while key:  # all that wait, so that drawing never makes a mark late
                take.marks = keys.press(key, take.now / rate, take.marks)
                key = next_key(0)


def _new_faults(faults: list[str], now_s: float, last_seen_s: dict[str, float]) -> list[str]:
    """Notes on those that have just begun. Brings `last_seen_s` up to date."""
    notes = []
    for fault in faults:
        if fault not in last_seen_s or now_s > last_seen_s[fault] + _REALERT_S:
            notes.append(f"{fault} at {now_s:.1f} s")
        last_seen_s[fault] = now_s
    return notes


def _status_line(take: RunningTake, sample_rate: int, disk_s: float) -> str:
    recorded = min(max(take.now, 0), take.samples)
    stage = "Recording" if take.now >= 0 else "Starting"
    return f"{stage}: {(take.samples - recorded) / sample_rate:.0f} s left; disk for {disk_s / 3600:.1f} h"


def _event_lines(take: RunningTake, tracking: LiveTracking) -> list[str]:
    """What is sounding, and where it is from the head."""
    names = tracking.rig.source_names
    cues = take.playing.feeds.sounding(take.now, take.now + 1) if take.playing else []
    played = [f"{cue.class_name} on {names[cue.track]}{_direction(tracking, cue.track)}" for cue in cues]
    marked = [
        f"Marking {event.class_name} from {event.source} since {event.onset_s:.1f} s"
        + _direction(tracking, names.index(event.source))
        for event in take.marks.open
    ]
    return played + marked


def _direction(tracking: LiveTracking, track: int) -> str:
    """The end of an event's line; empty while the source's place is unknown."""
    source_head_m = tracking.source_head_m(track)
    if source_head_m is None:
        return ""
    azimuth_deg, elevation_deg, distance_m = spherical(source_head_m)
    return f": azimuth {azimuth_deg:.0f}, elevation {elevation_deg:.0f}, {distance_m:.1f} m"
