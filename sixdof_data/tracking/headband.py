"""How the three trackers sit on the headband, learnt from a take in which all are tracked."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from sixdof_data.core.arrays import Floats, Mask, norm
from sixdof_data.core.errors import SixdofError
from sixdof_data.core.geometry import Transform, angle_between_rad, rotate, triangle_posture, unit
from sixdof_data.tracking.noise import MIN_VARIANCE
from sixdof_data.tracking.steps import LEVER_M
from sixdof_data.tracking.tracks import Tracks

PAIRS = ((0, 1), (0, 2), (1, 2))  # of top, left and right
PROVEN_S = 5.0  # a take's first state may itself be the fault, unless it lasts this long

_BLOCK_S = 0.5  # the shape is compared in means of this length
_NOISE_LAG_S = 2.0  # by its changes over this time, which slow noise has and a rare step hardly moves
_FIRST_S = 2.5  # the start of a take, whose shape is the one that the head was fitted with
_MIN_STEADY_S = 1.5  # a shape that is seen for less is measured too poorly to be used
_MIN_RIVAL_S = 1.0  # two blocks; a first shape that holds for less is a tracker that was still settling
_STEADY_DEVIATIONS = 5.0  # of a block's noise, which passes this in under one block of 100,000
_NOTED_TURN_RAD = np.radians(1.5)  # of the head frame; slow noise alone turns it by less
_SMALLEST_CHANGE_M = 0.002  # of the shape; it tilts the head frame by under a degree
_MAX_KNOCK_M = 0.12  # a tracker that is further from its place has lost tracking; it was not knocked
_MAX_SCATTER_M = 0.03  # six times the noise of a poorly tracked Vive tracker
_SIDES_M = (0.02, 0.8)  # what can be worn on a head
_MIN_HEIGHT_M = 0.02  # of the triangle; with less, a millimetre of noise is three degrees
_MAX_STRAY_RAD = np.radians(3)  # of a tracker's own orientation from its triangle's, beyond the noise
_LEAST_SHOWN = 0.5  # of a bias, by the head's turning; less is too little to scale up from
# A bias is estimated from four numbers and lasts a whole take, so its variance is widened. With this factor
# the distortion case of `python -m benchmarks noise` has 90% or more of its labels within their bounds.
_FEW_SAMPLES = 3.5
_MAD_TO_DEVIATION = 1.4826


@dataclass(frozen=True, slots=True, eq=False)
class Headband:
    """What turns tracker readings into the pose of the body, which is the triangle or the one tracker."""

    T_body_tracker: Transform  # one for each tracker
    oriented: bool  # whether their rotations are known and can be used
    place_variance_m2: float = 0.0  # of each tracker's height on the headband, as learnt
    level_share: float = 1.0  # of that variance, for its place to the front and to the left
    other_turn_rad: float = 0.0  # to the frame of a later shape, if that is as likely to be the right one
    notes: tuple[str, ...] = ()

    @staticmethod
    def one_body() -> "Headband":
        return Headband(Transform(np.zeros((1, 3)), np.array([[0.0, 0, 0, 1]])), oriented=True)

    @property
    def corners_m(self) -> Floats:
        return self.T_body_tracker.position_m

    @property
    def sides_m(self) -> Floats:
        """By `PAIRS`; empty for one body."""
        return sides_m(self.corners_m[:, None])[0] if len(self.corners_m) > 1 else np.empty(0)

    @property
    def frame_variance_rad2(self) -> Floats:
        """(3,): of the learnt frame about the body's axes. Bare positions define the frame as they go."""
        if not self.oriented or len(self.corners_m) == 1:
            return np.zeros(3)
        inertia = np.sum(self.corners_m**2) * np.eye(3) - self.corners_m.T @ self.corners_m
        turn_by_shift = np.cross(self.corners_m[:, None], np.eye(3)) @ np.linalg.inv(inertia)
        variance_m2 = self.place_variance_m2 * np.array([self.level_share, self.level_share, 1])
        return np.asarray(variance_m2 @ np.sum(turn_by_shift**2, axis=0))


def sides_m(corners: Sequence[Floats] | Floats) -> Floats:
    """(n, 3) lengths by `PAIRS`, from three trackers' (n, 3) positions or (n, 7) poses."""
    return np.stack([norm(corners[a][:, :3] - corners[b][:, :3]) for a, b in PAIRS], axis=-1)


def learn_headband(tracks: Tracks) -> tuple[Headband, Mask] | None:
    """The shape that the headband had as the take began, and the (n,) times at which it had it.

    It is the first shape, not the commonest: after a knock the triangle no longer sits as it did on the
    head. None if the three trackers are never tracked together.
    """
    together = np.flatnonzero(tracks.in_view.all(axis=0))
    if len(together) < 3:
        return None
    T_room_tracker = tracks.T_room_tracker[:, together]
    lengths_m = sides_m(T_room_tracker.position_m)
    _require_headband(lengths_m)
    T_room_body = triangle_posture(*T_room_tracker.position_m)
    T_body_tracker = T_room_body.inverse() @ T_room_tracker
    oriented = tracks.oriented and _orientations_follow(T_room_body, T_body_tracker, lengths_m)
    shape_m = _relative_shape_m(T_room_tracker, T_body_tracker) if oriented else lengths_m
    opening, first, commonest = _steady_times(shape_m, tracks.spacing_s)
    headband = _average(T_room_tracker[:, first], T_body_tracker[:, first], oriented)
    steady = first
    if first.sum() * tracks.spacing_s < PROVEN_S and commonest.sum() > 2 * first.sum():
        later = _average(T_room_tracker[:, commonest], T_body_tracker[:, commonest], oriented)
        apart_m = np.abs(shape_m[first].mean(axis=0) - shape_m[commonest].mean(axis=0)).max()
        if first.sum() * tracks.spacing_s < _MIN_STEADY_S or apart_m > _MAX_KNOCK_M:
            headband = later
            steady = commonest
        else:
            headband = replace(headband, other_turn_rad=_turn_between_rad(headband, later))
    if not (opening & steady).any():
        opened_as = _average(T_room_tracker[:, opening], T_body_tracker[:, opening], oriented)
        apart_m = np.abs(shape_m[opening].mean(axis=0) - shape_m[steady].mean(axis=0)).max()
        held_s = np.argmin(opening) * tracks.spacing_s
        if apart_m <= _MAX_KNOCK_M:
            headband = _doubt_after_early_change(headband, opened_as, held_s)
    if tracks.oriented and not oriented:
        note = (
            "the head trackers' quaternions do not turn with their triangle, so only positions were used; "
            "check the order qx, qy, qz, qw, and that they turn tracker axes into room axes"
        )
        headband = replace(headband, notes=(*headband.notes, note))
    is_steady = np.zeros(len(tracks.time_s), bool)
    is_steady[together[steady]] = True
    return headband, is_steady


def times_in_shape(tracks: Tracks, headband: Headband) -> Mask:
    """(n,): when two trackers sit as on `headband`, for a take in which the third is missing.

    Their first shape or their commonest counts, whichever is nearer to it, so a knock is not learnt as noise.
    """
    in_shape = np.zeros(len(tracks.time_s), bool)
    for a, b in PAIRS:
        together = np.flatnonzero(tracks.in_view[a] & tracks.in_view[b])
        if len(together):
            T_room_by_a = tracks.T_room_tracker[a, together] @ headband.T_body_tracker[a].inverse()
            T_room_by_b = tracks.T_room_tracker[b, together] @ headband.T_body_tracker[b].inverse()
            misfit_m = _as_lengths_m(T_room_by_a.inverse() @ T_room_by_b)
            shapes = _steady_times(misfit_m, tracks.spacing_s)[1:]
            nearest = np.argmin([norm(misfit_m[times].mean(axis=0)) for times in shapes])
            in_shape[together[shapes[nearest]]] = True
    return in_shape


def _turn_between_rad(one: Headband, other: Headband) -> float:
    """How far the head's frame turns if one shape is taken for the other; 0 for bare positions."""
    turns_rad = angle_between_rad(one.T_body_tracker.quat_xyzw, other.T_body_tracker.quat_xyzw)
    return float(np.median(turns_rad)) if one.oriented else 0.0


def _doubt_after_early_change(headband: Headband, opened_as: Headband, held_s: float) -> Headband:
    """The take opened with another shape, too briefly to be used. After a knock, that one was right."""
    turn_rad = _turn_between_rad(headband, opened_as)
    if turn_rad < _NOTED_TURN_RAD:
        return headband
    if round(held_s / _BLOCK_S) * _BLOCK_S >= _MIN_RIVAL_S:
        headband = replace(headband, other_turn_rad=max(headband.other_turn_rad, turn_rad))
    note = (
        f"the headband's shape changed about {held_s:.1f} s into the take, which turns its frame by "
        f"{np.degrees(turn_rad):.0f} degrees; check that no tracker has slipped"
    )
    return replace(headband, notes=(*headband.notes, note))


def _require_headband(lengths_m: Floats) -> None:
    typical_m = np.median(lengths_m, axis=0)
    shown = ", ".join(f"{length:.3g}" for length in typical_m)
    if not _SIDES_M[0] < typical_m.min() <= typical_m.max() < _SIDES_M[1]:
        raise SixdofError(
            f"the head trackers are {shown} m apart, which is no headband; "
            "check that positions are in metres, and the names under [rig.head] in session.toml."
        )
    half_m = typical_m.sum() / 2
    area_m2 = np.sqrt(max(half_m * np.prod(half_m - typical_m), 0))  # Heron's formula
    if 2 * area_m2 / typical_m.max() < _MIN_HEIGHT_M:
        raise SixdofError(
            f"the head trackers ({shown} m apart) are nearly in a line, so they give no posture; "
            "mount the top one higher, or name one of them as a one-body head."
        )
    # One tracker may be far off for most of a take, so go by the steadiest quarter of it.
    scatter_m = np.quantile(np.abs(lengths_m - typical_m).max(axis=1), 0.25)
    if (
        scatter_m > _MAX_SCATTER_M
        and np.ptp(lengths_m[: len(lengths_m) // 10 + 1], axis=0).max() > _MAX_SCATTER_M
    ):
        raise SixdofError(
            f"the head trackers move about {scatter_m * 100:.1f} cm against each other, so they are not on "
            "one rigid headband; tighten it, or check the names under [rig.head] in session.toml."
        )


def _orientations_follow(T_room_body: Transform, T_body_tracker: Transform, lengths_m: Floats) -> bool:
    """Whether some tracker keeps its angle to the triangle, while the triangle itself turns."""

    def spread_rad(quat_xyzw: Floats) -> Floats:
        angle_rad = angle_between_rad(quat_xyzw, _mean_rotation(quat_xyzw)[..., None, :])
        return np.asarray(np.quantile(angle_rad, 0.75, axis=-1))

    misfit_m = np.abs(lengths_m - np.median(lengths_m, axis=0)).max(axis=1)
    side_scatter_m = np.median(misfit_m)
    unbent = misfit_m <= side_scatter_m
    stray_rad = spread_rad(T_body_tracker.quat_xyzw[:, unbent]).min()
    triangle_noise_rad = _STEADY_DEVIATIONS * side_scatter_m / lengths_m.min(axis=1).mean()
    return bool(
        stray_rad < max(_MAX_STRAY_RAD + triangle_noise_rad, spread_rad(T_room_body.quat_xyzw[unbent]) / 4)
    )


def _relative_shape_m(T_room_tracker: Transform, T_body_tracker: Transform) -> Floats:
    """(n, 12): the side trackers' places and turns as the top one sees them, roughly in the body's axes."""
    mounting_xyzw = _mean_rotation(T_body_tracker.quat_xyzw)[:, None]
    T_room_aligned = T_room_tracker @ Transform(np.zeros(3), mounting_xyzw).inverse()
    T_top_side = T_room_aligned[0].inverse() @ T_room_aligned[1:]
    return np.concatenate(list(_as_lengths_m(T_top_side)), axis=-1)


def _as_lengths_m(transform: Transform) -> Floats:
    """(..., 6): the shift, and the small turn at `LEVER_M`."""
    turn_rad = 2 * transform.quat_xyzw[..., :3] * np.sign(transform.quat_xyzw[..., 3:])
    return np.concatenate([transform.position_m, LEVER_M * turn_rad], axis=-1)


def _steady_times(shape_m: Floats, spacing_s: float) -> tuple[Mask, Mask, Mask]:
    """(n,) masks: when the (n, parts) shape is as in its first block, as in `_FIRST_S`, and as mostly."""
    size = min(max(round(_BLOCK_S / spacing_s), 1), len(shape_m))
    count = len(shape_m) // size
    blocks_m = shape_m[: count * size].reshape(count, size, -1).mean(axis=1)
    block_of = np.minimum(np.arange(len(shape_m)) // size, count - 1)
    lag = max(min(round(_NOISE_LAG_S / _BLOCK_S), count // 3), 1)
    changes_m = np.abs(blocks_m[lag:] - blocks_m[:-lag]) if count > 1 else np.zeros_like(blocks_m)
    # An offset that is fixed in the room looks like noise from a turning head, so the take's start counts
    # too. Its few changes may be small by chance, hence the factor.
    early_m = changes_m[: round(PROVEN_S / _BLOCK_S)]
    change_m = np.minimum(np.median(changes_m, axis=0), 2 * np.median(early_m, axis=0))
    deviation_m = _MAD_TO_DEVIATION * change_m / np.sqrt(2)
    tolerance_m = _SMALLEST_CHANGE_M + _STEADY_DEVIATIONS * deviation_m

    def like(some_m: Floats) -> Mask:
        misfit = np.max(np.abs(blocks_m - np.median(some_m, axis=0)) / tolerance_m, axis=1)
        alike: Mask = misfit <= max(misfit.min(), 1)
        return alike[block_of]

    return like(blocks_m[:1]), like(blocks_m[: round(_FIRST_S / _BLOCK_S)]), like(blocks_m)


def _average(T_room_tracker: Transform, T_body_tracker: Transform, oriented: bool) -> Headband:
    """From (3, n) poses."""
    mean = Transform(T_body_tracker.position_m.mean(axis=1), _mean_rotation(T_body_tracker.quat_xyzw))
    if not oriented:
        return Headband(mean, oriented)
    return Headband(mean, oriented, *_lasting_error(T_room_tracker, mean))


def _lasting_error(T_room_tracker: Transform, T_body_tracker: Transform) -> tuple[float, float]:
    """`place_variance_m2` and `level_share`: the position errors that did not average out of the shape.

    A bias along the room's axes shows only across the floor, and only as the head turns, which also averages
    it out. It is taken to be as large upwards, where it stays. Slow errors of any kind show in the
    differences between the quarters of the take.
    """
    body_xyzw = (T_room_tracker @ T_body_tracker[:, None].inverse()).quat_xyzw
    signs = np.sign(np.sum(body_xyzw * body_xyzw[0], axis=-1, keepdims=True))
    mean_xyzw = unit(np.sum(signs * body_xyzw, axis=0))
    arms_m = rotate(mean_xyzw, T_body_tracker.position_m[:, None])
    origins_m = T_room_tracker.position_m - arms_m
    errors_m = origins_m - origins_m.mean(axis=0)
    freedom = len(errors_m) - 1  # the trackers' common error does not show, and does not turn the frame
    front = rotate(mean_xyzw, np.array([1.0, 0, 0]))
    one_way = np.sum(front[:, :2].mean(axis=0) ** 2)  # 1 for a head that never turns, 0 for one that spins
    shown_m2 = np.sum(errors_m[..., :2].mean(axis=1) ** 2) / (2 * freedom)
    bias_m2 = _FEW_SAMPLES * shown_m2 / max(1 - one_way, _LEAST_SHOWN) ** 2
    quarters = np.array_split(errors_m, min(4, errors_m.shape[1]), axis=1)
    means_m = np.array([quarter.mean(axis=1) for quarter in quarters])
    between_quarters_m2 = means_m.var(axis=0).sum() / (3 * freedom) / max(len(quarters) - 1, 1)
    upwards_m2 = max(bias_m2, between_quarters_m2, MIN_VARIANCE)
    return float(upwards_m2), float(max(one_way * bias_m2, between_quarters_m2) / upwards_m2)


def _mean_rotation(quat_xyzw: Floats) -> Floats:
    """(..., 4) from (..., n, 4), whatever the signs: Markley's eigenvector, as in `Rotation.mean`.

    Importing scipy.spatial for that would add a measured 0.15 s to every command that builds or checks.
    """
    return unit(np.linalg.eigh(quat_xyzw.swapaxes(-1, -2) @ quat_xyzw)[1][..., -1])
