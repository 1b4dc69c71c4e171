import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import scipy.stats
import soundfile

import sixdof_data
from support.lab import SHARED, Take, needs_real_data, standing


def save(folder, files):
    folder.mkdir(exist_ok=True)
    for name, rows in files.items():
        np.savetxt(folder / f"{name}.csv", rows, "%.12g", ",")
    return folder


def steady(frames, class_index=0, azimuth=-90, distance=150):
    return [[frame, class_index, 0, azimuth, 0, distance] for frame in frames]


@pytest.fixture
def scores(tmp_path):
    return lambda truth, predicted, **options: sixdof_data.evaluate(
        save(tmp_path / "r", truth), save(tmp_path / "p", predicted), **options
    )


@needs_real_data
@pytest.mark.parametrize("metrics", ["dcase2023", "dcase2024"])
def test_the_official_numbers(sixdof, metrics):
    folder = SHARED / "scores"
    found = json.loads(
        sixdof(
            "evaluate",
            folder / "reference",
            folder / "predictions",
            "--metrics",
            metrics,
            "--as-official",
            "--json",
        ).stdout
    )
    expected = json.loads((folder / "expected.json").read_text())[metrics]
    assert {name: found[name] for name in expected} == pytest.approx(expected, abs=1e-6)


def test_scores_worked_out_by_hand(scores):
    """Class 0: a hit at 10 degrees, one 30 off and a miss. Class 1: a hit at 20, and a false alarm."""
    truth = {"a": steady(range(30)) + steady(range(10), 1)}
    predicted = {
        "a": steady(range(10), 0, -80) + steady(range(10, 20), 0, -60) + steady([*range(10), 25], 1, -70, 450)
    }
    found = scores(truth, predicted)
    expected = {
        "error_rate": 2 / 4,
        "f_score": (1 / 2.5 + 1 / 1.5) / 2,
        "localization_error_deg": 20,
        "localization_recall": (2 / 3 + 1) / 2,
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected)
    assert found["micro"]["f_score"] == pytest.approx(2 / 4)
    assert found["by_class"]["0"]["localization_recall"] == pytest.approx(2 / 3)
    found = scores(truth, predicted, metrics="dcase2024")  # three times the distance is no hit
    assert (found["f_score"], found["relative_distance_error"]) == pytest.approx((10 / 25 / 2, 1))


@pytest.mark.parametrize("metrics", ["dcase2023", "dcase2024"])
def test_the_official_faults_are_there_only_when_asked_for(tmp_path, scores, metrics):
    truth = {name: [row for index in range(12) for row in steady(range(20), index)] for name in "ab"}

    def both(predicted):
        shutil.rmtree(tmp_path / "p", ignore_errors=True)
        return [
            scores(truth, predicted, metrics=metrics, as_official=official)["f_score"]
            for official in (False, True)
        ]

    assert both(truth) == pytest.approx([1, 12 / 13])
    assert both({"a": truth["a"]}) == pytest.approx([2 / 3, 12 / 13])
    assert both(truth | {"b": truth["b"] + steady(range(40, 120))}) == pytest.approx([11.5 / 12, 12 / 13])


def random_files(rng, files=3):
    """Crowded frames, all on the horizon, so that matchings tie."""

    def rows():
        size = 400
        return np.column_stack(
            [
                rng.integers(0, 30, size),
                rng.integers(0, 4, size),
                rng.integers(0, 3, size),
                rng.integers(-40, 41, size),
                np.zeros(size),
                rng.integers(50, 300, size),
            ]
        )

    return {f"f{number}": rows() for number in range(files)}


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("metrics", ["dcase2023", "dcase2024"])
def test_order_tracks_and_coordinates_change_nothing(scores, seed, metrics):
    rng = np.random.default_rng(seed)
    truth, predicted = random_files(rng), random_files(rng)

    def scrambled(files, cartesian):
        for name, rows in files.items():
            rows = rng.permutation(rows)
            rows[:, 2], azimuth = rng.integers(0, 9, len(rows)), np.radians(rows[:, 3])
            vector = np.column_stack([np.cos(azimuth), np.sin(azimuth), 0 * azimuth]) * rng.uniform(
                0.5, 1, (len(rows), 1)
            )
            yield name, np.column_stack([rows[:, :3], vector, rows[:, 5] / 100]) if cartesian else rows

    before = scores(truth, predicted, metrics=metrics)["micro"]
    assert (
        scores(dict(scrambled(truth, False)), dict(scrambled(predicted, False)), metrics=metrics)["micro"]
        == before
    )
    assert scores(truth, dict(scrambled(predicted, True)), metrics=metrics)["micro"] == pytest.approx(
        before, abs=1e-9
    )


def test_intervals_are_those_of_scoring_without_each_file(tmp_path, scores):
    rng = np.random.default_rng(0)
    truth, predicted = random_files(rng, 5), random_files(rng, 5)
    found, without = scores(truth, predicted, intervals=True), []
    for name in truth:
        rest = save(tmp_path / name, {other: rows for other, rows in truth.items() if other != name})
        without.append(sixdof_data.evaluate(rest, tmp_path / "p")["seld_score"])
    pseudo = 5 * found["seld_score"] - 4 * np.array(without)
    assert found["intervals"]["seld_score"] == pytest.approx(
        scipy.stats.t.interval(0.95, 4, pseudo.mean(), scipy.stats.sem(pseudo))
    )


def test_a_dataset_is_broken_down_and_runs_are_summarised(sixdof):
    Take(4).write("raw/s", "a", split="test")
    Take(4, 1, head=standing()).write("raw/s", "b", split="test", subset="stat", snr_db=6)
    Take(4, 2).write("raw/s", "c", split="train")
    sixdof("build-labels", "raw", "out")
    sixdof("split")
    Path(shutil.copytree("out/labels", "half"), "s_a_000000.csv").unlink()
    found = sixdof_data.evaluate("out", "half")
    assert [part["f_score"] for part in found["by_subset"].values()] == [1, 0]
    assert (
        found["by_snr"]["6"]["f_score"],
        found["by_speed"]["0-10 deg/s"]["f_score"],
        list(found["by_class"]),
    ) == (1, 1, ["dog"])
    assert "missing" in found["notes"][0]
    assert (
        "83.3 +/- 16.7"
        in sixdof("evaluate", "out", "half", "out/labels", "--by", "speed", "--plot", "s.png").stdout
    )
    assert Path("s.png").stat().st_size > 5000
    assert "20 fps" in sixdof("evaluate", "out", "half", "--fps", 10, status=1).stderr
    assert "named like" in sixdof("evaluate", "out", save(Path("other"), {"x": []}), status=1).stderr
    assert (
        "has class 5"
        in sixdof("evaluate", "out", save(Path("half"), {"s_a_000000": steady([0], 5)}), status=1).stderr
    )


def test_named_references_take_their_class_order_from_the_user(sixdof):
    Path("r").mkdir()
    Path("r/a.csv").write_text("whistle,0,1,0,-90,1.5\nbell,1,2,0,-90,1.5\n")
    save(Path("p"), {"a": steady(range(10), 0) + steady(range(10, 20), 1)})

    def f_score(*options):
        return json.loads(sixdof("evaluate", "r", "p", "--json", *options).stdout)["f_score"]

    assert "--classes NAME" in sixdof("evaluate", "r", "p", status=1).stderr
    assert sixdof_data.evaluate("r", "r")["f_score"] == 1
    assert f_score("--classes", "whistle, bell") == 1
    assert f_score("--classes", "bell,whistle") == 0
    Path("r/classes.txt").write_text("whistle\nbell\n")
    assert f_score() == f_score("--classes", 2) == 1


@pytest.mark.parametrize("fps", [5, 20, 25, 50])
def test_one_file_at_the_wrong_frame_rate_is_named(scores, fps):
    def events(rate):
        return steady(range(rate, 3 * rate)) + steady(range(4 * rate, 7 * rate), 1)

    assert f"seems to be {fps} fps" in scores({"a": events(10)}, {"a": events(fps)})["notes"][0]


def test_a_miss_or_a_false_alarm_is_not_a_frame_rate(scores):
    first = steady(range(10, 30))
    both = first + steady(range(40, 70), 1)
    assert not scores({"a": both}, {"a": first})["notes"]
    assert not scores({"a": first}, {"a": both})["notes"]


def test_shared_clips_are_warned_of(sixdof):
    for seed, split in enumerate(["train", "test"]):
        Take(4, seed).write("raw/s", split, split=split)
        Path(f"raw/s/{split}/playback.csv").write_text(
            "onset_s,offset_s,loudspeaker,class,clip\n1,2,A,dog,bark.wav\n"
        )
    soundfile.write("raw/s/bark.wav", np.random.default_rng(0).uniform(-0.3, 0.3, 8000), 8000)
    sixdof("build-labels", "raw", "out", "--no-verify")  # the takes' audio does not hold the clip
    sixdof("split")
    result = sixdof("evaluate", "out", "out/labels", "--json")
    assert "train and test share 1 clip" in result.stderr
    assert "train and test share 1 clip" in json.loads(result.stdout)["notes"][0]
