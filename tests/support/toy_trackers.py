"""A tracker device unlike SteamVR: left-handed axes, and a clock that is an hour ahead."""

import time

import numpy as np

from sixdof_data.takes.take_writer import POLLED
from sixdof_recorder.devices import TrackerDevice, sleep_until_next_poll

CLOCK_AHEAD_S = 3600
# In Unity's axes: x right, y up, z front. The wearer faces the front, with A ahead and B on the left.
PLACES_M = {
    "LHR-TOP": [0, 1.68, 0],
    "LHR-LEFT": [-0.11, 1.56, 0],
    "LHR-RIGHT": [0.11, 1.56, 0],
    "LHR-A": [0, 1.6, 2],
    "lhr-b": [-3, 1.6, 0],
}


class ToyTrackers(TrackerDevice):
    axes = "unity"

    def host_time_s(self, device_time_s):
        return device_time_s - CLOCK_AHEAD_S

    def run(self, emit, shifted, running):
        rows = np.zeros(len(PLACES_M), POLLED)
        rows["tracker"] = list(PLACES_M)
        rows["pose"] = [[*place_m, 0, 0, 0, 1] for place_m in PLACES_M.values()]
        rows["valid"] = True
        rows["connected"] = True
        rows["battery"] = np.nan
        while running():
            rows["time_s"] = time.perf_counter() + CLOCK_AHEAD_S
            emit(rows)
            sleep_until_next_poll()
