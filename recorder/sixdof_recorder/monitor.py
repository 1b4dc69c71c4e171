"""The state of the rig at this moment, and what is wrong with it."""

import time

import numpy as np

from sixdof_data.core.arrays import Floats
from sixdof_data.core.sound import to_full_scale
from sixdof_data.rig.resolved import ResolvedRig
from sixdof_recorder.capture import AudioCapture, TrackerCapture
from sixdof_recorder.live_tracking import LiveTracking
from sixdof_recorder.polled import Status, find_tracker

# All of these are our choices.
CLIPPING = 0.999  # of full scale, which a converter may stop just short of
FLOOR_DB = -120.0  # shown for digital silence
_FRESH_S = 0.25  # a tracker with no valid reading this recent is not tracking; a blink raises no alert
_LOW_BATTERY = 0.15  # of a full charge: time to finish the take
_MIN_METERED_S = 0.1  # long enough that a live channel is not constant
_MAX_METERED_S = 2  # bounds the work after a stall
_MAX_STAMPS = 2000  # likewise
_DELAY_WINDOW_S = 0.6  # long enough that one of its blocks was prompt
_MIN_LOSS_S = 0.004  # a smaller step in the least delay may be the scheduler's


def roles(rig: ResolvedRig) -> dict[str, str]:
    """What each tracker is for, by serial."""
    carried = {
        source.tracker: f"{'source' if source.moves else 'loudspeaker'} {source.name}"
        for source in rig.sources
        if source.tracker
    }
    return rig.head_roles | carried


class RigState:
    """The trackers now: `all` by serial in lower case, and the rig's own `by_role`."""

    def __init__(self, trackers: TrackerCapture, rig: ResolvedRig) -> None:
        self._capture = trackers
        self._roles = roles(rig)
        self.tracking = LiveTracking(rig)
        self.update()

    def update(self) -> None:
        self.all = self._capture.recent(_FRESH_S)
        self.by_role = {role: find_tracker(self.all, serial) for serial, role in self._roles.items()}
        self.tracking.update(self.all)

    def faults(self) -> list[str]:
        lost = [
            f"the {role} tracker is {tracker.status}"
            for role, tracker in self.by_role.items()
            if tracker.status != Status.TRACKING
        ]
        running_down = [
            f"the {role} tracker's battery is low"
            for role, tracker in self.by_role.items()
            if tracker.battery < _LOW_BATTERY
        ]
        return lost + running_down


class Meter:
    """Each channel's peak level since the last `update`, and the faults of the sound in that time."""

    def __init__(self, sound: AudioCapture) -> None:
        self.peak_db: Floats = np.empty(0)
        self.faults: list[str] = []
        self._sound = sound
        self._rate = sound.audio.sample_rate
        self._samples_seen = sound.now
        self._stamps_seen = sound.stamps.count
        self._window_start_s = 0.0
        self._window_delays_s: list[float] = []
        self._last_delay_s = np.inf  # the least of the window before

    def update(self) -> None:
        self.faults = []
        self._watch_levels()
        self._watch_stamps()

    def _watch_levels(self) -> None:
        stop = self._sound.now
        start = min(self._samples_seen, stop - round(_MIN_METERED_S * self._rate))
        start = max(start, stop - _MAX_METERED_S * self._rate, 0)
        self._samples_seen = stop
        block = np.ascontiguousarray(self._sound.microphones(start, stop).T)
        lowest = to_full_scale(block.min(axis=1))
        highest = to_full_scale(block.max(axis=1))
        peak = np.maximum(-lowest, highest)
        self.peak_db = 20 * np.log10(np.maximum(peak, 10 ** (FLOOR_DB / 20)))
        self.faults += [f"channel {channel} clips" for channel in np.flatnonzero(peak >= CLIPPING)]
        constant = lowest == highest
        if not constant.all():  # if all are, nothing is playing
            self.faults += [f"channel {channel} is silent" for channel in np.flatnonzero(constant)]

    def _watch_stamps(self) -> None:
        """Lost audio makes every later block late for good, whether or not the driver says so.

        A block's delay is its stamp less its place in the stream. A loss is a step in a window's least delay.
        """
        now_s = time.perf_counter()
        count = self._sound.stamps.count
        stamps = self._sound.stamps.read(max(self._stamps_seen, count - _MAX_STAMPS), count)
        self._stamps_seen = count
        if stamps["flagged"].any():
            self.faults.append("the sound driver reported a dropout")
        if len(stamps):
            if not self._window_delays_s:
                self._window_start_s = now_s
            self._window_delays_s.append(float(np.min(stamps["time_s"] - stamps["sample"] / self._rate)))
        if self._window_delays_s and now_s - self._window_start_s > _DELAY_WINDOW_S:
            delay_s = min(self._window_delays_s)
            lost_s = delay_s - self._last_delay_s
            if lost_s > _MIN_LOSS_S:
                self.faults.append(f"about {lost_s * 1000:.0f} ms of audio was lost")
            self._last_delay_s = delay_s
            self._window_delays_s = []
