"""A tracker's white noise, from how far each reading lies off the curve through its neighbours."""

from dataclasses import dataclass

import numpy as np

from sixdof_data.core.arrays import Floats
from sixdof_data.rig.readings import Readings
from sixdof_data.tracking.resampling import MAX_GAP_S, polynomial_weights

# The median of a squared Gaussian error in three dimensions, over its mean.
CHI_SQUARED_MEDIAN = 0.789
# No reading is taken as better than this, in m² or rad², so that a computed log has finite weights.
MIN_VARIANCE = 1e-14

_NEIGHBOURS = (-2, -1, 1, 2)


@dataclass(frozen=True, slots=True, eq=False)
class Residuals:
    """One row a reading that has two unbroken neighbours on each side."""

    time_s: Floats
    variance: Floats  # (n, 2): what its miss says of one axis of the position (m²) and the rotation (rad²)

    @property
    def typical_variance(self) -> Floats:
        """(2,). Spikes and steps do not move it."""
        if not len(self.time_s):
            return np.full(2, MIN_VARIANCE)
        return np.asarray(np.maximum(np.median(self.variance, axis=0) / CHI_SQUARED_MEDIAN, MIN_VARIANCE))


def measure_residuals(readings: Readings) -> Residuals:
    """Leave each reading out, and predict it by a cubic (after Gasser, Sroka and Jennen-Steinmetz).

    The quaternions must have continuous signs.
    """
    count = max(len(readings) - 4, 0)
    time_s = readings.time_s[2 : 2 + count]
    neighbours = [slice(2 + shift, 2 + shift + count) for shift in _NEIGHBOURS]
    offset_s = np.column_stack([readings.time_s[rows] - time_s for rows in neighbours])
    weights = polynomial_weights(offset_s)
    miss = readings.pose[2 : 2 + count].copy(order="F")
    for weight, rows in zip(weights.T, neighbours, strict=True):
        miss -= weight[:, None] * readings.pose[rows]
    miss *= miss
    # A small turn changes a quaternion by half its angle.
    squared = np.column_stack([miss[:, :3].sum(axis=1), 4 * miss[:, 3:].sum(axis=1)])
    noise_gain = 1 + np.einsum("nk,nk->n", weights, weights)
    unbroken = offset_s[:, -1] - offset_s[:, 0] < 4 * MAX_GAP_S
    return Residuals(time_s[unbroken], (squared / (3 * noise_gain[:, None]))[unbroken])
