import wave
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile

import sixdof_data
from support.lab import LATE_SAMPLES, angle_deg, vectors


def test_dcase_export_and_back(takes, sixdof):
    sixdof("export", "dcase", "out", "d")
    for split, name in (
        ("train", "fold3_room1_mix002"),
        ("test", "fold4_room2_mix003"),
        ("valid", "fold5_room3_mix001"),
    ):
        with wave.open(f"d/mic_dev/dev-{split}/{name}.wav") as file:
            assert file.getparams()[:4] == (4, 2, 24_000, 144_000)
            sound = np.frombuffer(file.readframes(144_000), np.int16).reshape(-1, 4)
        expected = 9000 * np.sin(
            2
            * np.pi
            * np.outer(np.arange(144_000) / 24_000 - LATE_SAMPLES[split] / 8000, [100, 300, 500, 700])
        )
        assert np.abs(sound - expected)[2000:-2000].max() < 3
        rows = np.loadtxt(f"d/metadata_dev/dev-{split}/{name}.csv", int, delimiter=",")
        assert [list(rows[rows[:, 1] == index, 0]) for index in (0, 1)] == [
            list(range(5, 40)),
            list(range(20, 60)),
        ]
        position, rotation = takes[split].head((rows[:, 0] + 0.5) / 10)
        truth_m = rotation.inv().apply(
            np.array(list(takes[split].loudspeakers.values()))[rows[:, 2]] - position
        )
        labels = pd.DataFrame(rows[:, 3:5], columns=["azimuth_deg", "elevation_deg"])
        assert angle_deg(vectors(labels), truth_m).max() < 0.75  # whole degrees
        assert np.abs(rows[:, 5] - 100 * np.linalg.norm(truth_m, axis=1)).max() < 0.6

    sixdof("import", "dcase", "d", "back")
    data = sixdof_data.load("back", split="valid")
    assert (data.fps, data.classes) == (10, ["dog", "rain"])
    assert np.array_equal(data[0]["audio"], sound.T / 32_768)
    assert not data[0]["motion"].any()
    assert np.array_equal(np.loadtxt(f"back/labels/{data.index.recording[0]}.csv", delimiter=","), rows)
    sixdof("import", "dcase", "d", "other", "--valid-fold", 3)
    assert sixdof_data.load("other", split="test").index["take"].tolist() == ["fold4_room2_mix003"]
    assert "3 unchanged" in sixdof("import", "dcase", "d", "back").stdout
    sixdof("check", "back", "--report", "back.html")
    assert "3 takes" in sixdof("info", "back").stdout
    sixdof("export", "release", "back", "again")


@pytest.mark.parametrize("arguments", [["--test-fold", 3], ["--test-fold", 5], ["--valid-fold", 4]])
def test_test_is_never_mixed_into_train(takes, sixdof, arguments):
    assert "mix test into training" in sixdof("export", "dcase", "out", "d", *arguments, status=1).stderr
    assert not Path("d").exists()


def test_a_dcase_dataset_with_two_formats_long_files_and_a_bad_one(sixdof):
    for stem, rows in {
        "fold3_a": "0,1,7,-90,-5\n0,1,7,90,5\n620,0,0,10,-1\n",
        "fold4_b": "",
        "fold4_c": "9000,0,0,1,-1\n",
    }.items():
        for kind in "mic_dev", "foa_dev", "metadata_dev":
            Path("s", kind).mkdir(parents=True, exist_ok=True)
            soundfile.write(f"s/{kind}/{stem}.wav", np.zeros((65 * 800, 4)), 800) if kind[
                :2
            ] != "me" else None
        Path(f"s/metadata_dev/{stem}.csv").write_text(rows)
    assert "--audio mic" in sixdof("import", "dcase", "s", "out", status=1).stderr
    assert (
        "fold4_c.csv has frame 9000"
        in sixdof("import", "dcase", "s", "out", "--audio", "mic", status=1).stderr
    )
    data = sixdof_data.load(split="train")
    assert list(data.index.duration_s) == [60, 5]
    assert data[0]["labels"][0, :, :3].tolist() == [[1, 0, -90], [1, 1, 90]]
    assert data[1]["labels"][20, 0, 0] == 0
    assert len(sixdof_data.load(split="test")) == 2
