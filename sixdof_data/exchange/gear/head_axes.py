"""The log's room axes, and which way the head faces in a tracked body's own axes."""

import re
import warnings
from collections.abc import Sequence

import numpy as np
from scipy.spatial.transform import Rotation

from sixdof_data.core.arrays import Floats
from sixdof_data.core.errors import SixdofError
from sixdof_data.core.geometry import IDENTITY, unit
from sixdof_data.exchange.gear.log_format import LogFormat
from sixdof_data.rig.axes import AXES, Axes
from sixdof_schemas import raw


def parse_axes(stated: str | None) -> Axes:
    """The log's axes, from a name or from its front, left and up, such as "-z,-x,+y"."""
    text = (stated or "").lower()
    for name, known in AXES.items():
        if name == text:
            return known
    directions = re.findall(r"([-+]?)([xyz])", text)
    if sorted(axis for _, axis in directions) != list("xyz"):
        raise SixdofError(
            "State the log's axes with --axes: openvr, z-up, unity, or its front, left and up, "
            "such as -z,-x,+y."
        )
    matrix = np.zeros((3, 3))
    for row, (sign, axis) in enumerate(directions):
        matrix[row, "xyz".index(axis)] = -1 if sign == "-" else 1
    return Axes(matrix)


def raw_vector(axes: Axes, built: Floats) -> Floats:
    """One (3,) vector in x front, y left, z up, as `axes` gives it."""
    pose = np.concatenate([built, IDENTITY.quat_xyzw])
    return axes.raw_poses(pose)[:3] + 0.0  # adding 0 turns -0 into 0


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
    return raw.Head(tracker=trackers[0], rotation_deg=_rotation_deg(parse_axes(form.axes), front, up))


def facing(head: raw.Head, log_axes: Axes) -> str:
    """A sentence that says which way the head is taken to face, in the log's terms."""
    if not head.tracker:
        return (
            f"The head is taken to face so that {head.left!r} is on its left, {head.right!r} on its right "
            f"and {head.top!r} on top."
        )
    R_body_head = Rotation.from_euler("ZYX", head.rotation_deg, degrees=True).as_matrix()
    front = raw_vector(log_axes, R_body_head[:, 0])
    up = raw_vector(log_axes, R_body_head[:, 2])
    return (
        f"The head is taken to face {_direction(front)}, with {_direction(up)} up, in the own axes of "
        f"{head.tracker!r} (--head-front, --head-up)."
    )


def _rotation_deg(log_axes: Axes, front: Sequence[float] | None, up: Sequence[float] | None) -> list[float]:
    """Yaw, pitch and roll from the body to the head. A direction that is not given follows the room's."""
    room_front, _, room_up = log_axes.built_from_raw
    front_log = room_front if front is None else np.asarray(front, float)
    up_log = room_up if up is None else np.asarray(up, float)
    are_vectors = front_log.shape == up_log.shape == (3,) and np.isfinite([front_log, up_log]).all()
    if not are_vectors or not np.cross(front_log, up_log).any():
        raise SixdofError(
            "--head-front and --head-up are two different directions of three numbers each, "
            "such as --head-front 0,0,1 --head-up 0,-1,0."
        )
    x = unit(log_axes.built_vectors(front_log))
    y = unit(np.cross(log_axes.built_vectors(up_log), x))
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
