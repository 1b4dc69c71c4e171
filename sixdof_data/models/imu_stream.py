"""From an IMU's readings, as they come, to a model's frames."""

import numpy as np

from sixdof_data.core.arrays import Floats, norm
from sixdof_data.core.errors import SixdofError
from sixdof_data.tracking.imu_frames import ImuMounting, imu_frames
from sixdof_data.tracking.motion import GRAVITY_M_S2

_COLUMNS = 7  # time_s, ax, ay, az, gx, gy, gz
_MAX_VALUE = 1e9  # a larger one stands for "no reading", as in imu.csv

# All of these are our choices.
_HISTORY_S = 1.0  # more than a frame looks back, at any delay
_MAX_DISORDER_S = 1.0  # a stamp further ahead of the newest row's is a stray, or from before a restart
# Units are judged by the medians of the history, once it is half full. No wearer's pass these limits.
_USUAL_FORCE_M_S2 = (GRAVITY_M_S2 / 3, GRAVITY_M_S2 * 3)
_MAX_USUAL_TURN_RAD_S = 20


class ImuStream:
    """It gives the frames that a build gives, and holds only the readings that later frames need."""

    def __init__(self, mounting: ImuMounting, name: str = "The IMU") -> None:
        self._mounting = mounting
        self._name = name
        self._rows: Floats = np.empty((0, _COLUMNS))

    def push(self, rows: Floats) -> None:
        """(n, 7) as in imu.csv, in the sensor's axes. A row of zeros, or with a NaN, is no reading."""
        rows = np.asarray(rows, float)
        if not rows.size:
            return
        if rows.ndim != 2 or rows.shape[1] != _COLUMNS:
            raise SixdofError(
                f"The IMU's readings have the shape {rows.shape}; give rows of time_s,ax,ay,az,gx,gy,gz."
            )
        values = rows[:, 1:]
        rows = rows[np.isfinite(rows[:, 0]) & (np.abs(values) < _MAX_VALUE).all(axis=1) & values.any(axis=1)]
        if not len(rows):
            return
        held = self._rows[self._rows[:, 0] <= rows[-1, 0] + _MAX_DISORDER_S]
        rows = np.concatenate([held, rows])
        _, in_order = np.unique(rows[:, 0], return_index=True)  # of readings with one stamp, the first
        self._rows = rows[in_order]

    def frames(self, end_s: Floats, fps: int) -> Floats:
        """(frames, 6) in head axes, of the frames that end at these times on the readings' clock.

        A frame with no recent reading is NaN. Later calls must ask for later frames.
        """
        time_s = self._rows[:, 0]
        frames = imu_frames(time_s, self._rows[:, 1:], self._mounting, end_s - 0.5 / fps, end_s)
        if len(end_s):
            oldest_s = end_s[-1] + min(self._mounting.delay_s, 0) - _HISTORY_S
            first, stop = np.searchsorted(time_s, [oldest_s, end_s[-1]])
            self._require_units(self._rows[first:stop])
            self._rows = self._rows[first:]
        return frames

    def _require_units(self, rows: Floats) -> None:
        """With no trackers to compare with, only what no wearer does can be told."""
        if not len(rows) or rows[-1, 0] - rows[0, 0] < _HISTORY_S / 2:
            return
        force_m_s2 = np.median(norm(rows[:, 1:4]))
        least_m_s2, most_m_s2 = _USUAL_FORCE_M_S2
        if not least_m_s2 < force_m_s2 < most_m_s2:
            raise SixdofError(
                f"{self._name}: the accelerometer usually reads {force_m_s2:.3g}, where gravity gives 9.8; "
                "give ax, ay, az in m/s², with gravity left in."
            )
        turn_rad_s = np.median(norm(rows[:, 4:]))
        if turn_rad_s > _MAX_USUAL_TURN_RAD_S:
            raise SixdofError(
                f"{self._name}: the gyroscope usually reads {turn_rad_s:.3g}, which no head keeps up in "
                "rad/s; give gx, gy, gz in rad/s, not in degrees a second."
            )
