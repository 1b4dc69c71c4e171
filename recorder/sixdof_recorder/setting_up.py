"""Listing and metering the devices, and finding out which tracker is which."""

import time
from pathlib import Path
from typing import Any

import numpy as np
import tomlkit

from sixdof_data.core.atomic import write_text
from sixdof_data.core.text import read_text
from sixdof_data.core.toml_files import read_toml
from sixdof_recorder.capture import AudioCapture, TrackerCapture, wait_for
from sixdof_recorder.console import Console, level_lines
from sixdof_recorder.devices import UNIVERSE, AudioDevice, DeviceError, TrackerDevice
from sixdof_recorder.monitor import Meter, roles, tracker_states
from sixdof_recorder.portaudio import list_sound_devices
from sixdof_schemas.lab import Lab

_MOVED_M = 0.1
_PATIENCE_S = 60


def _movement_m(trackers: TrackerCapture) -> dict[str, float]:
    readings = trackers.recent(1)
    readings = readings[readings["valid"]]
    return {
        serial.decode(): float(
            np.linalg.norm(np.ptp(readings["pose"][readings["tracker"] == serial, :3], axis=0))
        )
        for serial in np.unique(readings["tracker"])
    }


def _find_mover(trackers: TrackerCapture, taken: set[str], role: str) -> str:
    due_s = time.monotonic() + _PATIENCE_S
    while time.monotonic() < due_s:
        trackers.check()
        ranked = sorted(_movement_m(trackers).items(), key=lambda item: -item[1])
        (serial, most_m), (_, next_m) = [*ranked, ("", 0.0), ("", 0.0)][:2]
        if serial not in taken and most_m > max(_MOVED_M, 2 * next_m):
            return serial
        time.sleep(0.1)
    raise DeviceError(
        f"No single tracker moved for {role}; check that it is on and in view, and run this again."
    )


def assign_roles(trackers: TrackerCapture, path: Path, console: Console) -> dict[str, str]:
    """Have each tracker moved in turn, and write the serials into the rig file. Gives them by role."""
    rig = read_toml(Lab, path).rig
    wait_for(lambda: True, trackers)
    found: dict[str, str] = {}  # by the serial that the file has now
    for old, role in roles(rig).items():
        console.say(f"Put the last tracker down, then wave the one for: {role}")
        found[old] = _find_mover(trackers, set(found.values()), role)
        console.say(f"  {role} is {found[old]}")

    def rename(table: Any) -> None:
        for key, value in table.items():
            if isinstance(value, dict):
                rename(value)
            elif key.lower() in ("top", "left", "right", "tracker") and str(value).strip() in found:
                table[key] = found[str(value).strip()]

    document = tomlkit.parse(read_text(path))  # keeps the comments
    rename(document)
    write_text(path, tomlkit.dumps(document))
    return {role: found[old] for old, role in roles(rig).items()}


def sound_device_lines() -> list[str]:
    return list(map(str, list_sound_devices()))


def tracker_lines(device: TrackerDevice, lab: Lab | None) -> list[str]:
    role_of = {serial.casefold(): f" ({role})" for serial, role in roles(lab.rig).items()} if lab else {}
    with TrackerCapture(device) as trackers:
        wait_for(lambda: True, trackers)
        time.sleep(0.3)
        states = tracker_states(trackers.recent(0.3))
    return [f"{state}{role_of.get(serial, '')}" for serial, state in states.items() if serial != UNIVERSE]


def meter_lines(device: AudioDevice, lab: Lab | None, seconds: float, console: Console) -> list[str]:
    """Show the levels live, and give each channel's highest."""
    if lab is None:
        return ["no rig file yet; write one with `sixdof init`"]
    with AudioCapture(device, lab.audio, lab.playback.cap_db) as sound, console.panel() as show:
        wait_for(lambda: True, sound)
        meter, highest_db, due_s = (
            Meter(sound),
            np.full(len(lab.audio.inputs), -120.0),
            time.monotonic() + seconds,
        )
        while sound.check() and time.monotonic() < due_s:
            time.sleep(0.1)
            meter.update()
            show(level_lines(meter.peak_db))
            highest_db = np.maximum(highest_db, meter.peak_db)
    return level_lines(highest_db)
