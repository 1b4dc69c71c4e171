import numpy as np
import pandas as pd
import pytest

from sixdof_data import SixdofError
from sixdof_data.labels.labelling import label_take
from sixdof_data.takes.clock import fit_clock
from sixdof_data.takes.folders import read_lone_take
from sixdof_data.takes.stamp_repair import find_skips, repair_stamps
from support.lab import Take, kept_s, reasons, turning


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


def labelled(folder, take, change, clock=True, row_samples=171):
    """The share of frames kept, the worst kept label's error in degrees, and the cuts' causes.

    `change(name, time_s)` gives a file's stamps from its true ones.
    """
    take.write(folder, clock=False)
    folder = folder / "take-001"
    (folder / "clock.csv").unlink(missing_ok=True)
    log = pd.read_csv(folder / "trackers.csv")
    log.assign(time_s=change("trackers", log.time_s.to_numpy())).to_csv(folder / "trackers.csv", index=False)
    if clock:
        sample = np.arange(0, take.seconds * 8000, row_samples)
        seen_s = change("clock", sample / 8000 + take.rng.exponential(3e-4, len(sample)))
        pd.DataFrame({"sample": sample, "time_s": seen_s}).to_csv(folder / "clock.csv", index=False)
    result = label_take(read_lone_take(folder), 20)
    kept = result.kept[result.active[:, 0]]
    causes = {cut.cause.name for cut in result.cuts}
    if not kept.any():
        return result.kept.mean(), 0.0, causes
    frame, _, track = result.active[kept].T
    position_m, rotation = take.head((frame + 0.5) / 20)
    true_m = rotation.inv().apply(np.array(list(take.loudspeakers.values()))[track] - position_m)
    found_m = result.head.T_room_head[frame].inverse().apply(result.source_room_m[kept])
    angle = np.arctan2(np.linalg.norm(np.cross(true_m, found_m), axis=1), (true_m * found_m).sum(axis=1))
    return result.kept.mean(), np.degrees(angle).max(), causes


def calm_take():
    """Its head turns at up to 150 degrees a second, so that coarse stamps leave some of it to keep."""
    quick = turning()
    return Take(20, head=lambda time_s: quick(time_s / 2), noise=1)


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


@pytest.mark.parametrize("size_s", [0.05, 0.09, -0.09])
@pytest.mark.parametrize("lasts_s", [0.15, 3])
def test_a_step_that_is_taken_back_costs_nearly_nothing(tmp_path, size_s, lasts_s):
    change = stepped([(8, size_s), (8 + lasts_s, -size_s)])
    kept, worst_deg, _ = labelled(tmp_path, Take(20, noise=1), change)
    assert worst_deg < 5
    assert kept > 0.95


def test_a_busy_spell_in_the_clock_file_alone_moves_no_label(tmp_path):
    change = stepped([(8, 0.09), (11, -0.09)], files=("clock",))
    kept, worst_deg, _ = labelled(tmp_path, Take(20, noise=1), change)
    assert worst_deg < 1
    assert kept == 1


@pytest.mark.parametrize(
    ("grid_s", "row_samples", "least_kept"),
    [(0.1, 800, 0.3), (0.1, 8000, 0.3), (1, 8000, 0), (0.1, 8192, 0.8), (1, 1024, 0.8), (0.05, 1024, 0.9)],
)
def test_a_coarse_clock_file_gives_no_wrong_label(tmp_path, grid_s, row_samples, least_kept):
    def change(name, time_s):
        return grid_s * np.rint((time_s + 500.337) / grid_s) if name == "clock" else time_s + 500.337

    kept, worst_deg, _ = labelled(tmp_path, calm_take(), change, row_samples=row_samples)
    assert worst_deg < 5
    assert kept >= least_kept


def test_a_wrong_sample_rate_is_named_in_spite_of_rounding():
    audio_s = np.arange(0, 30, 1.024)
    with pytest.raises(SixdofError, match="true rate"):
        fit_clock(audio_s, (audio_s * 48 / 44.1).round(1), 30)


@pytest.mark.parametrize(("log_start_s", "exact"), [(500, True), (500.337, False)])
def test_round_stamps_are_exact_if_the_log_ticks_through_them(log_start_s, exact):
    audio_s = np.arange(30.0)
    time_s = log_start_s + np.arange(2700) / 90
    rows = {"top": np.column_stack([time_s, np.ones((len(time_s), 3))])}
    _, clock = repair_stamps(rows, ["top"], fit_clock(audio_s, audio_s + 500, 30))
    assert bool(clock.cuts) != exact
    assert clock.uncertainty_s(audio_s) == pytest.approx(0 if exact else 0.5, abs=1e-6)


def test_a_few_typed_round_rows_are_exact():
    audio_s = np.array([0.0, 10, 20, 30])
    clock = fit_clock(audio_s, audio_s + 12, 30)
    assert not clock.cuts
    assert clock.uncertainty_s(audio_s).max() < 1e-6


@pytest.mark.parametrize("to_tick", [np.rint, np.floor])
@pytest.mark.parametrize("tick_s", [0.05, 0.0625])
@pytest.mark.parametrize("files", [("trackers",), ("clock", "trackers")])
def test_a_slow_timer_gives_no_wrong_label(tmp_path, to_tick, tick_s, files):
    def change(name, time_s):
        return tick_s * to_tick((time_s + 500.337) / tick_s) if name in files else time_s + 500.337

    kept, worst_deg, causes = labelled(tmp_path, calm_take(), change)
    assert worst_deg < 5
    assert kept > 0.25
    assert "TRACKING_JUMPED" not in causes


@pytest.mark.parametrize("start_s", [990.337, 9990.337])
@pytest.mark.parametrize("files", [("clock",), ("trackers",), ("clock", "trackers")])
def test_stamps_of_six_significant_digits_give_no_wrong_label(tmp_path, start_s, files):
    def change(name, time_s):
        digits = 6 if name in files else 15
        return np.array([float(f"{stamp_s:.{digits}g}") for stamp_s in time_s + start_s])

    kept, worst_deg, _ = labelled(tmp_path, Take(20, noise=1), change)
    assert worst_deg < 5
    assert kept > 0.5


def walk(seed):
    """Stamps at 90 Hz, and noisy positions on a circle at 0.8 m/s."""
    time_s = np.arange(900) / 90
    position_m = np.column_stack([np.cos(0.8 * time_s), np.sin(0.8 * time_s), np.ones(900)])
    return time_s, position_m + np.random.default_rng(seed).normal(0, 0.001, (900, 3))


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("size_s", [0.2, 60])
def test_a_step_forward_in_the_log_alone_cuts_the_rest(seed, size_s):
    time_s, position_m = walk(seed)
    time_s[451:] += size_s
    shared = fit_clock(np.zeros(1), np.zeros(1), 10)
    _, clock = repair_stamps({"top": np.column_stack([time_s, position_m])}, ["top"], shared)
    assert [cut.start_s for cut in clock.cuts] == pytest.approx([5])


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("readings", [2, 3, 20, 200])
def test_dropouts_stalls_and_stuck_positions_are_no_steps(seed, readings):
    time_s, position_m = walk(seed)
    seen = np.delete(np.arange(900), slice(450, 450 + readings))
    assert not len(find_skips(time_s[seen], position_m[seen]))

    queued_s = time_s.copy()
    queued_s[450 : 450 + readings] = time_s[450 + readings]
    assert not len(find_skips(queued_s, position_m))

    position_m[450:] = position_m[449]
    assert not len(find_skips(time_s[seen], position_m[seen]))
