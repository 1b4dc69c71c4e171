"""What a model knows of the head's motion: the trackers' velocities, or an IMU's readings.

Either is (frames, 6) in head axes, and ends with the angular velocity in rad/s. The trackers' begins with the
velocity in m/s, and the IMU's with the specific force in m/s².
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sixdof_data.core.arrays import Floats
from sixdof_data.models.learnt import Warn
from sixdof_data.tracking.motion import GRAVITY_M_S2
from sixdof_schemas.built import ImuSource
from sixdof_schemas.run import MotionSource, Run


@dataclass(frozen=True, slots=True)
class MotionInput:
    window_key: str
    at_rest: tuple[float, ...]  # the values of a still, upright head, which the network subtracts
    scale: tuple[float, ...]  # then brings walking and turning near 1
    has_velocity: bool

    def fill_gaps(self, motion: Floats) -> Floats:
        """Where nothing was measured, the head is taken as still and upright."""
        return np.where(np.isfinite(motion), motion, self.at_rest)

    def velocities(self, motion: Floats) -> Floats:
        """(frames, 6) in m/s and rad/s, as the decoder takes them.

        An IMU gives the turn alone, since a velocity that is integrated from its force soon drifts.
        """
        if self.has_velocity:
            return motion
        angular_rad_s = motion[:, 3:]
        return np.hstack([np.zeros_like(angular_rad_s), angular_rad_s])


MOTION_INPUTS: dict[MotionSource, MotionInput] = {
    "trackers": MotionInput(
        window_key="motion",
        at_rest=(0.0, 0.0, 0.0, 0.0, 0.0, 0.0),
        scale=(2.0, 2.0, 2.0, 0.7, 0.7, 0.7),
        has_velocity=True,
    ),
    # A step, or a tilt of 12°, changes the specific force by about 2 m/s².
    "imu": MotionInput(
        window_key="imu",
        at_rest=(0.0, 0.0, GRAVITY_M_S2, 0.0, 0.0, 0.0),
        scale=(0.5, 0.5, 0.5, 0.7, 0.7, 0.7),
        has_velocity=False,
    ),
}

_KINDS: dict[ImuSource, str] = {
    "measured": "a measured IMU",
    "computed": "an IMU computed from the trackers",
    "none": "no IMU (a still head stands in)",
}
_DIFFERENCE = "Only a measured one has a sensor's bias, noise and delay"


def warn_of_training_imus(dataset: Path, run: Run, warn: Warn) -> None:
    """Say if a run's recordings have IMUs of several kinds, or none."""
    if len(run.imu_sources) > 1:
        warn(
            f"{dataset} mixes recordings with {_in_words(run.imu_sources)}. {_DIFFERENCE}; "
            "to train on one kind, give --imu-source (imu_source=...)."
        )
    elif run.imu_sources == ["none"]:
        warn(f"{dataset} has neither an IMU nor head tracking, so the model learns nothing of motion.")


def warn_of_other_imus(folder: Path, run: Run, source: object, kinds: list[ImuSource], warn: Warn) -> None:
    """Say if the run in `folder` is given a kind of IMU that it did not learn from."""
    unlearnt = sorted(set(kinds) - set(run.imu_sources))
    if run.training.motion == "imu" and unlearnt:
        warn(
            f"{folder} learnt from {_in_words(run.imu_sources)}, but {source} has {_in_words(unlearnt)}. "
            f"{_DIFFERENCE}, so its estimates may be worse."
        )


def _in_words(kinds: list[ImuSource]) -> str:
    return " and ".join(_KINDS[kind] for kind in kinds)
