import json
import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile
from scipy.spatial.transform import Rotation

import sixdof_data
from sixdof_recorder.console import Console
from sixdof_recorder.review import Review, is_worth_keeping
from sixdof_schemas.findings import FaultKind, UnverifiedReason
from support import sabotage
from support.lab import CORNERS_M, SHARED, Take, needs_programs, needs_real_data

pytestmark = pytest.mark.xdist_group("check")


@pytest.fixture(scope="module")
def raw(tmp_path_factory):
    folder = tmp_path_factory.mktemp("raw")
    sixdof_data.simulate(folder, 0.75, seconds=15, subjects=1)
    return folder


@pytest.fixture
def take(raw, tmp_path):
    return sabotage.copy_take(next(raw.glob("*/take-003")), tmp_path / "s01")  # walking


def test_clean_takes_pass(raw, sixdof):
    findings = json.loads(sixdof("check", raw, "--json").stdout)
    assert findings["ok"]
    assert [verdict["error_deg"] < 2.5 for verdict in findings["verdicts"]] == [True] * 3


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("fault", sabotage.FAULTS)
def test_each_fault_is_named(take, fault, seed):
    expected = fault(take, np.random.default_rng(seed))
    verdict = sixdof_data.check(take).verdicts[0]
    assert sabotage.is_rightly_named(verdict, *expected), verdict


@pytest.mark.parametrize("name", ["audioengine", "clock", "audio lost"])
def test_a_loudspeakers_name_does_not_decide_the_kind_of_fault(take, name):
    with sabotage.editing(take.parent / "session.toml") as session:
        places = session["rig"]["loudspeakers"]
        tracker = places["A"]["tracker"]
        session["rig"]["loudspeakers"] = {name if old == "A" else old: place for old, place in places.items()}
    with sabotage.editing(take / "playback.csv") as events:
        events["loudspeaker"] = events["loudspeaker"].replace("A", name)
    with sabotage.editing(take / "trackers.csv") as log:
        elapsed_s = log.time_s - log.time_s.min()
        own = log.tracker == tracker
        log.loc[own & elapsed_s.between(2, 12), "valid"] = 0  # it sleeps, and wakes elsewhere
        log.loc[own & (elapsed_s > 12), "x"] += 0.6

    faults = sixdof_data.check(take).verdicts[0].faults
    assert [fault.kind for fault in faults if f"loudspeaker {name}" in fault.cause] == ["tracking_gap"]
    assert FaultKind.LOST_AUDIO not in [fault.kind for fault in faults]


def test_the_json_has_plain_kinds_and_the_sentence_for_unverified(take, sixdof):
    sabotage.wrong_snr(take, np.random.default_rng(0))
    with sabotage.editing(take.parent / "session.toml") as session:
        del session["rig"]["microphones"]
    (verdict,) = json.loads(sixdof("check", take, "--json", status=1).stdout)["verdicts"]
    assert list(verdict) == ["name", "faults", "unverified", "error_deg", "snr_db", "verified", "cuts", "imu"]
    assert [fault["kind"] for fault in verdict["faults"]] == ["wrong_snr"]
    assert verdict["unverified"] == "session.toml does not place two or more microphones"
    assert sixdof_data.check(take).verdicts[0].unverified_reason is UnverifiedReason.NO_MICROPHONE_POSITIONS


@pytest.mark.parametrize(("complete", "kind"), [(True, "audio_ends_early"), (False, "stopped_early")])
def test_a_take_that_ends_early_is_not_ok(take, complete, kind):
    audio, rate = soundfile.read(take / "audio.wav", dtype="int16")
    soundfile.write(take / "audio.wav", audio[: 8 * rate], rate)
    with sabotage.editing(take / "take.toml") as settings:
        settings.update(complete=complete, planned_s=15)
    unrecorded = (pd.read_csv(take / "playback.csv").onset_s >= 8).sum()
    verdict = sixdof_data.check(take).verdicts[0]
    assert sabotage.is_rightly_named(verdict, kind, f"lost: {unrecorded} wholly"), verdict
    assert ("7.0 s of its 15 are missing" in str(verdict)) == (not complete)
    assert not is_worth_keeping(verdict)


@pytest.mark.parametrize(
    ("rotation_deg", "words"),
    [([0, 0, 180], "upside down"), ([0, 0, 90], "tilted")],
)
def test_an_implausible_posture_is_a_fault_with_no_sound_to_go_by(take, rotation_deg, words):
    with sabotage.editing(take.parent / "session.toml") as session:
        del session["rig"]["microphones"]
        session["rig"]["head"]["rotation_deg"] = rotation_deg
    verdict = sixdof_data.check(take).verdicts[0]
    assert sabotage.is_rightly_named(verdict, "implausible_posture", words), verdict


@pytest.mark.parametrize(
    ("gap_s", "faulty", "kept"), [(0.2, False, True), (1, True, True), (15, True, False)]
)
def test_a_gap_is_weighed_against_the_take(tmp_path, gap_s, faulty, kept):
    take = Take(60)
    take.hide(" ".join(CORNERS_M), 20, 20 + gap_s)
    take.write(tmp_path / "s01")
    verdict = sixdof_data.check(tmp_path / "s01").verdicts[0]
    gaps = [fault for fault in verdict.faults if fault.kind == "tracking_gap"]
    assert verdict.kept_share == pytest.approx(1 - gap_s / 60, abs=0.01)
    assert verdict.kept_share < 1
    assert bool(gaps) == faulty
    assert is_worth_keeping(verdict.model_copy(update={"faults": gaps})) == kept


@pytest.mark.parametrize("forward_m_s", [0.8, -0.8])
def test_only_walking_backwards_is_a_fault(tmp_path, forward_m_s):
    def walking(time_s):
        return np.outer(time_s, [forward_m_s, 0, 0]) + np.array([0, 0, 1.6]), Rotation.identity(len(time_s))

    Take(6, head=walking, noise=1).write(tmp_path / "s01")
    verdict = sixdof_data.check(tmp_path / "s01").verdicts[0]
    causes = [fault.cause for fault in verdict.faults if fault.kind == "implausible_posture"]
    assert causes == (["the wearer always walks backwards"] if forward_m_s < 0 else [])


def test_the_recorder_keeps_a_lagging_take_and_calibrates_aloud(take, capsys):
    sabotage.lag(take, np.random.default_rng(0))
    review = Review(take.parent, Console())
    verdict = review.check(take)
    assert [fault.kind for fault in verdict.faults] == ["lag"]
    assert is_worth_keeping(verdict)

    declined = Review(take.parent, Console(), calibrating=False)
    declined.keep(take, verdict)
    assert declined.has_faults
    assert not (take.parent / "calibration.toml").exists()

    review.keep(take, verdict)
    assert not review.has_faults
    assert "calibration.toml" in capsys.readouterr().out


def test_the_manual_explains_every_kind_and_reason():
    manual = (Path(__file__).parents[1] / "docs/checking.md").read_text("utf-8")
    assert [value for value in [*FaultKind, *UnverifiedReason] if f"`{value}`" not in manual] == []


def test_swapped_earpads_are_a_mirror_image(take):
    with sabotage.editing(take / "audio.wav") as audio:
        audio[:] = audio[:, [*range(8, 16), *range(8), 17, 16]]
    assert sixdof_data.check(take).verdicts[0].faults[0].kind in ("mirrored", "swapped_channels")


@needs_real_data
def test_the_sample_passes_and_fails_with_its_trackers_swapped(tmp_path, sixdof):
    assert "Nothing to repeat" in sixdof("check", SHARED / "sample/raw/walk").stdout
    take = sabotage.copy_take(SHARED / "sample/raw/walk/take-001", tmp_path / "walk")
    sabotage.swapped_head_trackers(take, None, ("left", "right"))
    for command in ["check", "walk"], ["build-labels", "walk", "out"], ["calibrate", "walk"]:
        assert 'left = "LHR-1EF70002"' in sixdof(*command, status=1).output


@pytest.mark.parametrize("fps", [5, 20])
def test_a_build_refuses_what_the_sound_contradicts(take, sixdof, fps):
    sixdof("build-labels", "s01", "out", "--fps", fps)
    assert sixdof_data.load().index.verified.all()
    sabotage.swapped_loudspeakers(take, None)
    assert (
        "loudspeakers A and B are swapped"
        in sixdof("build-labels", "s01", "out", "--fps", fps, status=1).stderr
    )
    assert len(sixdof_data.load()) == 0
    assert "unverified" in sixdof("build-labels", "s01", "out", "--no-verify").stdout


@pytest.mark.parametrize("lacking", ["names a clip", "does not place"])
def test_a_take_without_evidence_is_built_as_unverified(take, sixdof, lacking):
    sabotage.swapped_loudspeakers(take, None)
    if lacking == "names a clip":
        with sabotage.editing(take / "playback.csv") as events:
            del events["clip"]
    else:
        with sabotage.editing(take.parent / "session.toml") as session:
            del session["rig"]["microphones"]
    assert lacking in sixdof("build-labels", "s01", "out").stdout
    assert not sixdof_data.load().index.verified.any()
    assert "sound: 1 take" in sixdof("info").stdout


def test_a_take_in_which_no_clip_is_heard_is_refused(take, sixdof):
    with sabotage.editing(take / "audio.wav") as audio:
        audio[:] = np.random.default_rng(0).normal(0, 300, audio.shape)
    assert "no clip is heard" in sixdof("build-labels", "s01", "out", status=1).stderr
    assert len(sixdof_data.load()) == 0


def test_a_build_cuts_what_check_says_and_verifies_the_rest(take, sixdof):
    with sabotage.editing(take / "audio.wav") as audio:
        audio[len(audio) * 2 // 3 :] = 0
    verdict = sixdof_data.check(take).verdicts[0]
    assert [fault.kind for fault in verdict.faults] == ["unheard_event"]
    assert "Confirmed by the sound" in sixdof("build-labels", "s01", "out").stdout

    excluded = pd.read_csv("out/excluded.csv")
    assert excluded["cause"].tolist() == [cut.cause for cut in verdict.cuts]
    assert excluded["start_s"].tolist() == pytest.approx([cut.start_s for cut in verdict.cuts], abs=0.3)
    index = sixdof_data.load().index
    assert 7 < (index["start_s"] + index["duration_s"]).max() < 11
    assert index[["verified", "verified_timing", "verified_sides"]].to_numpy().all()
    assert {"timing", "sides"} <= sixdof_data.check("out").verdicts[-1].verified.keys()


def test_an_inverted_channel_is_noted_and_a_swap_keeps_the_take_out(take, sixdof):
    with sabotage.editing(take / "audio.wav") as audio:
        audio[:, 4] *= -1
    sixdof("build-labels", "s01", "out")
    assert set(sixdof_data.load().index["inverted_channels"]) == {"4"}
    with sabotage.editing(take / "audio.wav") as audio:
        audio[:, [1, 5]] = audio[:, [5, 1]]
    assert "channels 1, 5 are swapped" in sixdof("build-labels", "s01", "other", status=1).stderr
    assert len(sixdof_data.load("other")) == 0


def test_a_take_with_a_small_lasting_error_is_built_but_not_verified(take, sixdof):
    with sabotage.editing(take / "playback.csv") as events:
        events[["onset_s", "offset_s"]] -= 0.035
    assert "from their logged times" in sixdof("build-labels", "s01", "out").stdout
    assert not sixdof_data.load().index["verified"].any()


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


def change_a_label(path):
    labels = pd.read_parquet(path)
    labels.loc[3, "azimuth_deg"] += 1
    labels.to_parquet(path)


@pytest.mark.parametrize(
    ("pattern", "damage"),
    [
        ("shards/**/*.h5", flip_a_bit),
        ("shards/**/*.h5", os.remove),
        ("labels/*.csv", flip_a_bit),
        ("labels_abs/*.csv", os.remove),
        ("labels.parquet", change_a_label),
        ("clips.parquet", os.remove),
        ("splits/all.csv", flip_a_bit),
    ],
)
def test_damage_to_a_dataset_is_named(tmp_path, build, sixdof, pattern, damage):
    sixdof_data.split(build(Take(2)))
    sixdof("check", "out")
    damage(path := next((tmp_path / "out").glob(pattern)))
    assert path.name in sixdof("check", "out", status=1).stdout


@needs_programs("chromium")
def test_the_report_in_a_browser(tmp_path, take, sixdof):
    from playwright.sync_api import sync_playwright

    markup = "<img src=x onerror=alert(1)>"
    shutil.copytree(take, take.with_name(markup))
    sabotage.clipping_channel(take.with_name(markup), np.random.default_rng(0))
    sixdof("check", "s01", "--report", "session.html", status=1)
    sixdof("build-labels", "s01", "out")
    sixdof("check", "out", "--report", "dataset.html")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for name, headline in ("session", "Faults in 1 of 2."), ("dataset", "No faults found."):
            page, requests = browser.new_page(offline=True, viewport={"width": 400, "height": 800}), []
            page.on("request", lambda request, requests=requests: requests.append(request.url))
            page.goto((tmp_path / f"{name}.html").as_uri())
            assert page.inner_text(".headline") == headline
            assert markup in page.inner_text("#verdicts")
            assert page.evaluate("[...document.images].map(one => one.naturalWidth > 400)") == [True] * 5
            while not page.evaluate(
                "document.querySelector('audio').readyState || document.querySelector('audio').error"
            ):
                page.wait_for_timeout(50)
            assert page.evaluate("document.querySelector('audio').duration") == 4
            assert page.evaluate("document.documentElement.scrollWidth") <= 400
            assert len([url for url in requests if not url.startswith("data:")]) == 1
