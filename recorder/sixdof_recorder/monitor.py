"""The state of the rig at this moment, and what is wrong with it."""

import time
from dataclasses import dataclass, field

import numpy as np

from sixdof_data.core.arrays import Floats
from sixdof_data.core.geometry import (
    Transform,
    triangle_posture,
)
from sixdof_data.core.sound import to_full_scale
from sixdof_data.rig.axes import AXES
from sixdof_data.rig.resolved import resolve_rig
from sixdof_data.takes.take_writer import Polled
from sixdof_recorder.capture import AudioCapture, TrackerCapture
from sixdof_schemas.raw import Rig

CLIPPING = 0.999
_FRESH_S = 0.25
_LOW_BATTERY = 0.15
_LOSS_S = 0.004


@dataclass(frozen=True, slots=True, eq=False)
class TrackerState:
    serial: str
    state: str = "off"  # or "tracking", "hidden"
    battery: float = np.nan
    pose: Floats | None = None  # in the device's axes

    def __str__(self) -> str:
        return f"{self.serial}: {self.state}" + (f", battery {self.battery:.0%}" if self.battery >= 0 else "")


def tracker_states(readings: Polled) -> dict[str, TrackerState]:
    """By serial in lower case. A tracker is tracking if any of its readings is valid."""
    states = {}
    for serial in np.unique(readings["tracker"]):
        own, name = readings[readings["tracker"] == serial], serial.decode(errors="replace")
        valid = own[own["valid"]]
        state = "tracking" if len(valid) else "hidden" if own["result"][-1] else "off"
        states[name.casefold()] = TrackerState(
            name, state, own["battery"][-1], valid["pose"][-1] if len(valid) else None
        )
    return states


def roles(rig: Rig) -> dict[str, str]:
    """What each tracker is for, by serial."""
    return rig.head.roles | {
        one.tracker: f"loudspeaker {name}" for name, one in rig.loudspeakers.items() if one.tracker
    }


class RigState:
    """The rig's trackers now. A loudspeaker whose tracker sleeps stays where it was last seen."""

    def __init__(self, trackers: TrackerCapture, rig: Rig) -> None:
        self._capture, self._rig = trackers, rig
        self._seen: dict[str, Transform] = {}
        self.update()

    def update(self) -> None:
        self.all = tracker_states(self._capture.recent(_FRESH_S))
        self.by_role = {}
        for serial, role in roles(self._rig).items():
            state = self.by_role[role] = self.all.get(serial.casefold(), TrackerState(serial))
            if state.pose is not None:
                self._seen[serial] = Transform.from_array(AXES[self._rig.axes].built_poses(state.pose))
            elif serial in self._rig.head.trackers:
                self._seen.pop(serial, None)

    def source_head_m(self, track: int) -> Floats | None:
        """Roughly, for display and for the time of flight; labels come from the build."""
        rig, loudspeaker = self._rig, list(self._rig.loudspeakers.values())[track]
        if not self._seen.keys() >= {*rig.head.trackers, *filter(None, [loudspeaker.tracker])}:
            return None
        worn = [self._seen[serial] for serial in rig.head.trackers]
        T_room_body = worn[0] if len(worn) == 1 else triangle_posture(*(one.position_m for one in worn))
        source_m = AXES[rig.axes].built_vectors(loudspeaker.position or loudspeaker.offset)
        if loudspeaker.tracker:
            source_m = self._seen[loudspeaker.tracker].apply(source_m)
        return (T_room_body @ resolve_rig(rig).T_body_head).inverse().apply(source_m)

    def faults(self) -> list[str]:
        faults = [
            f"the {role} tracker is {one.state}"
            for role, one in self.by_role.items()
            if one.state != "tracking"
        ]
        return faults + [
            f"the {role} tracker's battery is low"
            for role, one in self.by_role.items()
            if one.battery < _LOW_BATTERY
        ]


@dataclass
class Meter:
    """Peak levels since the last look, and faults of the sound."""

    capture: AudioCapture
    peak_db: Floats = field(default_factory=lambda: np.empty(0))
    faults: list[str] = field(default_factory=list)
    _seen: int = 0
    _stamps_seen: int = 0
    _floor_s: float = np.inf

    def __post_init__(self) -> None:
        self._seen, self._stamps_seen = self.capture.now, self.capture.stamps.count
        self._delays: list[tuple[float, float]] = []

    def update(self) -> None:
        now, rate = self.capture.now, self.capture.audio.sample_rate
        start, self._seen = max(min(self._seen, now - rate // 10), now - 2 * rate, 0), now
        block = np.ascontiguousarray(self.capture.microphones(start, now).T)
        low, high = to_full_scale(block.min(axis=1)), to_full_scale(block.max(axis=1))
        peak = np.maximum(-low, high)
        self.peak_db = 20 * np.log10(np.maximum(peak, 1e-6))
        self.faults = [f"channel {channel} clips" for channel in np.flatnonzero(peak >= CLIPPING)]
        self.faults += [
            f"channel {channel} is silent" for channel in np.flatnonzero((low == high) & (low != high).any())
        ]
        self._watch_clock(rate)

    def _watch_clock(self, rate: int) -> None:
        """Lost audio makes every later block late for good, whether or not the driver says so."""
        ring, now_s = self.capture.stamps, time.perf_counter()
        count = ring.count
        stamps, self._stamps_seen = ring.read(max(self._stamps_seen, count - 2000), count), count
        if stamps["flagged"].any():
            self.faults.append("the sound driver reported a dropout")
        if len(stamps):
            self._delays.append((now_s, float(np.min(stamps["time_s"] - stamps["sample"] / rate))))
        if self._delays and now_s - self._delays[0][0] > 0.6:
            floor_s, self._delays = min(delay_s for _, delay_s in self._delays), []
            if floor_s > self._floor_s + _LOSS_S:
                self.faults.append(f"about {(floor_s - self._floor_s) * 1000:.0f} ms of audio was lost")
            self._floor_s = floor_s
