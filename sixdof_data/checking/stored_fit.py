"""Whether the rotation and offset in a session's calibration.toml can be believed.

There are three kinds. Values that were typed have no standard errors. A fit that allowed for the error of its
model of the head lists that error among them. Any other fit took the head for an exact sphere, which can
leave labels tens of degrees wrong in ways that the same sound cannot show.
"""

from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from sixdof_data.acoustics.fitting import OFFSET, ROTATION, VALUES
from sixdof_data.core.arrays import Floats
from sixdof_data.core.geometry import Transform
from sixdof_schemas.raw import Calibration

MODEL_ERROR_KEY = "head model"  # in `standard_errors`, in degrees
HARMLESS_FIT_DEG = 0.5  # our choice: about the error of labels from real trackers
_USUAL_DISTANCE_M = 1.5

# The fields of calibration.toml that a model of the head had a part in, as they are without a fit.
NO_FIT: dict[str, Any] = {
    "tracker_latency_s": 0.0,
    "rotation_deg": (0.0, 0.0, 0.0),
    "offset_m": (0.0, 0.0, 0.0),
    "standard_errors": {},
}


def is_sphere_fit(calibration: Calibration) -> bool:
    """Whether it was fitted as if the head were an exact sphere."""
    return bool(calibration.standard_errors) and MODEL_ERROR_KEY not in calibration.standard_errors


def moves_head(calibration: Calibration) -> bool:
    return any(calibration.rotation_deg) or any(calibration.offset_m)


def largest_move_deg(calibration: Calibration) -> float:
    """By how much its rotation and offset can move the label of a source at the usual distance."""
    turn_rad = Rotation.from_euler("ZYX", calibration.rotation_deg, degrees=True).magnitude()
    return float(np.degrees(turn_rad + np.linalg.norm(calibration.offset_m) / _USUAL_DISTANCE_M))


def undoing(calibration: Calibration) -> Floats:
    """The values of a correction that takes back the stored rotation and offset."""
    T_head_stated = Transform.from_euler(calibration.offset_m, calibration.rotation_deg).inverse()
    values = np.zeros(VALUES)
    values[ROTATION] = Rotation.from_quat(T_head_stated.quat_xyzw).as_euler("ZYX", degrees=True)
    values[OFFSET] = T_head_stated.position_m
    return values
