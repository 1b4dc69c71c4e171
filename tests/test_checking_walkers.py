"""`check` follows a source that walks: its right labels draw no fault, and wrong ones are named."""

import numpy as np
import pytest

import sixdof_data
from sixdof_data.checking.swing import judge_swing
from sixdof_schemas.findings import Aspect, FaultKind
from support import sabotage, swinging

pytestmark = pytest.mark.xdist_group("checking_walkers")


@pytest.fixture(scope="module")
def raw(tmp_path_factory):
    folder = tmp_path_factory.mktemp("raw")
    sixdof_data.simulate(folder, 0.25, seconds=15, subjects=1, subset=["6DoF"], walking=1)
    return folder


@pytest.fixture
def take(raw, tmp_path):
    return sabotage.copy_take(next(raw.glob("*/take-001")), tmp_path / "s01")


def test_right_labels_are_verified(take):
    [verdict] = sixdof_data.check(take).verdicts
    assert (verdict.faults, verdict.unverified) == ([], None)
    assert verdict.error_deg < 1.5


def test_a_late_sound_comes_from_where_the_source_is_by_then(take):
    with sabotage.editing(take / "playback.csv") as events:
        events[["onset_s", "offset_s"]] -= 0.25
    [verdict] = sixdof_data.check(take).verdicts
    assert [fault.kind for fault in verdict.faults] == [FaultKind.PLAYBACK_LATENCY]
    assert verdict.error_deg < 1.5


@pytest.mark.parametrize("fault", [sabotage.lag, sabotage.tilt])
def test_the_heads_faults_are_named(take, fault):
    expected = fault(take, np.random.default_rng(0))
    assert sabotage.is_rightly_named(sixdof_data.check(take).verdicts[0], *expected)


def test_two_walkers_who_wear_each_others_trackers_are_named(take):
    with sabotage.editing(take.parent / "session.toml") as session:
        sources = session["rig"]["sources"]
        sources["A"], sources["B"] = sources["B"], sources["A"]
    assert sabotage.is_rightly_named(sixdof_data.check(take).verdicts[0], "swapped_loudspeakers", "A and B")


def test_a_tracker_that_was_left_behind_is_caught(take):
    with (
        sabotage.editing(take / "trackers.csv") as log,
        sabotage.editing(take.parent / "session.toml") as session,
    ):
        own = log.tracker == session["rig"]["sources"]["A"]["tracker"]
        pose = sabotage.POSITION + sabotage.QUATERNION
        log.loc[own, pose] = log.loc[own, pose].to_numpy()[0]  # the tracker was left on a table
    [verdict] = sixdof_data.check(take).verdicts
    assert verdict.faults


@pytest.mark.parametrize("turn", [0, 1])
def test_without_clips_walkers_are_followed_past_a_still_or_turning_head(turn):
    head = swinging.lumpy_head(swinging.RING_M)
    take, labelled = swinging.make_take(head, swinging.RING_M, seconds=30, turn=turn, walks=True)
    judgement = judge_swing(take, labelled)
    assert not judgement.faults
    assert Aspect.SIDES in judgement.verified

    def fault_of(wrong):
        [fault] = judge_swing(take, wrong).faults
        return fault

    assert fault_of(swinging.mirrored(labelled, axis=1)).kind is FaultKind.MIRRORED
    assert fault_of(swinging.sources_swapped(labelled)).kind is FaultKind.SWAPPED_LOUDSPEAKERS
    late = swinging.lagging(labelled, 1.5)
    assert Aspect.TIMING not in judge_swing(take, late).verified
    if turn:  # these walkers are too slow to prove a lag on their own
        assert "lag the sound by about 1.50 s" in fault_of(late).cause
