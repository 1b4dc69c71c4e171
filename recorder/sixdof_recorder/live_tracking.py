"""Where the head and the loudspeakers are now, and how the head moves.

The preflight, the live view and `listen` all ask here. A take's labels come from the build instead.
"""

from sixdof_data.core.arrays import Floats
from sixdof_data.core.geometry import Transform, triangle_posture
from sixdof_data.rig.readings import Readings
from sixdof_data.rig.resolved import ResolvedRig
from sixdof_data.tracking.headband import Headband, learn_headband
from sixdof_data.tracking.motion import HISTORY_S, estimate_motion
from sixdof_recorder.polled import Tracker, find_tracker

MOTION_HISTORY_S = HISTORY_S  # the past readings that `head_motion` needs
_HEADBAND_SPACING_S = 0.02  # our choice: a hundred snapshots of the headband in that history


class LiveTracking:
    """Give `update` the latest readings, then ask."""

    def __init__(self, rig: ResolvedRig) -> None:
        self.rig = rig
        self._head: list[Readings] = []  # by head tracker, in the room frame
        self._T_room_stand: dict[str, Transform] = {}  # by loudspeaker tracker
        self._headband = Headband.one_body()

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
        """T_room_head from each head tracker's latest reading; None if one has no reading."""
        if not all(len(readings) for readings in self._head):
            return None
        latest = [Transform.from_array(readings.pose[-1]) for readings in self._head]
        if self.has_headband:
            T_room_body = triangle_posture(*(corner.position_m for corner in latest))
        else:
            T_room_body = latest[0]
        return T_room_body @ self.rig.T_body_head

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
        """Learn how the three trackers sit on it, which `head_motion` needs."""
        self._headband = learn_headband([self._head], _HEADBAND_SPACING_S, oriented=True)

    def head_motion(self, at_s: Floats, arrived_s: Floats) -> Floats:
        """(n, 6) m/s and rad/s in head axes at `at_s`, from readings stamped up to `arrived_s`."""
        return estimate_motion(self._head, self._headband, self.rig.T_body_head, at_s, arrived_s).velocity
