"""The simulator's acoustics against independent computations."""

import numpy as np
import pyroomacoustics
import pytest
import scipy.signal
from scipy.spatial.transform import Rotation

from sixdof_data.rig.resolved import resolve_rig
from sixdof_data.rig.sphere import pressure
from sixdof_data.simulation.diffuse import STEP, DiffuseNoise
from support.simulated_sound import OPEN, RATE, RIG, impulse, listen, moving, on_a_sphere


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("source_m", [[1.4, 0.6, 0.7], [-0.3, -0.7, 2.1]])
def test_each_arrival_matches_pyroomacoustics(order, source_m):
    ours, room = listen(OPEN, moving((0.3, -0.2, 1.6), 40), source_m, impulse(4096), 0.3, order)
    microphones_m = Rotation.from_euler("z", 40, degrees=True).apply(RIG.microphones) + np.array(
        [0.3, -0.2, 1.6]
    )
    wall = pyroomacoustics.Material(1 - room.reflection**2)
    pyroomacoustics.constants.set("rir_hpf_enable", False)
    peer = pyroomacoustics.ShoeBox(room.size_m, RATE, materials=wall, max_order=order)
    peer.add_source(source_m - room.corners_m[0]).add_microphone_array((microphones_m - room.corners_m[0]).T)
    peer.compute_rir()
    low_pass = scipy.signal.firwin(41, 14_000, fs=RATE)
    for own, (theirs,), microphone_m in zip(ours, peer.rir, microphones_m - room.corners_m[0], strict=True):
        theirs = np.pad(theirs, (500 - 40, 4096))[:4096]  # its interpolator adds 40 samples
        own, theirs = (
            scipy.signal.resample(np.convolve(one, low_pass, "same"), 4096 * 50) for one in (own, theirs)
        )
        assert np.linalg.norm(own - theirs) < 0.02 * np.linalg.norm(theirs)
        for path_m in np.linalg.norm(peer.sources[0].images.T - microphone_m, axis=1):
            near = slice(at := round((500 + path_m / 343 * RATE - 2) * 50), at + 200)
            assert abs(own[near].argmax() - theirs[near].argmax()) / 50 <= 0.1
            assert abs(20 * np.log10(own[near].max() / theirs[near].max())) <= 0.5


@pytest.mark.parametrize("distance_m", [0.6, 1.37, 2.3])
def test_the_sphere_matches_the_analytic_series(distance_m):
    angles = np.radians(np.arange(36) * 10 + 0.13)
    ring_m = 0.09 * np.column_stack([np.cos(angles), np.sin(angles), 0 * angles])
    rig = RIG.model_copy(update={"microphones": ring_m.tolist()})
    heard, _ = listen(rig, moving(), [distance_m, 0, 1.6], impulse(2048))
    hertz = np.fft.rfftfreq(2048, 1 / RATE)
    band = (hertz > 100) & (hertz <= 8000)
    at_centre = np.exp(-2j * np.pi * hertz[band] * (500 / RATE + distance_m / 343)) / distance_m
    expected = np.array([on_a_sphere(hertz[band], cosine, 0.09, distance_m) for cosine in np.cos(angles)])
    ratio = np.fft.rfft(heard)[:, band] / at_centre / expected
    # Half of 1 dB and of 20 microseconds, so that the difference between any two is within them.
    assert np.abs(20 * np.log10(np.abs(ratio))).max() < 0.5
    assert np.abs(np.angle(ratio) / (2 * np.pi * hertz[band])).max() < 10e-6


@pytest.mark.parametrize("t60_s", [0.12, 0.3, 0.41])
@pytest.mark.parametrize("source_m", [[1.3, 0.2, 1.2], [-1.5, 1.5, 0.4], [0.3, -2, 2.4]])
def test_reverberation_time(t60_s, source_m):
    heard, _ = listen(RIG, moving(), source_m, impulse(RATE), t60_s, tail=True)
    measured_s = [pyroomacoustics.experimental.measure_rt60(one, RATE, decay_db=30) for one in heard]
    assert np.abs(np.divide(measured_s, t60_s) - 1).max() < 0.1


@pytest.mark.parametrize("hertz", [500, 4000, 8000])
@pytest.mark.parametrize(("rig", "t60_s"), [(OPEN, 0), (RIG, 0), (RIG, 0.3)])
def test_a_tone_through_a_fast_turn_has_no_artefacts(hertz, rig, t60_s):
    tone = np.sin(2 * np.pi * hertz / RATE * np.arange(2 * RATE))
    heard, _ = listen(rig, moving(turn_deg_s=360, speed_m_s=0.3), [1.2, 1, 1.4], tone, t60_s, tail=True)
    bins, power = scipy.signal.periodogram(
        heard[:, RATE // 2 : -1000].astype(float), RATE, ("kaiser", 14), detrend=False
    )
    outside = np.abs(bins - hertz) > 60  # Doppler reaches 30 Hz
    assert 10 * np.log10(power[:, outside].sum(axis=1) / power.sum(axis=1)).max() < -60


def test_walking_towards_a_tone_raises_it():
    heard, _ = listen(
        OPEN, moving((-1, 0, 1.6), speed_m_s=1), [2, 0, 1.5], np.sin(np.arange(RATE) * 2 * np.pi / 12)
    )
    phase = np.unwrap(np.angle(scipy.signal.hilbert(heard[16])))[10_000:-10_000]
    assert np.mean(np.diff(phase)) * RATE / (2 * np.pi) == pytest.approx(4000 * (1 + 1 / 343), abs=0.1)


def test_diffuse_noise_has_the_textbook_coherence():
    source = DiffuseNoise(np.random.default_rng(0), resolve_rig(OPEN).array, RATE, pink=True)
    noise = np.hstack([source.read(40 * STEP) for _ in range(10)])
    assert noise.var() == pytest.approx(1, rel=0.03)
    for one, other, apart_m in (16, 17, 0.2), (0, 4, 0.09):
        hertz, cross = scipy.signal.csd(noise[one], noise[other], RATE, nperseg=1024)
        coherence = cross / scipy.signal.welch(noise[one], RATE, nperseg=1024)[1]
        assert np.abs(coherence - np.sinc(2 * hertz * apart_m / 343))[2:200].max() < 0.12


def test_the_spheres_coherence_is_the_mean_over_plane_waves():
    array, hertz = resolve_rig(RIG).array, np.array([200.0, 1000, 3000])
    directions = Rotation.random(20_000, rng=np.random.default_rng(0)).apply([1, 0, 0])
    waves = [
        pressure(hertz, directions @ array.directions[one], array.radii_m[one], 0.09, 0) for one in (0, 2, 17)
    ]
    expected = np.einsum("idf,jdf->fij", waves, np.conj(waves)) / len(directions)
    assert np.allclose(array.diffuse_covariance(hertz)[:, [0, 2, 17]][..., [0, 2, 17]], expected, atol=0.03)
