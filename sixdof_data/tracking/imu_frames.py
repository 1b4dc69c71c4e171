"""A worn IMU's readings in head axes, one row a label frame, from past readings only.

It keeps no state, so a live caller passes its latest readings and gets what the build gets.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from sixdof_data.core.arrays import Floats
from sixdof_data.core.geometry import rotate

MAX_GAP_S = 0.1  # our choice: a frame whose latest reading is older has no value
_LEAST_SPREAD_S = 1e-3  # readings that are bunched more closely show no slope


@dataclass(frozen=True, slots=True, eq=False)
class ImuMounting:
    quat_xyzw: Floats  # turns the sensor's axes into the head's
    delay_s: float  # a reading stamped t shows the head at t minus this

    @staticmethod
    def from_attributes(attributes: Mapping[str, Any]) -> "ImuMounting":
        """From the attributes of a shard whose `imu` is measured."""
        return ImuMounting(np.array(attributes["imu_quat_xyzw"], float), float(attributes["imu_delay_s"]))

    def to_head_axes(self, values: Floats) -> Floats:
        """(n, 6) specific force and angular velocity, from the same in the sensor's axes."""
        return rotate(self.quat_xyzw, values.reshape(-1, 3)).reshape(-1, 6)


def imu_frames(
    time_s: Floats, values: Floats, mounting: ImuMounting, centre_s: Floats, end_s: Floats
) -> Floats:
    """(frames, 6) in head axes, from increasing (n,) stamps and (n, 6) readings in the sensor's axes.

    A straight line is fitted to each frame's readings, as far as they have arrived by its end, and is read at
    its centre. With no delay that is the frame's mean. A frame is NaN if its last two readings are too old.
    """
    frames = np.full((len(end_s), 6), np.nan)
    shown_s = np.minimum(centre_s + mounting.delay_s, end_s)  # the stamp that shows the frame's centre
    arrived_s = end_s + min(mounting.delay_s, 0)
    stops = np.searchsorted(time_s, arrived_s, side="right")
    starts = np.searchsorted(time_s, shown_s - (end_s - centre_s), side="right")
    starts = np.minimum(starts, stops - 2)  # a line needs two readings
    known = np.flatnonzero(starts >= 0)
    is_recent = arrived_s[known] - time_s[stops[known] - 1] <= MAX_GAP_S
    is_unbroken = time_s[starts[known] + 1] - time_s[starts[known]] <= MAX_GAP_S
    known = known[is_recent & is_unbroken]
    if not len(known):
        return frames

    # The known frames' readings, laid end to end.
    counts = stops[known] - starts[known]
    firsts = np.cumsum(counts) - counts
    readings = np.arange(counts.sum()) + np.repeat(starts[known] - firsts, counts)
    lag_s = (time_s[readings] - np.repeat(shown_s[known], counts))[:, None]

    def frame_means(quantity: Floats) -> Floats:
        means: Floats = np.add.reduceat(quantity, firsts) / counts[:, None]
        return means

    mean_lag_s = frame_means(lag_s)
    mean_value = frame_means(values[readings])
    covariance = frame_means(lag_s * values[readings]) - mean_lag_s * mean_value
    variance_s2 = frame_means(lag_s**2) - mean_lag_s**2
    slope = covariance / np.maximum(variance_s2, _LEAST_SPREAD_S**2)
    frames[known] = mounting.to_head_axes(mean_value - slope * mean_lag_s)
    return frames
