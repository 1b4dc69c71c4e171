"""Where the head and the loudspeakers are now, and how the head moves.

The preflight, the live view and `listen` all ask here. A take's labels come from the build instead.
"""

import numpy as np

from sixdof_data.core.arrays import Floats
from sixdof_data.core.errors import SixdofError
from sixdof_data.core.geometry import NOMINAL_CORNERS_M, Transform
from sixdof_data.rig.readings import Readings
from sixdof_data.rig.resolved import ResolvedRig
from sixdof_data.tracking.headband import Headband
from sixdof_data.tracking.motion import HISTORY_S, Motion, estimate_motion
from sixdof_data.tracking.snapshots import headband_of
from sixdof_recorder.polled import Tracker, find_tracker

MOTION_HISTORY_S = HISTORY_S  # the past readings that `head_motion` needs


class LiveTracking:
    """Give `update` the latest readings, then ask."""

    def __init__(self, rig: ResolvedRig) -> None:
        self.rig = rig
        self._head: list[Readings] = []  # by head tracker, in the room frame
        self._T_room_stand: dict[str, Transform] = {}  # by loudspeaker tracker
        self._headband = Headband.one_body()
        if self.has_headband:  # until it is learnt, the three positions alone give the pose
            self._headband = Headband(
                Transform.from_euler(NOMINAL_CORNERS_M, np.zeros((3, 3))), oriented=False
            )

    def update(self, trackers: dict[str, Tracker]) -> None:
        """A loudspeaker whose tracker sleeps stays where it was last seen. The head does not."""
        self._head = [self._in_room(trackers, serial) for serial in self.rig.head_trackers]
        for serial in self.rig.source_trackers:
            readings = self._in_room(trackers, serial)
            if len(readings):
                self._T_room_stand[serial] = Transform.from_array(readings.pose[-1])

    def _in_room(self, trackers: dict[str, Tracker], serial: str) -> Readings:
        reported = find_tracker(trackers, serial).readings
        return Readings(reported.time_s, self.rig.room_poses(reported.pose))

    @property
    def has_headband(self) -> bool:
        """Otherwise the head is one rigid body."""
        return len(self.rig.head_trackers) > 1

    def head_pose(self) -> Transform | None:
        """T_room_head at the latest reading; None if too few trackers are in view."""
        latest_s = [readings.time_s[-1] for readings in self._head if len(readings)]
        if not latest_s:
            return None
        now_s = np.array([max(latest_s)])
        T_room_head = self._estimate(now_s, now_s).T_room_head[0]
        return T_room_head if np.isfinite(T_room_head.position_m).all() else None

    def source_head_m(self, track: int) -> Floats | None:
        """(3,) from the head to a loudspeaker's cone; None if either has not been seen."""
        source = self.rig.sources[track]
        source_room_m = source.position_room_m
        if source.tracker in self._T_room_stand:
            source_room_m = self._T_room_stand[source.tracker].apply(source.offset_tracker_m)
        T_room_head = self.head_pose()
        if T_room_head is None or source_room_m is None:
            return None
        return T_room_head.inverse().apply(source_room_m)

    def learn_headband(self) -> None:
        """Learn how the three trackers sit on it, so that any one of them gives the head."""
        headband = headband_of(self._head)
        if headband is None:
            raise SixdofError(
                "The three head trackers were not in view together; uncover them, and start again."
            )
        self._headband = headband

    def head_motion(self, at_s: Floats, arrived_s: Floats) -> Floats:
        """(n, 6) m/s and rad/s in head axes at `at_s`, from readings stamped up to `arrived_s`."""
        return self._estimate(at_s, arrived_s).velocity

    def _estimate(self, at_s: Floats, arrived_s: Floats) -> Motion:
        return estimate_motion(self._head, self._headband, self.rig.T_body_head, at_s, arrived_s)
