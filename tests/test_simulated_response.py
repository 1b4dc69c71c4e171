"""The simulator with a measured response, against direct convolution and hand-derived fields."""

import shutil

import numpy as np
import pandas as pd
import pytest
import scipy.signal
import soundfile
from scipy.spatial.transform import Rotation

import sixdof_data
from sixdof_data.core.errors import SixdofError
from sixdof_data.core.toml_files import read_toml, write_toml
from sixdof_data.programme.plan import default_lab
from sixdof_data.rig.direction_mesh import even_directions
from sixdof_data.rig.resolved import resolve_rig
from sixdof_data.rig.sofa import read_sofa, write_sofa
from sixdof_data.simulation.diffuse import DiffuseNoise
from sixdof_data.simulation.measured_lab import with_response
from sixdof_data.simulation.sounds import built_in_library
from sixdof_data.takes.folders import read_session
from sixdof_recorder.console import Console
from sixdof_recorder.hardware import Hardware
from sixdof_recorder.recording_day import Recorder
from sixdof_recorder.rehearsal import rehearsed
from sixdof_schemas.simulation import TrueScene
from support.heads import lumpy_responses
from support.lab import SHARED, needs_real_data
from support.open_responses import GLASSES_M, RING, on_ring, rig_with, write_open
from support.simulated_sound import RATE, impulse, listen, moving

HERTZ = np.arange(300, 8001, 100.0)
CENTRE_M = np.array([0, 0, 1.5])  # of the default rig on the head of `moving`


@pytest.fixture(scope="module")
def lumpy(tmp_path_factory):
    path = tmp_path_factory.mktemp("response") / "lumpy.sofa"
    directions = even_directions(400)
    write_sofa(path, directions, lumpy_responses(0, GLASSES_M, directions), RATE, GLASSES_M, 2)
    return path


def transform(responses, rate):
    return responses @ np.exp(-2j * np.pi * np.outer(np.arange(responses.shape[-1]), HERTZ) / rate)


def assert_matches_convolution(path, mirror=(1, 1, 1)):
    """But for one gain and one delay, which all directions, microphones and frequencies share."""
    rig = with_response(default_lab(), None, path)[0].rig
    file = read_sofa(path)
    rows = np.linspace(0, len(file.directions) - 1, 9).astype(int)
    sources_m = CENTRE_M + 2 * file.directions[rows] * mirror
    heard = np.array([listen(rig, moving(), source_m, impulse(2000))[0] for source_m in sources_m])
    ratio = transform(heard, RATE) / transform(file.impulse_responses[rows], file.sample_rate)
    step_rad = np.median(np.diff(np.unwrap(np.angle(ratio))))
    ratio *= np.exp(-1j * step_rad * HERTZ / 100) / np.median(np.abs(ratio))
    assert np.abs(20 * np.log10(np.abs(ratio))).max() < 1
    assert np.abs(np.angle(ratio) / (2 * np.pi * HERTZ)).max() < 20e-6


def test_it_matches_a_direct_convolution(lumpy):
    assert_matches_convolution(lumpy)


@needs_real_data
@pytest.mark.parametrize("name", ["ku100", "mit_kemar_normal_pinna", "surrey_anechoic", "glasses"])
def test_real_heads_match_a_direct_convolution(name):
    mirror = (1, -1, 1) if name == "surrey_anechoic" else (1, 1, 1)
    assert_matches_convolution(SHARED / "data" / "sofa" / f"{name}.sofa", mirror)


def test_a_fast_turn_has_no_clicks(lumpy):
    rig = with_response(default_lab(), None, lumpy)[0].rig
    tone = np.sin(2 * np.pi * 1000 * np.arange(RATE) / RATE)
    heard = listen(rig, moving(turn_deg_s=600), [2, 0, 1.9], tone)[0]
    above_tone = scipy.signal.sosfilt(scipy.signal.butter(12, 2500, "high", fs=RATE, output="sos"), heard)
    assert np.abs(above_tone[:, 4000:]).max() < 1e-3 * np.abs(heard).max()


def test_diffuse_noise_has_the_complex_coherence_of_a_late_channel(tmp_path):
    """In free air it is sin(kd) / kd, and a channel that is 3 samples late turns its phase."""
    pair_m = np.array([[0, 0.05, 0], [0, -0.05, 0]])
    file = read_sofa(write_open(tmp_path / "pair.sofa", even_directions(400), pair_m))
    responses = file.impulse_responses.copy()
    responses[:, 1] = np.roll(responses[:, 1], 3, axis=-1)
    write_sofa(tmp_path / "late.sofa", file.directions, responses, RATE, pair_m, 2)
    response = resolve_rig(rig_with(tmp_path / "late.sofa", pair_m)).response
    first, second = DiffuseNoise(np.random.default_rng(0), response, RATE, pink=False).read(10 * RATE)
    hertz, cross = scipy.signal.csd(first, second, RATE, nperseg=256)
    expected = np.sinc(2 * hertz * 0.1 / 343) * np.exp(-2j * np.pi * hertz * 3 / RATE)
    assert np.abs(cross * RATE / 2 - expected)[2:30].max() < 0.06


def simulate(folder, **options):
    return sixdof_data.simulate(folder, 0.05, subjects=1, t60_s=0.12, workers=1, **options)


@pytest.mark.parametrize("widest_deg", [180, 90])
def test_direct_sound_comes_only_from_measured_directions(tmp_path, widest_deg):
    path = write_open(tmp_path / "part.sofa", on_ring(np.arange(-widest_deg, widest_deg + 1, 6)))
    report = simulate(tmp_path / "raw", response=path, subset="6DoF")
    assert "of all directions" in report.notes[0]
    take = report.sessions[0] / "take-001"
    poses = pd.read_csv(take / "truth_pose.csv").query("0 <= time_s <= 3")
    to_head = Rotation.from_quat(poses[["qx", "qy", "qz", "qw"]].to_numpy(copy=True)).inv()
    for place_m in read_toml(TrueScene, take / "truth.toml").loudspeakers_m:
        x, y, z = (to_head.apply(place_m - poses[["x", "y", "z"]].to_numpy()) - [0, 0, -0.1]).T
        assert np.abs(z).max() < 1e-3
        assert np.degrees(np.abs(np.arctan2(y, x))).max() < widest_deg + 3.1


def test_a_fixed_loudspeaker_out_of_coverage_is_refused_before_anything_is_written(tmp_path):
    lab = default_lab()
    overhead = {"A": {"position": (0, 2.9, 0)}, "B": {"tracker": "LHR-B"}}
    rig = rig_with(write_open(tmp_path / "ring.sofa", RING), GLASSES_M, loudspeakers=overhead)
    audio = lab.audio.model_copy(update={"inputs": [1, 2, 3, 4]})
    write_toml(lab.model_copy(update={"rig": rig, "audio": audio}), tmp_path / "rig.toml")
    with pytest.raises(SixdofError, match=r"does not cover.*--loudspeakers"):
        simulate(tmp_path / "raw", rig=tmp_path / "rig.toml")
    assert not (tmp_path / "raw").exists()


def test_a_session_keeps_its_own_copy_and_its_channels(tmp_path, lumpy):
    path = shutil.copyfile(lumpy, tmp_path / "head.sofa")
    (session,) = simulate(tmp_path / "raw", response=path, channels=[3, 0]).sessions
    write_open(path, RING)
    assert simulate(tmp_path / "raw", response=path, channels=[3, 0], dry_run=True).sessions != [session]
    path.unlink()
    rig = read_session(session).rig
    assert rig.response_path.parent == session
    assert rig.response_path.read_bytes() == lumpy.read_bytes()
    assert rig.microphones_head_m - rig.response.centre_head_m == pytest.approx(GLASSES_M[[3, 0]])
    assert soundfile.info(session / "take-001" / "audio.wav").channels == rig.response.microphones == 2


def test_the_recorder_copies_the_response_and_a_rehearsal_leaves_it_out(tmp_path, lumpy):
    lab = default_lab().model_copy(update={"rig": rig_with(lumpy, GLASSES_M)})
    recorder = Recorder(lab, tmp_path, built_in_library(), Hardware(), Console(), None)
    recorder._write_session(recorder._settings("a"))
    assert read_session(tmp_path).rig.response_path.parent == tmp_path
    assert read_session(tmp_path).rig.response.is_measured
    assert rehearsed(lab).rig.response is None


def test_a_microphone_inside_the_sphere_is_refused(tmp_path):
    with pytest.raises(SixdofError, match=r"inside the head.*head_centre_m"):
        simulate(tmp_path, head_radius_m=0.11)
    assert simulate(tmp_path, head_radius_m=0.1, dry_run=True).takes == 1
