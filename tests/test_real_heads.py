"""Directions and calibration through heads that are not the sphere that the rig states."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import sixdof_data
from sixdof_data.acoustics.fitting import toward_source
from sixdof_data.checking.bearings import judge_directions
from sixdof_data.checking.calibration_fit import fit_calibration
from sixdof_data.checking.stored_fit import is_sphere_fit
from sixdof_data.checking.timing import judge_timing
from sixdof_data.labels.labelling import label_take
from sixdof_data.takes.folders import RawSession, find_takes, read_session, read_take
from sixdof_schemas.findings import Aspect, FaultKind
from sixdof_schemas.raw import Calibration
from support import heads, sabotage

CENTRE_M = (0, 0, -0.1)
DIRECTIONS = heads.even_directions(2000)
STEP_HZ = 125
ARRAYS_M = {
    "two ears": [[0, 0.08, 0], [0, -0.08, 0]],
    "hearing aids": [[x, y, 0.02] for y in (0.08, -0.08) for x in (-0.005, -0.017)],
    "glasses": [
        [x, side * y, 0.02]
        for side in (1, -1)
        for x, y in ((-0.05, 0.08), (0.03, 0.085), (0.08, 0.05), (0.09, 0.02))
    ],
}
every_array = pytest.mark.parametrize("array", ARRAYS_M)


@pytest.fixture(scope="module")
def walk(tmp_path_factory):
    """A take's windows, whose sound each test replaces."""
    options = {
        "seconds": 30,
        "subjects": 1,
        "subset": "6DoF",
        "channels": [0, 8],
        "t60_s": 0.12,
        "snr_db": 20,
    }
    (folder,) = sixdof_data.simulate(tmp_path_factory.mktemp("walk"), 0.5, 5, **options).sessions
    take = read_take(read_session(folder), find_takes(folder)[0])
    labelled = label_take(take, 20)
    return take, labelled, judge_timing(take, labelled, thorough=True).direct


@cache
def lumpy_spectra(array):
    responses = heads.lumpy_responses(1, np.array(ARRAYS_M[array]), DIRECTIONS, roughness=2)
    hertz = np.arange(0, 5500, STEP_HZ)
    return responses @ np.exp(-2j * np.pi * np.outer(np.arange(heads.TAPS), hertz) / heads.RATE)


def heard(walk, array, change=lambda toward, time_s: toward, calibration=None):
    """The arguments of `judge_directions`, with the sound coming from `change` of the labels."""
    take, labelled, direct = walk
    settings = take.session.settings
    microphones_m = np.add(ARRAYS_M[array], CENTRE_M).tolist()
    rig = settings.rig.model_copy(
        update={"microphones": microphones_m, "head_centre_m": CENTRE_M, "head_radius_m": 0.09}
    )
    session = RawSession(
        take.session.folder, settings.model_copy(update={"rig": rig}), calibration or Calibration()
    )
    toward = change(toward_source(session.rig.array, direct), direct.time_s)
    spectra = lumpy_spectra(array)[(toward @ DIRECTIONS.T).argmax(axis=1)]
    bins = np.rint(direct.hertz / STEP_HZ).astype(int)
    spectra = np.take_along_axis(spectra, bins[:, None], axis=2).swapaxes(1, 2)
    noise = np.random.default_rng(0).normal(0, 0.15, (*spectra.shape, 2)) @ [1, 1j]
    return replace(take, session=session), labelled, replace(direct, spectra=spectra + noise)


def judge(*arguments, **options):
    return judge_directions(*heard(*arguments, **options), thorough=False).judgement


def turned(toward, yaw_deg):
    return Rotation.from_euler("z", yaw_deg, degrees=True).apply(toward)


@every_array
def test_right_labels_pass_and_are_left_alone(walk, array):
    judgement = judge(walk, array)
    assert (list(judgement.faults), list(judgement.cuts), judgement.refuses) == ([], [], False)
    assert Aspect.SIDES in judgement.verified
    assert array == "glasses" or Aspect.DIRECTION not in judgement.verified

    take, _, direct = heard(walk, array)
    estimates = fit_calibration(take.session.rig, Calibration(), [direct]).estimates
    assert not any(estimate.changed for estimate in estimates)


@every_array
def test_a_mirror_image_is_named(walk, array):
    judgement = judge(walk, array, lambda toward, _: toward * [1, -1, 1])
    assert judgement.refuses
    assert [fault.kind for fault in judgement.faults] == [FaultKind.MIRRORED]


@every_array
def test_a_gross_turn_is_refused(walk, array):
    assert judge(walk, array, lambda toward, _: turned(toward, 60)).refuses


@every_array
def test_a_quarter_of_a_take_at_right_angles_is_cut(walk, array):
    def change(toward, time_s):
        return np.where(((time_s > 12) & (time_s < 19.5))[:, None], turned(toward, 90), toward)

    judgement = judge(walk, array, change)
    assert not judgement.refuses
    (cut,) = judgement.cuts
    assert 9 < cut.start_s < 13
    assert 18.5 < cut.end_s < 23


def test_a_fit_that_took_the_head_for_a_sphere_is_not_believed(walk):
    stored = Calibration(rotation_deg=(0, 0, 10), standard_errors={"roll": 0.3})
    judgement = judge(walk, "two ears", calibration=stored)
    assert judgement.refuses
    assert [fault.kind for fault in judgement.faults] == [FaultKind.CONTRADICTED_CALIBRATION]
    typed = Calibration(rotation_deg=(0, 0, 10))
    assert not judge(walk, "two ears", calibration=typed).faults


def test_a_new_fit_is_told_from_one_that_took_the_head_for_a_sphere(walk):
    take, _, direct = heard(walk, "glasses", lambda toward, _: turned(toward, 40))
    fitted = Calibration(**fit_calibration(take.session.rig, Calibration(), [direct]).update)
    assert fitted.rotation_deg[0] == pytest.approx(-40, abs=6)
    assert not is_sphere_fit(fitted)


def test_calibrate_takes_back_a_fit_that_took_the_head_for_a_sphere(tmp_path):
    options = {"seconds": 15, "subjects": 1, "subset": "3DoF", "channels": [0, 8], "t60_s": 0.12}
    (session,) = sixdof_data.simulate(tmp_path, 0.25, 1, **options).sessions
    (session / "calibration.toml").write_text("format = 1\n")
    with sabotage.editing(session / "calibration.toml") as stored:
        stored |= {"rotation_deg": [1, 0, -30], "standard_errors": {"yaw": 0.2, "roll": 0.3}}
    report = sixdof_data.calibrate(session)
    assert report.calibration.rotation_deg == (0, 0, 0)
    assert read_session(session).calibration.rotation_deg == (0, 0, 0)


@pytest.mark.parametrize(("moved_from_x", "is_fault"), [(-1, False), (1, True)])
def test_glasses_may_misplace_sound_from_behind_but_not_from_the_front(walk, moved_from_x, is_fault):
    """A still wearer, whose loudspeakers are all heard 45 degrees to the side."""
    take, labelled, direct = walk
    poses = np.broadcast_to(np.array([0, 0, 0.1, 0, 0, 0, 1]), direct.poses.shape).copy()
    places_m = np.array([[2 * moved_from_x, 0.3, 0], [2 * moved_from_x, -0.3, 0]])
    still = replace(direct, poses=poses, source_room_m=places_m[direct.track])
    judgement = judge((take, labelled, still), "glasses", lambda toward, _: turned(toward, 45))
    assert judgement.refuses == is_fault
    assert bool(judgement.faults) == is_fault


@pytest.mark.parametrize("roles", [("top", "left"), ("top", "right"), ("left", "right")])
def test_two_ears_name_swapped_trackers(walk, tmp_path, roles):
    take = sabotage.copy_take(walk[0].folder, tmp_path / "s01")
    expected = sabotage.swapped_head_trackers(take, None, roles)
    assert sabotage.is_rightly_named(sixdof_data.check(take).verdicts[0], *expected)


@pytest.mark.parametrize(("late_s", "is_swap"), [(0, False), (0.5 / 343, True), (2 / 343, False)])
def test_loudspeakers_in_one_direction_are_told_apart_by_their_distance(walk, late_s, is_swap):
    """At 1.5 and 2 m, a swap makes the nearer one late and the farther one early by 0.5 m of flight."""
    take, labelled, direct = walk
    poses = np.broadcast_to(np.array([0, 0, 0.1, 0, 0, 0, 1]), direct.poses.shape).copy()
    places_m = np.outer([1.5, 2], [0.8, 0.6, 0])
    labelled = replace(labelled, source_room_m=places_m[labelled.active[:, 2]])
    arrival_s = np.where(direct.track == 0, late_s, -late_s)
    still = replace(direct, poses=poses, source_room_m=places_m[direct.track], late_s=arrival_s)
    kinds = [fault.kind for fault in judge((take, labelled, still), "two ears").faults]
    assert kinds == ([FaultKind.SWAPPED_LOUDSPEAKERS] if is_swap else [])


@pytest.mark.parametrize(("roll_deg", "is_built"), [(0.2, True), (12, False)])
def test_an_old_fit_is_not_applied_to_a_take_without_clips(walk, tmp_path, roll_deg, is_built):
    take = sabotage.copy_take(walk[0].folder, tmp_path / "s01")
    with sabotage.editing(take / "playback.csv") as events:
        del events["clip"]
    (take.parent / "calibration.toml").write_text(
        f"format = 1\nrotation_deg = [0, 0, {roll_deg}]\n[standard_errors]\nroll = 0.1\n"
    )
    kinds = [fault.kind for fault in sixdof_data.check(take).verdicts[0].faults]
    assert kinds == ([] if is_built else [FaultKind.CONTRADICTED_CALIBRATION])
