"""OptiTrack Motive's CSV export of rigid bodies.

Its first line has facts as pairs of cells. Rows of types, names, IDs, quantities and axes follow.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from sixdof_data.core.errors import SixdofError
from sixdof_data.core.table_cells import to_number
from sixdof_data.core.tables import Top, read_top
from sixdof_data.exchange.gear.log_format import LogFormat
from sixdof_data.exchange.gear.log_values import LogRows, agreed_unit, numbers_of, to_rows

DEFAULTS = LogFormat(
    axes="openvr",
    angle_unit="deg",
    needs_head_front=(
        "A Motive body's axes are the room's at the moment when it was made, so they do not show where the "
        "face is. Give --head-front: the way the wearer faced at that moment, such as 0,0,1 for +z. Add "
        "--head-up if the head was not upright then."
    ),
)
_FIRST_FACT = "format version"


@dataclass(frozen=True, slots=True)
class _Header:
    facts: Mapping[str, str]  # in lower case
    bodies: list[str]
    positions: Mapping[str, int]  # of "time", and of columns such as "Hat position x"
    first_row: int
    width: int


def recognises(top: Top) -> bool:
    return any(cells[0].lower().startswith(_FIRST_FACT) for cells in top.rows)


def read(path: Path, form: LogFormat) -> Iterator[LogRows]:
    top = read_top(path)
    header = _read_header(top)
    form = replace(form, units=agreed_unit(path, "--units", form.units, header.facts.get("length units")))
    frames = 0
    for block in top.layout(header.positions, header.first_row, width=header.width).blocks(log=True):
        frames += len(block)
        time_s = block.numbers("time", required=False)
        for body in header.bodies:
            if f"{body} rotation w" in header.positions:
                axes = "xyzw"
                rotation = "quaternion"
            else:
                axes = "xyz"
                rotation = form.rotation or f"euler:{header.facts.get('rotation type', 'xyz').upper()}"
            position = numbers_of(block, [f"{body} position {axis}" for axis in "xyz"])
            turn = numbers_of(block, [f"{body} rotation {axis}" for axis in axes])
            yield to_rows(path, replace(form, rotation=rotation), body, time_s, position, turn)
    stated_frames = to_number(header.facts.get("total exported frames", ""), top.separator)
    if frames < stated_frames:
        raise SixdofError(
            f"{path} is cut short: it has {frames:,} of the {stated_frames:,.0f} frames that its first line "
            "promises. Export it again; or, if you removed rows, correct Total Exported Frames there."
        )


def _read_header(top: Top) -> _Header:
    filled = [index for index, cells in enumerate(top.rows) if any(cells)]
    rows = [[cell.lower() for cell in top.rows[index]] for index in filled]
    axes_row = next((at for at, cells in enumerate(rows) if cells[0] == "frame"), 0)
    types_row = next((at for at in range(axes_row - 1) if "rigid body" in rows[at]), None)
    if types_row is None or not "".join(rows[axes_row][1:2]).startswith("time"):
        raise SixdofError(
            f"{top.path} is not a Motive export with a rigid body and the columns Frame and Time; "
            "export it again with those, or give another --format."
        )
    names = top.rows[filled[types_row + 1]]
    columns = zip(rows[types_row], names, rows[axes_row - 1], rows[axes_row], strict=False)
    positions = {"time": 1}
    bodies = []
    for position, (kind, name, quantity, axis) in enumerate(columns):
        if kind == "rigid body" and quantity in ("position", "rotation"):
            positions[f"{name} {quantity} {axis}"] = position
            if name not in bodies:
                bodies.append(name)
    for body in bodies:
        for needed in (
            f"{body} {quantity} {axis}" for quantity in ("position", "rotation") for axis in "xyz"
        ):
            if needed not in positions:
                raise SixdofError(f"{top.path} has no column for {needed}; export it again with all six.")
    first_line = next((cells for cells in rows if cells[0] == _FIRST_FACT), [])
    facts = dict(zip(first_line[::2], first_line[1::2], strict=False))
    return _Header(facts, bodies, positions, filled[axes_row] + 1, len(rows[axes_row]))
