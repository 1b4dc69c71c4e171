from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile

import sixdof_data
from sixdof_data.exchange.published_trackers import read_tracker
from support.lab import AXES, CORNERS_M, TONES, angle_deg, read_labels, turning, vectors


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
        soundfile.write(
            base / f"audio/{name}.wav",
            np.random.default_rng(number).uniform(-0.1, 0.1, (len(TONES), 2)),
            8000,
        )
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


@pytest.mark.parametrize("snr", ["snr-10dB", "SNR10DB", "snr-10.0db"])
def test_a_name_may_give_its_snr_in_db(tmp_path, snr):
    write_replica(tmp_path / "p")
    for path in list((tmp_path / "p").rglob("room*")):
        path.rename(path.with_name(path.name.replace("snr-6", snr)))
    sixdof_data.import_6dof(tmp_path / "p", tmp_path / "out", workers=1)
    assert list(sixdof_data.load(tmp_path / "out").index.snr_db) == [10] * 4


def test_a_lost_reading_keeps_its_place_in_time(tmp_path):
    path = tmp_path / "T.csv"
    path.write_text("Top tracker\nDay;X;Y;Z\n;;;\nMon;0,5;1;2\n;;;\nMon;1,5;1;NA\n")
    values, header = read_tracker(path)
    assert header == ["day", "x", "y", "z"]
    np.testing.assert_array_equal(values[:, 1], [np.nan, 0.5, np.nan, 1.5])
    path.write_text("0,1,2\n0,l,2\n")
    with pytest.raises(sixdof_data.SixdofError, match="line 2: column 2 is 'l'"):
        read_tracker(path)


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
