"""The imu.csv of a `lab.Take`, by differentiating its analytic head with SciPy alone."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.spatial.transform import Rotation

FORCE = ["ax", "ay", "az"]
ANGULAR = ["gx", "gy", "gz"]
_STEP_S = 1e-3


@dataclass
class Sensor:
    seed: int = 0  # of its mounting and the directions of its biases
    delay_s: float = 0.02
    rate_hz: float = 200
    noise: float = 1  # 1 is 0.05 m/s² and 0.005 rad/s
    place_m: tuple = (0.08, 0.06, -0.03)  # in head axes

    def __post_init__(self):
        self.rng = np.random.default_rng(self.seed)
        self.R_head_sensor = Rotation.random(rng=self.rng)
        force_bias, angular_bias = Rotation.random(2, rng=self.rng).apply([1, 0, 0])
        self.bias_head = np.concatenate([0.1 * force_bias, 0.05 * angular_bias])

    def truth(self, head, time_s):
        """(n, 6) in head axes, with the bias and without noise."""
        poses = [head(time_s + step_s) for step_s in (-_STEP_S, 0, _STEP_S)]
        before_m, now_m, after_m = (position + rotation.apply(self.place_m) for position, rotation in poses)
        acceleration = (before_m - 2 * now_m + after_m) / _STEP_S**2
        force = poses[1][1].inv().apply(np.add(acceleration, [0, 0, 9.80665]))
        angular = (poses[0][1].inv() * poses[2][1]).as_rotvec() / (2 * _STEP_S)
        return np.hstack([force, angular]) + self.bias_head

    def table(self, take):
        """At an uneven rate, in true time."""
        steps_s = self.rng.uniform(0.6, 1.4, int((take.seconds + 2) * self.rate_hz)) / self.rate_hz
        time_s = np.cumsum(steps_s) - 1
        in_head = self.truth(take.head, time_s)
        values = self.R_head_sensor.inv().apply(in_head.reshape(-1, 3)).reshape(-1, 6)
        values += self.rng.normal(size=values.shape) * np.repeat([0.05, 0.005], 3) * self.noise
        return pd.DataFrame(values, columns=FORCE + ANGULAR).assign(time_s=time_s + self.delay_s)

    def errors(self, attributes):
        """Of a shard's mounting in degrees, and of its delay in milliseconds."""
        turn = Rotation.from_quat(attributes["imu_quat_xyzw"]) * self.R_head_sensor.inv()
        return np.degrees(turn.magnitude()), 1000 * abs(attributes["imu_delay_s"] - self.delay_s)


def write_imu(folder, table):
    table[["time_s", *FORCE, *ANGULAR]].to_csv(folder / "imu.csv", index=False, float_format="%.6f")
