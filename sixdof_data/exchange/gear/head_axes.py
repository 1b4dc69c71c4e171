"""The log's room axes, and which way the head faces in a tracked body's own axes."""

import re
import warnings
from collections.abc import Sequence

import numpy as np
from scipy.spatial.transform import Rotation

from sixdof_data.core.arrays import Floats
from sixdof_data.core.errors import SixdofError
from sixdof_data.core.geometry import unit
from sixdof_data.exchange.gear.log_format import LogFormat
from sixdof_data.rig.axes import AXES
from sixdof_schemas import raw


def built_from(axes: str | None) -> Floats:
    """The (3, 3) matrix whose rows are front, left and up in the log's axes."""
    text = (axes or "").lower()
    for name, known in AXES.items():
        matrix = known.built_from_raw
        if name == text:
            return matrix
    directions = re.findall(r"([-+]?)([xyz])", text)
    if sorted(axis for _, axis in directions) != list("xyz"):
        raise SixdofError(
            "State the log's axes with --axes: openvr, z-up, unity, or its front, left and up, "
            "such as -z,-x,+y."
        )
    matrix = np.zeros((3, 3))
    for row, (sign, axis) in enumerate(directions):
        matrix[row, "xyz".index(axis)] = -1 if sign == "-" else 1
    return matrix


def describe_head(
    form: LogFormat, trackers: Sequence[str], front: Sequence[float] | None, up: Sequence[float] | None
) -> raw.Head:
    """session.toml's [rig.head]. `front` and `up` are the wearer's, in the one body's own axes."""
    if len(trackers) == 3:
        if front is not None or up is not None:
            raise SixdofError(
                "Three trackers give the head's front and up by their places; "
                "leave out --head-front and --head-up."
            )
        top, left, right = trackers
        return raw.Head(top=top, left=left, right=right)
    if len(trackers) != 1:
        raise SixdofError("Give --head once, for one body, or three times, for top, left and right.")
    if form.needs_head_front and (front is None or (form.needs_head_up and up is None)):
        raise SixdofError(form.needs_head_front)
    if front is None and up is None:
        return raw.Head(tracker=trackers[0])
    return raw.Head(tracker=trackers[0], rotation_deg=_rotation_deg(built_from(form.axes), front, up))


def facing(head: raw.Head, built_from_log: Floats) -> str:
    """A sentence that says which way the head is taken to face, in the log's terms."""
    if not head.tracker:
        return (
            f"The head is taken to face so that {head.left!r} is on its left, {head.right!r} on its right "
            f"and {head.top!r} on top."
        )
    R_body_head = Rotation.from_euler("ZYX", head.rotation_deg, degrees=True).as_matrix()
    front, _, up = (built_from_log.T @ R_body_head).T
    return (
        f"The head is taken to face {_direction(front)}, with {_direction(up)} up, in the own axes of "
        f"{head.tracker!r} (--head-front, --head-up)."
    )


def _rotation_deg(
    built_from_log: Floats, front: Sequence[float] | None, up: Sequence[float] | None
) -> list[float]:
    """Yaw, pitch and roll from the body to the head. A direction that is not given follows the room's."""
    front_log = built_from_log[0] if front is None else np.asarray(front, float)
    up_log = built_from_log[2] if up is None else np.asarray(up, float)
    are_vectors = front_log.shape == up_log.shape == (3,) and np.isfinite([front_log, up_log]).all()
    if not are_vectors or not np.cross(front_log, up_log).any():
        raise SixdofError(
            "--head-front and --head-up are two different directions of three numbers each, "
            "such as --head-front 0,0,1 --head-up 0,-1,0."
        )
    x = unit(built_from_log @ front_log)
    y = unit(np.cross(built_from_log @ up_log, x))
    R_body_head = Rotation.from_matrix(np.column_stack([x, y, np.cross(x, y)]))
    with warnings.catch_warnings(action="ignore"):  # at a pole, any of the equal answers will do
        angles_deg = R_body_head.as_euler("ZYX", degrees=True)
    return [round(float(angle), 6) for angle in angles_deg]


def _direction(vector: Floats) -> str:
    """An axis such as -z, or else three numbers."""
    rounded = vector.round(3) + 0.0
    if np.count_nonzero(rounded) > 1:
        return ",".join(f"{part:g}" for part in rounded)
    axis = int(np.abs(rounded).argmax())
    sign = "+" if rounded[axis] > 0 else "-"
    return sign + "xyz"[axis]
