import numpy as np
import pandas as pd
import pytest
import soundfile

import sixdof_data
from sixdof_data.labels.activity import read_activity
from support.lab import LOUDSPEAKERS_M, SHARED, Take, kept_s, needs_real_data, read_labels, reasons, standing


def test_a_frame_is_active_by_its_centre_and_a_short_event_gets_one(build):
    events = [
        (0.12, 0.26, "A", "dog"),
        (0.53, 0.54, "A", "rain"),
        (0.2, 0.3, "B", "dog"),
        (1.9, 5, "B", "dog"),
    ]
    labels = read_labels(build(Take(2, events=events)))
    assert labels[["frame", "class", "track"]].to_numpy().tolist() == [
        *([2, 0, 0], [3, 0, 0], [4, 0, 0], [4, 0, 1], [5, 0, 1]),
        *([10, 1, 0], [38, 0, 1], [39, 0, 1]),
    ]


def test_silence_in_a_clip_is_no_event_and_a_short_pause_is(tmp_path):
    time_s = np.arange(32_000) / 8000
    on = ((time_s >= 0.5) & (time_s < 1)) | ((time_s >= 1.2) & (time_s < 1.5)) | (time_s >= 3)
    (tmp_path / "raw/s01").mkdir(parents=True)
    sound = np.random.default_rng(0).normal(0, 0.1, len(on)) * np.where(on, 1, 0.003) + 0.2
    soundfile.write(tmp_path / "raw/s01/bark.wav", sound, 8000)
    Take(6, events=[(1, 4.5, "A", "dog", "bark.wav")]).write(tmp_path / "raw/s01")
    sixdof_data.build_labels(tmp_path / "raw", tmp_path / "out", verify=False)  # its audio is only noise
    labels = read_labels(tmp_path / "out")
    assert list(labels.frame) == [*range(30, 50), *range(80, 90)]


@needs_real_data
def test_real_clips_that_are_mostly_silence():
    def audible_s(name):
        return np.diff(read_activity(SHARED / "data/clips" / name).audible_s).sum()

    assert 0.1 < audible_s("dog_bark/1-100032-A.ogg") < 0.5
    assert 0.2 < audible_s("person_sneeze/1-59324-A.ogg") < 1.5
    assert audible_s("rain/1-17367-A.ogg") > 4.9


def carried(start_s, end_s):
    def place(time_s):
        share = np.clip((time_s - start_s) / (end_s - start_s), 0, 1)[:, None]
        return np.add(LOUDSPEAKERS_M["A"], share * [-0.5, 1, 0.2])

    return LOUDSPEAKERS_M | {"A": place}


@pytest.mark.parametrize("noise", [0, 1])
def test_a_sleeping_loudspeaker_tracker_is_held(build, noise):
    take = Take(30, noise=noise)
    take.hide("A", 5, 20)
    take.hide("B", 3, 99)
    errors_deg = take.errors_deg(build(take))
    assert len(errors_deg) == 1200
    assert errors_deg.max() < 0.25


def test_a_loudspeaker_moved_between_events_costs_nothing(build):
    take = Take(30, noise=1, loudspeakers=carried(11, 14), events=[(0, 10, "A", "dog"), (15, 30, "A", "dog")])
    out = build(take)
    assert take.errors_deg(out).max() < 0.25
    assert kept_s(out) == 30


def test_a_loudspeaker_moved_while_sounding_is_followed(build):
    take = Take(30, noise=1, loudspeakers=carried(11, 14))
    out = build(take)
    assert take.errors_deg(out).max() < 1
    assert kept_s(out) == 30


def test_a_loudspeaker_moved_while_sounding_and_asleep_is_cut(build):
    take = Take(30, noise=1, loudspeakers=carried(11, 14))
    take.hide("A", 8, 18)
    out = build(take)
    assert take.errors_deg(out).max() < 1
    assert kept_s(out) > 19
    assert "loudspeaker A was moved" in reasons(out)


def test_the_offset_to_the_cone_turns_with_the_tracker(build):
    take = Take(2, head=standing(), loudspeakers={"A": [2, 0, 1.5]}, events=[(0, 2, "A", "dog")])
    take.log.loc[take.log.tracker == "A", ["qx", "qy", "qz", "qw"]] = [0, 0, 0.5**0.5, 0.5**0.5]
    out = build(take, rig={"loudspeakers": {"A": {"tracker": "A", "offset": [2, 0, 0]}}})
    assert np.allclose(pd.read_parquet(out / "labels.parquet").azimuth_deg, 45, atol=1e-3)


def test_a_loudspeaker_moved_while_its_tracker_is_frozen(build):
    take = Take(30, noise=1, loudspeakers=carried(11, 14))
    take.freeze("A", 8, 18)
    out = build(take)
    assert take.errors_deg(out).max() < 1
    assert kept_s(out) > 19


def test_stray_readings_do_not_move_a_loudspeaker(build):
    take = Take(30, noise=1)
    take.shift("A", 20, 21, [0, 0.5, 0])
    take.hide("A", 10, 20)
    take.hide("A", 20.1, 99)
    take.shift("B", 2, 8, [0, 0.15, 0])
    assert take.errors_deg(build(take)).max() < 1


def test_a_loudspeaker_tracker_that_wanders_a_little(build):
    take = Take(30, noise=1)
    rows = take.during("A", -9, 99)
    take.log.loc[rows, "y"] += 0.007 * np.sin(take.log.time_s[rows])
    errors_deg = take.errors_deg(build(take))
    assert len(errors_deg) == 1200
    assert errors_deg.max() < 0.5
