"""Listing and metering the devices, and finding out which tracker is which."""

import time
from pathlib import Path
from typing import Any

import numpy as np
import tomlkit

from sixdof_data.core.atomic import write_text
from sixdof_data.core.text import read_text
from sixdof_data.core.toml_files import read_toml
from sixdof_data.rig.resolved import resolve_rig
from sixdof_recorder.capture import AudioCapture, TrackerCapture, wait_until_started
from sixdof_recorder.console import Console, level_lines
from sixdof_recorder.devices import AudioDevice, DeviceError, TrackerDevice
from sixdof_recorder.monitor import FLOOR_DB, Meter, roles
from sixdof_recorder.polled import Tracker
from sixdof_recorder.portaudio import list_sound_devices
from sixdof_schemas.lab import Lab

# All of these are our choices.
_WAVE_S = 1  # a wave is looked for in this much of the past
_MIN_WAVE_M = 0.1  # more than a nudge
_MIN_WAVE_RATIO = 2  # over any other tracker's movement, which may be on the same band
_PATIENCE_S = 60
_LOOK_EVERY_S = 0.1
_LISTING_S = 0.3  # for every tracker to report


def _waved_tracker(trackers: TrackerCapture) -> str | None:
    """The serial of the one that moves far more than the rest, by the diagonal of the box around its path."""
    movement_m = {
        tracker.serial: float(np.linalg.norm(np.ptp(tracker.readings.pose[:, :3], axis=0)))
        for tracker in trackers.recent(_WAVE_S).values()
        if len(tracker.readings)
    }
    if not movement_m:
        return None
    serial = max(movement_m, key=lambda serial: movement_m[serial])
    most_m = movement_m.pop(serial)
    next_m = max(movement_m.values(), default=0.0)
    return serial if most_m > max(_MIN_WAVE_M, _MIN_WAVE_RATIO * next_m) else None


def _wait_for_wave(trackers: TrackerCapture, taken: set[str], role: str) -> str:
    due_s = time.monotonic() + _PATIENCE_S
    while time.monotonic() < due_s:
        trackers.check()
        serial = _waved_tracker(trackers)
        if serial and serial not in taken:
            return serial
        time.sleep(_LOOK_EVERY_S)
    raise DeviceError(
        f"No single tracker moved for {role}; check that it is on and in view, and run this again."
    )


def assign_roles(trackers: TrackerCapture, path: Path, console: Console) -> dict[str, str]:
    """Have each tracker moved in turn, and write the serials into the rig file. Gives them by role."""
    rig = resolve_rig(read_toml(Lab, path).rig)
    wait_until_started(trackers)
    found: dict[str, str] = {}  # by the serial that the file has now
    for old, role in roles(rig).items():
        console.say(f"Put the last tracker down, then wave the one for: {role}")
        found[old] = _wait_for_wave(trackers, set(found.values()), role)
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
    """Each tracker that the device knows, with its role in the rig if it has one."""
    assigned = roles(resolve_rig(lab.rig)) if lab else {}
    role_of = {serial.casefold(): f" ({role})" for serial, role in assigned.items()}
    with TrackerCapture(device) as trackers:
        wait_until_started(trackers)
        time.sleep(_LISTING_S)
        found = trackers.recent(_LISTING_S)
    return [f"{tracker}{role_of.get(serial, '')}{_place(tracker)}" for serial, tracker in found.items()]


def _place(tracker: Tracker) -> str:
    """In the device's axes, as a fixed loudspeaker's position is typed."""
    if not len(tracker.readings):
        return ""
    position_m = np.median(tracker.readings.pose[:, :3], axis=0)
    return f" at {position_m.round(3).tolist()}"


def meter_lines(device: AudioDevice, lab: Lab | None, seconds: float, console: Console) -> list[str]:
    """Show the levels live, and give each channel's highest."""
    if lab is None:
        return ["no rig file yet; write one with `sixdof init`"]
    with AudioCapture(device, lab.audio, lab.playback.cap_db) as sound, console.panel() as show:
        wait_until_started(sound)
        meter = Meter(sound)
        highest_db = np.full(len(lab.audio.inputs), FLOOR_DB)
        due_s = time.monotonic() + seconds
        while sound.check() and time.monotonic() < due_s:
            time.sleep(_LOOK_EVERY_S)
            meter.update()
            show(level_lines(meter.peak_db))
            highest_db = np.maximum(highest_db, meter.peak_db)
    timing = (
        f"The driver gives blocks of {sound.block_samples} samples, "
        f"{sound.input_latency_s * 1000:.1f} ms after they end."
    )
    return [*level_lines(highest_db), timing]
