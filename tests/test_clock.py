import numpy as np
import pandas as pd
import pytest

from sixdof_data import SixdofError
from sixdof_data.labels.labelling import label_take
from sixdof_data.takes.clock import fit_clock
from sixdof_data.takes.folders import read_lone_take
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


def labelled(folder, take, change, clock=True):
    """The share of frames kept, the worst kept label's error in degrees, and the cuts' causes.

    `change(name, time_s)` gives a file's stamps from its true ones.
    """
    take.write(folder, clock=False)
    folder = folder / "take-001"
    (folder / "clock.csv").unlink(missing_ok=True)
    log = pd.read_csv(folder / "trackers.csv")
    log.assign(time_s=change("trackers", log.time_s.to_numpy())).to_csv(folder / "trackers.csv", index=False)
    if clock:
        sample = np.arange(0, take.seconds * 8000, 171)
        seen_s = change("clock", sample / 8000 + take.rng.exponential(3e-4, len(sample)))
        pd.DataFrame({"sample": sample, "time_s": seen_s}).to_csv(folder / "clock.csv", index=False)
    result = label_take(read_lone_take(folder), 20)
    kept = result.kept[result.active[:, 0]]
    frame, _, track = result.active[kept].T
    position_m, rotation = take.head((frame + 0.5) / 20)
    true_m = rotation.inv().apply(np.array(list(take.loudspeakers.values()))[track] - position_m)
    found_m = result.head.T_room_head[frame].inverse().apply(result.source_room_m[kept])
    angle = np.arctan2(np.linalg.norm(np.cross(true_m, found_m), axis=1), (true_m * found_m).sum(axis=1))
    return result.kept.mean(), np.degrees(angle).max(initial=0), {cut.cause.name for cut in result.cuts}


def stepped(steps, files=("clock", "trackers")):
    return lambda name, t: t + (name in files) * sum(size_s * (t > at_s) for at_s, size_s in steps)


@pytest.mark.parametrize("seed", range(3))
def test_a_good_clock_loses_nothing(tmp_path, seed):
    kept, worst_deg, _ = labelled(tmp_path, Take(20, seed, noise=1), lambda _, t: t + 1234.5)
    assert kept == 1
    assert worst_deg < 1


@pytest.mark.parametrize("seed", range(14))
def test_steps_of_the_tracker_clock_cost_nearly_nothing(tmp_path, seed):
    rng = np.random.default_rng(seed)
    moments_s = rng.choice([0.5, 4, 9, 15, 19.5], rng.integers(1, 4), replace=False)
    steps = [(at_s, rng.choice([-1, 1]) * rng.choice([0.005, 0.08, 0.3, 5, 7200])) for at_s in moments_s]
    kept, worst_deg, causes = labelled(tmp_path, Take(20, seed, noise=1), stepped(steps))
    assert worst_deg < 5
    assert kept > 0.95
    assert "AUDIO_LOST" not in causes


@pytest.mark.parametrize("size_s", [-0.02, -0.3, -8])
@pytest.mark.parametrize("files", [("clock",), ("trackers",), ("clock", "trackers")])
def test_a_step_back_in_any_file_gives_no_wrong_label(tmp_path, size_s, files):
    if files == ("trackers",) and size_s > -0.04:
        size_s = -0.04  # less than an interval between readings leaves no trace
    kept, worst_deg, _ = labelled(tmp_path, Take(20, noise=1), stepped([(17, size_s)], files))
    assert worst_deg < 5
    assert kept > 0.4


def test_a_log_that_steps_back_with_no_clock_file(tmp_path):
    kept, worst_deg, _ = labelled(tmp_path, Take(20, noise=1), stepped([(8, -3)]), clock=False)
    assert worst_deg < 5
    assert kept > 0.95


@pytest.mark.parametrize("row", [0, 400, -1])
def test_one_early_row_is_ignored(tmp_path, row):
    def change(name, time_s):
        return time_s - 0.5 * (name == "clock") * (time_s == time_s[row])

    kept, worst_deg, _ = labelled(tmp_path, Take(20, noise=1), change)
    assert kept == 1
    assert worst_deg < 1


@pytest.mark.parametrize("decimals", [0, 1, 2])
@pytest.mark.parametrize("files", [("clock",), ("trackers",), ("clock", "trackers")])
def test_rounded_stamps_give_no_wrong_label(tmp_path, decimals, files):
    def change(name, time_s):
        return (time_s + 500.123).round(decimals if name in files else 6)

    kept, worst_deg, _ = labelled(tmp_path, Take(20, decimals, noise=1), change)
    assert worst_deg < 5
    if files == ("clock",) or decimals == 2:
        assert kept > 0.95


@pytest.mark.parametrize("sign", [-1, 1])
@pytest.mark.parametrize("period_s", [3, 20, 130])
@pytest.mark.parametrize("tooth_s", [0.001, 0.004, 0.01])
def test_a_sawtooth_is_no_loss_and_hides_none(sign, period_s, tooth_s):
    audio_s = np.arange(0, 300, 1024 / 48_000)
    true_s = audio_s * (1 + 4e-5) + 1024 / 48_000 * (audio_s > 171)
    late_s = tooth_s * ((sign * audio_s / period_s + 0.3) % 1)
    clock = fit_clock(
        audio_s, true_s + late_s + np.random.default_rng(0).exponential(3e-4, len(audio_s)), 300
    )
    assert [round(cut.start_s) for cut in clock.cuts] == [171]
    error_s = np.abs(clock.to_tracker_s(audio_s) - true_s)
    assert (
        np.quantile(error_s - clock.uncertainty_s(audio_s), 0.9) < 1e-3
    )  # a smaller tooth is not looked for
