"""TUM trajectories: no header, and `time x y z qx qy qz qw` on each line."""

from collections.abc import Iterator
from pathlib import Path

from sixdof_data.core.errors import SixdofError
from sixdof_data.core.table_cells import count_numbers
from sixdof_data.core.tables import Top, read_top
from sixdof_data.exchange.gear.log_format import CAMERA_AXES, ONE_BODY, LogFormat
from sixdof_data.exchange.gear.log_values import LogRows, numbers_of, to_rows

DEFAULTS = LogFormat(
    units="m",
    axes="z-up",
    rotation="quaternion",
    starts_at_origin=True,
    needs_head_front=CAMERA_AXES,
    needs_head_up=True,
)
_COLUMNS = ("time", "x", "y", "z", "qx", "qy", "qz", "qw")


def recognises(top: Top) -> bool:
    """Eight numbers, with spaces or tabs between them and only comments above.

    With commas it might as well be EuRoC's layout, whose quaternion starts with w.
    """
    rows = [cells for cells in top.rows if any(cells) and not cells[0].startswith("#")]
    if not rows or not top.separator.isspace():
        return False
    return len(rows[0]) == count_numbers(rows[0], top.separator) == len(_COLUMNS)


def read(path: Path, form: LogFormat) -> Iterator[LogRows]:
    top = read_top(path)
    start = top.first_row_of_numbers()
    if start == len(top.rows) or sum(map(bool, top.rows[start])) != len(_COLUMNS):
        raise SixdofError(
            f"{path} is not a TUM trajectory, whose lines are `{' '.join(_COLUMNS)}`; "
            "correct it, or give another --format."
        )
    if form.rotation != "quaternion":
        raise SixdofError(f"{path} is read as a TUM trajectory, which has quaternions; leave out --rotation.")
    positions = {name: position for position, name in enumerate(_COLUMNS)}
    for block in top.layout(positions, start, width=len(top.rows[start])).blocks(log=True):
        time_s = block.numbers("time", required=False) * form.tick_s
        position = numbers_of(block, _COLUMNS[1:4])
        yield to_rows(path, form, ONE_BODY, time_s, position, numbers_of(block, _COLUMNS[4:]))
