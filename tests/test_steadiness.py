"""Lag, slips and the learnt response, on windows heard through a head that is not the stated sphere."""

import shutil
from dataclasses import replace
from functools import cache

import h5netcdf
import numpy as np
import pandas as pd
import pytest
import soundfile
from scipy.spatial.transform import Rotation

from sixdof_data import build_labels
from sixdof_data.acoustics.direct_sound import BANDS_HZ, LAGS_S, DirectSound
from sixdof_data.acoustics.impulse_responses import impulse_responses, measure_response
from sixdof_data.acoustics.lag import fit_lag
from sixdof_data.acoustics.learnt_response import prior_delays
from sixdof_data.acoustics.transfer_frames import FINE_BANDS_HZ, TransferFrames
from sixdof_data.checking.saved_response import save_response
from sixdof_data.checking.steadiness import judge_steadiness
from sixdof_data.checking.steady_start import cut_start_s, find_steady_start, turn_between
from sixdof_data.checking.timing import judge_timing
from sixdof_data.core.errors import SixdofError
from sixdof_data.labels.labelling import label_take
from sixdof_data.rig.sofa import LEARNT_ATTRIBUTE, read_sofa
from sixdof_data.rig.sphere import RigidSphere
from sixdof_data.takes.folders import read_session, read_take
from sixdof_schemas.findings import FaultKind
from support import heads
from support.lab import SHARED, needs_real_data

ARRAYS_M = {
    "ears": np.array([[0, 0.09, 0], [0, -0.09, 0]]),
    "hearing aids": np.array([[x, y, 0.02] for y in (0.088, -0.088) for x in (0.005, -0.01)]),
    "glasses": np.array(
        [
            [x, y * side, z]
            for side in (1, -1)
            for x, y, z in [(0.1, 0.03, 0.04), (0.06, 0.08, -0.02), (0, 0.09, 0.03)]
        ]
    ),
}
SOURCES_M = np.array([[1.5, 0.9, 0.4], [-0.9, -1.5, -0.3]])
WINDOWS = 160
SECONDS = 30


def sphere(array):
    return RigidSphere.around(np.zeros(3), ARRAYS_M[array], 0.09)


def true_spectra(array, directions):
    """(directions, bands, microphones)."""
    responses = heads.lumpy_responses(3, ARRAYS_M[array], directions, roughness=1.5)
    return (responses @ np.exp(-2j * np.pi * np.outer(range(heads.TAPS), BANDS_HZ) / heads.RATE)).swapaxes(
        1, 2
    )


def head(time_s, seed, motion):
    phase = np.random.default_rng(seed).uniform(0, 7, 4)
    waves = np.sin(2 * np.pi * np.outer(time_s, [0.07, 0.43, 0.19, 0.27]) + phase) * [170, 55, 20, 9] * motion
    return Rotation.from_euler(
        "ZYX", np.column_stack([waves[:, 0] + waves[:, 1], waves[:, 2:]]), degrees=True
    )


@cache
def sound(array, seed, motion):
    rng = np.random.default_rng(seed)
    time_s = np.sort(rng.uniform(0, SECONDS, WINDOWS))
    track = rng.integers(2, size=WINDOWS)
    toward = head(time_s, seed, motion).inv().apply(SOURCES_M[track])
    spectra = true_spectra(array, toward / np.linalg.norm(toward, axis=1, keepdims=True))
    spectra += 0.15 * (rng.normal(size=spectra.shape) + 1j * rng.normal(size=spectra.shape))
    return time_s, track, spectra * np.exp(1j * rng.uniform(0, 7, (WINDOWS, len(BANDS_HZ), 1)))


def heard(array, seed=0, *, motion=1, lag_s=0, tilt_deg=0, slips=()):
    """Each slip is a time and a rotation vector in degrees, and takes a second."""
    time_s, track, spectra = sound(array, seed, motion)
    around_s = (time_s[:, None] + LAGS_S).ravel()
    band = head(around_s - lag_s, seed, motion) * Rotation.from_euler("Z", tilt_deg, degrees=True)
    for at_s, turn_deg in slips:
        band = band * Rotation.from_rotvec(np.outer(np.clip(around_s - at_s, 0, 1), turn_deg), degrees=True)
    poses = np.column_stack([np.zeros((len(around_s), 3)), band.as_quat()]).reshape(WINDOWS, -1, 7)
    event = 2 * (time_s // 3).astype(int) + track
    hertz = np.tile(BANDS_HZ, (WINDOWS, 1))
    weight = np.full(hertz.shape, 10.0)
    return DirectSound(
        time_s, event, track, SOURCES_M[track], poses, spectra, hertz, weight, 0 * time_s, 1 + 0 * time_s
    )


@pytest.mark.parametrize("array", ARRAYS_M)
@pytest.mark.parametrize(("lag_s", "tilt_deg"), [(0, 0), (0.08, 0), (-0.08, 15)])
def test_the_lag_is_found_whatever_the_head_and_its_tilt(array, lag_s, tilt_deg):
    direct = heard(array, lag_s=lag_s, tilt_deg=tilt_deg)
    found_s, error_s = fit_lag(direct, sphere(array), direct.track)
    assert found_s == pytest.approx(lag_s, abs=0.002)
    assert abs(found_s - lag_s) < 3 * error_s < 0.01


def test_a_still_head_shows_no_lag():
    direct = heard("glasses", motion=0.01, lag_s=0.08)
    assert fit_lag(direct, sphere("glasses"), direct.track) == (0, np.inf)


@pytest.mark.parametrize("array", ARRAYS_M)
@pytest.mark.parametrize("motion", [1, 0.2, 0])
def test_a_steady_take_has_no_slip_though_it_is_tilted(array, motion):
    steady = find_steady_start(heard(array, motion=motion, tilt_deg=12), sphere(array))
    assert steady.slip is None
    assert not steady.may_have_slipped
    assert steady.shown_deg < 15


@pytest.mark.parametrize(
    ("array", "motion", "at_s", "turn_deg"),
    [
        ("ears", 1, 4, (0, 0, 10)),
        ("hearing aids", 1, 25, (0, 0, -10)),
        ("glasses", 1, 15, (10, 0, 0)),
        ("glasses", 0, 20, (0, 0, 10)),
        ("glasses", 1, 22, (0, 0, 70)),
    ],
)
def test_a_slip_is_found_and_cut_from_before_it_began(array, motion, at_s, turn_deg):
    slip = find_steady_start(heard(array, motion=motion, slips=[(at_s, turn_deg)]), sphere(array)).slip
    assert slip.time_s == pytest.approx(at_s + 0.5, abs=2)
    assert slip.turn.angle_deg == pytest.approx(np.linalg.norm(turn_deg), rel=0.3)
    assert at_s - 3 < cut_start_s(slip) < at_s + 0.2


def test_a_slip_that_few_windows_only_hint_at_is_suspected():
    direct = heard("ears", slips=[(15, (0, 0, 8))])
    outcomes = [find_steady_start(direct[::step], sphere("ears")) for step in (1, 9)]
    assert outcomes[0].slip
    assert outcomes[1].may_have_slipped
    assert not outcomes[1].slip


def test_the_first_of_two_slips_ends_the_take():
    direct = heard("glasses", slips=[(9, (0, 0, 10)), (20, (0, 0, 25))])
    assert find_steady_start(direct, sphere("glasses")).slip.time_s == pytest.approx(9.5, abs=2)


def test_a_band_that_slips_and_is_put_back_is_cut_from_the_slip():
    direct = heard("glasses", slips=[(12, (0, 0, 12)), (19, (0, 0, -12))])
    assert find_steady_start(direct, sphere("glasses")).slip.time_s == pytest.approx(12.5, abs=2)


def test_unrelated_sound_is_neither_steady_nor_a_slip():
    direct = replace(heard("glasses"), spectra=heard("glasses", 1).spectra)
    steady = find_steady_start(direct, sphere("glasses"))
    assert steady.slip is None
    assert steady.shown_deg is None


@pytest.mark.parametrize("turn_deg", [0, 8, 45])
def test_a_band_that_was_put_on_differently_is_found_against_another_take(turn_deg):
    prior = sphere("hearing aids")
    first = find_steady_start(heard("hearing aids", tilt_deg=5), prior)
    second = find_steady_start(heard("hearing aids", 1, tilt_deg=5 + turn_deg), prior)
    turn = turn_between(first, second, prior)
    assert (turn.angle_deg if turn else 0) == pytest.approx(turn_deg, rel=0.25)


def sweeps(gain):
    """Four passes from 0 to 90 degrees, each from a loudspeaker of other phases, in noise of power 1."""
    rng = np.random.default_rng(0)
    azimuth = np.radians(np.arange(0, 90.1, 0.5))
    directions = np.column_stack([np.cos(azimuth), np.sin(azimuth), 0 * azimuth])
    responses = heads.lumpy_responses(3, ARRAYS_M["glasses"], directions, roughness=1.5)
    at_bands = np.exp(-2j * np.pi * np.outer(range(heads.TAPS), FINE_BANDS_HZ) / heads.RATE)
    prior_s = prior_delays(sphere("glasses")).at(directions)
    true = (responses @ at_bands * np.exp(2j * np.pi * prior_s[..., None] * FINE_BANDS_HZ)).swapaxes(1, 2)
    blocks = []
    for _ in range(4):
        loudspeaker = gain * np.exp(1j * rng.uniform(0, 7, (len(FINE_BANDS_HZ), 1)))
        noise = (rng.normal(size=true.shape) + 1j * rng.normal(size=true.shape)) / np.sqrt(2)
        information = np.ones(true.shape[:2])
        blocks.append(TransferFrames(directions, azimuth * 0, loudspeaker * true + noise, information))
    return TransferFrames.join(blocks)


def test_only_the_directions_in_which_enough_was_heard_are_covered():
    covered = measure_response(sweeps(gain=3)).directions
    azimuth_deg = np.degrees(np.arctan2(covered[:, 1], covered[:, 0]))
    assert (azimuth_deg.min(), azimuth_deg.max()) == pytest.approx(
        (-1, 91), abs=0.01
    )  # within 2 of the sound
    assert np.diff(np.sort(azimuth_deg)).max() < 1.01
    assert covered[:, 2] == pytest.approx(0)
    assert measure_response(sweeps(gain=0.2)) is None


def test_learnt_impulse_responses_have_the_true_delays_and_the_sphere_has_not():
    prior = sphere("glasses")
    covered = measure_response(sweeps(gain=3))
    learnt = impulse_responses(covered, prior, 2.0, heads.RATE)
    true = heads.lumpy_responses(3, ARRAYS_M["glasses"], covered.directions, roughness=1.5)
    hertz = np.arange(250.0, 8001, 250)

    def spectra_of(responses):
        return responses @ np.exp(-2j * np.pi * np.outer(range(responses.shape[-1]), hertz) / heads.RATE)

    def worst_delay_error_s(spectra):
        """Of each microphone against the first, by the peak of their cross-correlation."""
        ratio = spectra * spectra_of(true).conj()
        delays_s = np.arange(-300, 301) * 1e-6
        match = (ratio[:, 1:] * ratio[:, :1].conj()) @ np.exp(2j * np.pi * np.outer(hertz, delays_s))
        return np.abs(delays_s[match.real.argmax(axis=-1)]).max()

    assert worst_delay_error_s(spectra_of(learnt)) < 20e-6
    assert worst_delay_error_s(prior.spectra(hertz, covered.directions, 2.0)) > 40e-6


@needs_real_data
def test_a_doubtful_lag_is_suspicious_and_not_verified(walk, monkeypatch):
    def judged(lag_s):
        monkeypatch.setattr("sixdof_data.checking.steady_start.fit_lag", lambda *_: (lag_s, 0.004))
        return steadiness_of(walk / "take-001")

    assert judged(0.009).verified
    doubtful = judged(0.013)
    assert doubtful.suspicious
    assert doubtful.unverified
    assert not (doubtful.faults or doubtful.verified or doubtful.refuses)


def test_a_long_take_of_a_still_head_is_steady():
    short = heard("glasses", motion=0)
    parts = [replace(short, time_s=short.time_s + SECONDS * k, event=short.event + 99 * k) for k in range(25)]
    steady = find_steady_start(DirectSound.join(parts), sphere("glasses"))
    assert steady.slip is None
    assert steady.shown_deg == 5


@pytest.fixture
def walk(tmp_path):
    return shutil.copytree(SHARED / "sample/raw/walk", tmp_path / "walk", copy_function=shutil.copyfile)


def add_take(session, name, turn_deg=0):
    """A copy of the sample's first take, as if its band had been put on with this much yaw."""
    session.chmod(0o755)
    source = SHARED / "sample/raw/walk/take-001"
    folder = shutil.copytree(source, session / name, copy_function=shutil.copyfile, dirs_exist_ok=True)
    folder.chmod(0o755)
    table = pd.read_csv(folder / "trackers.csv")
    band = table[table.tracker.isin(read_session(session).rig.head_trackers)]
    centre_m = band.groupby("time_s")[["x", "y", "z"]].transform("mean").to_numpy()
    turn = Rotation.from_euler("y", turn_deg, degrees=True)  # OpenVR's y is up
    from_centre_m = band[["x", "y", "z"]].to_numpy() - centre_m
    table.loc[band.index, ["x", "y", "z"]] = centre_m + turn.apply(from_centre_m)
    quaternion = ["qx", "qy", "qz", "qw"]
    orientation = Rotation.from_quat(band[quaternion].to_numpy(copy=True))
    table.loc[band.index, quaternion] = (turn * orientation).as_quat()
    table.to_csv(folder / "trackers.csv", index=False)
    return folder


def steadiness_of(folder):
    take = read_take(read_session(folder.parent), folder)
    labelled = label_take(take, 20)
    return judge_steadiness(take, labelled, judge_timing(take, labelled, thorough=False).direct, False)


@needs_real_data
def test_a_take_whose_band_sits_differently_from_the_first_is_refused(walk):
    assert not steadiness_of(add_take(walk, "take-002")).faults
    for name in "take-003", "take-002":  # outvoted, and then decided by the model
        judgement = steadiness_of(add_take(walk, name, 15))
        assert judgement.refuses
        assert [fault.kind for fault in judgement.faults] == [FaultKind.BAND_SLIPPED]
        assert "take-001" in judgement.faults[0].cause


@needs_real_data
def test_an_odd_first_take_costs_no_other(walk):
    add_take(walk, "take-001", 15)
    for name in "take-002", "take-003":
        judgement = steadiness_of(add_take(walk, name))
        assert not judgement.refuses
        assert "reject take-001" in judgement.faults[0].remedy


@needs_real_data
def test_a_take_is_built_again_only_when_its_reference_changes(walk, tmp_path):
    def built():
        return build_labels(walk, tmp_path / "out", workers=1).built

    assert built() == ["walk/take-001"]
    second = add_take(walk, "take-002")
    audio, rate = soundfile.read(second / "audio.wav", dtype="float32")
    noise = np.random.default_rng(0).normal(0, audio.std() / 3, audio.shape)
    soundfile.write(
        second / "audio.wav", audio[: 3 * len(audio) // 4] / 2 + noise[: 3 * len(audio) // 4] / 2, rate
    )
    assert built() == ["walk/take-002"]
    assert built() == []
    add_take(walk, "take-001", 0.5)
    assert built() == ["walk/take-001", "walk/take-002"]
    settings = walk / "take-001/take.toml"
    settings.write_text("rejected = true\n" + settings.read_text())
    assert built() == ["walk/take-002"]


@needs_real_data
def test_a_saved_response_is_marked_as_learnt_and_replaces_no_other_file(walk, tmp_path):
    saved = save_response(read_session(walk), tmp_path / "learnt.sofa")
    with h5netcdf.File(saved.path) as file:
        assert file.attrs[LEARNT_ATTRIBUTE] == "walk"
        assert file["Data.IR"].shape[:2] == (len(saved.directions), 18)
    assert read_sofa(saved.path).is_learnt

    measured = tmp_path / "measured.sofa"
    measured.write_text("hours of work")
    with pytest.raises(SixdofError, match="not a response that sixdof learnt"):
        save_response(read_session(walk), measured)
    assert measured.read_text() == "hours of work"
