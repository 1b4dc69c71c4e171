"""Labels of a talker who walks, sways or stands, against analytic truth."""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.transform import Rotation

from sixdof_data.core.errors import SixdofError
from sixdof_schemas.cuts import CutCause
from support.lab import Take, angle_deg, vectors
from support.tracker_faults import HEAD, QUATERNION, XYZ, add_noise, grade

MOUTH_M = [0.1, 0, -0.12]


def walking(time_s):
    """Round the wearer at 1 m/s, bobbing with each step."""
    angle = time_s / 1.8
    return np.column_stack([1.8 * np.cos(angle), 1.8 * np.sin(angle), 1.6 + 0.02 * np.sin(11 * time_s)])


def swaying(time_s):
    return [1.5, 0.5, 1.6] + 0.02 * np.sin(np.outer(time_s, [1.9, 2.7, 0]))


def standing_still(time_s):
    return np.tile([1.5, 0.5, 1.6], (len(time_s), 1))


def stopping(time_s):
    """Walks for 3 s in every 6, and stands exactly still between."""
    cycle, phase_s = np.divmod(time_s, 6)
    return walking(2 * cycle + 1 - np.cos(np.pi * np.minimum(phase_s / 3, 1)))


def talker(path=walking, sounds_s=((0, 20),), offset=False, **options):
    """A take, and its rig. With `offset`, the tracker sits on top of a head that looks around."""
    events = [(start_s, end_s, "anna", "dog") for start_s, end_s in sounds_s] + [(0, 20, "A", "rain")]
    take = Take(loudspeakers={"A": [1.6, -0.7, 1.1], "anna": path}, events=events, **options)
    anna = {"tracker": "anna"}
    if offset:
        rows = take.log.tracker == "anna"
        time_s = take.log.time_s[rows].to_numpy()
        looking = Rotation.from_euler("ZY", np.sin(np.outer(time_s, [2, 3])) * [1.2, 0.3])
        take.log.loc[rows, XYZ] -= looking.apply(MOUTH_M)
        take.log.loc[rows, QUATERNION] = looking.as_quat()
        anna["offset"] = MOUTH_M
    return take, {"loudspeakers": {"A": {"tracker": "A"}}, "sources": {"anna": anna}}


def of_anna(result):
    """The errors and uncertainties of her kept labels."""
    labelled = result.labelled
    own = labelled.active[labelled.kept[labelled.active[:, 0]], 2] == 1
    return result.error_deg[own], result.uncertainty_deg[own]


@pytest.mark.parametrize("offset", [False, True])
@pytest.mark.parametrize(
    ("noise", "limit_deg"), [((5e-4, 0.03, 0), 0.5), ((2.5e-3, 0.4, 0), 1.5), ((1.3e-3, 0.5, 0.3), 1.5)]
)
def test_a_walker_round_a_turning_wearer(tmp_path, noise, limit_deg, offset):
    take, rig = talker(offset=offset, together=False)
    add_noise(take, *noise, trackers=f"{HEAD} anna")
    result = grade(take, tmp_path, rig=rig)
    error_deg, uncertainty_deg = of_anna(result)
    assert result.kept >= 0.99
    assert np.quantile(error_deg, 0.99) < limit_deg
    assert np.mean(error_deg <= uncertainty_deg) >= 0.9
    assert np.median(uncertainty_deg) < 5 * np.median(error_deg)

    centred = pd.DataFrame(result.labelled.labels(0, 400)[1]).query("track == 1")
    truth_m = walking((centred.frame.to_numpy() + 0.5) / 20)
    assert np.quantile(angle_deg(vectors(centred), truth_m), 0.99) < limit_deg


@pytest.mark.parametrize(("rate_hz", "offset"), [(15, False), (60, True)])
@pytest.mark.parametrize("noise", [0, 1])
@pytest.mark.parametrize("path", [swaying, standing_still, stopping])
def test_a_talker_who_sways_or_stands_loses_nothing(tmp_path, path, noise, rate_hz, offset):
    take, rig = talker(path, offset=offset, noise=noise, rate_hz=rate_hz)
    result = grade(take, tmp_path, rig=rig)
    assert result.kept == 1
    assert np.quantile(of_anna(result)[0], 0.99) < 0.5


@pytest.mark.parametrize("fault", ["hide", "freeze"])
def test_a_gap_costs_only_the_time_in_which_it_sounds(tmp_path, fault):
    take, rig = talker(sounds_s=[(1, 7), (14, 20)], offset=True, noise=1)
    getattr(take, fault)("anna", 6, 9)
    getattr(take, fault)("anna", 11, 13)
    result = grade(take, tmp_path, rig=rig)
    [cut] = result.labelled.cuts
    assert (cut.cause, cut.subject) == (CutCause.SOURCE_LOST, "anna")
    assert (cut.start_s, cut.end_s) == pytest.approx((6, 7), abs=0.06)
    assert result.error_deg.max() < 0.5


def test_many_gaps_in_a_restless_walk_are_no_leaps(tmp_path):
    take, rig = talker(lambda time_s: walking(time_s + 0.2 * np.sin(5 * time_s)), offset=True, noise=1)
    starts_s = np.arange(1, 19, 1.3)
    lengths_s = take.rng.uniform(0.05, 0.5, len(starts_s))
    for start_s, length_s in zip(starts_s, lengths_s, strict=True):
        take.hide("anna", start_s, start_s + length_s)
    result = grade(take, tmp_path, rig=rig)
    assert 20 * (1 - result.kept) < lengths_s.sum() + 0.03 * len(starts_s)
    assert result.error_deg.max() < 1


@pytest.mark.parametrize(("sounds_s", "kept"), [([], 1), ([(4, 6)], 0.9)])
def test_a_source_with_no_readings(tmp_path, sounds_s, kept):
    take, rig = talker(sounds_s=sounds_s)
    take.log = take.log[take.log.tracker != "anna"]
    result = grade(take, tmp_path, rig=rig)
    assert result.kept == pytest.approx(kept)
    assert any("'anna'" in note for note in result.labelled.notes) == bool(sounds_s)


@pytest.mark.parametrize(
    ("span_s", "by_m", "least_kept"),
    [
        ((10, 10.04), 0.5, 1),
        ((10, 10.3), 0.5, 0.97),
        ((10, 12), 0.5, 0.88),
        ((10, 30), 0.5, 0.39),
        ((10, 30), 0.04, 1),
    ],
)
def test_a_leap_gives_no_wrong_label_and_is_not_the_heads(tmp_path, span_s, by_m, least_kept):
    take, rig = talker(offset=True, noise=1)
    take.shift("anna", *span_s, [0, 0, by_m])
    result = grade(take, tmp_path, rig=rig)
    error_deg, uncertainty_deg = of_anna(result)
    assert result.kept >= least_kept
    assert {cut.cause for cut in result.labelled.cuts} <= {CutCause.SOURCE_LOST}
    assert np.all(error_deg < uncertainty_deg + 0.2)


def test_the_heads_jump_is_found_while_a_source_walks(tmp_path):
    take, rig = talker(noise=1)
    take.shift(HEAD, 12, 30, [0.4, 0, 0])
    result = grade(take, tmp_path, rig=rig)
    assert {cut.cause for cut in result.labelled.cuts} == {CutCause.TRACKING_JUMPED}
    assert result.error_deg.max() < 0.5


def test_the_trackers_latency_holds_for_a_source_too(tmp_path):
    take, rig = talker()
    take.log["time_s"] += 0.08
    (tmp_path / "calibration.toml").write_text("tracker_latency_s = 0.08")
    assert grade(take, tmp_path, rig=rig).error_deg.max() < 0.2


def test_an_offset_needs_the_orientation(tmp_path):
    take, rig = talker(offset=True)
    with pytest.raises(SixdofError, match="source anna has an offset"):
        grade(take, tmp_path, rig=rig, drop=QUATERNION)
