"""DCASE label files: the one writer, and the one reader of every dialect.

The number of columns does not identify a dialect, so the values must, or the user.
"""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from sixdof_data.labels.table import Labels, active_frames, make_labels
from sixdof_schemas.arrays import Floats, norm
from sixdof_schemas.errors import SixdofError
from sixdof_schemas.geometry import spherical
from sixdof_schemas.paths import PathLike
from sixdof_schemas.text import folded, read_text, separator_of

MAX_FRAME, MAX_CLASSES = 100_000_000, 10_000
DIALECTS = {
    "polar": "frame,class,track,azimuth,elevation",
    "polar-cm": "frame,class,track,azimuth,elevation,distance in cm",
    "polar-m": "frame,class,track,azimuth,elevation,distance in m",
    "xyz": "frame,class,track,x,y,z",
    "xyz-cm": "frame,class,track,x,y,z,distance in cm",
    "xyz-m": "frame,class,track,x,y,z,distance in m",
    "trackless": "frame,class,azimuth,elevation",
    "trackless-cm": "frame,class,azimuth,elevation,distance in cm",
    "events": "class name,start,end,elevation,azimuth,distance in m",
}


def dcase_csv(labels: Labels) -> bytes:
    """No header; integer frame, class, track, azimuth, elevation, and distance in cm (0 if unknown)."""
    columns = [labels[name] for name in ("frame", "class", "track", "azimuth_deg", "elevation_deg")]
    values = np.rint(np.column_stack([*columns, np.nan_to_num(labels["distance_m"]) * 100])).astype(int)
    return b"%d,%d,%d,%d,%d,%d\n" * len(labels) % tuple(values.ravel().tolist())


@dataclass(frozen=True, slots=True, eq=False)
class LabelFile:
    """A file's numbers, before a dialect gives them meaning."""

    path: Path
    values: Floats
    header: list[str] = field(default_factory=list)
    names: list[str] = field(default_factory=list)  # the first column, where that is text


def read_dcase(path: PathLike, dialect: str | None = None, fps: int = 10) -> Labels:
    """One file's labels.

    `fps` only matters for `events`, whose classes are numbered in alphabetical order.
    """
    return read_dcase_files([Path(path)], dialect, fps)[0][0]


def read_dcase_files(
    paths: Sequence[Path],
    dialect: str | None,
    fps: int,
    classes: Sequence[str] = (),
    option: str = "--dialect",
) -> tuple[list[Labels], list[str]]:
    """Each file's labels, and the class names if the files have them. Files of one width share a dialect."""
    files = list(map(parse, paths))
    names = list(classes) or sorted({name for file in files for name in file.names})
    return [
        interpret(file, own, fps, names)
        for file, own in zip(files, choose_dialects(files, dialect, option), strict=True)
    ], names


def parse(path: Path) -> LabelFile:
    lines = read_text(path).splitlines()
    if any(lines):
        try:
            values = np.loadtxt(lines, delimiter=",", ndmin=2, comments=None)
            if np.isfinite(values).all() and 4 <= values.shape[1] <= 7:
                return LabelFile(path, values)
        except ValueError:
            pass
    return _parse_typed(path, lines)


def _parse_typed(path: Path, lines: list[str]) -> LabelFile:
    """Other separators, titles, headers, empty rows and class names."""
    last = next(
        (line for line in reversed(lines) if re.search(r"\d.*\d.*\d.*\d", line) and line[0] != "#"), ""
    )
    separator = separator_of(last or "".join(lines[:30]), " ")
    header, names, rows = list[str](), list[str](), list[list[float]]()
    order: list[int] = []
    for number, line in enumerate(lines, 1):
        cells = [
            cell.strip()
            for cell in next(
                csv.reader([line[:10_000].replace("\0", "?")], delimiter=separator, skipinitialspace=True), []
            )
        ]
        while cells and not cells[-1]:
            cells.pop()
        if not cells or re.match(r"#(\s|[a-z])", cells[0]):
            continue
        if not rows and (named_order := _named_order(cells)):
            order, header = named_order, [cells[at].lower() for at in named_order]
            continue
        if order and (rows or len(cells) > 3):
            cells = [cells[at] if at < len(cells) else "" for at in order]
        values = [_number(cell if separator == "," else cell.replace(",", ".")) for cell in cells]
        known = np.isfinite(values)
        if (not rows and (len(cells) < 4 or known.sum() < 2)) or [cell.lower() for cell in cells] == header:
            header = [cell.lower() for cell in cells] if len(cells) >= 4 else header
            continue
        if named := not known[0] and any("start" in name or "onset" in name for name in header):
            names.append(cells[0])
            values[0] = 0
        if not known[int(named) :].all():
            cell = cells[int(named) + int(known[int(named) :].argmin())]
            raise SixdofError(f"{path}, line {number}: {cell[:40]!r} is not a plain number; write one there.")
        if len(cells) > 7 or (rows and (len(cells) != len(rows[0]) or len(names) not in (0, len(rows) + 1))):
            raise SixdofError(
                f"{path}, line {number}: {len(cells)} values; give every row the same 4 to 7 columns."
            )
        rows.append(values)
    if not rows and not header and any(line.strip(" ,;\t") and line[0] != "#" for line in lines):
        raise SixdofError(f"{path} has no rows of labels; write them as {DIALECTS['polar-cm']}.")
    return LabelFile(path, np.array(rows, float) if rows else np.empty((0, 0)), header, names)


def _named_order(titles: list[str]) -> list[int]:
    """Where a header of polar labels has each column, in DCASE's order; empty if it is no such header."""
    words = "frame", "class", "track|source", "azi", "ele", "dist"
    found = [
        [at for at, title in enumerate(titles) if re.search(word, title, re.IGNORECASE)] for word in words
    ]
    order = [places[0] for places in found if places]
    return order if all(len(found[at]) == 1 for at in (0, 1, 3, 4)) and len(set(order)) == len(order) else []


def _number(text: str) -> float:
    try:
        return float(text.replace("−", "-"))
    except ValueError:
        return np.nan


def choose_dialects(files: Sequence[LabelFile], dialect: str | None, option: str) -> list[str]:
    if dialect and dialect not in DIALECTS:
        raise SixdofError(f"There is no dialect {dialect!r}; use one of {', '.join(DIALECTS)}.")
    chosen = {0: "polar"}
    for width in {file.values.shape[1] for file in files} - {0}:
        alike = [file for file in files if file.values.shape[1] == width]
        first = alike[0]
        if dialect and width != DIALECTS[dialect].count(",") + 1:
            raise SixdofError(
                f"{first.path} has {width} columns, but {dialect} is {DIALECTS[dialect]}; correct {option}."
            )
        fitting = [dialect] if dialect else _fitting(np.concatenate([file.values for file in alike]), first)
        if len(fitting) != 1:
            first = next((file for file in alike if not _fitting(file.values, file)), first)
            offered = fitting or [
                name for name, columns in DIALECTS.items() if columns.count(",") + 1 == width
            ]
            raise SixdofError(
                f"{first.path} fits {'more than one' if fitting else 'no'} label dialect; "
                "check its values, and say "
                f"which it is with {option}: "
                f"{'; or '.join(f'{name} ({DIALECTS[name]})' for name in offered)}."
            )
        chosen[width] = fitting[0]
    return [chosen[file.values.shape[1]] for file in files]


def require_some_dialect(file: LabelFile) -> LabelFile:
    """So that one broken file among many is named, and does not decide for the others."""
    if len(file.values) and not _fitting(file.values, file):
        choose_dialects([file], None, "--dialect")
    return file


def _require_order(file: LabelFile, dialect: str) -> None:
    for title, meant in zip(file.header, DIALECTS[dialect].split(","), strict=False):
        if (word := re.search("frame|class|azi|ele", title)) and word[0] not in meant:
            raise SixdofError(
                f"{file.path} has {title} where {meant} belongs; order its columns as {DIALECTS[dialect]}."
            )


def _fitting(values: Floats, file: LabelFile) -> list[str]:
    width, header = values.shape[1], file.header + [""] * 7
    if file.names:
        return ["events"] * (width == 6)

    def whole(columns: Floats) -> bool:
        return bool((columns == np.rint(columns)).all())

    def angles(at: int) -> bool:
        return bool(np.abs(values[:, at]).max() <= 360 and np.abs(values[:, at + 1]).max() <= 90.5)

    def units(at: int) -> list[str]:
        """Sources are between 10 cm and 25 m away. Zeros mean that no distance is given."""
        distance, named = values[values[:, at] != 0, at], re.search(r"(?<![a-z])c?m\b", header[at])
        if named or not len(distance):
            return [named[0] if named else "m"]
        typical = (
            np.median(distance) if distance.min() > 0 or width == 7 else np.nan
        )  # a model's may dip below 0
        return ["cm"] * bool(typical >= 10) + ["m"] * bool(typical <= 25)

    tracked = whole(values[:, 2]) and values[:, 2].min() >= 0 and "az" not in header[2]
    vectors = width > 5 and tracked and np.abs(values[:, 3:6]).max() <= 10 and "az" not in header[3]
    polar = width in (5, 6) and tracked and angles(3) and header[3].strip("[] ") != "x"
    if polar and vectors:  # no one writes whole files of fractions of a degree, or vectors of whole numbers
        polar = whole(values[:, 3:5]) or np.abs(values[:, 3:5]).max() > 1.5 or "az" in header[3]
        vectors = not (whole(values[:, 3:5]) and norm(values[:, 3:6]).max() > 1.8)
    trackless = angles(2) and not re.search("track|source", header[2])
    last = units(width - 1)
    fits = {
        4: {"trackless": trackless},
        5: {"polar": polar, "trackless-cm": trackless and values[:, -1].min() > 0 and "cm" in last},
        6: {f"polar-{unit}": polar for unit in last} | {"xyz": vectors},
        7: {f"xyz-{unit}": tracked for unit in last},
    }
    return [name for name, fit in fits[width].items() if fit]


def interpret(file: LabelFile, dialect: str, fps: int, classes: Sequence[str]) -> Labels:
    values = file.values if len(file.values) else np.empty((0, 5))
    if len(file.values):
        _require_order(file, dialect)
    if dialect == "events":
        values, dialect = _event_frames(file, fps, classes), "polar-m"
    if dialect.startswith("trackless"):
        values = np.insert(values, 2, 0, axis=1)
    indices, (azimuth_deg, elevation_deg) = values[:, :3], values[:, 3:5].T
    wrong = (
        (indices != np.rint(indices)) | (indices < 0) | (indices >= [MAX_FRAME, MAX_CLASSES, MAX_FRAME])
    ).any(axis=1)
    if dialect.startswith("xyz"):
        azimuth_deg, elevation_deg, _ = spherical(values[:, 3:6]).T
        wrong |= ~values[:, 3:6].any(axis=1)
    if (
        dialect.endswith("cm")
        and (tiny := (values[:, -1] > 0) & (values[:, -1] < 10) & (values[:, -1] % 1 > 0)).any()
    ):
        raise SixdofError(
            f"{file.path}, label {tiny.argmax() + 1}: {values[tiny.argmax(), -1]:g} is no distance in cm; "
            "use one unit throughout, and no thousands separator."
        )
    if (wrong := wrong | (np.abs(elevation_deg) > 90.5)).any():
        raise SixdofError(
            f"{file.path}, label {wrong.argmax() + 1}: "
            f"{','.join(f'{one:g}' for one in values[wrong.argmax()])} needs "
            f"a frame, a class (under {MAX_CLASSES:,}) and a track counted from 0, and a direction; "
            "correct it."
        )
    scale = {"cm": 0.01, "m": 1.0}.get(dialect.partition("-")[2], np.nan)
    distance_m = np.where(values[:, -1] == 0, np.nan, values[:, -1] * scale)
    azimuth_deg = np.where(np.abs(azimuth_deg) > 180, (azimuth_deg + 180) % 360 - 180, azimuth_deg)
    return make_labels(*indices.T, azimuth_deg, elevation_deg, distance_m)


def _event_frames(file: LabelFile, fps: int, classes: Sequence[str]) -> Floats:
    """DCASE 2019's list of events, as frames. Events that overlap take different tracks."""
    known, rows, busy_until = (
        {folded(name): at for at, name in enumerate(classes)},
        [np.empty((0, 6))],
        list[int](),
    )
    for row in np.argsort(file.values[:, 1], kind="stable"):
        index, start_s, end_s, elevation_deg, azimuth_deg, distance_m = file.values[row]
        if (
            file.names and folded(file.names[row]) not in known
        ) or not 0 <= start_s < end_s < start_s + 43_200:
            raise SixdofError(
                f"{file.path}, event {row + 1}: its class is unknown, or it does not end after it starts."
            )
        frames = active_frames(np.array([[start_s, end_s]]), fps, MAX_FRAME)
        track = next((at for at, until in enumerate(busy_until) if until < frames[0]), len(busy_until))
        busy_until[track : track + 1] = [frames[-1]]
        own = (
            known[folded(file.names[row])] if file.names else index,
            track,
            azimuth_deg,
            elevation_deg,
            distance_m,
        )
        rows.append(np.column_stack([frames, np.tile(own, (len(frames), 1))]))
    return np.concatenate(rows)
