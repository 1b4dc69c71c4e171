"""`import take` on logs as other gear writes them, against answers that are worked out by hand.

In every log the wearer stands at (0, 1, 1.5), with z up, and turns left at 30 degrees a second. The
loudspeaker is at (2, 3, 1.5), so it is 2.83 m away, level, and at an azimuth of 45 - 30 t degrees.
"""

import shlex
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile

from sixdof_data import SixdofError
from sixdof_data.core.wav import open_audio, open_whole_sound
from sixdof_data.exchange.gear import formats
from support.lab import SHARED, needs_real_data, read_labels

AUDIO_S = 4
TABLE = "--units m --axes z-up --rotation quaternion"
CAMERA = "--head-front 1,0,0 --head-up 0,0,1"
NOISE = np.random.default_rng(0).integers(-9000, 9000, (8000 * AUDIO_S, 2), np.int16)


def turning_log(seconds=AUDIO_S, rate_hz=50, start_s=0):
    time_s = start_s + np.arange(round(seconds * rate_hz) + 1) / rate_hz
    half_yaw = np.radians(30 * time_s) / 2
    pose = {
        "x": 0.0,
        "y": 1.0,
        "z": 1.5,
        "qx": 0.0,
        "qy": 0.0,
        "qz": np.sin(half_yaw),
        "qw": np.cos(half_yaw),
    }
    return pd.DataFrame({"time": time_s - start_s, **pose})


def as_csv(table, **options):
    return table.to_csv(index=False, lineterminator="\n", **options)


@pytest.fixture
def bring(sixdof):
    """Import a log, given as text or as a table. Gives all that the command said."""
    soundfile.write("a.wav", NOISE, 8000)
    Path("events.txt").write_text(f"0\t{AUDIO_S}\tdog bark\n")

    def run(log, options=TABLE, status=0, audio="a.wav", take="t", rig="--loudspeaker A=2,3,1.5"):
        Path("log.csv").write_text(log if isinstance(log, str) else as_csv(log))
        command = (
            f"import take {audio} raw/s/{take} --trackers log.csv --events events.txt --offset 0 "
            f"--subset 6DoF --snr 20 --t60 0.3 {rig} {options}"
        )
        result = sixdof(*shlex.split(command), status=status)
        assert Path(f"raw/s/{take}").exists() == (status == 0)
        return result.output

    return run


@pytest.fixture
def expect_labels(sixdof):
    def run(frames=80, first_azimuth_deg=45):
        sixdof("build-labels", "raw", "out", "--workers", 1)
        labels = read_labels("out")
        centre_s = (labels.take_frame.to_numpy() + 0.5) / 20
        assert frames - 3 <= len(labels) <= frames
        assert np.allclose(labels.azimuth_deg, first_azimuth_deg - 30 * centre_s, atol=0.05)
        assert np.allclose(labels.elevation_deg, 0, atol=0.05)
        assert np.allclose(labels.distance_m, np.sqrt(8), atol=0.002)

    return run


@pytest.mark.parametrize(
    ("unit", "ticks_a_second", "epoch", "wrong"),
    [
        ("ms", 10**3, 0, ""),
        ("us", 10**6, 0, "--time-unit ms"),
        ("100ns", 10**7, 638 * 10**15, "--time-unit ns"),
        ("100ns", 10**7, 638 * 10**15, "--time-unit us"),  # a plausible 10 Hz, but ten times the audio
        ("s", 1, 0, "--time-unit ms"),
    ],
)
def test_a_wrong_time_unit_is_named(bring, expect_labels, unit, ticks_a_second, epoch, wrong):
    log = turning_log(rate_hz=100)
    if unit != "s":
        log["time"] = (log.time * ticks_a_second).round().astype(int) + epoch
    assert f"--time-unit {unit}," in bring(log, f"{TABLE} {wrong}", status=1)
    bring(log, f"{TABLE} --time-unit {unit}")
    expect_labels()


def test_tum_with_nanoseconds_and_commas(bring, expect_labels):
    log = turning_log()
    log["time"] = (log.time * 1e9).round().astype(int) + 17 * 10**17
    assert "--time-unit ns" in bring(as_csv(log, header=False, sep=" "), CAMERA, status=1)
    bring(as_csv(log, header=False), f"{CAMERA} --format tum --time-unit ns")
    expect_labels()


def test_whole_second_stamps(bring, expect_labels):
    log = turning_log()
    log["time"] = log.time // 1 + 1_700_000_000
    assert "whole seconds" in bring(log, status=1)
    bring(log.assign(frame=range(len(log))), f"{TABLE} --rate 50")
    expect_labels()


@pytest.mark.parametrize("seed", range(4))
def test_a_restarted_clock_is_named_and_stray_stamps_are_not(bring, seed):
    random = np.random.default_rng(seed)
    log = turning_log(8)
    restart = int(random.integers(20, 380))
    restarted = log.assign(time=np.where(log.index < restart, log.time, log.time - log.time[restart]))
    assert f"after its usable reading {restart}." in bring(restarted, status=1)
    log.loc[restart, "time"] = random.choice([0, 7.9])
    log.loc[[10, 11], "time"] = log.time[[11, 10]].to_numpy()
    bring(log)


def test_one_log_for_several_takes(bring, expect_labels):
    bring(turning_log(100, start_s=-60), f"{TABLE} --offset 60")
    expect_labels()
    bring(turning_log(40, rate_hz=15), take="slow")


def test_a_log_that_starts_a_little_late(bring, expect_labels):
    bring(turning_log(3.5, start_s=0.5), f"{TABLE} --offset -0.5")
    expect_labels(70)


def test_a_log_that_misses_much_of_the_audio(bring, expect_labels):
    assert "--offset" in bring(turning_log(), f"{TABLE} --offset 30", status=1)
    text = as_csv(turning_log(3))
    assert "cut short in the middle of a line" in bring(text[:-25], status=1)
    assert "covers 1.5 s of the 4 s" in bring(turning_log(1.5), status=1)
    bring(turning_log(1.5), f"{TABLE} --partial-log")
    expect_labels(30)


def test_frame_numbers_under_a_row_of_units(bring, expect_labels):
    rows = [f"{frame + 1},0,0,0,{np.radians(0.3 * frame):.6f},0,1000,1500\n" for frame in range(401)]
    log = "Objects\n100\n,,cap,,,,,\nFrame,Sub Frame,RX,RY,RZ,TX,TY,TZ\n,,rad,rad,rad,mm,mm,mm\n" + "".join(
        rows
    )
    options = "--axes z-up --rotation rotvec"
    assert "--column x=" in bring(log, f"{options} --rate 100 --subset 3DoF", status=1)
    options += " --column x=TX --column y=TY --column z=TZ"
    assert "--rate" in bring(log, options, status=1)
    assert "states the unit mm" in bring(log, f"{options} --rate 100 --units cm", status=1)
    bring(log, f"{options} --rate 100")
    expect_labels()


def test_rotation_matrices(bring, expect_labels):
    log = turning_log()[["time", "x", "y", "z"]]
    cos, sin = np.cos(np.radians(30 * log.time)), np.sin(np.radians(30 * log.time))
    entries = {"11": cos, "12": -sin, "13": 0, "21": sin, "22": cos, "23": 0, "31": 0, "32": 0, "33": 1}
    log = log.assign(**{f"rotation_{place}": value for place, value in entries.items()})
    assert "not a rotation" in bring(log.assign(rotation_33=-1), f"{TABLE} --rotation matrix", status=1)
    bring(as_csv(log, sep="\t"), f"{TABLE} --rotation matrix")
    expect_labels()


def test_repeated_column_groups(bring, expect_labels):
    stand = turning_log().assign(x=2.0, y=3.0, qz=0.0, qw=1.0)
    log = pd.concat([stand, turning_log()], axis=1)
    assert "Its bodies are 1, 2; name them with --head" in bring(log, status=1)
    bring(log, f"{TABLE} --head 2", rig="--loudspeaker A=1")
    expect_labels()


@pytest.mark.parametrize("has_zeros", [True, False])
def test_orientation_only(bring, expect_labels, has_zeros):
    log = turning_log().assign(x=0, y=0, z=0) if has_zeros else turning_log().drop(columns=["x", "y", "z"])
    assert "needs a position" in bring(log, status=1)
    options = "--axes z-up --rotation quaternion --subset 3DoF"
    assert "stay at 0,1,1.5 m" in bring(log, f"{options} --head-position 0,1,1.5")
    expect_labels()
    assert "stay at 0,1,1.5 m" in bring(log, options, take="later", rig="")


def test_orientation_only_with_places_counted_from_the_head(bring, expect_labels):
    bring(turning_log().assign(x=0, y=0, z=0), f"{TABLE} --subset 3DoF", rig="--loudspeaker A=2,2,0")
    expect_labels()


def test_a_lost_position_is_not_taken_for_orientation_only(bring, expect_labels):
    log = turning_log()
    log.loc[log.time < 2, ["x", "y", "z"]] = 0
    bring(log, f"{TABLE} --subset 3DoF")
    expect_labels(40)


def motive(stated_frames):
    """In Motive's axes, y is up. The body was made with the wearer facing +x."""
    header = [
        f"Format Version,1.23,Total Exported Frames,{stated_frames},Length Units,Meters\n",
        ",Type" + ",Rigid Body" * 7,
        ",Name" + ",Hat" * 7,
        ",ID" + ",1" * 7,
        "," + ",Rotation" * 4 + ",Position" * 3,
        "Frame,Time (Seconds),X,Y,Z,W,X,Y,Z",
    ]
    rows = [f"{row.Index},{row.time},0,{row.qz},0,{row.qw},0,1.5,-1" for row in turning_log().itertuples()]
    return "\n".join([*header, *rows, ""])


def test_motive_needs_the_front_and_all_its_frames(bring, expect_labels):
    rig = "--head Hat --loudspeaker A=2,1.5,-3"
    assert "--head-front" in bring(motive(201), "", status=1, rig=rig)
    assert "201 of the 202 frames" in bring(motive(202), "--head-front 1,0,0", status=1, rig=rig)
    assert "face +x, with +y up" in bring(motive(201), "--head-front 1,0,0", rig=rig)
    expect_labels()
    assert "face +x, with +y up" in bring(motive(201), "", take="later", rig="")


def test_the_default_front_is_printed(bring):
    assert "face -z, with +y up" in bring(turning_log(), f"{TABLE} --axes openvr")


RAVEN = "Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)\tAnnotation\n"


@pytest.mark.parametrize(
    ("events", "options"),
    [
        (f"{RAVEN}1\tWaveform 1\t1\t0.5\t1.5\tdog bark\n1\tSpectrogram 1\t1\t0.5\t1.5\tdog bark\n", ""),
        ("onset\toffset\tevent_label\n0.5\t1.5\tdog bark@A\n", ""),
        ("0,5\t1,5\tdog bark@A\n\\\t100\t900\n", ""),
        ("My labels\n\n0,5;1,5;dog bark\n", ""),
        ("Was;Von;end\ndog bark;0,5;1,5\n", "--event-column onset_s=Von --event-column class=was"),
    ],
)
def test_event_tables(bring, events, options):
    Path("events.txt").write_text(events)
    if options:
        assert "--event-column" in bring(turning_log(), status=1)
    bring(turning_log(), f"{TABLE} {options}")
    assert Path("raw/s/t/playback.csv").read_text().splitlines()[1:] == ["0.5,1.5,A,dog bark,"]


def test_event_times_in_another_unit_are_refused(bring):
    Path("events.txt").write_text("start (ms),end (ms),label\n1,3,dog\n")
    assert "in seconds" in bring(turning_log(), status=1)


def test_a_first_label_whose_time_was_lost_does_not_vanish(bring):
    Path("events.txt").write_text("#DIV/0!\t1\tdog\n2\t3\tdog\n")
    assert "line 1" in bring(turning_log(), status=1)


def test_a_head_with_no_usable_reading(bring):
    assert "no usable reading" in bring(turning_log().assign(qw=np.nan), status=1)


def test_a_track_whose_header_hides_audio(bring):
    Path("mics").mkdir()
    soundfile.write("mics/1.wav", NOISE, 8000)
    with Path("mics/1.wav").open("r+b") as file:
        file.seek(40)
        file.write((4 * 8000).to_bytes(4, "little"))
    assert "header says 8,000" in bring(turning_log(), audio="mics", status=1)


def test_each_file_is_listed_with_its_channels(bring):
    Path("mics").mkdir()
    for name, sound in {"Tr10.WAV": NOISE[:, 1], "Tr2.WAV": NOISE[:, 0], "TrLR.WAV": NOISE}.items():
        soundfile.write(f"mics/{name}", sound, 8000)
    said = bring(turning_log(), audio="mics")
    assert "channel 0: Tr2.WAV\n  channel 1: Tr10.WAV\n  channels 2 to 3: TrLR.WAV" in said
    assert np.array_equal(soundfile.read("raw/s/t/audio.wav", dtype="int16")[0], np.hstack([NOISE, NOISE]))


def write_sound(path, kind):
    soundfile.write(path, NOISE, 8000, format=kind.replace("BW64", "RF64"))
    if kind == "BW64":
        path.write_bytes(b"BW64" + path.read_bytes()[4:])


def test_bw64(bring, expect_labels):
    write_sound(Path("b.wav"), "BW64")
    bring(turning_log(), audio="b.wav")
    assert np.array_equal(open_audio(Path("raw/s/t/audio.wav")).read(0, len(NOISE)), NOISE.T)
    expect_labels()


@pytest.mark.parametrize("kind", ["WAV", "RF64", "BW64", "W64", "AIFF", "CAF", "AU", "FLAC", "OGG", "MP3"])
def test_audio_that_was_cut_short(bring, kind):
    path = Path("sound")
    write_sound(path, kind)
    bring(turning_log(), audio=path)
    assert open_audio(Path("raw/s/t/audio.wav")).samples == len(NOISE)
    whole = path.read_bytes()
    page_start = [whole.rindex(b"OggS")] if kind == "OGG" else []
    for size in [*np.random.default_rng(0).integers(5000, len(whole), 10), *page_start, len(whole) - 1]:
        path.write_bytes(whole[:size])
        with pytest.raises(SixdofError, match="cut short"), open_whole_sound(path):
            pass
    assert "cut short" in bring(turning_log(), audio=path, take="cut", status=1)


# What the unchanged command says, and the options that it then needs, if it is refused and any will do.
SHARED_CASES = {
    "bw64": ("Wrote", None),
    "dotnet-ticks": ("covers 0.8 s of the 80 s", "--time-unit 100ns"),
    "events-other-headers": ("Wrote", None),
    "folder-with-mix-and-safety": ("channels 3 to 4: walk_TrL_R.WAV", None),
    "frame-numbers-no-time": ("--rate", "--rate 100"),
    "orientation-only": ("needs a position", "--subset 3DoF --head-position 0,0,1.6"),
    "repeated-column-groups": ("--head", "--head 2"),
    "rotation-matrix": ("Wrote", None),
    "small-early-step": ("Wrote", None),
    "stuck-position-then-snap": ("Wrote", None),
    "time-in-ms-unstated": ("lasts 8,000 s against 8 s", "--time-unit ms"),
    "tum-nanoseconds": ("--time-unit ns", "--time-unit ns"),
    "tum-with-commas": ("Wrote", None),
    "whole-second-stamps": ("whole seconds", ""),
}


@needs_real_data
@pytest.mark.parametrize("case", SHARED_CASES)
def test_shared_cases(sixdof, tmp_path, case):
    said, remedy = SHARED_CASES[case]
    for source in (SHARED / "cases" / case).iterdir():
        (tmp_path / source.name).symlink_to(source)
    command = Path("run.sh").read_text().splitlines()[1].replace(";", "&&").split("&&")[0]
    arguments = shlex.split(command)[1:]
    assert said in sixdof(*arguments, status=int(remedy is not None)).output
    if remedy:
        sixdof(*arguments, *remedy.split())
    if remedy != "" and case not in ("small-early-step", "stuck-position-then-snap"):
        sixdof("build-labels", "raw", "out", "--workers", 1)
        assert len(read_labels("out")) >= 16


@pytest.mark.parametrize(("unit", "per_metre"), [("mm", 1000), ("cm", 100)])
def test_a_wrong_unit_of_length_is_named(bring, expect_labels, unit, per_metre):
    log = turning_log()
    log[["x", "y", "z"]] *= per_metre
    assert "--units mm or cm" in bring(log, status=1)
    bring(log, f"{TABLE} --units {unit}")
    expect_labels()


def test_millimetres_show_in_a_walk_around_the_origin(bring):
    log = turning_log()
    said = bring(log.assign(x=500 * (log.time - 2) + 1, y=0.0, z=0.0), status=1)
    assert "500 m/s" in said
    assert "--units mm" in said


def test_millimetres_show_in_a_tracked_loudspeaker(bring):
    head = turning_log().assign(tracker="head", y=1000.0, z=1500.0)
    log = pd.concat([head, head.assign(tracker="stand", x=2000.0, y=3000.0)]).sort_values("time")
    assert "2,828 m from" in bring(log, status=1, rig="--loudspeaker A=stand")


@pytest.mark.parametrize("origin_m", [(0, 0, 1600), (500_000, 4_400_000, 1600)])
def test_a_far_origin_is_accepted(bring, origin_m):
    log = turning_log()
    log[["x", "y", "z"]] += np.array(origin_m)
    place = ",".join(map(str, np.add(origin_m, [2, 3, 1.5])))
    assert "100% of its readings" in bring(log, rig=f"--loudspeaker A={place}")


def test_a_run_a_tracker_that_jumps_and_a_far_source_are_accepted(bring):
    log = turning_log()
    log["x"] = 8 * log.time
    log.loc[100:110, "x"] = 9999
    assert "100% of its readings" in bring(log, rig="--loudspeaker A=300,0,2")


NEW_FORMAT = """
from sixdof_data.core.tables import read_top
from sixdof_data.exchange.gear.log_format import ONE_BODY, LogFormat
from sixdof_data.exchange.gear.log_values import numbers_of, to_rows

DEFAULTS = LogFormat(units="mm", time_unit="ms", axes="z-up", rotation="quaternion")
COLUMNS = {"time": 0, "x": 1, "y": 2, "z": 3, "qw": 4, "qx": 5, "qy": 6, "qz": 7}

def recognises(top):
    return top.rows[0][0] == "ACME"

def read(path, form):
    for block in read_top(path).layout(COLUMNS, start=1).blocks(log=True):
        time_s = block.numbers("time") * form.tick_s
        position = numbers_of(block, ["x", "y", "z"])
        yield to_rows(path, form, ONE_BODY, time_s, position, numbers_of(block, ["qx", "qy", "qz", "qw"]))
"""


def test_a_new_format_is_one_file_and_one_name(bring, expect_labels, tmp_path, monkeypatch):
    log = turning_log()[["time", "x", "y", "z", "qw", "qx", "qy", "qz"]]
    log[["time", "x", "y", "z"]] *= 1000
    text = "ACME\n" + as_csv(log, header=False)
    bring(text, "", status=1)

    (tmp_path / "acme.py").write_text(NEW_FORMAT)
    monkeypatch.setattr(formats, "__path__", [*formats.__path__, str(tmp_path)])
    monkeypatch.setattr(formats, "FORMAT_NAMES", ("acme", *formats.FORMAT_NAMES))
    try:
        bring(text, "")
    finally:
        sys.modules.pop(f"{formats.__name__}.acme", None)
    expect_labels()
