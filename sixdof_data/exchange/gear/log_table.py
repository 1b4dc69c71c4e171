"""Finding a pose's columns in a table with a header: their titles, their units and their repeated groups."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from sixdof_data.core.arrays import Floats
from sixdof_data.core.errors import SixdofError
from sixdof_data.core.tables import Block, Layout, column_key
from sixdof_data.exchange.gear.log_format import ONE_BODY, TIME_UNITS_S, LogFormat
from sixdof_data.exchange.gear.log_values import LogRows, agreed_unit, numbers_of, standard_unit, to_rows
from sixdof_data.exchange.gear.titles import find_their_columns
from sixdof_schemas.columns import Column

_POSITION = ("x", "y", "z")
_QUATERNION = ("qx", "qy", "qz", "qw")
_ANGLES = ("rx", "ry", "rz")
_MATRIX = tuple(f"r{row}{column}" for row in "123" for column in "123")
_OUR_NAMES = ("time", "tracker", *_POSITION, *_QUATERNION, *_ANGLES, *_MATRIX, "valid")
_ROTATION_COLUMNS = {"quaternion": _QUATERNION, "matrix": _MATRIX, "none": ()}  # any other form has _ANGLES
_TIME_TITLES = ["time", "time_s", "timestamp"]
_FRAME_TITLES = ["frame", "frames", "frame_number", "frame_index"]
_POSITION_TITLE = re.compile(r"(^|[_.:])(p|t|pos|position|loc|location|translation)[_.:]?x($|[^a-z])")


@dataclass(frozen=True, slots=True)
class Body:
    """One group of columns."""

    name: str  # where no column names the tracker
    columns: Mapping[str, str]  # our names, to those in the layout


@dataclass(frozen=True, slots=True, eq=False)
class LogTable:
    layout: Layout
    form: LogFormat  # with the units that the file states
    bodies: list[Body]

    def time_s(self, block: Block, body: Body) -> Floats:
        is_alone = len(self.bodies) == 1  # of groups side by side, one may end before another
        return block.numbers(body.columns["time"], required=is_alone) * self.form.tick_s

    def rows(self, block: Block, body: Body, time_s: Floats) -> LogRows:
        columns = body.columns
        tracker: Any = body.name
        if "tracker" in columns:
            names, name_of_row = block.words(columns["tracker"])
            tracker = np.array(names, object)[name_of_row]
        position = np.full((len(block), 3), np.nan)
        if "x" in columns:
            position = numbers_of(block, [columns[name] for name in _POSITION])
        rotation = numbers_of(block, [columns[name] for name in _rotation_columns(self.form)])
        valid = block.truths(columns["valid"]) if "valid" in columns else True
        return to_rows(block.path, self.form, tracker, time_s, position, rotation, valid)


def find_log_table(path: Path, form: LogFormat, *, time_is_text: bool = False) -> LogTable:
    """Where the columns of a pose are repeated, each group is a body, named 1, 2 and so on."""
    unknown = form.columns.keys() - _OUR_NAMES
    if unknown:
        raise SixdofError(f"--column maps {', '.join(_OUR_NAMES)}; it has no {min(unknown)}.")
    if form.rotation is None:
        raise SixdofError(
            f"State how {path} gives rotations with --rotation: quaternion, matrix, rotvec, "
            "euler:ZYX and the like, or none."
        )
    first = _find_group(path, form, 0, time_is_text)
    _require_whole_position(first)
    form = _with_stated_units(first, form)

    leading = next(name for name in (*_POSITION, *_rotation_columns(form), "time") if name in first.positions)
    leading_title = column_key(first.titles[first.positions[leading]])
    group_count = [column_key(title) for title in first.titles].count(leading_title)
    if group_count == 1:
        return LogTable(first, form, [Body(ONE_BODY, {name: name for name in first.positions})])
    bodies = []
    positions = {}
    numeric: set[int] = set()
    for group in range(group_count):
        layout = _find_group(path, form, group, time_is_text)
        _with_stated_units(layout, form)  # refuses a group in other units
        body = Body(str(group + 1), {name: f"{name} of body {group + 1}" for name in layout.positions})
        bodies.append(body)
        positions.update({body.columns[name]: position for name, position in layout.positions.items()})
        numeric |= layout.numeric
    return LogTable(replace(first, positions=positions, numeric=frozenset(numeric)), form, bodies)


def _rotation_columns(form: LogFormat) -> Sequence[str]:
    return _ROTATION_COLUMNS.get(form.rotation or "none", _ANGLES)


def _usual_titles(name: str, form: LogFormat) -> list[str]:
    if name == "time":
        return _FRAME_TITLES + _TIME_TITLES if form.rate_hz else _TIME_TITLES + _FRAME_TITLES
    if name in _MATRIX:
        return [name, f"rotation_{name[1:]}", f"r_{name[1:]}", f"m{name[1:]}"]  # the second is LOCATA's
    return [name]


def _find_group(path: Path, form: LogFormat, group: int, time_is_text: bool) -> Layout:
    """The layout of one group of columns, under our names."""
    needed = {"time", *_rotation_columns(form), *form.columns}
    claimed = {column_key(title) for title in form.columns.values()}
    our_names: dict[str, str] = {}  # by the first title that is looked for
    columns = []
    aliases = {}
    for name in _OUR_NAMES:
        is_optional = name in (*_POSITION, "tracker", "valid") and name not in claimed
        if name not in needed and not is_optional:
            continue
        title, *other_titles = [form.columns[name]] if name in form.columns else _usual_titles(name, form)
        title = column_key(title)
        if title in our_names:
            raise SixdofError(
                f"{path}: both {our_names[title]} and {name} would be read from the column {title}; "
                "give each its own title, and name it with --column."
            )
        our_names[title] = name
        aliases[title] = other_titles
        is_text = name in ("tracker", "valid") or (name == "time" and time_is_text)
        columns.append(Column(title, str if is_text else float, required=name in needed))
    remedy = (
        "name the log's own titles with --column, such as --column time=Stamp, "
        "or give another --rotation or --format."
    )
    layout = find_their_columns(path, columns, aliases, remedy, group)
    return replace(
        layout,
        positions={our_names[title]: position for title, position in layout.positions.items()},
        units={our_names[title]: unit for title, unit in layout.units.items()},
    )


def _require_whole_position(layout: Layout) -> None:
    """A log may have no position at all, but not a part of one, nor one under titles that were not named."""
    missing = [name for name in _POSITION if name not in layout.positions]
    has_a_position = any(_POSITION_TITLE.search(column_key(title)) for title in layout.titles)
    if missing and (len(missing) < len(_POSITION) or has_a_position):
        raise SixdofError(
            f"{layout.path} has no column {', '.join(missing)} among {', '.join(layout.titles[:30])}; "
            f"name those of the position, as in --column {missing[0]}=TITLE."
        )


def _with_stated_units(layout: Layout, form: LogFormat) -> LogFormat:
    """Take up the units in the titles, or in a row under them."""
    path = layout.path
    for name in _POSITION:
        form = replace(form, units=agreed_unit(path, "--units", form.units, layout.units.get(name)))
    for name in _ANGLES:
        stated = layout.units.get(name)
        form = replace(form, angle_unit=agreed_unit(path, "--angle-unit", form.angle_unit, stated))

    title = layout.titles[layout.positions["time"]]
    stated = standard_unit(layout.units.get("time"))
    if form.rate_hz:
        if stated not in (None, "frames"):
            raise SixdofError(f"{path} gives {title} in {stated}, and not in frames; leave out --rate.")
        return form
    if stated == "frames" or (stated is None and column_key(title) in _FRAME_TITLES):
        raise SixdofError(
            f"{path}: its column {title} counts frames; give their number a second with --rate, "
            "or name a column of times with --column time=TITLE."
        )
    if stated not in (None, *TIME_UNITS_S):
        raise SixdofError(f"{path} gives {title} in {stated}; name its times with --column time=TITLE.")
    return replace(form, time_unit=agreed_unit(path, "--time-unit", form.time_unit, stated))
