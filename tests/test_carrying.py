"""Carrying estimates through a turn helps a still source, and does not smear one that moves."""

import numpy as np
import pytest
from pandas import DataFrame
from scipy.ndimage import gaussian_filter1d

from sixdof_data.models.decoding import Decoder
from sixdof_schemas.run import Carry
from support.lab import angle_deg, standing, turning, vectors

TIME_S = (np.arange(600) + 0.5) / 20
STILL_M = np.tile([1.6, 0.7, 1.1], (len(TIME_S), 1))
# To and fro at 1 m/s, 2 m in front of the room's centre.
WALKING_M = np.column_stack([2 + 0 * TIME_S, 4 - np.abs(TIME_S % 16 - 8), 1.6 + 0 * TIME_S])
HEADS = pytest.mark.parametrize("head", [standing(), turning()], ids=["still", "turning"])


def error_deg(head, source_m, carry, white_deg, slow_deg=0):
    """The mean error after decoding a network that has these errors on each axis."""
    earlier_m, earlier = head(TIME_S - 0.005)
    later_m, later = head(TIME_S + 0.005)
    position_m, rotation = head(TIME_S)
    motion = (
        np.hstack([rotation.inv().apply(later_m - earlier_m), (earlier.inv() * later).as_rotvec()]) / 0.01
    )
    truth = rotation.inv().apply(source_m - position_m)
    truth /= np.linalg.norm(truth, axis=1, keepdims=True)
    rng = np.random.default_rng(0)
    slow = gaussian_filter1d(rng.normal(size=truth.shape), 4, axis=0)
    heard = np.zeros((len(TIME_S), 3, 3, 1))
    heard[:, 0, :, 0] = truth + np.radians(
        rng.normal(0, white_deg, truth.shape) + slow_deg * slow / slow.std()
    )
    labels = Decoder(1, 20, carry).push(heard, motion)
    return angle_deg(vectors(DataFrame(labels)), truth[labels["frame"]]).mean()


@HEADS
@pytest.mark.parametrize("memory_s", [0.3, 1, 3])
@pytest.mark.parametrize("noise_deg", [(3, 0), (11, 0), (3, 5)])
def test_a_walker_is_not_smeared(head, memory_s, noise_deg):
    carried_deg = error_deg(head, WALKING_M, Carry(memory_s=memory_s), *noise_deg)
    assert carried_deg < 1.1 * error_deg(head, WALKING_M, Carry(), *noise_deg)


@HEADS
@pytest.mark.parametrize(("noise_deg", "share_left"), [((11, 0), 0.4), ((3, 5), 0.65)])
def test_a_still_source_is_helped_even_where_the_networks_errors_last(head, noise_deg, share_left):
    carried_deg = error_deg(head, STILL_M, Carry(memory_s=1), *noise_deg)
    assert carried_deg < share_left * error_deg(head, STILL_M, Carry(), *noise_deg)
