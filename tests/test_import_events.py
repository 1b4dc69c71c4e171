"""Annotation files, as their programs write them, and takes with no SNR or T60."""

import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile

import sixdof_data
from sixdof_data import SixdofError
from sixdof_data.exchange.label_rate import at_rate
from sixdof_data.labels.label_array import make_labels
from support.lab import Take, read_labels

TIERS = {
    "A": [(0, 0.5, ""), (0.5, 1.25, "dog"), (1.25, 4, "")],
    "b": [(0, 1, ""), (1, 3, "Rain"), (3, 4, "")],
}
EXPECTED = ["0.5,1.25,A,dog", "1.0,3.0,B,rain"]
AUDACITY = "0.500000\t1.250000\tA: dog\n\\\t100.000000\t900.000000\n1.000000\t3.000000\tb:Rain\n"
RAVEN = "Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)\tLow Freq (Hz)\tAnnotation\n" + "".join(
    f"{number}\t{view} 1\t1\t{times}\t100.0\t{label}\n"
    for number, times, label in [(1, "0.5\t1.25", "A: dog"), (2, "1.0\t3.0", "B: rain")]
    for view in ("Waveform", "Spectrogram")
)


def textgrid(tiers, short=False):
    lines = ["xmin = 0 ", "xmax = 4 ", "tiers? <exists> ", f"size = {len(tiers)} ", "item []: "]
    for number, (name, intervals) in enumerate(tiers.items(), 1):
        lines += [f"    item [{number}]:", '        class = "IntervalTier" ', f'        name = "{name}" ']
        lines += ["        xmin = 0 ", "        xmax = 4 ", f"        intervals: size = {len(intervals)} "]
        for count, (start_s, end_s, text) in enumerate(intervals, 1):
            lines += [f"        intervals [{count}]:", f"            xmin = {start_s} "]
            lines += [f"            xmax = {end_s} ", f'            text = "{text}" ']
    if short:
        values = (line.replace("?", " =").partition(" = ")[2].strip() for line in lines)
        lines = list(filter(None, values))
    return "\n".join(['File type = "ooTextFile"', 'Object class = "TextGrid"', "", *lines, ""])


def eaf(origin_ms=0, last_time='TIME_VALUE="3000"'):
    """The second event's class is on a child tier, and its source is its parent's participant."""

    def aligned(key, first, label):
        return (
            f'<ANNOTATION><ALIGNABLE_ANNOTATION ANNOTATION_ID="a{key}" TIME_SLOT_REF1="ts{first}" '
            f'TIME_SLOT_REF2="ts{first + 1}"><ANNOTATION_VALUE>{label}</ANNOTATION_VALUE>'
            "</ALIGNABLE_ANNOTATION></ANNOTATION>"
        )

    return f"""<?xml version="1.0" encoding="UTF-8"?>
<ANNOTATION_DOCUMENT AUTHOR="" FORMAT="3.0" VERSION="3.0"
    xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" xsi:noNamespaceSchemaLocation="EAFv3.0.xsd">
<HEADER MEDIA_FILE="" TIME_UNITS="milliseconds">
<MEDIA_DESCRIPTOR MEDIA_URL="file:///v.mp4" MIME_TYPE="video/mp4" TIME_ORIGIN="7000"/>
<MEDIA_DESCRIPTOR MEDIA_URL="file:///audio.wav" MIME_TYPE="audio/x-wav" TIME_ORIGIN="{origin_ms}"/></HEADER>
<TIME_ORDER><TIME_SLOT TIME_SLOT_ID="ts1" TIME_VALUE="500"/><TIME_SLOT TIME_SLOT_ID="ts2" TIME_VALUE="1250"/>
<TIME_SLOT TIME_SLOT_ID="ts3" TIME_VALUE="1000"/><TIME_SLOT TIME_SLOT_ID="ts4" {last_time}/></TIME_ORDER>
<TIER LINGUISTIC_TYPE_REF="t" TIER_ID="A">{aligned(1, 1, "dog")}</TIER>
<TIER LINGUISTIC_TYPE_REF="t" TIER_ID="weather" PARTICIPANT="B">{aligned(2, 3, "rain")}</TIER>
<TIER LINGUISTIC_TYPE_REF="r" TIER_ID="kind" PARENT_REF="weather" PARTICIPANT="B"><ANNOTATION>
<REF_ANNOTATION ANNOTATION_ID="a3" ANNOTATION_REF="a2"><ANNOTATION_VALUE>rain</ANNOTATION_VALUE>
</REF_ANNOTATION></ANNOTATION></TIER>
</ANNOTATION_DOCUMENT>"""


@pytest.fixture
def take(tmp_path):
    folder = Take(seconds=4).write(tmp_path / "raw/s01")
    (folder / "playback.csv").unlink()
    return folder


@pytest.fixture
def bring(take, tmp_path):
    """Import a file's text, and give the rows of events.csv."""

    def run(name, text, encoding="utf-8", **options):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return sixdof_data.import_events(tmp_path / name, take, **options).path.read_text().splitlines()[1:]

    return run


@pytest.mark.parametrize(
    ("name", "text", "encoding"),
    [
        ("labels.txt", AUDACITY, "utf-8"),
        ("t.Table.1.selections.txt", RAVEN, "utf-8"),
        ("own.csv", "onset_s,offset_s,source,class\n1,3,b,rain\n0.5,1.25,A,dog\n", "utf-8"),
        ("long.TextGrid", textgrid(TIERS), "utf-8-sig"),
        ("short.textgrid", textgrid(TIERS, short=True).strip(), "utf-8"),
        ("mac.TextGrid", "\ufeff" + textgrid(TIERS), "utf-16-be"),
        ("windows.TextGrid", "\ufeff" + textgrid(TIERS, short=True).replace("\n", "\r\n"), "utf-16-le"),
        ("elan.eaf", eaf(), "utf-8"),
    ],
    ids=lambda value: value[:14],
)
def test_each_kind_of_file(bring, name, text, encoding):
    assert bring(name, text, encoding) == EXPECTED


@pytest.mark.parametrize("text", [textgrid(TIERS), textgrid(TIERS, short=True), eaf()], ids=len)
def test_a_file_that_was_cut_short_is_refused(bring, text):
    name = "cut.eaf" if text.startswith("<") else "cut.TextGrid"
    for length in range(0, len(text.strip()) - 1, 13):
        with pytest.raises(SixdofError, match=name):
            bring(name, text[:length])


def test_elan_times_follow_the_audio_not_the_video(bring):
    assert bring("a.eaf", eaf(origin_ms=500), tiers=["KIND"]) == ["1.5,3.5,B,rain"]


def test_raven_times_count_from_the_takes_own_file(bring):
    header = "Selection\tView\tBegin Time (s)\tEnd Time (s)\tBegin File\tAnnotation"
    rows = ["1\tS\t1\t2\tfirst.wav\tdog", "2\tS\t21\t22.5\taudio.wav\train"]
    with pytest.raises(SixdofError, match="File Offset"):
        bring("r.txt", "\n".join([header, *rows]), source="A")
    text = f"{header}\tFile Offset (s)\n{rows[0]}\t1\n{rows[1]}\t1\n"
    assert bring("r.txt", text, source="A") == ["1.0,2.5,A,rain"]


def test_a_transcript(bring):
    tiers = {"words": [(0, 1, "sil"), (1, 2, "Grüß dich: hallo"), (2, 4, "um")], "notes": [(0, 4, "loud")]}
    options = {"source": "b", "class_name": "dog", "tiers": ["words"], "ignore": ["UM"]}
    assert bring("t.TextGrid", textgrid(tiers), "utf-16", **options) == ["1.0,2.0,B,dog"]


@pytest.mark.parametrize("label", ["B: he said", "thanks @b", "A: B: he said"])
def test_a_transcript_does_not_overrule_its_tier(bring, label):
    assert bring("t.TextGrid", textgrid({"a": [(1, 2, label)]}), class_name="dog") == ["1.0,2.0,A,dog"]


def test_a_transcript_that_may_name_another_source_is_refused(bring):
    text = "1\t2\tB: what is it\n"
    for name, content, source in [
        ("l.txt", text, "A"),
        ("a.txt", text, None),
        ("t.TextGrid", textgrid({"A": [(1, 2, "B: dog")]}), None),
    ]:
        with pytest.raises(SixdofError, match="may name the source 'B', or be a transcript of 'A'"):
            bring(name, content, class_name="dog", source=source)
    assert bring("l.txt", text, class_name="dog") == ["1.0,2.0,B,dog"]
    assert bring("l.txt", text, class_name="dog", source="b") == ["1.0,2.0,B,dog"]


def test_an_aligners_tiers(bring):
    tiers = {"a - words": [(1, 2, "hi")], "a - phones": [(1, 1.5, "h")], "b - phones": [(2, 3, "o")]}
    assert bring("t.TextGrid", textgrid(tiers), class_name="dog") == ["1.0,2.0,A,dog", "2.0,3.0,B,dog"]
    options = {"class_name": "dog", "tiers": ["a - phones"], "replace": True}
    assert bring("t.TextGrid", textgrid(tiers), **options) == ["1.0,1.5,A,dog"]


@pytest.mark.parametrize("first", ["one", "A"])
def test_the_stated_source_is_not_given_everybodys_tiers(bring, first):
    text = textgrid({first: [(1, 2, "dog")], "two": [(2, 3, "dog")]})
    with pytest.raises(SixdofError, match=r"tier 'two'.*--tier"):
        bring("t.TextGrid", text, source="A")
    assert bring("t.TextGrid", text, source="A", tiers=[first, "two"]) == ["1.0,2.0,A,dog", "2.0,3.0,A,dog"]


def test_elan_tiers_name_and_inherit_their_speakers(bring):
    text = eaf().replace('TIER_ID="A"', 'TIER_ID="utt@a"')
    assert bring("e.eaf", text.replace('REF="weather" PARTICIPANT="B"', 'REF="weather"')) == EXPECTED
    stranger = eaf(origin_ms=500).replace('TIER_ID="A"', 'TIER_ID="utt@a" PARTICIPANT="Carl"')
    with pytest.raises(SixdofError, match=r"at 1 s of the audio \(0.5 s in ELAN\).*--tier"):
        bring("e.eaf", stranger)


@pytest.mark.parametrize("is_raven", [False, True])
def test_a_quote_is_only_a_character(bring, is_raven):
    labels = ['"Well, I', '"no" he said', 'yes"', '"a ""b"""']
    rows = [f"{start_s}\t{start_s + 0.5}\t{label}" for start_s, label in enumerate(labels)]
    if is_raven:
        rows = [f"{number}\tWaveform 1\t{row}" for number, row in enumerate(rows, 1)]
        rows.insert(0, "Selection\tView\tBegin Time (s)\tEnd Time (s)\tAnnotation")
    expected = [f"{start_s}.0,{start_s}.5,A,dog" for start_s in range(4)]
    assert bring("a.txt", "\n".join(rows), class_name="dog") == expected


def test_a_spreadsheets_quotes_still_count(bring):
    assert bring("a.txt", '1\t2\t"dog"\n') == ["1.0,2.0,A,dog"]
    with pytest.raises(SixdofError, match="never closed"):
        bring("a.csv", 'onset_s,offset_s,class\n1,2,"dog\n2,3,dog\n')


def test_audacity_labels_with_no_text_in_a_file_named_after_the_source(bring):
    assert bring("B.txt", "1.000000\t2.000000\t\n", class_name="dog") == ["1.0,2.0,B,dog"]


def test_the_only_source_is_not_given_another_persons_tier(bring, tmp_path):
    Take(seconds=4, loudspeakers={"A": (2, 0, 1)}).write(tmp_path / "raw/s01")
    with pytest.raises(SixdofError, match=r"tier 'b' at 1 s: nothing says which source"):
        bring("t.TextGrid", textgrid(TIERS))
    assert bring("t.TextGrid", textgrid(TIERS), tiers=["b"]) == ["1.0,3.0,A,rain"]


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("l.txt", "0\t1\tA: dog\n1\t2\tA: dgo\n", r"line 2: class 'dgo'.*did you mean 'dog'"),
        ("l.txt", "0\t1\tC: dog\n", "line 1: source 'C'"),
        ("l.txt", "0\t1\tdog\n", "line 1: nothing says which source"),
        ("l.txt", "1\t1\tA: dog\n", "line 1: 'dog' marks a point"),
        ("l.txt", "2\t1\tA: dog\n", "line 1: offset_s 1 is not after"),
        ("l.txt", "5\t6\tA: dog\n", "line 1: 5 to 6 s is outside"),
        ("l.txt", "", "no events"),
        ("t.TextGrid", textgrid({"A": [(-1, 2, "dog")]}), "times before 0"),
        ("e.eaf", eaf(last_time=""), "'rain' is not aligned"),
    ],
    ids=lambda value: value[:14],
)
def test_what_is_refused(bring, take, name, text, said):
    with pytest.raises(SixdofError, match=said):
        bring(name, text)
    assert not (take / "events.csv").exists()


def test_a_span_labelled_exclude_must_be_cut(bring, take):
    text = AUDACITY + "3.251\t3.5\tExclude\n"
    with pytest.raises(SixdofError, match=r"exclude = \[\[3.251, 3.5\]\]"):
        bring("l.txt", text)
    (take / "take.toml").write_text('subset = "6DoF"\nexclude = [[3.25, 3.5]]\n')
    assert bring("l.txt", text) == EXPECTED
    assert bring("t.TextGrid", textgrid(TIERS | {"exclude": [(3.25, 3.5, "a phone rang")]})) == EXPECTED


def test_earlier_events_are_never_lost(bring, take, sixdof):
    assert bring("l.txt", AUDACITY) == bring("l.txt", AUDACITY)
    with pytest.raises(SixdofError, match="--add"):
        bring("more.txt", "2\t3\tA: dog\n")
    assert bring("more.txt", "2\t3\tA: dog\n", add=True) == [*EXPECTED, "2.0,3.0,A,dog"]
    before = (take / "events.csv").read_bytes()
    assert "events-earlier-1.csv" in sixdof("import", "events", "l.txt", take, "--replace").output
    assert (take / "events-earlier-1.csv").read_bytes() == before
    assert (take / "events.csv").read_text().splitlines()[1:] == EXPECTED


def test_an_imported_walker_with_no_snr_or_t60_goes_through_everything(sixdof):
    """Anna walks at 1 m/s along x = 2 m, past a wearer who sways on the spot and faces the front."""
    time_s = np.arange(0, 4.1, 0.01)
    rest = {"time": time_s, "z": 1.5, "qx": 0, "qy": 0, "qz": 0, "qw": 1}
    head = pd.DataFrame({"tracker": "hat", "x": 0.001 * np.sin(time_s), "y": 0, **rest})
    anna = pd.DataFrame({"tracker": "cap", "x": 2, "y": time_s - 2, **rest})
    pd.concat([head, anna]).sort_values("time").to_csv("log.csv", index=False)
    tier = [(0, 0.5, ""), (0.5, 3, "hello there"), (3, 3.5, ""), (3.5, 4, "exclude")]
    Path("t.TextGrid").write_text(textgrid({"Anna": tier}))

    def run(command, **options):
        return sixdof(*shlex.split(command), **options).output

    events = "--events t.TextGrid --class speech"
    for number, options in enumerate([events, events, f"{events} --snr 10 --t60 0.3", ""]):
        soundfile.write("a.wav", np.random.default_rng(number).normal(0, 0.1, (32000, 4)), 8000)
        run(
            f"import take a.wav raw/s/t{number} --trackers log.csv --offset 0 --subset 6DoF --head hat "
            f"--source anna=cap --units m --axes z-up --rotation quaternion {options}"
        )
    assert not Path("raw/s/t0/playback.csv").exists()
    assert "t3: it is not annotated yet" in run("build-labels raw out", status=1)
    labels = read_labels("out")
    true_deg = np.degrees(np.arctan2((labels.take_frame + 0.5) / 20 - 2, 2))
    assert len(labels) == 3 * 50
    assert np.abs(labels.azimuth_deg - true_deg).max() < 0.1
    assert set(sixdof_data.load("out").index.duration_s) == {3.5}

    assert "unknown" in run("evaluate out out/labels --by snr")
    run("split out")
    run("info out")
    assert len(sixdof_data.load("out", snr_db=10)) == 1
    run("export dcase out dcase")
    run("export release out release")
    run("export 6dof out 6dof")
    run("import 6dof 6dof back --fps 20 --azimuth left --tracker-axes z-up")
    conditions = sixdof_data.load("back").index[["snr_db", "t60_s"]].fillna(-1)
    assert sorted(conditions.to_numpy().tolist()) == [[-1, -1], [-1, -1], [10, 0.3]]


def test_another_frame_rate_follows_a_walker_to_the_ends_of_its_event():
    frame = np.arange(3, 17)
    y_m = (frame + 0.5) / 20
    zeros = np.zeros(len(frame), int)
    labels = make_labels(frame, zeros, zeros, np.degrees(np.arctan(y_m)), zeros, np.hypot(1, y_m))
    slower = at_rate(labels, np.tile([0.0, 0, 0, 0, 0, 0, 1], (20, 1)), 20, 10)
    assert slower["frame"].tolist() == list(range(1, 9))
    assert slower["azimuth_deg"] == pytest.approx(
        np.degrees(np.arctan((slower["frame"] + 0.5) / 10)), abs=1e-3
    )
