"""Showing a take as it runs, and alerting on its faults."""

import time
from pathlib import Path

from sixdof_data.core.geometry import spherical
from sixdof_data.takes.take_writer import bytes_a_second
from sixdof_recorder.capture import AudioCapture, TrackerCapture
from sixdof_recorder.console import Console, level_lines
from sixdof_recorder.devices import DeviceError
from sixdof_recorder.monitor import Meter, RigState
from sixdof_recorder.preflight import RESERVE_BYTES, disk_left_s
from sixdof_recorder.running_take import RunningTake
from sixdof_schemas.lab import Lab

_LOG_EVERY_S = 10
_REALERT_S = 5


def watch(
    take: RunningTake, sound: AudioCapture, trackers: TrackerCapture, lab: Lab, folder: Path, console: Console
) -> None:
    """Until the take ends. Raises if a device stops."""
    audio, names = lab.audio, list(lab.rig.loudspeakers)
    meter, rig = Meter(sound), RigState(trackers, lab.rig)
    last_seen_s: dict[str, float] = {}
    told, log_due_s = 0, 0.0
    with console.panel() as show:
        while not take.ended:
            sound.check()
            trackers.check()
            meter.update()
            rig.update()
            now_s, room_s = take.now / audio.sample_rate, disk_left_s(folder, audio)
            if room_s < -0.8 * RESERVE_BYTES / bytes_a_second(audio):
                raise DeviceError(f"The disk of {folder} is full; free some space.")
            for fault in [*meter.faults, *rig.faults()] if 0 <= take.now < take.samples else []:
                if now_s > last_seen_s.get(fault, -_REALERT_S) + _REALERT_S:
                    take.notes.append(f"{fault} at {now_s:.1f} s")
                last_seen_s[fault] = now_s
            for note in take.notes[told:]:
                console.alert(note)
                told += 1
            left_s = max(min(take.samples - take.now, take.samples), 0) / audio.sample_rate
            stage = "Recording" if now_s >= 0 else "Starting"
            status = f"{stage}: {left_s:.0f} s left; disk for {room_s / 3600:.1f} h"
            events = []
            for cue in take.feeds.sounding(take.now, take.now + 1):
                source_m = rig.source_head_m(cue.track)
                where = (
                    ""
                    if source_m is None
                    else ": azimuth {:.0f}, elevation {:.0f}, {:.1f} m".format(*spherical(source_m))
                )
                events.append(f"{cue.class_name} on {names[cue.track]}{where}")
            trackers_now = [f"{role:>14}  {state}" for role, state in rig.by_role.items()]
            show([status, *level_lines(meter.peak_db), *trackers_now, *events])
            if not console.interactive and now_s >= log_due_s:
                console.say(status)
                log_due_s = now_s + _LOG_EVERY_S
            time.sleep(0.15)
