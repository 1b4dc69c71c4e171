"""Other gear's tracker logs, a block at a time, in seconds, metres and quaternions of their own axes."""

import csv
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pydantic
from scipy.spatial.transform import Rotation

from sixdof_data.takes.tables import Block, column_key, read_blocks
from sixdof_schemas.arrays import Floats, Mask, norm
from sixdof_schemas.errors import SixdofError
from sixdof_schemas.geometry import BUILT_FROM_RAW, LENGTHS_M
from sixdof_schemas.text import open_text, separator_of

ONE_BODY = "head"
TIMES_S = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
_ROWS_A_BLOCK = 100_000
_PLAIN = ("time", "tracker", "x", "y", "z", "qx", "qy", "qz", "qw", "rx", "ry", "rz", "valid")


@dataclass(frozen=True, slots=True)
class LogFormat:
    """What a log's numbers mean. None is "not stated"."""

    kind: str | None = None  # tum, motive, aria, unity or table
    columns: Mapping[str, str] = field(default_factory=dict)  # ours to theirs
    units: str | None = None
    time_unit: str = "s"
    axes: str | None = None  # a name, or the log's front, left and up, such as "-z,-x,+y"
    rotation: str | None = None  # quaternion, rotvec, euler:SEQUENCE or none
    angle_unit: str | None = None


@dataclass(frozen=True, slots=True, eq=False)
class Rows:
    tracker: Any  # names
    time_s: Floats
    pose: Floats  # NaN where there is no reading
    valid: Mask


_ARIA = {axis: f"t{axis}_world_device" for axis in "xyz"} | {
    f"q{axis}": f"q{axis}_world_device" for axis in "xyzw"
}
_UNITY = {axis: f"pos{axis}" for axis in "xyz"} | {f"r{axis}": f"rot{axis}" for axis in "xyz"}
PRESETS = {
    "tum": LogFormat("tum", units="m", axes="z-up", rotation="quaternion"),
    "motive": LogFormat("motive", axes="openvr"),
    "aria": LogFormat("aria", _ARIA | {"time": "tracking_timestamp_us"}, "m", "us", "z-up", "quaternion"),
    "unity": LogFormat(
        "unity", _UNITY | {"time": "time", "tracker": "idx"}, "m", "s", "unity", "euler:zxy", "deg"
    ),
    "table": LogFormat("table"),
}


def recognise(path: Path) -> str:
    with open_text(path) as file:
        lines = [
            line.lower()
            for line in islice(iter(lambda: file.readline(4096), ""), 50)
            if line.strip() and line[0] != "#"
        ]
    marks = {
        "motive": "format version",
        "aria": "tx_world_device",
        "unity": r"(?m)^(?=.*\bidx\b)(?=.*\bpos ?x\b)",
        "tum": r"\A\s*([-+.\de]+[ \t]+){7}[-+.\de]+\s*(\n|\Z)",
    }
    if not lines:
        raise SixdofError(f"{path} is empty; export the log again.")
    return next((kind for kind, mark in marks.items() if re.search(mark, "".join(lines))), "table")


def built_from(axes: str | None) -> Floats:
    for name, matrix in BUILT_FROM_RAW.items():
        if name == (axes or "").lower():
            return matrix
    parts = re.findall(r"([-+]?)([xyz])", (axes or "").lower())
    if sorted(axis for _, axis in parts) != list("xyz"):
        raise SixdofError(
            "State the log's axes with --axes: openvr, z-up, unity, or its front, left and up, "
            "such as -z,-x,+y."
        )
    return np.array([np.eye(3)["xyz".index(axis)] * (-1 if sign == "-" else 1) for sign, axis in parts])


def read_log(path: Path, form: LogFormat) -> Iterator[Rows]:
    try:
        yield from {"tum": _read_tum, "motive": _read_motive}.get(form.kind or "", _read_table)(path, form)
    except (ValueError, IndexError, csv.Error) as error:  # pandas names the line
        raise SixdofError(
            f"{path} cannot be read as {form.kind} ({str(error).strip()}); correct it, or give --format."
        ) from None


def _rows(
    path: Path,
    form: LogFormat,
    tracker: Any,
    time_s: Floats,
    position: Floats,
    turn: Floats,
    valid: Mask | bool = True,
) -> Rows:
    if form.units not in LENGTHS_M:
        raise SixdofError(f"{path} does not state its unit of length; give --units m, cm or mm.")
    rotation, quat_xyzw = form.rotation or "none", np.full((len(position), 4), np.nan)
    # Loggers write zeros for an untracked device, but a trajectory may well begin at its origin.
    position, turn, time_s = (
        np.where(np.abs(part) < 1e15, part, np.nan) for part in (position, turn, time_s)
    )
    valid = valid & np.isfinite(np.column_stack([time_s, position, turn])).all(axis=1)
    valid &= position.any(axis=1) | (turn.any(axis=1) & (form.kind in ("tum", "aria")))
    if rotation == "quaternion":
        valid &= turn.any(axis=1)
        if (wrong := valid & (np.abs(norm(turn) - 1) > 0.1)).any():
            raise SixdofError(
                f"{path}: the quaternion at time {time_s[wrong.argmax()]:g} is not of length 1; "
                "check its columns."
            )
        quat_xyzw[valid] = turn[valid]
    elif rotation != "none" and valid.any():
        if form.angle_unit not in ("deg", "rad"):
            raise SixdofError(f"{path} does not state its unit of angle; give --angle-unit deg or rad.")
        angles = turn[valid] * (np.pi / 180 if form.angle_unit == "deg" else 1)
        if (
            not (match := re.fullmatch(r"euler:([xyz]{3}|[XYZ]{3})|rotvec", rotation))
            or len(set(match[1] or "xyz")) < 3
        ):
            raise SixdofError(
                "--rotation is quaternion, rotvec, none, or euler: and three axes, such as euler:ZYX."
            )
        order = ["xyz".index(axis) for axis in (match[1] or "").lower()]
        quat_xyzw[valid] = (
            Rotation.from_euler(match[1], angles[:, order]) if match[1] else Rotation.from_rotvec(angles)
        ).as_quat()
    return Rows(
        np.broadcast_to(tracker, len(position)),
        time_s,
        np.hstack([position * LENGTHS_M[form.units], quat_xyzw]),
        valid,
    )


def _read_tum(path: Path, form: LogFormat) -> Iterator[Rows]:
    with pd.read_csv(
        path, sep=r"\s+", comment="#", header=None, dtype=float, encoding="utf-8-sig", chunksize=_ROWS_A_BLOCK
    ) as blocks:
        for block in blocks:
            values = block.to_numpy()
            if values.shape[1] != 8:
                raise ValueError("a line needs: time x y z qx qy qz qw")
            yield _rows(
                path, form, ONE_BODY, values[:, 0] * TIMES_S[form.time_unit], values[:, 1:4], values[:, 4:]
            )


def _read_motive(path: Path, form: LogFormat) -> Iterator[Rows]:
    with open_text(path) as file:
        top: list[list[str]] = []
        while len(top) < 30 and not (top and top[-1][0].lower() == "frame"):
            separator = separator_of(line := file.readline(1 << 20))
            top.append([cell.strip() for cell in next(csv.reader([line], delimiter=separator), [])] or [""])
        words = [list(map(str.lower, row)) for row in top]
        kinds = next((at for at, row in enumerate(words[:-2]) if "rigid body" in row), None)
        if kinds is None or words[-1][0] != "frame" or not words[-1][1].startswith("time"):
            raise ValueError("its header needs a rigid body, and the columns Frame and Time")
        first = next((row for row in words if row[0] == "format version"), [])
        facts = dict(zip(first[::2], first[1::2], strict=False))
        stated = {"meters": "m", "centimeters": "cm", "millimeters": "mm"}.get(facts.get("length units", ""))
        bodies: dict[str, dict[tuple[str, str], int]] = {}
        for column, (kind, name, quantity, axis) in enumerate(
            zip(words[kinds], top[kinds + 1], words[-2], words[-1], strict=False)
        ):
            if kind == "rigid body" and quantity in ("position", "rotation"):
                bodies.setdefault(name, {})[quantity, axis] = column
        numeric = dict.fromkeys([1, *(column for own in bodies.values() for column in own.values())], float)
        start, ahead = file.tell(), file.read(1 << 16)
        file.seek(start)
        for block in pd.read_csv(
            file,
            sep=separator,
            decimal="," if separator != "," and "," in ahead else ".",
            header=None,
            names=range(len(top[-1])),
            dtype=dict.fromkeys(range(len(top[-1])), str) | numeric,
            chunksize=_ROWS_A_BLOCK // 10,
            index_col=False,
        ):
            for name, columns in bodies.items():
                position, turn = (
                    block[
                        [columns[quantity, axis] for axis in "xyzw" if (quantity, axis) in columns]
                    ].to_numpy()
                    for quantity in ("position", "rotation")
                )
                if position.shape[1] != 3 or turn.shape[1] < 3:
                    raise ValueError(f"{name} lacks a column of its position or rotation")
                rotation = (
                    "quaternion"
                    if turn.shape[1] == 4
                    else f"euler:{facts.get('rotation type', 'xyz').upper()}"
                )
                own = LogFormat(
                    "motive", units=form.units or stated, rotation=form.rotation or rotation, angle_unit="deg"
                )
                yield _rows(path, own, name, block[1].to_numpy(), position, turn)


def _read_table(path: Path, form: LogFormat) -> Iterator[Rows]:
    if unknown := form.columns.keys() - _PLAIN:
        raise SixdofError(f"--columns maps {', '.join(_PLAIN)}; it has no {min(unknown)}.")
    if form.rotation is None:
        raise SixdofError(
            f"State how {path} gives rotations with --rotation: quaternion, rotvec, "
            "euler:ZYX and the like, or none."
        )
    turns = {"quaternion": ["qx", "qy", "qz", "qw"], "none": []}.get(form.rotation, ["rx", "ry", "rz"])
    theirs = {name: column_key(form.columns.get(name, name)) for name in _PLAIN}
    needed = {"time", "x", "y", "z", *turns, *form.columns}
    fields: dict[str, Any] = {
        name: (str, pydantic.Field(... if name in needed else "", alias=theirs[name]))
        for name in _PLAIN
        if name in {*needed, "tracker", "valid"}
    }
    for block in read_blocks(path, pydantic.create_model("Row", **fields), log=True):
        position, turn = (_numbers(block, [theirs[name] for name in names]) for names in ("xyz", turns))
        names, index = (
            block.words(theirs["tracker"]) if theirs["tracker"] in block else ([ONE_BODY], block.line * 0)
        )
        valid = block.truths(theirs["valid"]) if theirs["valid"] in block else np.ones(len(block), bool)
        if form.kind == "unity":
            time_s, steady = _unity_time_s(block)
            valid &= steady
        else:
            time_s = block.numbers(theirs["time"]) * TIMES_S[form.time_unit]
        yield _rows(path, form, np.array(names, object)[index], time_s, position, turn, valid)


def _numbers(block: Block, names: Sequence[str]) -> Floats:
    return np.column_stack(
        [np.empty((len(block), 0)), *(block.numbers(name, required=False) for name in names)]
    )


def _unity_time_s(block: Block) -> tuple[Floats, Mask]:
    """From "date time:running", and which rows are sure of their time.

    Unity's running clock stands still while Unity does, so it is reset by the wall clock's whole seconds.
    """
    words, index = block.words("time")
    wall, _, running = pd.Series(words).str.rpartition(":").to_numpy().T
    wall_s = np.array(wall, "datetime64[s]").astype(float)
    running_s = running.astype(float)
    ticks = np.flatnonzero(np.diff(wall_s)) + 1
    ahead_s = (wall_s - running_s)[ticks if len(ticks) else [0]]
    steady = np.abs(np.diff(ahead_s, prepend=ahead_s[0], append=ahead_s[-1])) < 0.12  # between ticks
    piece = np.cumsum(~steady[:-1])
    ahead_s = pd.Series(ahead_s).groupby(piece).transform("max").to_numpy()
    between = np.searchsorted(ticks, np.arange(len(words)), side="right")
    return (running_s + ahead_s[np.maximum(between - 1, 0)])[index], steady[between][index]
