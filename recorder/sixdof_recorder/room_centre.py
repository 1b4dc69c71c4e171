"""Setting the room's centre from a tracker that is placed there, so that no room setup is needed."""

import time
from pathlib import Path

import numpy as np
import tomlkit

from sixdof_data.core.arrays import Floats, norm
from sixdof_data.core.atomic import write_text
from sixdof_data.core.text import read_text
from sixdof_data.core.toml_files import read_toml
from sixdof_data.rig.axes import AXES
from sixdof_data.rig.resolved import resolve_rig
from sixdof_recorder.capture import TrackerCapture, wait_for, wait_until_started
from sixdof_recorder.devices import DeviceError
from sixdof_recorder.monitor import roles
from sixdof_recorder.polled import Status, Tracker, find_tracker
from sixdof_schemas.lab import Lab

# All of these are our choices.
_AVERAGED_S = 1.0
_MAX_SPREAD_M = 0.02  # RMS; several times a tracker's noise, and half a degree for a source at 2 m
_DECIMALS = 3  # millimetres


def set_room_centre(trackers: TrackerCapture, path: Path, name: str, height_m: float) -> list[float]:
    """Write the point `height_m` above a tracker into the rig file. Gives it, in the device's axes.

    `name` is the tracker's serial, or its role in the rig.
    """
    lab = read_toml(Lab, path)
    wait_until_started(trackers)
    due_s = time.perf_counter() + _AVERAGED_S
    wait_for(lambda: time.perf_counter() > due_s, trackers)
    place_m = _resting_place_m(trackers.recent(_AVERAGED_S), _serial(lab, name))
    _, _, up = AXES[lab.rig.axes].built_from_raw
    centre_m: list[float] = (place_m + height_m * up).round(_DECIMALS).tolist()

    document = tomlkit.parse(read_text(path))  # keeps the comments
    rig = next(table for key, table in document.items() if key.lower() == "rig")
    key_as_typed = next((key for key in rig if key.lower() == "room_centre"), "room_centre")
    rig[key_as_typed] = centre_m
    write_text(path, tomlkit.dumps(document))
    return centre_m


def _serial(lab: Lab, name: str) -> str:
    for serial, role in roles(resolve_rig(lab.rig)).items():
        own_name = role.split(" ", maxsplit=1)[-1]  # after "loudspeaker" or "source"
        if name.casefold() in (role.casefold(), own_name.casefold()):
            return serial
    return name


def _resting_place_m(trackers: dict[str, Tracker], serial: str) -> Floats:
    """(3,) in the device's axes."""
    tracker = find_tracker(trackers, serial)
    if tracker.status != Status.TRACKING:
        in_view = [one.serial for one in trackers.values() if one.status == Status.TRACKING]
        raise DeviceError(
            f"The tracker {serial} is {tracker.status}; switch it on and bring it into view, "
            f"or name one that is tracking ({', '.join(in_view) or 'none is'})."
        )
    positions_m = tracker.readings.pose[:, :3]
    place_m: Floats = np.median(positions_m, axis=0)
    spread_m = np.sqrt(np.mean(norm(positions_m - place_m) ** 2))
    if spread_m > _MAX_SPREAD_M:
        raise DeviceError(
            f"The tracker {serial} moved by about {spread_m * 100:.0f} cm; "
            "put it down at the room's centre, and run this again."
        )
    return place_m
