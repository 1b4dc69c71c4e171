"""Without clips, a take is refused only if its sound surely swings in another way than its labels."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from sixdof_data.checking.swing import MAX_WINDOWS, judge_swing
from sixdof_data.core.geometry import Transform
from sixdof_schemas.findings import Aspect, FaultKind
from tests.support import swinging
from tests.support.swinging import make_take, mirrored, with_head_of, with_microphones, with_sound

RIGS = {"ears": swinging.EARS_M, "hearing aids": swinging.HEARING_AIDS_M, "ring": swinging.RING_M}


@cache
def head(name):
    return swinging.ambisonics if name == "Ambisonics" else swinging.lumpy_head(RIGS[name])


@cache
def take_of(name, seed=0, **conditions):
    return make_take(head(name), RIGS.get(name), seed, **conditions)


def refusal(take, labelled):
    judgement = judge_swing(take, labelled)
    assert judgement.refuses
    assert not judgement.verified
    (fault,) = judgement.faults
    return fault


def assert_nothing_against(take, labelled):
    judgement = judge_swing(take, labelled)
    assert not (judgement.refuses or judgement.faults or judgement.cuts)
    return judgement.verified


@pytest.mark.parametrize("name", RIGS)
def test_right_labels_have_their_sides_verified_and_their_mirror_image_is_refused(name):
    take, labelled = take_of(name)
    assert Aspect.SIDES in assert_nothing_against(take, labelled)
    fault = refusal(take, mirrored(labelled, axis=1))
    assert fault.kind is FaultKind.MIRRORED
    assert "left for right" in fault.cause


@pytest.mark.parametrize("name", ["hearing aids", "ring"])
def test_front_for_back_is_refused_where_the_array_tells_them_apart(name):
    take, labelled = take_of(name)
    assert "front for back" in refusal(take, mirrored(labelled, axis=0)).cause


def test_mirrored_trackers_beside_typed_positions_and_swapped_loudspeakers_are_named():
    take, labelled = take_of("ring")
    assert refusal(take, mirrored(labelled, axis=1, sources_too=False)).kind is FaultKind.MIRRORED
    assert refusal(take, swinging.sources_swapped(labelled)).kind is FaultKind.SWAPPED_LOUDSPEAKERS


@pytest.mark.parametrize("name", ["ears", "ring", "Ambisonics"])
def test_gross_lag_is_measured_with_its_sign_and_other_trackers_are_named(name):
    take, labelled = take_of(name)
    assert "lag the sound by about 0.50 s" in refusal(take, with_head_of(labelled, 0, lag_s=0.5)).cause
    assert "lead the sound by about 1.20 s" in refusal(take, with_head_of(labelled, 0, lag_s=-1.2)).cause
    assert refusal(take, with_head_of(labelled, seed=99)).kind is FaultKind.WRONG_TRACKERS


def test_a_small_lag_is_kept_and_lies_within_the_verified_angle():
    take, labelled = take_of("ring")
    late = with_head_of(labelled, 0, lag_s=0.04)
    right_m, late_m = (
        one.head.T_room_head[one.active[:, 0]].inverse().apply(one.source_room_m) for one in (labelled, late)
    )
    cosines = np.sum(right_m * late_m, 1) / np.linalg.norm(right_m, axis=1) / np.linalg.norm(late_m, axis=1)
    assert np.degrees(np.arccos(np.median(cosines))) < assert_nothing_against(take, late)[Aspect.TIMING]


def test_labels_that_go_wrong_for_the_last_quarter_are_not_verified():
    take, labelled = take_of("ring")
    poses = labelled.head.T_room_head.as_array()
    poses[600:] = with_head_of(labelled, seed=99).head.T_room_head.as_array()[600:]
    assert not judge_swing(take, swinging.with_poses(labelled, Transform.from_array(poses))).verified


def test_without_positions_sides_are_never_verified():
    take, labelled = take_of("ring")
    unplaced = with_microphones(take, None)
    assert set(assert_nothing_against(unplaced, mirrored(labelled, axis=1))) == {Aspect.TIMING}


def test_sources_that_walk_and_overlap_are_judged_by_their_labels():
    take, labelled = take_of("ring", 1, walks=True, overlap=True)
    assert Aspect.SIDES in assert_nothing_against(take, labelled)
    assert refusal(take, mirrored(labelled, axis=1)).kind is FaultKind.MIRRORED


def test_a_still_head_is_not_even_listened_to_and_turning_trackers_do_not_fit_its_sound():
    take, labelled = take_of("ring", 2, turn=0.02, seconds=20)
    assert not assert_nothing_against(take, mirrored(labelled, axis=1))
    assert take.audio.samples_read == 0
    assert refusal(take, with_head_of(labelled, seed=2)).kind is FaultKind.WRONG_TRACKERS


@pytest.mark.parametrize("seed", [3, 4])
@pytest.mark.parametrize(
    "conditions",
    [
        {"partials": 1, "snr_db": 60, "reverberation": 0.8},
        {"partials": 6, "snr_db": 60, "reverberation": 0.8},
        {"reverberation": 2.0},
        {"noise_source": 5.0},
        {"noise_source": 5.0, "noise_duty": 0.4},
    ],
    ids=str,
)
def test_hard_sound_says_nothing_against_right_labels(conditions, seed):
    take, labelled = take_of("ears", seed, seconds=20, **conditions)
    assert_nothing_against(take, labelled)
    assert_nothing_against(with_microphones(take, None), labelled)


def test_an_inverted_or_dead_channel_is_no_mirror_image():
    take, labelled = take_of("ears")
    for gain in -1, 0:
        assert_nothing_against(with_sound(take, take.audio.values * [[1], [gain]]), labelled)


def test_sides_are_not_verified_with_one_channel_on_the_wrong_side():
    take, labelled = take_of("ring")
    miswired = with_sound(take, take.audio.values[[3, 1, 2, 3, 4, 5]])
    assert Aspect.SIDES not in assert_nothing_against(miswired, labelled)


def test_tones_that_differ_from_event_to_event_are_no_swing():
    take, labelled = take_of("ring", 153, partials=1, snr_db=60, reverberation=0.8, rate=6000)
    assert_nothing_against(take, labelled)


def test_sound_with_no_direction_says_nothing_either_way():
    take, labelled = take_of("ears")
    one_channel = take.audio.values[:1]
    noise = np.random.default_rng(0).normal(size=take.audio.values.shape)
    for values in noise, noise * np.abs(one_channel), 0 * noise, one_channel, one_channel.repeat(2, axis=0):
        assert not assert_nothing_against(with_sound(take, values), labelled)
    no_events = replace(labelled, active=labelled.active[:0], source_room_m=labelled.source_room_m[:0])
    assert not assert_nothing_against(take, no_events)


def test_noise_gets_only_a_first_look_and_the_work_on_any_take_is_bounded():
    take, labelled = take_of("ears")
    window = 0.04 * take.audio.sample_rate
    noisy = with_sound(take, np.random.default_rng(0).normal(size=take.audio.values.shape))
    heard = with_sound(take, take.audio.values)
    judge_swing(noisy, labelled)
    judge_swing(heard, labelled)
    assert noisy.audio.samples_read <= 60 * window
    assert heard.audio.samples_read <= (MAX_WINDOWS + 80) * window
