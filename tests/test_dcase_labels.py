import numpy as np
import pytest

from sixdof_data import SixdofError, read_dcase
from sixdof_data.labels.label_array import LABEL_COLUMNS
from sixdof_schemas.built import LabelRow
from sixdof_schemas.columns import column_names
from support.lab import SHARED, needs_real_data


def read(tmp_path, text, *arguments):
    (tmp_path / "a.csv").write_bytes(text.encode())
    return np.array(read_dcase(tmp_path / "a.csv", *arguments, classes=["a", "b"]).tolist())


def test_the_table_has_the_stored_columns():
    assert ["recording", *LABEL_COLUMNS, "uncertainty_deg"] == column_names(LabelRow)


@pytest.mark.parametrize(
    ("text", "track", "distance_m"),
    [
        ("3,1,2,90,-45\n", 2, np.nan),
        ("3,1,2,90,-45,150\n", 2, 1.5),
        ("3,1,2,90,-45,1.5\n", 2, 1.5),
        ("3,1,0,0.0,0.5,-0.5\n", 0, np.nan),
        ("3,1,0,0.0,0.5,-0.5,1.5\n", 0, 1.5),
        ("3,1,0,0,0.5,-0.5,0\n", 0, np.nan),
        ("3,1,90,-45,150\n", 0, 1.5),
        ("3,1,90,-45\n", 0, np.nan),
        (
            "sound_event_recording,start_time,end_time,ele,azi,dist\nb,0.31,0.42,-45,90,1.5\na,9,9.1,0,0,1\n",
            0,
            1.5,
        ),
        (
            "\ufeffMy "
            "labels\r\n\r\nFrame;Class;Track;Azimuth;Elevation;Distance\r\n3;1;2;90;−45;1,5\r\n;;;;;\r\n",
            2,
            1.5,
        ),
        ("note,elevation,azimuth,class,frame,track,distance\nfine,-45,90,1,3,2,150\n", 2, 1.5),
        ("note,dist,azi,ele,end_time,start_time,class\nok,1.5,90,-45,0.42,0.31,b\n", 0, 1.5),
        ("3\t1\t2\t-270\t-45\t150", 2, 1.5),
    ],
)
def test_every_dialect(tmp_path, text, track, distance_m):
    assert np.allclose(read(tmp_path, text)[0], [3, 1, track, 90, -45, distance_m], equal_nan=True)


@pytest.mark.parametrize(
    ("text", "dialects"),
    [
        ("0,1,0,30,20\n", ["polar", "trackless-cm"]),
        ("0,1,0,0,0,1\n", ["polar-m", "xyz"]),
        ("0,1,0,30,5,20\n", ["polar-cm", "polar-m"]),
    ],
)
def test_a_file_that_fits_two_dialects_is_asked_about(tmp_path, text, dialects):
    with pytest.raises(SixdofError, match=r"more than one.*--dialect: {} .*or {} ".format(*dialects)):
        read(tmp_path, text)
    assert not np.array_equal(*(read(tmp_path, text, dialect) for dialect in dialects), equal_nan=True)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("0,1,0,90,-5\n1,1,0,nan,-5\n", "line 2: column 4 is 'nan'"),
        ("0,1,0,90,-5\n1,1,0,90\n", "line 2: 4 values"),
        ("0.5,1,0,90,-5\n", "label 1"),
        ("0,1,0,400,500\n", "fits no"),
        ("hello\n", "no rows"),
        ("class,frame,track,x,y,z\n1,0,0,0.5,0.5,0.1\n", "class where frame belongs"),
        ("1;0;0;90;-5;150\n2;0;0;90;-5;150\n3;0;0;90;-5;1.392\n", "label 3: 1.392"),
    ],
)
def test_broken_files(tmp_path, text, said):
    with pytest.raises(SixdofError, match=said):
        read(tmp_path, text)
    assert not read(tmp_path, "").size


@needs_real_data
@pytest.mark.parametrize(
    ("name", "skip", "unit_m"), [("starss23_fold4_room23_mix001", 1, 0.01), ("spatialscaper_seed-001", 0, 1)]
)
def test_real_files(name, skip, unit_m):
    path = SHARED / f"data/labels/{name}.csv"
    expected = [list(map(float, line.split(","))) for line in path.read_text().splitlines()[skip:]]
    assert np.allclose(read_dcase(path).tolist(), np.multiply(expected, [1, 1, 1, 1, 1, unit_m]))


@pytest.mark.parametrize(
    "text",
    [
        "0,1,2,3,4,5\n7,1,2,90,-45,150\n",
        "1,2,3,4,5,6\n7,1,2,90,-45,150\n",
        "0;1;2;3;4;5\n7;1;2;90;-45;150\n0;1;2;3;4;5\n",
        ",0,1,2,3,4,5\n0,7,1,2,90,-45,150\n",
        "# frame,class,track,elevation,azimuth,distance\n7,1,2,-45,90,150\n",
        '"V1","V2","V3","V4","V5","V6"\n7,1,2,90,-45,150\n',
        "frame,class,track,azimuth,elevation,distance\n-,-,-,deg,deg,cm\n7,1,2,90,-45,150\n",
    ],
)
def test_a_header_is_never_a_label(tmp_path, text):
    assert read(tmp_path, text).tolist() == [[7, 1, 2, 90, -45, 1.5]]


@pytest.mark.parametrize(
    "text",
    [
        "frame,class,source,azimuth,distance,onscreen\n4,3,1,-25,70,1\n",
        "frame,class,source,azimuth,distance\n4,3,1,-25,1.5\n",
        "4,3,1,-25,70,1\n5,3,1,-24,72,0\n",
        "4,3,1,-25,230,1\n",
        "4,3,1,-25,230\n",
        "4,3,1,-25,70\n",
    ],
)
def test_stereo_labels_are_refused_by_name(tmp_path, text):
    with pytest.raises(SixdofError, match="2025's stereo format"):
        read(tmp_path, text)


def test_labels_that_only_resemble_stereo_ones_are_read(tmp_path):
    assert read(tmp_path, "4,3,1,-25,70,1\n", "polar-m")[0, 4] == 70
    assert read(tmp_path, "4,3,1,-25,70,1\n5,3,1,120,70,1\n")[0, 4] == 70
    assert read(tmp_path, "frame,class,source,azimuth,elevation,distance\n4,3,1,-25,70,1\n")[0, 4] == 70


def test_named_classes_need_an_order(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("whistle,0.2,0.3,10,50,1\nbell,1.2,1.3,-20,-110,2\n")
    with pytest.raises(SixdofError, match="--classes"):
        read_dcase(path)
    (tmp_path / "classes.txt").write_text("Whistle\ndog\nbell\n")
    assert read_dcase(path)["class"].tolist() == [0, 2]


def test_predictions_in_front_and_above_with_no_distance_are_no_stereo_labels(tmp_path):
    (tmp_path / "a.csv").write_text("0,1,0,30,20,0\n1,1,0,-40,35,0\n")
    assert read_dcase(tmp_path / "a.csv")["elevation_deg"].tolist() == [20, 35]
