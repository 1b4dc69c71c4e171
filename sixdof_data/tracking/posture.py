"""Motion that no wearer makes, which shows that the stated axes or trackers' roles are wrong."""

from collections.abc import Iterator

import numpy as np

from sixdof_data.core.arrays import Floats, norm
from sixdof_data.core.geometry import Transform, rotate

_NEARLY_ALWAYS = 0.9  # of the frames
_MAX_TILT_DEG = 60  # nobody sits or walks so for a whole take
_WALKING_M_S = 0.5  # a seated or turning head is slower
_MIN_WALKING_S = 3.0
_BACKWARDS_DEG = 120  # between the way that the head faces and the way that it goes
_MOTIONLESS = 1e-6  # in metres and in a quaternion's parts: less than any tracker's noise
_REMEDY = "check axes and [rig.head] in session.toml"


def posture_notes(T_room_head: Transform, motion: Floats, frame_s: float) -> Iterator[str]:
    """`motion` is (frames, 6), in head axes."""
    if not len(motion):
        return
    upright = rotate(T_room_head.quat_xyzw, np.array([0.0, 0, 1]))[:, 2]
    if np.mean(upright < -np.cos(np.radians(_MAX_TILT_DEG))) > _NEARLY_ALWAYS:
        yield f"the head is always upside down; {_REMEDY}"
    elif np.mean(upright < np.cos(np.radians(_MAX_TILT_DEG))) > _NEARLY_ALWAYS:
        yield f"the head is always tilted by over {_MAX_TILT_DEG} degrees; {_REMEDY}"
    speed_m_s = norm(motion[:, :2])
    walking = speed_m_s > _WALKING_M_S
    backwards = motion[walking, 0] < np.cos(np.radians(_BACKWARDS_DEG)) * speed_m_s[walking]
    if walking.sum() * frame_s >= _MIN_WALKING_S and backwards.mean() > _NEARLY_ALWAYS:
        yield f"the wearer always walks backwards; {_REMEDY}"
    if len(motion) > 1 and np.ptp(T_room_head.as_array(), axis=0).max() < _MOTIONLESS:
        yield "the head never moves; if a person wore the rig, tracking had frozen and the labels are wrong"
