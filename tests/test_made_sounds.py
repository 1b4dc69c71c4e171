"""events.csv, `exclude`, and takes that are not annotated yet."""

import pandas as pd
import pytest

from sixdof_data.checking.take_check import check_take
from sixdof_data.core.errors import SixdofError
from sixdof_data.labels.labelling import label_take
from sixdof_data.takes.folders import read_lone_take
from sixdof_schemas.cuts import CutCause
from sixdof_schemas.findings import FaultKind
from support.lab import Take

HEADER = "onset_s,offset_s,source,class\n"


@pytest.fixture
def take(tmp_path):
    return Take(seconds=4, events=[(0.5, 1, "A", "dog")]).write(tmp_path / "raw/s01")


def add_to_settings(take, line):
    path = take / "take.toml"
    path.write_text(f"{path.read_text()}\n{line}\n")


def frames_by_track(take):
    active = label_take(read_lone_take(take), 10).active
    return {track: active[active[:, 2] == track, 0].tolist() for track in set(active[:, 2].tolist())}


def test_playback_latency_moves_played_sounds_only(take):
    (take / "events.csv").write_text(HEADER + "2,2.3,B,rain\n")
    (take.parent / "calibration.toml").write_text("playback_latency_s = 0.2\n")
    assert frames_by_track(take) == {0: [7, 8, 9, 10, 11], 1: [20, 21, 22]}
    (take / "playback.csv").unlink()
    assert frames_by_track(take) == {1: [20, 21, 22]}


def test_a_faulty_row_is_named_in_its_own_file(take):
    (take / "events.csv").write_text(HEADER + "2,3,B,rain\n2,3,bob,rain\n")
    with pytest.raises(SixdofError, match=r"events\.csv, line 3: source 'bob'"):
        read_lone_take(take)


def test_events_do_not_stand_in_for_a_lost_playback_log(take):
    (take / "events.csv").write_text(HEADER + "2,3,B,rain\n")
    add_to_settings(take, "events = 1")
    (take / "playback.csv").write_text("onset_s,offset_s,loudspeaker,class\n")
    with pytest.raises(SixdofError, match=r"0 of its 1 events.*exclude"):
        read_lone_take(take)
    (take / "playback.csv").unlink()
    with pytest.raises(SixdofError, match=r"playback\.csv is missing"):
        read_lone_take(take)


@pytest.mark.parametrize("events", [None, HEADER])
def test_a_take_that_is_not_annotated_is_checked_but_never_built(take, sixdof, events):
    (take / "playback.csv").unlink()
    if events:
        (take / "events.csv").write_text(events)
    assert "not annotated yet" in sixdof("build-labels", "raw", "out", status=1).output
    assert not list(take.parents[2].glob("out/labels/*.csv"))
    verdict, _ = check_take(take)
    assert "not annotated yet" in verdict.unverified
    assert verdict.kept_share == 1


def test_an_excluded_span_is_cut_and_is_no_fault(take, sixdof):
    (take / "events.csv").write_text(HEADER + "2,3,B,rain\n")
    add_to_settings(take, "exclude = [[0.2, 1.5], [3.5, 99]]")
    sixdof("build-labels", "raw", "out")
    index = pd.read_parquet("out/index.parquet")
    assert index[["start_s", "duration_s"]].to_numpy().tolist() == [[1.5, 2]]
    verdict, _ = check_take(take)
    assert FaultKind.TRACKING_GAP not in {fault.kind for fault in verdict.faults}
    excluded_s = [(cut.start_s, cut.end_s) for cut in verdict.cuts if cut.cause is CutCause.EXCLUDED]
    assert excluded_s == [(0.2, 1.5), (3.5, 4)]


def test_a_span_outside_the_audio_is_a_mistake(take):
    add_to_settings(take, "exclude = [[1500, 2000]]")
    with pytest.raises(SixdofError, match=r"take\.toml: exclude has \[1500, 2000\].*4\.0 s"):
        read_lone_take(take)
