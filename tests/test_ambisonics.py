from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as parquet
import pytest
import soundfile

import sixdof_data
from sixdof_data import SixdofError
from sixdof_data.features.ambisonics import sounds_ambisonic
from sixdof_data.features.files import is_ambisonic_file
from support.lab import SHARED, needs_real_data

RATE = 12_000
TETRAHEDRON = np.array([[1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]]) / 3**0.5
HERTZ = np.fft.rfftfreq(RATE, 1 / RATE)


def ambisonics(scale):
    return lambda toward: np.array([1, *scale * toward])[:, None]


def spaced(radius_m, gains=1):
    def response(toward):
        lead_s = radius_m * TETRAHEDRON @ toward / 343
        return np.reshape(gains, (-1, 1)) * np.exp(2j * np.pi * np.outer(lead_s, HERTZ))

    return response


def cardioids(toward):
    return (1 + TETRAHEDRON @ toward)[:, None] / 2 * spaced(0.012)(toward)


def heard(response, seed, reverberation=0.0):
    """(4, samples): three seconds, each of noise from its own direction, and a diffuse field of 12 waves."""
    rng = np.random.default_rng(seed)

    def wave():
        toward = rng.normal(size=3)
        spectrum = np.fft.rfft(rng.normal(0, 0.05, RATE))
        return np.fft.irfft(response(toward / np.linalg.norm(toward)) * spectrum)

    def second():
        diffuse = sum(wave() for _ in range(12)) / 12**0.5 if reverberation else 0
        return wave() + reverberation * diffuse

    return np.hstack([second() for _ in range(3)])


def verdict(audio):
    return sounds_ambisonic(lambda start, samples: audio[:, start : start + samples], *audio.shape, RATE)


@pytest.mark.parametrize("seed", range(4))
def test_ambisonics_is_told_by_its_sound(seed):
    for scale in 1, 2**0.5, 3**0.5:  # SN3D, FuMa and N3D
        assert verdict(heard(ambisonics(scale), seed))
    assert verdict(heard(ambisonics(1), seed, reverberation=1))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("reverberation", [0, 1])
def test_microphones_never_are(seed, reverberation):
    arrays = [spaced(radius_m) for radius_m in (0, 0.005, 0.042, 0.1, 1)]
    faulty = [spaced(0.005, gains) for gains in ([1, -1, 1, 1], [1.73, 1, 1, 1], [1, 1, 1, 0])]
    for response in [*arrays, *faulty, cardioids]:
        assert not verdict(heard(response, seed, reverberation))
    assert not verdict(np.random.default_rng(seed).normal(size=(4, RATE)))
    assert not verdict(np.zeros((4, RATE)))


def write_set(audio_folder, audio):
    for folder in audio_folder, "metadata_dev":
        Path("set", folder).mkdir(parents=True)
    soundfile.write(f"set/{audio_folder}/fold3_a.wav", audio.T, RATE)
    Path("set/metadata_dev/fold3_a.csv").write_text("5,0,0,-90,-5\n")


def forget_the_format(path):
    """As an index of format 1, which has neither column."""
    table = parquet.read_table(path)
    description = table.schema.metadata[b"sixdof"].replace(b'"format":2', b'"format":1')
    table = pa.table(table).drop_columns(["ambisonic", "fingerprint", "shard_format", "checksums"])
    parquet.write_table(table.replace_schema_metadata({b"sixdof": description}), path)


@pytest.mark.parametrize("format_1", [False, True])
def test_ambisonics_in_any_folder_gets_no_features_and_no_mic_export(sixdof, format_1):
    write_set("audio", heard(ambisonics(1), 0))
    sixdof("import", "dcase", "set", "out")
    if format_1:
        forget_the_format("out/index.parquet")
    data = sixdof_data.load("out")
    assert data[0]["audio"].shape == (4, 3 * RATE)
    with pytest.raises(SixdofError, match="Ambisonics"):
        data.windows(1, features="salsa_lite")
    for command in (
        ["features", "out"],
        ["export", "6dof", "out", "x"],
        ["features", "set/audio/fold3_a.wav", "a.npy"],
    ):
        assert "Ambisonics" in sixdof(*command, status=1).stderr
    assert "dataset='foa'" in sixdof("export", "dcase", "out", "d").stdout
    assert [path.name for path in sorted(Path("d").glob("*_dev"))] == ["foa_dev", "metadata_dev"]


def test_the_name_marks_ambisonics_and_the_user_has_the_last_word(sixdof):
    write_set("foa_dev", heard(spaced(0.042), 0))
    sixdof("import", "dcase", "set", "out")
    assert sixdof_data.load("out").ambisonic_recordings
    sixdof("import", "dcase", "set", "out", "--audio-format", "mic")
    assert not sixdof_data.load("out").ambisonic_recordings


@needs_real_data
def test_a_silent_file_is_known_by_its_header():
    assert is_ambisonic_file(SHARED / "data/wav/nuendo_3OA.wav")
    assert not is_ambisonic_file(SHARED / "data/wav/sounddevices_A101_3.WAV")
