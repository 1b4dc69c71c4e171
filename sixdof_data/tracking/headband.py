"""Learning, from a take, how the trackers sit on the headband."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from sixdof_data.core.arrays import Floats, Mask, norm
from sixdof_data.core.errors import SixdofError
from sixdof_data.core.geometry import Transform, angle_between_rad, triangle_posture, unit
from sixdof_data.rig.readings import Readings
from sixdof_data.tracking.resampling import pose_at
from sixdof_data.tracking.screening import LEVER_M

PAIRS = ((0, 1), (0, 2), (1, 2))
_BLOCK = 16  # snapshots whose median is one measurement of the headband's shape
_MIN_STEADY_S = 1.5
_MAX_SLIP_M = 0.12  # a tracker that is further from its place has lost tracking, not slipped
_MAX_SCATTER_M = 0.01


@dataclass(frozen=True, slots=True, eq=False)
class Headband:
    """The constants that turn tracker readings into the pose of the triangle, or of the one body."""

    T_tracker_body: Transform | None  # one a tracker; None if only positions are known
    sides_m: Floats  # by PAIRS of top, left, right; empty for one body
    tolerance_m: float = 0.01  # how far trackers may disagree; angles count at LEVER_M
    slip_s: float | None = None  # tracker time after which the shape is lastingly different
    notes: tuple[str, ...] = ()

    @staticmethod
    def one_body() -> "Headband":
        return Headband(Transform(np.zeros((1, 3)), np.array([[0.0, 0, 0, 1]])), np.empty(0))

    @property
    def oriented(self) -> bool:
        return self.T_tracker_body is not None


def sides_m(corners: Sequence[Floats] | Floats) -> Floats:
    """(n, 3) lengths from the three trackers' (n, 7) poses."""
    return np.stack([norm(corners[a][:, :3] - corners[b][:, :3]) for a, b in PAIRS], axis=-1)


def learn_headband(chunks: Iterable[Sequence[Readings]], spacing_s: float, oriented: bool) -> Headband:
    """Fit the shape that the headband had when the take began, from snapshots `spacing_s` apart."""
    time_s, corners = _snapshots(chunks, spacing_s)
    if len(time_s) < 3:
        raise SixdofError(
            "the three head trackers are never tracked together, so the headband's shape is unknown; "
            "check that each was on and in view, and repeat the take."
        )
    lengths_m = sides_m(corners)
    _require_headband(np.median(lengths_m, axis=0))
    steady, scatter_m, slip_s = _first_shape(time_s, lengths_m[..., None], smallest_slip_m=0.004)
    T_room_body = triangle_posture(*corners[..., :3])
    T_tracker_body = Transform(corners[..., :3], corners[..., 3:]).inverse() @ T_room_body
    notes: tuple[str, ...] = ()
    if oriented and not _orientations_follow(T_tracker_body.quat_xyzw[:, steady], scatter_m):
        oriented = False
        notes = (
            "the head trackers' quaternions do not turn with their triangle, so only positions were used; "
            "check the order qx, qy, qz, qw, and that they turn tracker axes into room axes",
        )
    if not oriented:
        return Headband(None, lengths_m[steady].mean(axis=0), max(0.003, 5 * scatter_m), slip_s, notes)
    steady, scatter_m, slip_s = _first_shape(time_s, _shape_in_top(corners), smallest_slip_m=0.01)
    mounting = T_tracker_body[:, steady]
    mean = Transform(mounting.position_m.mean(axis=1), _mean_rotation(mounting.quat_xyzw))
    return Headband(mean, lengths_m[steady].mean(axis=0), float(np.clip(4 * scatter_m, 0.01, 0.03)), slip_s)


def _snapshots(chunks: Iterable[Sequence[Readings]], spacing_s: float) -> tuple[Floats, Floats]:
    """(n,) times at which all three are tracked, and their (3, n, 7) poses."""
    times_s: list[Floats] = [np.empty(0)]
    poses: list[Floats] = [np.empty((3, 0, 7))]
    for trackers in chunks:
        at_s = trackers[0].time_s
        at_s = at_s[np.diff(at_s // spacing_s, prepend=np.inf) != 0]
        pose = np.stack([pose_at(readings, at_s) for readings in trackers])
        seen = np.isfinite(pose[..., 0]).all(axis=0)
        times_s.append(at_s[seen])
        poses.append(pose[:, seen])
    return np.concatenate(times_s), np.concatenate(poses, axis=1)


def _require_headband(lengths_m: Floats) -> None:
    shown = ", ".join(f"{length:.3g}" for length in lengths_m)
    if not 0.02 < lengths_m.min() <= lengths_m.max() < 0.8:
        raise SixdofError(
            f"the head trackers are {shown} m apart, which is no headband; "
            "check that positions are in metres, and the names under [rig.head] in session.toml."
        )
    half_m = lengths_m.sum() / 2
    if 2 * np.sqrt(max(half_m * np.prod(half_m - lengths_m), 0)) / lengths_m.max() < 0.02:
        raise SixdofError(
            f"the head trackers ({shown} m apart) are nearly in a line, so they give no posture; "
            "mount the top one higher, or name one of them as a one-body head."
        )


def _shape_in_top(corners: Floats) -> Floats:
    """(n, 6, 3): the side trackers' origins, then points on their axes, as the top one sees them."""
    T_room_tracker = Transform(corners[..., :3], corners[..., 3:])
    T_top_side = T_room_tracker[0].inverse() @ T_room_tracker[1:]
    points = [T_top_side.apply(point) for point in (np.zeros(3), *(LEVER_M * np.eye(3)[:2]))]
    return np.nan_to_num(np.concatenate(points).swapaxes(0, 1), nan=10)


def _first_shape(time_s: Floats, shape_m: Floats, smallest_slip_m: float) -> tuple[Mask, float, float | None]:
    """The snapshots that show the first steady shape, their scatter, and when it was left for good.

    The first shape, not the commonest: after a slip the triangle no longer sits as it did on the head.
    """
    size = min(_BLOCK, len(time_s))
    count = len(time_s) // size
    grouped_m = shape_m[: count * size].reshape(count, size, *shape_m.shape[1:])
    blocks_m = np.median(grouped_m, axis=1)
    block_s = time_s[: count * size].reshape(count, size)
    scatter_m = float(np.median(norm(grouped_m - blocks_m[:, None]).max(axis=-1)))
    wobble_m = norm(np.diff(blocks_m, axis=0)).max(axis=-1)
    alike_m = float(np.clip(5 * np.quantile(wobble_m, 0.3) if count > 1 else 0, 0.0015, 0.02))

    def apart_m(block: int) -> Floats:
        result: Floats = np.max(norm(blocks_m - blocks_m[block]), axis=-1)
        return result

    def best_of(blocks: Iterable[int]) -> int:
        return max(blocks, key=lambda block: np.sum(apart_m(block) < alike_m))

    def is_steady(block: int, like: int) -> bool:
        members = apart_m(block) < alike_m
        lasting = members.sum() > 1 and np.ptp(block_s[members], axis=1).sum() >= _MIN_STEADY_S
        return bool(lasting and norm(blocks_m[block, :2] - blocks_m[like, :2]).max() < _MAX_SLIP_M)

    commonest = best_of(range(0, count, max(1, count // 60)))
    first = best_of(range(min(2, count)))
    reference = first if apart_m(commonest)[first] > alike_m and is_steady(first, commonest) else commonest
    members = apart_m(reference) < alike_m
    close = norm(shape_m - blocks_m[members].mean(axis=0)).max(axis=-1) < alike_m + 3 * scatter_m
    steady = close & members[np.minimum(np.arange(len(time_s)) // size, count - 1)]
    if scatter_m > _MAX_SCATTER_M or not steady.any():
        raise SixdofError(
            f"the head trackers move about {scatter_m * 100:.1f} cm against each other, "
            "so they are not on one "
            "rigid headband; tighten it, or check the names under [rig.head] in session.toml."
        )
    last = best_of(range(max(count - 2, 0), count))
    slipped = apart_m(reference)[last] > max(smallest_slip_m, 2 * alike_m) and is_steady(last, reference)
    return steady, scatter_m, float(block_s[members][-1, size // 2]) if slipped else None


def _mean_rotation(quat_xyzw: Floats) -> Floats:
    """(trackers, 4) from (trackers, n, 4), whatever the signs."""
    return unit(np.linalg.eigh(np.einsum("tni,tnj->tij", quat_xyzw, quat_xyzw))[1][..., -1])


def _orientations_follow(quat_tracker_body: Floats, side_scatter_m: float) -> bool:
    """Whether at least one tracker keeps its angle to the triangle, within the triangle's own noise."""
    known = quat_tracker_body[:, np.isfinite(quat_tracker_body).all(axis=(0, 2))]
    if not known.shape[1]:
        return False
    stray_rad = np.quantile(angle_between_rad(known, _mean_rotation(known)[:, None]), 0.75, axis=1).min()
    return bool(stray_rad < max(np.radians(1), side_scatter_m / 0.03))
