"""The reader of tables: every row is read, or refused by its line."""

import numpy as np
import pytest

from sixdof_data import SixdofError
from sixdof_data.core import table_rows
from sixdof_data.core.tables import find_columns, read_blocks, read_numbers, read_top
from sixdof_schemas.columns import Column
from sixdof_schemas.raw import ClockRow, PlaybackRow

HEADER = "onset_s,offset_s,loudspeaker,class"


@pytest.fixture
def save(tmp_path):
    def write(text):
        (tmp_path / "table.csv").write_bytes(text.encode())
        return tmp_path / "table.csv"

    return write


def column(blocks, name):
    return [value for block in blocks for value in block.numbers(name).tolist()]


@pytest.mark.parametrize(
    "text",
    [
        f"id,{HEADER}\n#1,1,2,A,dog\n#2,3,4,A,dog\n",
        f"#,{HEADER}\n# 1,1,2,A,dog\n# a comment, with a comma\n# 2,3,4,A,dog\n",
        f"{HEADER}\n1,2,A,dog\n#2,3,A,dog\n#2.5,3,A,dog\n3,4,A,dog",
        f'{HEADER},notes\n1,2,A,dog,"loud, and\nclose"\n3,4,A,dog,a 5" driver\n',
        f'notes,{HEADER}\n"two\nlines",1,2,A,dog\n,3,4,A,dog\n',
        f'{HEADER}\n1,2,A,dog\n# she said "stop\n{HEADER}\n3,4,A,dog\n',
        f"{HEADER}\n1,2,A,dog\n{HEADER}\n3,4,A,dog\n",
        f"# {HEADER}\n1,2,A,dog\n 3,4,A,dog\n".replace(",", "  "),
    ],
)
def test_typed_rows_are_read(save, text):
    assert column(read_blocks(save(text), PlaybackRow), "onset_s") == [1, 3]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (f'{HEADER},notes\n1,2,A,dog,"oops\n3,4,A,dog,\n', "line 2: a quote"),
        (f'{HEADER},notes\n1,2,A,dog,"oops\n3,4,A,dog,\n5,6,A,dog,a 5"\n', "line 2: a quote"),
        (f'{HEADER},notes\n1,2,A,dog,"oops\n3,4,A,dog,"again\n', "line 2: a quote"),
        (f"{HEADER},clip\n#1,1,2,A,dog\n#2,3,4,A,dog\n", "line 2: '#1'"),
        (f"id,{HEADER}\n1,1,2,A,dog\n#2,3,4,A,dog\n", "line 3: this row starts with #"),
        (f"id,{HEADER}\n#1,1,2,A,dog\n#2,x,y,A,dog\n", "line 3: onset_s is 'x'"),
        (f"1,2,A,dog\n{HEADER}\n3,4,A,dog\n", "line 1: this row is above the header"),
    ],
)
def test_a_doubtful_row_is_named(save, text, said):
    with pytest.raises(SixdofError, match=said):
        column(read_blocks(save(text), PlaybackRow), "onset_s")


@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_no_row_vanishes_whatever_the_notes_hold(save, separator):
    rng = np.random.default_rng(0)
    notes = ["", "ok", '"open', 'shut"', '"both"', '5" cone', "#3", '"two\nlines"', '""', '"a,;\tb"', ' "x']
    read_whole = 0
    for _ in range(300):
        rows = [HEADER.split(","), *([str(at), str(at + 1), "A", "dog"] for at in range(4))]
        place = rng.integers(5)
        for row, note in zip(rows, ["notes", *rng.choice(notes, 4)], strict=True):
            row.insert(place, note)
        text = "\n".join(separator.join(row) for row in rows) + rng.choice(["", "\n"])
        try:
            onsets_s = column(read_blocks(save(text), PlaybackRow), "onset_s")
        except SixdofError:
            continue
        assert onsets_s == [0, 1, 2, 3], text
        read_whole += 1
    assert read_whole > 75


@pytest.mark.parametrize("block_bytes", [515, 1 << 20])  # 515 leaves the last line a block to itself
@pytest.mark.parametrize("line", ["{sample},{time_s:.6f}", "{time_s:.6f},{sample}"])
def test_a_last_line_is_kept_only_if_it_is_whole(save, monkeypatch, line, block_bytes):
    monkeypatch.setattr(table_rows, "BLOCK_BYTES", block_bytes)
    header = line.replace(":.6f", "").format(sample="sample", time_s="time_s")
    rows = [line.format(sample=100_000 + at, time_s=100 + at / 7) for at in range(30)]
    text = "\n".join([header, *rows])
    for lost in range(len(rows[-1]) + 1):
        blocks = read_blocks(save(text[: len(text) - lost]), ClockRow, log=True)
        assert len(column(blocks, "time_s")) == (29 if lost else 30)


@pytest.mark.parametrize("style", ["g", ".2f"])
@pytest.mark.parametrize("rows", [0, 3, 20])
def test_a_typed_log_needs_no_last_line_end(save, rows, style):
    text = "sample,time_s\n" + "".join(f"{at * 4000},{at / 4:{style}}\n" for at in range(rows)) + "80000,5"
    assert column(read_blocks(save(text), ClockRow, log=True), "time_s")[-1] == 5


def test_aliases_units_and_groups(save):
    path = save("Objects\n100\nFrame,TX,TX\n,mm,cm\n1,2,3\n")
    columns = [Column("frame", int, True), Column("x", float, True)]
    with pytest.raises(SixdofError, match="line 3: two columns are named x"):
        find_columns(path, columns, aliases={"x": ["tx"]})
    layout = find_columns(path, columns, aliases={"x": ["tx"]}, group=1, units=True)
    assert layout.units == {"x": "cm"}
    assert column(layout.blocks(), "x") == [3]


@pytest.mark.parametrize("separator", [",", ", ", ";", "\t", "|", " ", "   "])
@pytest.mark.parametrize("header", ["", "a b c d", "0 1 2 3", "V1 V2 V3 V4", "# a b c d"])
@pytest.mark.parametrize("title", ["", "Take 3\n\n"])
def test_numbers_under_any_header(save, separator, header, title):
    values = np.random.default_rng(0).normal(size=(3, 4)).round(3)
    rows = [separator.join(map(str, row)) for row in values]
    if "," not in separator:
        rows = [row.replace(".", ",") for row in rows]
    path = save(title + "\n".join([header.replace(" ", separator), *rows]).lstrip("\n"))
    assert np.array_equal(read_numbers(path).numbers(), values)
    top = read_top(path)
    assert column(top.layout({"d": 3}, top.first_row_of_numbers()).blocks(), "d") == list(values[:, 3])


@pytest.mark.parametrize("first", ["1,2,x,y", "1,x,y,z", "#REF!,2,3,4", "1,2"])
def test_a_faulty_first_row_is_no_title(save, first):
    with pytest.raises(SixdofError, match="line 2"):
        read_numbers(save(f"a,b,c,d\n{first}\n5,6,7,8\n")).numbers()
