"""How far the head's pose may be wrong, and what that does to a direction seen from the head."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sixdof_data.core.arrays import Floats, norm
from sixdof_data.core.geometry import Transform, conjugate, rotate
from sixdof_data.tracking.fusion import Fused
from sixdof_data.tracking.headband import Headband
from sixdof_data.tracking.jumps import JumpBounds
from sixdof_schemas.cuts import CutCause

# Standard deviations of one axis that hold 95% of a Gaussian error in direction. It is 2.45 if the error
# is the same both ways across the direction, and 2.77 if it is all one way.
DEVIATIONS_95 = 2.6


@dataclass(frozen=True, slots=True, eq=False)
class PoseError:
    """Bounds that hold 95% of the time, one row a frame."""

    turn_rad: Floats  # (n, 3) about the head's axes
    shift_m: Floats  # (n,)

    def __getitem__(self, rows: Any) -> "PoseError":
        return PoseError(self.turn_rad[rows], self.shift_m[rows])

    def at_least(self, other: "PoseError") -> "PoseError":
        return PoseError(np.maximum(self.turn_rad, other.turn_rad), np.maximum(self.shift_m, other.shift_m))

    def direction_rad(self, source_head_m: Floats) -> Floats:
        """(n,) for (n, 3) sources. A turn about the direction itself does not move it."""
        distance_m = np.maximum(norm(source_head_m), np.finfo(np.float32).eps)
        across = 1 - (source_head_m / distance_m[:, None]) ** 2
        turn_rad = np.sqrt(np.sum(across * self.turn_rad**2, axis=1) / 2)
        return np.asarray(np.hypot(turn_rad, self.shift_m / distance_m))


def pose_errors(
    fused: Fused, jumps: JumpBounds, headband: Headband, T_body_head: Transform
) -> dict[CutCause, PoseError]:
    """The parts of the head's error, by what to blame if one is the largest."""
    head_axes_in_body = rotate(conjugate(T_body_head.quat_xyzw), np.eye(3))
    turn_variance = (fused.turn_variance_rad2 + headband.frame_variance_rad2) @ head_axes_in_body**2
    arm_m = norm(T_body_head.position_m)

    def error(turn_rad: Floats, shift_m: Floats) -> PoseError:
        """A turn of the body shifts a head whose origin lies elsewhere."""
        return PoseError(turn_rad, np.hypot(shift_m, arm_m * turn_rad.mean(axis=1)))

    def bounded(bounds: Floats) -> PoseError:
        return error(np.repeat(bounds[:, 1:], 3, axis=1), bounds[:, 0])

    fitted = error(DEVIATIONS_95 * np.sqrt(turn_variance), DEVIATIONS_95 * np.sqrt(fused.shift_variance_m2))
    disputed = np.asarray(fused.at_fault.any(axis=0))
    alone = headband.oriented & np.isnan(fused.disagreement_m).all(axis=0)
    blamed = {
        CutCause.TRACKING_NOISY: ~disputed,
        CutCause.TRACKERS_DISAGREE if headband.oriented else CutCause.HEADBAND_SLIPPED: disputed & ~alone,
        CutCause.LONE_TRACKER_FAULTY: disputed & alone,
    }
    errors = {
        cause: PoseError(fitted.turn_rad * frames[:, None], fitted.shift_m * frames)
        for cause, frames in blamed.items()
    }
    bounds = {
        CutCause.LONE_TRACKER_FAULTY: jumps.of_lone_tracker,
        CutCause.TRACKING_JUMPED: jumps.of_all,
        CutCause.HEADBAND_SLIPPED: np.tile([0, headband.other_turn_rad], (len(disputed), 1)),
    }
    for cause, own in bounds.items():
        errors[cause] = bounded(own).at_least(errors[cause]) if cause in errors else bounded(own)
    return errors
