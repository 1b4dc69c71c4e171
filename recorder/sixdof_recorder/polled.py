"""Unpacking the rows that a tracker's process sends, so that no other code need know their fields."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from sixdof_data.rig.readings import Readings
from sixdof_data.takes.take_writer import Polled


class Status(StrEnum):
    TRACKING = "tracking"
    HIDDEN = "hidden"  # switched on, with no pose to trust
    OFF = "off"


@dataclass(frozen=True, slots=True, eq=False)
class Tracker:
    """What one tracker reported over a short time."""

    serial: str
    status: Status
    battery: float  # 0 to 1; NaN if it has none
    readings: Readings  # the valid ones, in the device's axes and on the host's clock

    @staticmethod
    def absent(serial: str) -> "Tracker":
        return Tracker(serial, Status.OFF, np.nan, Readings(np.empty(0), np.empty((0, 7))))

    @property
    def has_battery(self) -> bool:
        return self.battery >= 0

    def __str__(self) -> str:
        battery = f", battery {self.battery:.0%}" if self.has_battery else ""
        return f"{self.serial}: {self.status}{battery}"


def unpack_trackers(rows: Polled) -> dict[str, Tracker]:
    """By serial in lower case. A tracker is tracking if any of its rows is valid."""
    rows = rows[~rows["log_only"]]
    trackers = {}
    for encoded in np.unique(rows["tracker"]):
        own = rows[rows["tracker"] == encoded]
        valid = own[own["valid"]]
        if len(valid):
            status = Status.TRACKING
        elif own["connected"][-1]:
            status = Status.HIDDEN
        else:
            status = Status.OFF
        serial = encoded.decode(errors="replace")
        readings = Readings(valid["time_s"], valid["pose"])
        trackers[serial.casefold()] = Tracker(serial, status, float(own["battery"][-1]), readings)
    return trackers


def find_tracker(trackers: dict[str, Tracker], serial: str) -> Tracker:
    """In any letter case. One that sent nothing is off."""
    return trackers.get(serial.casefold()) or Tracker.absent(serial)


def rows_to_log(rows: Polled, serials: list[str], *, with_others: bool) -> Polled:
    """Every row of these trackers, those that the device wants logged, and perhaps one row of each other."""
    folded = {serial.casefold() for serial in serials}
    senders, first_rows = np.unique(rows["tracker"], return_index=True)
    named = [sender for sender in senders if sender.decode(errors="replace").casefold() in folded]
    wanted = np.isin(rows["tracker"], named) | rows["log_only"]
    if with_others:
        wanted[first_rows] = True
    logged: Polled = rows[wanted]
    return logged
