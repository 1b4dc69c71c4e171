import numpy as np
import pytest

from sixdof_data import SixdofError
from sixdof_data.takes.clock import fit_clock
from support.lab import Take, kept_s, reasons


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("lost", [[(9, 0.128)], [(3, 0.021), (14, 2.0)]])
def test_lost_audio_is_cut_and_later_labels_are_right(build, seed, lost):
    take = Take(20, seed, noise=1, drift=1e-4, lost=lost)
    out = build(take)
    assert take.errors_deg(out).max() < 1
    assert kept_s(out) >= 20 - sum(lost_s + 0.25 for _, lost_s in lost)
    assert reasons(out).count("audio lost") == len(lost)


@pytest.mark.parametrize("seed", range(40))
def test_late_readings_and_stalls_are_not_losses(seed):
    rng = np.random.default_rng(seed)
    seconds, drift = rng.choice([10, 60, 900]), rng.uniform(-3e-4, 3e-4)
    audio_s = np.arange(0, seconds, rng.choice([0.005, 0.021, 0.1]))
    true_s = 1e5 + audio_s * (1 + drift)
    seen_s = true_s + rng.exponential(rng.choice([2e-4, 1e-3]), len(audio_s))
    for stall_s in rng.uniform(1, seconds - 3, 3):  # readings queue up, then arrive together
        stalled = (audio_s > stall_s) & (audio_s < stall_s + 0.4)
        seen_s[stalled] = seen_s[stalled].max()
    clock = fit_clock(audio_s, seen_s, seconds)
    assert not clock.cuts
    assert np.abs(clock.to_tracker_s(audio_s) - true_s).max() < 5e-4


def test_a_drift_that_changes_as_the_device_warms():
    audio_s = np.arange(0, 3600, 0.05)
    true_s = audio_s * (1 + 5e-5) + 0.009 * np.exp(-audio_s / 900)
    clock = fit_clock(audio_s, true_s + np.random.default_rng(0).exponential(1e-3, len(audio_s)), 3600)
    assert not clock.cuts
    assert np.abs(clock.to_tracker_s(audio_s) - true_s).max() < 3e-4


def test_one_typed_row_is_an_offset():
    clock = fit_clock(np.array([0.0]), np.array([12.5]), 100)
    assert not clock.cuts
    assert clock.to_tracker_s(np.array([0.0, 80])) == pytest.approx([12.5, 92.5])


def test_milliseconds_are_refused():
    with pytest.raises(SixdofError, match="time_s is in seconds"):
        fit_clock(np.arange(100.0), np.arange(100.0) * 1000, 100)


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize(
    ("spacing_s", "jitter_s", "lost_s"),
    [(0.1, 0.02, 0.021), (0.02, 0.01, 0.01), (0.02, 0.02, 0), (10, 0.003, 0)],
)
def test_jittery_and_sparse_readings(seed, spacing_s, jitter_s, lost_s):
    audio_s = np.arange(0, 60.01, spacing_s)
    true_s = audio_s + lost_s * (audio_s > 30)
    clock = fit_clock(audio_s, true_s + np.random.default_rng(seed).exponential(jitter_s, len(audio_s)), 60)
    trusted = np.ones(len(audio_s), bool)
    for cut in clock.cuts:
        trusted &= (audio_s < cut.start_s) | (audio_s > cut.end_s)
    assert trusted.mean() > 0.9
    assert np.abs(clock.to_tracker_s(audio_s) - true_s)[trusted].max() < (0.003 if spacing_s < 1 else 0.006)


def test_too_few_readings_to_show_a_loss():
    assert fit_clock(np.arange(8) / 50, np.arange(8) / 50, 60).cuts[0].reason == "no clock readings"
    with pytest.raises(SixdofError, match="more than drift explains"):
        fit_clock(np.array([0, 59.8]), np.array([0, 59.9]), 60)
