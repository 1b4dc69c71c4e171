"""A tracked source's path against the truth, for a listener 1.5 m away who sees every error side-on."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.transform import Rotation

from sixdof_data.rig.readings import Readings
from sixdof_data.rig.sources import Source
from sixdof_data.tracking.loudspeakers import follow_loudspeaker

RATE_HZ = 40
TIME_S = np.arange(60 * RATE_HZ) / RATE_HZ
INNER = (TIME_S > 0.5) & (TIME_S < 59.5)
LIMIT_M = 1.5 * np.radians(5)
STILL_M = np.tile([1.0, 2.0, 1.5], (len(TIME_S), 1))


def log_of(position_m, seen, quat):
    start_s = 210  # so that the take spans two chunks
    readings = Readings(start_s + TIME_S, np.column_stack([position_m, quat]))[seen]
    return SimpleNamespace(
        require=lambda *_: None,
        oriented={"A": True},
        occupied_s=lambda _, span_s: np.unique(readings.time_s // span_s * span_s),
        between=lambda _, *span_s: readings.between(*span_s),
    )


def follow(position_m, truth_m, seen=slice(None), quat=None, offset_m=(0, 0, 0)):
    """The error across the line of sight, its bound, and which moments are kept."""
    quat = np.tile([0, 0, 0, 1.0], (len(TIME_S), 1)) if quat is None else quat
    path = follow_loudspeaker(log_of(position_m, seen, quat), Source("A", "A", np.array(offset_m), None))
    error_m = np.linalg.norm((path.position_room_m(210 + TIME_S) - truth_m)[:, 1:], axis=1)
    bound_m = path.uncertainty_m(210 + TIME_S)
    return error_m, bound_m, bound_m <= LIMIT_M


def noise(rng, white_m=5e-4, slow_m=0, slow_s=2):
    margin = int(4 * slow_s * 10)
    slow = gaussian_filter1d(rng.normal(size=(601 + 2 * margin, 3)), slow_s * 10, axis=0)[margin:-margin]
    slow *= slow_m * np.sqrt(2 * np.sqrt(np.pi) * slow_s * 10)
    slow = np.column_stack([np.interp(TIME_S, np.arange(601) / 10, axis) for axis in slow.T])
    return slow + rng.normal(0, white_m, slow.shape)


def ramp(start_s, seconds, by_m):
    return np.outer(np.clip((TIME_S - start_s) / seconds, 0, 1), by_m)


def leap(at_s, by_m):
    return np.outer(at_s < TIME_S, by_m)


@pytest.mark.parametrize(
    ("slow_m", "slow_s"), [(0, 2), (0.01, 2), (0.01, 20), (0.03, 0.3), (0.03, 6), (0.03, 20)]
)
def test_wander_costs_nothing_and_its_bound_is_honest(slow_m, slow_s):
    # A take has one place, so it is one trial of the bound, and many are needed.
    takes = [
        follow(STILL_M + noise(np.random.default_rng(k), 1e-3, slow_m, slow_s), STILL_M) for k in range(200)
    ]
    error_m, bound_m, kept = np.concatenate(takes, axis=1)
    assert kept.mean() > 0.99
    assert np.mean(error_m <= bound_m) >= 0.9
    assert np.median(bound_m) < 5 * np.nanmedian(error_m)


@pytest.mark.parametrize("white_m", [0, 2e-3])
@pytest.mark.parametrize(
    ("leaps", "kept_s"),
    [
        ([(40, 0.4)], 40),
        ([(40, 0.05)], 60),
        ([(10, 0.4), (45, -0.4)], 60),
        ([(2, 0.4)], 0),
        ([(1, 0.4), (59, -0.4)], 0),
    ],
)
def test_a_leap_moves_nothing_and_costs_only_if_it_lasts(white_m, leaps, kept_s):
    read_m = STILL_M + noise(np.random.default_rng(0), white_m)
    read_m += sum(leap(at_s, [0, by_m, 0]) for at_s, by_m in leaps)
    error_m, _, kept = follow(read_m, STILL_M)
    assert error_m.max() < 0.01
    assert kept.sum() / RATE_HZ == pytest.approx(kept_s, abs=0.2)


def test_a_drift_that_snaps_back_is_no_carry():
    read_m = STILL_M + noise(np.random.default_rng(0)) + ramp(20, 4, [0, 0.4, 0]) - leap(28, [0, 0.4, 0])
    error_m, _, kept = follow(read_m, STILL_M)
    assert error_m[kept].max() < LIMIT_M
    assert kept[TIME_S < 20].all()


@pytest.mark.parametrize("slow_m", [0, 0.01])
@pytest.mark.parametrize(("start_s", "seconds"), [(20, 15), (0, 60)])
def test_slow_carrying_is_followed(slow_m, start_s, seconds):
    truth_m = STILL_M + ramp(start_s, seconds, np.array([0, 0.016, 0.012]) * seconds)
    error_m, _, kept = follow(truth_m + noise(np.random.default_rng(1), slow_m=slow_m), truth_m)
    assert kept[INNER].all()
    assert error_m[kept].max() < 0.005 + 4 * slow_m


def test_a_walker_is_followed_and_unknown_while_hidden():
    truth_m = np.column_stack([np.cos(TIME_S), np.sin(TIME_S), 1.6 + 0.02 * np.sin(11 * TIME_S)])
    hidden = np.abs(TIME_S - 20) < np.pi  # one whole round
    error_m, _, kept = follow(truth_m + noise(np.random.default_rng(0)), truth_m, ~hidden)
    assert not kept[hidden].any()
    assert kept[INNER & (np.abs(TIME_S - 20) > np.pi + 0.2)].all()
    assert error_m[kept].max() < 0.01


def test_orientation_noise_counts_through_the_offset():
    rng = np.random.default_rng(0)
    quat = Rotation.from_rotvec(noise(rng, slow_m=0.02)).as_quat()
    read_m = STILL_M + noise(rng)
    _, plain_m, _ = follow(read_m, STILL_M, quat=quat)
    error_m, bound_m, _ = follow(read_m, STILL_M + np.array([0.5, 0, 0]), quat=quat, offset_m=(0.5, 0, 0))
    assert (bound_m > 20 * plain_m).all()
    assert error_m.max() < 0.01


@pytest.mark.parametrize("seed", range(100))
def test_no_kept_position_is_five_degrees_wrong(seed):
    rng = np.random.default_rng(seed)

    def somewhere(least_m, most_m):
        return Rotation.random(rng=rng).apply([rng.uniform(least_m, most_m), 0, 0])

    truth_m = STILL_M + ramp(rng.uniform(6, 30), rng.uniform(2, 25), somewhere(0.05, 2)) * rng.integers(2)
    read_m = truth_m + noise(
        rng, rng.uniform(1e-4, 4e-3), rng.uniform(0, 0.015), 10 ** rng.uniform(-0.5, 1.3)
    )
    assert follow(read_m, truth_m)[2][INNER].all()

    gap_s = rng.uniform(6, 40) + np.array([0, rng.uniform(0.1, 15)])
    gap = (gap_s[0] < TIME_S) & (gap_s[1] > TIME_S)
    # A leap that nothing sees cannot be told from a carry.
    leap_s = np.sort(
        rng.choice(TIME_S[(TIME_S > 6) & (np.abs(TIME_S - gap_s.mean()) > np.ptp(gap_s) / 2 + 1)], 2)
    )
    by_m = somewhere(0.02, 1)
    read_m += leap(leap_s[0], by_m) - leap(leap_s[1], by_m) * rng.integers(2)
    frozen = rng.random() < 0.5
    read_m[gap] = read_m[gap][0]
    error_m, _, kept = follow(read_m, truth_m, ~gap | frozen)
    assert error_m[kept].max() < LIMIT_M
    assert kept[INNER & (TIME_S < 5)].all()
