"""SOFA files as people have them, against open arrays whose delays are known by hand."""

import shutil

import h5netcdf
import h5py
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from sixdof_data.core.errors import SixdofError
from sixdof_data.rig.direction_mesh import DirectionMesh, even_directions
from sixdof_data.rig.resolved import resolve_rig
from sixdof_data.rig.sofa import read_sofa, write_sofa
from support.lab import SHARED, needs_real_data
from support.open_responses import GLASSES_M, RING, on_ring, open_responses, rig_with, write_open

HERTZ = np.array([300.0, 1000, 3000, 6000])
EARS_M = np.array([[0, 0.09, 0], [0, -0.09, 0]])
SPHERE = even_directions(600)


def response_of(path, microphones_m=GLASSES_M, **stated):
    return resolve_rig(rig_with(path, microphones_m, **stated)).response


def assert_is_open_array(response, directions, microphones_m=GLASSES_M):
    """To 10 microseconds and 0.2 dB, but for one delay and gain that everything shares."""
    exact = np.exp(2j * np.pi * HERTZ * (directions @ microphones_m.T / 343)[..., None])
    ratio = response.spectra(HERTZ, directions, 2) / exact
    ratio /= ratio.mean(axis=(0, 1))
    assert np.abs(np.angle(ratio) / (2 * np.pi * HERTZ)).max() < 10e-6
    assert np.abs(20 * np.log10(np.abs(ratio))).max() < 0.2


@pytest.fixture
def path(tmp_path):
    return tmp_path / "array.sofa"


@pytest.mark.parametrize("rate", [16_000, 44_100, 96_000])
def test_delays_are_interpolated_between_directions_at_any_rate(path, rate):
    write_open(path, SPHERE, rate=rate)
    between = Rotation.random(200, rng=1).apply([1, 0, 0])
    assert response_of(path).covers(between).all()
    assert_is_open_array(response_of(path), between)


def test_a_written_file_is_netcdf_and_repeats(path, tmp_path):
    write_open(path, RING)
    write_open(tmp_path / "again.sofa", RING)
    assert path.read_bytes() == (tmp_path / "again.sofa").read_bytes()
    with h5netcdf.File(path) as file:
        assert file["Data.IR"].dimensions == ("M", "R", "N")
        assert file["SourcePosition"][15].tolist() == pytest.approx([90, 0, 2])


def test_cartesian_sources_and_data_delay(path):
    delays = 40 - RING @ GLASSES_M.T / 343 * 48_000
    write_sofa(path, RING, open_responses(RING, 0 * GLASSES_M), 48_000, GLASSES_M, 2)
    with h5py.File(path, "r+") as file:
        del file["Data.Delay"]
        file["Data.Delay"] = delays
        file["SourcePosition"][:] = 2 * RING
        file["SourcePosition"].attrs["Type"] = "Cartesian"
    assert_is_open_array(response_of(path), on_ring(np.arange(1, 360, 7)))


def test_a_turning_listener_before_a_fixed_source(path):
    write_open(path, RING)
    with h5py.File(path, "r+") as file:
        del file["ListenerView"]
        file["ListenerView"] = RING * [1, -1, 1]  # turning right brings the source to the left
        file["SourcePosition"][:] = [0, 0, 2]
    assert_is_open_array(response_of(path), RING)


def test_a_repeated_direction_is_taken_from_farthest_away(path):
    responses = np.vstack([open_responses(RING, 1.3 * GLASSES_M), open_responses(RING, GLASSES_M)])
    write_sofa(path, np.vstack([RING, RING]), responses, 48_000, GLASSES_M, np.repeat([0.3, 2], len(RING)))
    assert_is_open_array(response_of(path), RING)


def test_a_front_half_covers_only_itself():
    mesh = DirectionMesh(on_ring(np.arange(-90, 91, 10)))
    assert mesh.covers(on_ring(np.arange(-90, 90.1, 0.5))).all()
    assert not mesh.covers(on_ring(np.arange(95, 266))).any()
    assert not mesh.covers(SPHERE[np.abs(SPHERE[:, 2]) > 0.06]).any()


@pytest.mark.parametrize("seed", range(8))
def test_any_grid_returns_its_own_measurements(seed):
    rng = np.random.default_rng(seed)
    measured = Rotation.random(2 ** (seed + 1), rng=rng).apply([1, 0, 0])
    measured = measured[measured[:, 2] >= min(rng.uniform(-1, 0.5), measured[:, 2].max())]
    mesh = DirectionMesh(measured)
    corners, weights = mesh.locate(measured)
    assert np.einsum("dc,dci->di", weights, measured[corners]) == pytest.approx(measured, abs=1e-5)
    assert mesh.locate(SPHERE)[1].sum(axis=1) == pytest.approx(1, abs=1e-5)
    assert not mesh.covers(SPHERE)[(SPHERE @ measured.T).max(axis=1) < np.cos(np.radians(17))].any()


@pytest.mark.parametrize("microphones_m", [GLASSES_M, EARS_M])
def test_a_clockwise_file_is_corrected_aloud_or_as_stated(path, microphones_m, caplog):
    write_sofa(path, RING * [1, -1, 1], open_responses(RING, microphones_m), 48_000, microphones_m, 2)
    assert_is_open_array(response_of(path, microphones_m, response_azimuth="Clockwise"), RING, microphones_m)
    assert not caplog.text
    assert_is_open_array(response_of(path, microphones_m), RING, microphones_m)
    assert "read as clockwise" in caplog.text
    with pytest.raises(SixdofError, match="left microphones on the right"):
        response_of(path, microphones_m, response_azimuth="anticlockwise")


def test_one_side_of_a_clockwise_file_is_corrected_too(path):
    write_sofa(path, RING * [1, -1, 1], open_responses(RING, GLASSES_M), 48_000, GLASSES_M, 2)
    assert_is_open_array(response_of(path, GLASSES_M[:2], response_channels=[0, 1]), RING, GLASSES_M[:2])


@pytest.mark.parametrize(
    ("order", "said"),
    [([3, 2, 1, 0], "left microphones on the right"), ([1, 0, 3, 2], "at the back"), ([0, 2, 1, 3], "1, 2")],
)
def test_another_order_of_channels_is_refused_until_it_is_stated(path, order, said):
    write_open(path, RING)
    with pytest.raises(SixdofError, match=said):
        response_of(path, GLASSES_M[order])
    assert_is_open_array(response_of(path, GLASSES_M[order], response_channels=order), RING, GLASSES_M[order])


@pytest.mark.parametrize("seed", range(5))
def test_hearing_aids_measured_with_a_ruler_are_accepted(path, seed):
    aids_m = np.array([[x, y, 0.02] for y in (0.08, -0.08) for x in (-0.005, -0.013, -0.021)])
    write_open(path, SPHERE, aids_m)
    ruler_m = aids_m + np.random.default_rng(seed).normal(0, 0.006, aids_m.shape)
    assert response_of(path, ruler_m).notes == []


def test_responses_without_their_delays_are_refused(path):
    write_sofa(path, RING, open_responses(RING, 0 * EARS_M), 48_000, EARS_M, 2)
    with pytest.raises(SixdofError, match="with its delays"):
        response_of(path, EARS_M)


def test_bad_files_are_named_but_only_when_they_are_needed(path):
    assert resolve_rig(rig_with(path, GLASSES_M)).response_path == path
    with pytest.raises(SixdofError, match=r"array\.sofa is not a file"):
        response_of(path)
    write_open(path, RING)
    with pytest.raises(SixdofError, match="4 receivers, but the rig lists 2"):
        response_of(path, EARS_M)
    with h5py.File(path, "r+") as file:
        file["Data.IR"][7, 1, 3] = np.nan
    with pytest.raises(SixdofError, match="measurement 7 of receiver 1"):
        response_of(path)
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(SixdofError, match="cannot be read as a SOFA file"):
        response_of(path)


@needs_real_data
@pytest.mark.parametrize("name", ["ku100", "mit_kemar_normal_pinna", "surrey_anechoic", "glasses"])
def test_on_real_heads_the_left_hears_the_left_first(name, path):
    shutil.copyfile(SHARED / "data" / "sofa" / f"{name}.sofa", path)
    response = response_of(path, read_sofa(path).receivers_m if name == "glasses" else EARS_M)
    left, *_, right = response.spectra(np.array([400.0]), on_ring([90]), 2)[0, :, 0]
    assert 0.5e-3 < np.angle(left / right) / (2 * np.pi * 400) < 1e-3
    assert bool(response.notes) == (name == "surrey_anechoic")


def test_the_prior_keeps_a_close_pair_close():
    pair_m = np.array([[0.014, 0, 0], [-0.014, 0, 0]])
    sphere = resolve_rig(rig_with(None, pair_m)).array
    front, back = sphere.spectra(np.array([1000.0]), on_ring([0]), 100)[0, :, 0]
    assert np.angle(front / back) / (2 * np.pi * 1000) * 343 == pytest.approx(0.028, abs=1e-4)
