"""A log's numbers as seconds, metres and quaternions, still in the log's own axes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from sixdof_data.core.arrays import Floats, Mask, norm
from sixdof_data.core.errors import SixdofError
from sixdof_data.core.geometry import LENGTHS_M
from sixdof_data.core.tables import Block
from sixdof_data.exchange.gear.log_format import LogFormat

# Loggers write the largest float, or the like, for "no value". Nanoseconds since 1970 stay under 1e19.
_MAX_VALUE = 1e15
_MAX_TIME = 1e20
_MAX_ROTATION_ERROR = 0.1  # of a quaternion's length or a matrix's entries; far more than rounding gives
_RADIANS = {"deg": np.pi / 180, "rad": 1.0}
_UNIT_SPELLINGS = {
    "m": r"m|met(er|re)s?",
    "cm": r"cm|centimet(er|re)s?",
    "mm": r"mm|millimet(er|re)s?",
    "deg": r"deg(rees?)?|°",
    "rad": r"rad(ians?)?",
    "s": r"s|secs?|seconds?",
    "ms": r"ms|msecs?|milliseconds?",
    "us": r"[uµμ]s|microseconds?",
    "ns": r"ns|nanoseconds?",
    "frames": r"frames?",
}


@dataclass(frozen=True, slots=True, eq=False)
class LogRows:
    """Some rows of a log, in the file's order."""

    tracker: NDArray[Any]  # (n,) names
    time_s: Floats  # (n,) on the log's clock
    pose: Floats  # (n, 7) position and xyzw quaternion; NaN where the log has none
    valid: Mask  # the logger vouches for the row, and its rotation is there
    located: Mask  # its position is there too


def to_rows(
    path: Path,
    form: LogFormat,
    tracker: str | NDArray[Any],
    time_s: Floats,
    position: Floats,
    rotation: Floats,
    valid: Mask | bool = True,
) -> LogRows:
    """`position` is (n, 3) in the log's unit. `rotation` is (n, 0, 3, 4 or 9), as `form.rotation` says."""
    time_s = np.where(np.abs(time_s) < _MAX_TIME, time_s, np.nan)
    position = np.where(np.abs(position) < _MAX_VALUE, position, np.nan)
    located = np.asarray(np.isfinite(position).all(axis=1))
    off_origin = located & position.any(axis=1)
    if form.units in LENGTHS_M:
        position = position * LENGTHS_M[form.units]
    elif off_origin.any():
        raise SixdofError(f"{path} does not state its unit of length; give --units m, cm or mm.")

    usable = valid & np.isfinite(time_s) & (np.abs(rotation) < _MAX_VALUE).all(axis=1)
    if form.rotation in ("quaternion", "matrix"):
        usable &= rotation.any(axis=1)  # loggers write zeros for a device that is not tracked
    quat_xyzw = np.full((len(position), 4), np.nan)
    if form.rotation != "none" and usable.any():
        quat_xyzw[usable] = _to_quaternions(path, form, rotation[usable], time_s[usable])
    return LogRows(
        tracker=np.broadcast_to(tracker, len(position)),
        time_s=time_s,
        pose=np.hstack([position, quat_xyzw]),
        valid=usable,
        located=located if form.starts_at_origin else off_origin,
    )


def join_rows(parts: Sequence[LogRows]) -> LogRows:
    if len(parts) == 1:
        return parts[0]
    return LogRows(
        tracker=np.concatenate([part.tracker for part in parts]),
        time_s=np.concatenate([part.time_s for part in parts]),
        pose=np.concatenate([part.pose for part in parts]),
        valid=np.concatenate([part.valid for part in parts]),
        located=np.concatenate([part.located for part in parts]),
    )


def numbers_of(block: Block, names: Sequence[str]) -> Floats:
    """(rows, names), with NaN for an empty cell."""
    values = np.empty((len(block), len(names)))
    for column, name in enumerate(names):
        values[:, column] = block.numbers(name, required=False)
    return values


def standard_unit(written: str | None) -> str | None:
    """Our name for a unit as a file writes it, or None if it is not one of ours."""
    for unit, spellings in _UNIT_SPELLINGS.items():
        if re.fullmatch(spellings, written or "", re.IGNORECASE):
            return unit
    return None


def agreed_unit(path: Path, option: str, given: str | None, written: str | None) -> str | None:
    """The unit that the user gave or the file states, which must not differ."""
    stated = standard_unit(written)
    if given and stated and given != stated:
        raise SixdofError(
            f"{path} states the unit {stated}, but {option} says {given}; "
            f"leave out {option}, or correct the file's header."
        )
    return given or stated


def _to_quaternions(path: Path, form: LogFormat, values: Floats, time_s: Floats) -> Floats:
    if form.rotation == "quaternion":
        _require_all(path, np.abs(norm(values) - 1), time_s, "the quaternion", "is not of length 1")
        return values
    if form.rotation == "matrix":
        matrices = values.reshape(-1, 3, 3)
        skew = np.abs(matrices @ matrices.transpose(0, 2, 1) - np.eye(3)).max(axis=(1, 2))
        error = np.maximum(skew, np.abs(np.linalg.det(matrices) - 1))
        _require_all(path, error, time_s, "the matrix", "is not a rotation")
        return Rotation.from_matrix(matrices).as_quat()
    if form.angle_unit not in _RADIANS:
        raise SixdofError(f"{path} does not state its unit of angle; give --angle-unit deg or rad.")
    angles_rad = values * _RADIANS[form.angle_unit]
    if form.rotation == "rotvec":
        return Rotation.from_rotvec(angles_rad).as_quat()
    euler = re.fullmatch(r"euler:([xyz]{3}|[XYZ]{3})", form.rotation or "")
    if not euler or len(set(euler[1])) < 3:
        raise SixdofError(
            "--rotation is quaternion, matrix, rotvec, none, or euler: and three axes, such as euler:ZYX."
        )
    order = ["xyz".index(axis) for axis in euler[1].lower()]
    return Rotation.from_euler(euler[1], angles_rad[:, order]).as_quat()


def _require_all(path: Path, error: Floats, time_s: Floats, what: str, problem: str) -> None:
    wrong = error > _MAX_ROTATION_ERROR
    if wrong.any():
        raise SixdofError(f"{path}: {what} at time {time_s[wrong.argmax()]:g} {problem}; check its columns.")
