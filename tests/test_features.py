import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
from scipy.spatial.transform import Rotation

import sixdof_data
from sixdof_data import SixdofError
from sixdof_data.features import SalsaLite, Stream, extract, kinds, mel_gcc, salsa_lite
from support.lab import Take, turning
from support.librosa_features import librosa_mel_gcc

KINDS = ["salsa_lite", "mel_gcc"]


def noise(*shape):
    return np.random.default_rng(0).normal(0, 0.1, shape).astype(np.float32)


def test_dcases_features_match_librosa():
    audio = noise(4, 48_100)
    ours, theirs = mel_gcc(audio, 24_000), librosa_mel_gcc(audio)
    assert (ours.shape, ours.dtype) == ((10, 100, 64), np.float32)
    assert np.abs(ours - theirs)[:4].max() < 1e-4  # dB
    assert np.abs(ours - theirs)[4:].max() < 1e-5
    assert np.allclose(mel_gcc(np.zeros((2, 999)), 24_000), librosa_mel_gcc(np.zeros((2, 999))), atol=1e-4)


@pytest.mark.parametrize("rate", [24_000, 44_100, 48_000])
def test_salsa_lite_reads_a_delay_in_metres_and_a_gain_in_decibels(rate):
    sound = noise(5 * rate + 4)
    features = salsa_lite(
        np.array([sound[2:-2], 10 * sound[2:-2], sound[4:], sound[:-4]]), rate, spatial_hz=2000
    )
    assert (features.shape, features.dtype) == ((7, 200, 64), np.float32)
    assert np.allclose(features[1] - features[0], 20, atol=1e-3)
    assert np.median(features[4:, :, :13], axis=(1, 2)) == pytest.approx(
        np.array([0, 2, -2]) * 343 / rate, abs=1e-4
    )
    assert not features[4:, :, 14:].any()


def test_a_tone_lands_in_its_band():
    assert (
        salsa_lite(np.sin(2 * np.pi * 4630 / 48_000 * np.arange(9600.0))[None], 48_000)[0, -1].argmax() == 32
    )


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("rate", [44_100, 48_000])
def test_blocks_give_the_same_frames_and_the_future_changes_none(kind, rate):
    audio, stream = noise(3, rate), Stream(kind, rate, 3)
    whole = extract(audio, rate, kind)
    blocks = np.split(audio, np.sort(np.random.default_rng(1).integers(0, rate, 60)), axis=1)
    assert np.allclose(np.concatenate(list(map(stream.push, blocks)), axis=1), whole, atol=2e-5)
    audio[:, rate // 2 :] *= -3
    changed, half = extract(audio, rate, kind), whole.shape[1] // 2
    assert np.array_equal(changed[:, :half], whole[:, :half])
    assert not np.allclose(changed[:, half], whole[:, half])


@pytest.mark.parametrize("audio", [noise(4800, 4), noise(4800), np.zeros((4, 4800), np.int16)])
def test_audio_of_the_wrong_form_is_refused(audio):
    with pytest.raises(SixdofError, match="samples"):
        salsa_lite(audio, 48_000)


def test_a_file_from_the_command_line(sixdof):
    soundfile.write("a.wav", noise(25 * 8000 + 7, 14), 8000)
    sixdof("features", "a.wav", "a.npy")
    assert np.allclose(
        np.load("a.npy"), salsa_lite(soundfile.read("a.wav")[0].T[[0, 4, 8, 12]], 8000), atol=1e-4
    )


@pytest.mark.parametrize("cache", [False, True])
def test_the_loader_never_serves_stale_features(build, cache):
    for seed in range(2):
        data = sixdof_data.load(build(Take(4, seed)))
        for settings, channels in (
            (SalsaLite(), [0, 1]),
            (SalsaLite(spatial_hz=500), [0, 1]),
            (SalsaLite(), [1, 0]),
        ):
            expected = extract(data[0]["audio"][channels], 8000, settings)[:, 60:100]
            assert np.allclose(
                data.windows(1, channels, hop_s=0.5, features=settings, cache=cache)[3]["features"],
                expected,
                atol=1e-4,
            )
    assert len(list(data.folder.glob("features/*/*"))) == 6 * cache
    assert data.cache_features() == (not cache)
    assert len(list(data.folder.glob("features/*/*"))) == (3 if cache else 1)


def test_normalisation_is_fitted_on_train_alone(tmp_path):
    for split, gain in ("train", 1), ("test", 10):
        Take(4).write(
            tmp_path / "s",
            split,
            split=split,
            audio=np.roll(noise(32_000, 2), 1000 * gain, axis=0) * gain / 10,
        )
    sixdof_data.build_labels(tmp_path / "s", tmp_path / "out")
    sixdof_data.split(tmp_path / "out")
    train, test = (
        sixdof_data.load(tmp_path / "out", split=split).recording(0, features="salsa_lite", normalise=True)[
            "features"
        ]
        for split in ("train", "test")
    )
    assert np.abs(train.mean(axis=1)).max() < 1e-3
    assert np.allclose(train[:2].std(axis=1), 1, atol=1e-3)
    assert test[:2].mean() > 3


def test_a_mirrored_window_is_the_window_of_a_mirrored_world(tmp_path, build):
    flip = np.diag([1, -1, 1])

    def mirrored_head(time_s):
        position, rotation = turning()(time_s)
        return position @ flip, Rotation.from_matrix(flip @ rotation.as_matrix() @ flip)

    take, rig = Take(4), {"microphones": [[0, 0.1, 0], [0, -0.1, 0]]}
    windows = sixdof_data.load(shutil.copytree(build(take, rig=rig), tmp_path / "first")).windows(
        2, [0], mirror=True, targets="multi_accdoa"
    )
    other = Take(
        4,
        head=mirrored_head,
        loudspeakers={name: (place @ flip).tolist() for name, place in take.loudspeakers.items()},
    )
    expected = sixdof_data.load(build(other, rig=rig, audio=take.audio[:, ::-1])).windows(
        2, [0], targets="multi_accdoa"
    )[1]
    assert len(windows) == 4
    for key in "audio", "motion", "imu", "pose", "labels", "target":
        assert np.allclose(windows[3][key], expected[key], atol=2e-3), key
    with pytest.raises(SixdofError, match="not symmetric"):
        sixdof_data.load(build(take, rig={"microphones": [[0, 0.1, 0], [0.02, -0.1, 0]]})).windows(
            2, mirror=True
        )


def test_threads_give_the_same_frames(monkeypatch):
    audio, found = noise(4, 48_000 * 40), []
    for threads in "1", "2":
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        found.append(salsa_lite(audio, 48_000))
    assert np.allclose(*found, atol=1e-5)


def test_a_new_kind_is_one_file_and_one_line(build, monkeypatch):
    tone = 0.5 * np.sin(2 * np.pi * 200 / 8000 * np.arange(32_000))
    out = build(Take(4), audio=np.column_stack([tone, tone / 2]))
    script = (
        "import sys\n"
        "from sixdof_data.features.kinds import KINDS\n"
        "KINDS['magnitudes'] = 'support.magnitudes:Magnitudes'\n"
        "from sixdof_data.cli import main\n"
        "main(['features', '--help'], standalone_mode=False)\n"
        "assert 'numpy' not in sys.modules\n"
        "main(['features', sys.argv[1], '--kind', 'magnitudes'])\n"
    )
    result = subprocess.run(
        [sys.executable, "-c", script, out], cwd=Path(__file__).parent, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    assert "mel_gcc|magnitudes" in result.stdout
    assert "Cached 1 file" in result.stdout

    monkeypatch.setitem(kinds.KINDS, "magnitudes", "support.magnitudes:Magnitudes")
    data = sixdof_data.load(out)
    assert data.cache_features("magnitudes", [0, 1]) == 0  # the command's file is found
    window = data.windows(1, [0, 1], features="magnitudes", cache=True)[1]["features"]
    assert window.shape == (2, 40, 64)
    # 200 Hz is bin 10, where a Hann window of 400 samples gives 100 times the amplitude.
    assert window[:, 0, 10] == pytest.approx([50, 25], rel=1e-3)
