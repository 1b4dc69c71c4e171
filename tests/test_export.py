import hashlib
import tarfile
import wave
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile

import sixdof_data
from lab import AXES, CORNERS_M, Take, angle_deg, read_labels, turning, vectors

TONES = np.rint(
    9000 * np.sin(2 * np.pi * np.outer(np.arange(48_000) / 8000, 100 + 50 * np.arange(13)))
).astype(np.int16)


@pytest.fixture
def takes(sixdof):
    made = {}
    for number, (subject, split) in enumerate([("ann", "train"), ("ann", "test"), ("Zed", "valid")]):
        places = {"A": [1.6, 0.7 - number, 1.1], "B": [-0.9 + number, -1.5, 2.0]}
        take = made[split] = Take(
            6, number, loudspeakers=places, events=[(0.52, 4, "A", "dog"), (2, 6, "B", "rain")]
        )
        take.write(
            f"raw/{subject}",
            f"t{number}",
            subject=subject,
            split=split,
            audio=TONES,
            t60_s=[0.3, 0.41, 0.5][number],
        )
    sixdof("build-labels", "raw", "out")
    assert "sixdof split" in sixdof("export", "dcase", "out", "x", status=1).stderr
    sixdof("split")
    return made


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
        expected = 9000 * np.sin(2 * np.pi * np.outer(np.arange(144_000) / 24_000, [100, 300, 500, 700]))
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


def test_the_published_layout_and_back(takes, sixdof):
    sixdof("export", "6dof", "out", "p")
    assert Path("p/test/audio/room3_action3_snr-20_s2_sbjann_recid0003.wav").exists()
    assert (
        "labels at 20 fps, distances in cm, positive azimuth on the left"
        in sixdof("import", "6dof", "p", "back").stdout
    )
    for split in takes:
        ours, theirs = (sixdof_data.load(folder, split=split) for folder in ("out", "back"))
        columns = ["subject", "subset", "snr_db", "t60_s", "duration_s"]
        pd.testing.assert_frame_equal(ours.index[columns], theirs.index[columns])
        assert np.array_equal(ours[0]["audio"], theirs[0]["audio"])
        assert np.abs(ours[0]["labels"] - theirs[0]["labels"]).max() <= 0.5
        assert np.abs(ours[0]["pose"] - theirs[0]["pose"]).max() < 0.005
        assert np.abs(ours[0]["motion"] - theirs[0]["motion"])[4:].max() < 0.15


def write_replica(folder, fps=10, rate_hz=40, unit=100, sign=1, axes="openvr", tracker_unit=1, still=False):
    """The published layout as its README gives it, with each open question answered as asked."""
    truths = []
    for number in range(4):
        name, base = f"room1_action3_snr-6_s1_sbja_recid{number}", folder / ["train", "test"][number % 2]
        for part in "audio", "head_tracker", "metadata/metadata_abs", "metadata/metadata_rel":
            (base / part).mkdir(parents=True, exist_ok=True)
        soundfile.write(base / f"audio/{name}.wav", TONES[:, :2], 8000)
        head = (lambda time_s: turning(0)(0 * time_s)) if still else turning(number)
        position, rotation = head(np.arange(6 * rate_hz) / rate_hz)
        for letter, corner_m in zip("TLR", CORNERS_M.values(), strict=True):
            places = (position + rotation.apply(corner_m) + [0.3, 0, 0]) @ AXES[axes].T * tracker_unit
            np.savetxt(
                base / f"head_tracker/{name}_{letter}.csv",
                np.column_stack([np.arange(len(places)), places, rotation.as_quat()]),
                delimiter=",",
            )
        frames = np.arange(fps // 2, 5 * fps)
        position, rotation = head((frames + 0.5) / fps)
        source_m = np.tile(
            [2 * np.cos(2.0 * number * (not still)), 2 * np.sin(2.0 * number * (not still)), 1],
            (len(frames), 1),
        )
        truths.append(rotation.inv().apply(source_m - position))
        for kind, (x, y, z) in ("rel", truths[-1].T), ("abs", (source_m - [0, 0, 1.2]).T):
            angles = np.degrees([sign * np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))]).round()
            rows = np.column_stack(
                [frames, 0 * frames + 11, 0 * frames, *angles, np.linalg.norm([x, y, z], axis=0) * unit]
            )
            np.savetxt(
                base / f"metadata/metadata_{kind}/{name}.csv",
                rows,
                "%.5g",
                ",",
                header="timeframe,class,track,azimuth,elevation,distance",
                comments="",
            )
    return np.concatenate([truths[at] for at in (1, 3, 0, 2)])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"fps": 20, "rate_hz": 20, "unit": 1, "sign": -1, "axes": "unity"},
        {"fps": 40, "unit": 1000, "axes": "z-up", "tracker_unit": 1000},
    ],
)
def test_the_published_datasets_conventions_are_established(tmp_path, options):
    truth_m = write_replica(tmp_path / "p", **options)
    sixdof_data.import_6dof(tmp_path / "p", tmp_path / "out")
    data, labels = sixdof_data.load(tmp_path / "out", split="train"), read_labels(tmp_path / "out")
    assert (data.fps, set(data.index.snr_db), set(data.index.t60_s)) == (options.get("fps", 10), {6}, {0.12})
    assert angle_deg(vectors(labels), truth_m).max() < 0.75
    assert np.allclose(labels.distance_m, np.linalg.norm(truth_m, axis=1), atol=0.01)
    centre_s = (np.arange(6 * data.fps) + 0.5) / data.fps
    turning_rad_s = (turning(0)(centre_s)[1].inv() * turning(0)(centre_s + 1e-4)[1]).as_rotvec() / 1e-4
    assert np.median(np.abs(data[0]["motion"][:, 3:] - turning_rad_s)) < 0.05


def test_what_the_files_cannot_establish_is_asked_for(tmp_path, sixdof):
    write_replica(tmp_path / "p", still=True)
    assert "--azimuth" in sixdof("import", "6dof", "p", "out", status=1).stderr
    sixdof(
        "import",
        "6dof",
        "p",
        "out",
        "--fps",
        10,
        "--distance-unit",
        "cm",
        "--azimuth",
        "left",
        "--tracker-axes",
        "openvr",
    )


def test_a_release(takes, sixdof, tmp_path):
    import mlcroissant

    Path("credits.txt").write_text("Clips by the lab.")
    options = [
        "--max-gb",
        0.0015,
        "--without-subject",
        "zed",
        "--license",
        "CC-BY-4.0",
        "--credits",
        "credits.txt",
    ]
    sixdof("export", "release", "out", "r", "--name", "Walks <b>", *options)
    for path in filter(Path.is_file, Path("r").rglob("*")):
        assert b"Zed" not in path.read_bytes()
        assert path.stat().st_size <= 1.5e6
    for digest, name in map(str.split, Path("r/SHA256SUMS").read_text().splitlines()):
        assert hashlib.sha256(Path("r", name).read_bytes()).hexdigest() == digest
    card = Path("r/README.md").read_text("utf-8")
    assert all(
        words in card
        for words in ("# Walks &#60;b", "| 6DoF | 20.0 | 0.41 | 1 |", "agree: 0 of 2", "by the lab")
    )
    described = mlcroissant.Dataset(tmp_path / "r/croissant.json")
    assert len(list(described.records("labels"))) == 300
    archives = list(Path("r").glob("*.tar"))
    assert len(archives) == 3
    for path in archives:
        with tarfile.open(path) as archive:
            archive.extractall("r", filter="data")
    sixdof("check", "r")
    assert np.array_equal(*(sixdof_data.load(folder, split="test")[0]["audio"] for folder in ("r", "out")))
    assert (
        "no subject 'bob'"
        in sixdof("export", "release", "out", "x", "--without-subject", "bob", status=1).stderr
    )
