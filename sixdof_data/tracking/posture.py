"""Motion that no wearer makes, which shows that the stated axes or trackers' roles are wrong."""

from collections.abc import Iterator
from enum import Enum

import numpy as np

from sixdof_data.core.arrays import Floats, norm
from sixdof_data.core.geometry import Transform, rotate

_NEARLY_ALWAYS = 0.9  # of the frames
_MAX_TILT_DEG = 60  # nobody sits or walks so for a whole take
_WALKING_M_S = 0.5  # a seated or turning head is slower
_MIN_WALKING_S = 3.0  # in all; anyone may take a few steps backwards
_BACKWARDS_DEG = 120  # between the way that the head faces and the way that it goes
_MOTIONLESS = 1e-6  # in metres and in a quaternion's parts: less than any tracker's noise
REMEDY = "check axes and [rig.head] in session.toml"


class Posture(Enum):
    """Each value says it in words."""

    UPSIDE_DOWN = "the head is always upside down"
    TILTED = f"the head is always tilted by over {_MAX_TILT_DEG} degrees"
    WALKING_BACKWARDS = "the wearer always walks backwards"


def implausible_postures(T_room_head: Transform, motion: Floats, frame_s: float) -> Iterator[Posture]:
    """Those that nearly all of the frames show. `motion` is (frames, 6), in head axes."""
    if not len(motion):
        return
    upright = rotate(T_room_head.quat_xyzw, np.array([0.0, 0, 1]))[:, 2]
    min_upright = np.cos(np.radians(_MAX_TILT_DEG))
    if np.mean(upright < -min_upright) > _NEARLY_ALWAYS:
        yield Posture.UPSIDE_DOWN
    elif np.mean(upright < min_upright) > _NEARLY_ALWAYS:
        yield Posture.TILTED
    speed_m_s = norm(motion[:, :2])
    walking = speed_m_s > _WALKING_M_S
    backwards = motion[walking, 0] < np.cos(np.radians(_BACKWARDS_DEG)) * speed_m_s[walking]
    if walking.sum() * frame_s >= _MIN_WALKING_S and backwards.mean() > _NEARLY_ALWAYS:
        yield Posture.WALKING_BACKWARDS


def posture_notes(T_room_head: Transform, motion: Floats, frame_s: float) -> Iterator[str]:
    """For a build. A head that never moves is only noted, since a dummy head on a stand is no fault."""
    for posture in implausible_postures(T_room_head, motion, frame_s):
        yield f"{posture.value}; {REMEDY}"
    if len(motion) > 1 and np.ptp(T_room_head.as_array(), axis=0).max() < _MOTIONLESS:
        yield "the head never moves; if a person wore the rig, tracking had frozen and the labels are wrong"
