"""Takes share their session's headband, and builds stay incremental and repeatable."""

import shutil

import numpy as np
import pandas as pd
import pytest
import soundfile

from sixdof_data import SixdofError, build_labels, info, load
from sixdof_data.build.store import Store
from sixdof_data.labels import session_headband
from support.lab import Take, read_labels

TOP_KNOCKED = {"top": [0.02, 0, 0]}


def write(raw, number, dead=None, knocks_m=None):
    take = Take(3, seed=number, noise=0.2, headband=1, knocks_m=knocks_m or {})
    if dead:
        take.hide(dead, -10, 10)
    take.write(raw / "s01", f"take-{number}")
    return take


def worst_deg(take, out):
    return take.errors_deg(out)[read_labels(out)["take"] == f"take-{take.seed}"].max()


def assert_as_fresh(raw, out, **options):
    fresh = out.with_name("fresh")
    shutil.rmtree(fresh, ignore_errors=True)
    build_labels(raw, fresh, **options)
    assert load(out).index.equals(load(fresh).index)  # it has every shard's checksum


@pytest.fixture
def raw(tmp_path):
    return tmp_path / "raw"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def test_dead_and_knocked_trackers_are_made_up_for(raw, out):
    takes = [write(raw, 1, "left"), write(raw, 2), write(raw, 3, "top"), write(raw, 4, knocks_m=TOP_KNOCKED)]
    notes = " ".join(build_labels(raw, out).notes)
    assert max(worst_deg(take, out) for take in takes) < 0.5
    assert "take-4: the top tracker has moved on the headband since take-2" in notes
    assert_as_fresh(raw, out, workers=2)


def test_another_take_rebuilds_only_those_that_it_changes(raw, out, monkeypatch):
    write(raw, 5, knocks_m=TOP_KNOCKED)
    write(raw, 6)
    build_labels(raw, out)
    write(raw, 10)
    assert build_labels(raw, out).built == ["s01/take-10"]
    write(raw, 4)  # the others all change: one is corrected, and two no longer are
    assert len(build_labels(raw, out).built) == 4
    write(raw, 3)
    assert build_labels(raw, out).built == ["s01/take-3", "s01/take-5"]
    assert_as_fresh(raw, out)
    monkeypatch.setattr(session_headband, "_read_headband", None)  # an unchanged rebuild reads no log
    assert build_labels(raw, out).built == []


@pytest.mark.parametrize("change", ["rejected", "recorded again", "renamed"])
def test_a_borrower_follows_its_reference(raw, out, change):
    write(raw, 1)
    write(raw, 2)
    write(raw, 3, dead="right")
    build_labels(raw, out)
    reference = raw / "s01/take-1"
    if change == "rejected":
        (reference / "take.toml").write_text("rejected = true\n" + (reference / "take.toml").read_text())
    elif change == "renamed":
        reference.rename(raw / "s01/take-7")
    else:
        log = Take(3, seed=1, noise=0.4, headband=1).write(raw.with_name("other")) / "trackers.csv"
        shutil.copy(log, reference)
    report = build_labels(raw, out)
    assert "s01/take-3" in report.built
    assert report.unchanged == ["s01/take-2"]
    assert_as_fresh(raw, out)


def test_a_correction_outlasts_the_deletion_of_its_reference(raw, out):
    write(raw, 1)
    knocked = write(raw, 2, knocks_m=TOP_KNOCKED)
    build_labels(raw, out)
    shutil.rmtree(raw / "s01/take-1")
    assert build_labels(raw, out).built == []
    later = write(raw, 3, knocks_m=TOP_KNOCKED)
    assert build_labels(raw, out, max_uncertainty_deg=4).built == ["s01/take-2", "s01/take-3"]
    assert max(worst_deg(knocked, out), worst_deg(later, out)) < 0.5
    assert "forgotten" in " ".join(build_labels(raw, out, prune=True).notes)
    assert_as_fresh(raw, out)


def test_the_limit_cuts_and_the_loader_filters(raw, out):
    nearing = {"A": [1.6, 0.7, 1.1], "B": [0.1, 0.1, 1.2]}
    events = [(0, 3, "A", "dog"), (4, 5, "B", "rain")]
    Take(6, noise=2, loudspeakers=nearing, events=events).write(raw / "s01")
    build_labels(raw, out)
    labels = read_labels(out)
    spread = info(out).uncertainty
    assert (spread.unknown_labels, spread.worst_deg) == (0, labels.uncertainty_deg.max())
    assert len(load(out, max_uncertainty_deg=spread.worst_deg)) == 1
    assert len(load(out, max_uncertainty_deg=spread.median_deg)) == 0

    whole = load(out)[0]
    in_slots_deg = whole["uncertainty_deg"][whole["labels"][..., 0] >= 0]
    assert in_slots_deg == pytest.approx(labels.uncertainty_deg.to_numpy())

    worst_deg_by_second = labels.groupby(labels.frame // 20).uncertainty_deg.max()
    limit_deg = worst_deg_by_second.nlargest(2).mean()
    windows = load(out).windows(1, max_uncertainty_deg=limit_deg)
    assert {window["start_s"] for window in windows} == set(range(6)) - {worst_deg_by_second.idxmax()}

    assert build_labels(raw, out, max_uncertainty_deg=limit_deg).built
    assert read_labels(out).uncertainty_deg.max() <= limit_deg
    assert pd.read_csv(out / "excluded.csv").size_deg.max() >= round(spread.worst_deg, 2)


def test_a_take_that_keeps_none_of_its_events_is_an_error(raw, out):
    take = Take(4, events=[(1.5, 2, "A", "dog")])
    take.hide("top left right", 1, 2.5)
    folder = take.write(raw / "s01")
    with pytest.raises(SixdofError, match="none of its events is kept"):
        build_labels(raw, out)
    (folder / "playback.csv").write_text("onset_s,offset_s,loudspeaker,class\n")
    assert build_labels(raw, out).built == ["s01/take-001"]


def test_a_damaged_shard_is_not_replaced_by_a_shorter_file(raw, out):
    take = write(raw, 1)
    build_labels(raw, out)
    shard = out / load(out).index.shard[0]
    shard.write_bytes(b"x" + shard.read_bytes()[1:])
    soundfile.write(raw / "s01/take-1/audio.wav", take.audio[:-4000], 8000)
    with pytest.raises(SixdofError, match="is shorter"):
        build_labels(raw, out)
    assert load(out).index.samples[0] == len(take.audio)


def test_a_finished_take_survives_an_interruption_and_the_loss_of_its_raw_files(raw, out, monkeypatch):
    write(raw, 1)
    build_labels(raw, out)
    take = write(raw, 2)
    write(raw, 3)

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises((KeyboardInterrupt, SixdofError)):
        patch.setattr(Store, "publish", interrupt)
        build_labels(raw, out)
    shutil.rmtree(raw / "s01/take-2")
    assert list(build_labels(raw, out).kept) == ["s01/take-2"]
    assert len(load(out)) == 3
    assert np.array_equal(load(out, take="take-2")[0]["audio"] * 32768, take.audio.T)
