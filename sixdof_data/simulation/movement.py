"""How a wearer moves: seated sway, turns and look-backs, and walking.

Every size, speed and pause here is our choice of what looks natural; none is fitted to recorded people.
Angles are yaw, pitch and roll, in degrees.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.interpolate import make_interp_spline

from sixdof_data.core.arrays import Floats, norm
from sixdof_data.core.geometry import Transform, continuous
from sixdof_data.core.seeds import seeded
from sixdof_schemas.raw import SubsetName

WALK_RADIUS_M = 0.75
MARGIN_S = 3.0  # a trajectory reaches this far past both ends of its take
_RATE_HZ = 50
_PEAK_OVER_MEAN = 1.875  # of a minimum-jerk move's speed
_SHORTEST_MOVE_S = 0.4
_HEAD_FROM_NECK_M = (0.03, 0, 0.2)  # the head turns about the neck
_SITTING_DROP = 0.25  # of the standing height
_WALKING_GLANCE_SCALE = 0.6  # someone who walks looks about less far and less fast
_STEP_HZ = 1.7
_BOB_M_PER_M_S = 0.025  # each step lifts the head in proportion to the pace
_BEND_FORWARD_M = 0.2  # at a full bend
_BEND_DOWN_M = 0.35
_BEND_PITCH_DEG = 35
_BEND_S = 1.1
_BEND_CHANCE = 0.2  # after each walk
_LOOK_BACK_CHANCE = 0.5  # of each turn of the body
_WALKED_WHILE_TURNING = 0.15  # of the way to the next place
_FENCE_MARGIN_M = 0.002  # for the spline's overshoot
_FENCE_SHARPNESS = 12
_SWAY_WAVES = 4
_NECK_SWAY_RMS_M = [0.008, 0.008, 0.002]
_NECK_SWAY_HZ = 0.35
_HEAD_SWAY_RMS_DEG = [1.5, 1.2, 0.6]
_HEAD_SWAY_HZ = 0.6
_GLANCE_RANGE_DEG = ([-65, -20, -7], [65, 25, 7])
Random = np.random.Generator


class Trajectory:
    """T_room_head as a smooth function of seconds into a take; it stands still past its ends."""

    def __init__(self, time_s: Floats, pose: Floats) -> None:
        """A quintic spline through (n, 7) positions and xyzw quaternions."""
        self._spline = make_interp_spline(time_s, np.hstack([pose[:, :3], continuous(pose[:, 3:])]), k=5)
        self.first_s = time_s[0]
        self.last_s = time_s[-1]

    def __call__(self, time_s: Floats) -> Transform:
        return Transform.from_array(self._spline(np.clip(time_s, self.first_s, self.last_s)))


@dataclass(frozen=True, slots=True)
class _Person:
    height_m: float  # of the head's origin
    speed_scale: float
    pause_scale: float

    @staticmethod
    def named(subject: str) -> "_Person":
        """The same in every take and for every seed."""
        rng = seeded("person", subject)
        return _Person(
            height_m=rng.uniform(1.55, 1.85),
            speed_scale=rng.uniform(0.85, 1.15),
            pause_scale=rng.uniform(0.7, 1.4),
        )


@dataclass(frozen=True, slots=True, eq=False)
class _Move:
    target: Floats
    duration_s: float
    pause_s: float  # at the target


def move(
    rng: Random, subject: str, subset: SubsetName, seconds: float, radius_m: float = WALK_RADIUS_M
) -> Trajectory:
    """Everyone sways. `stat` sits, `3DoF` turns the head and the body, and `6DoF` walks and looks about."""
    person = _Person.named(subject)
    time_s = np.arange(-MARGIN_S, seconds + MARGIN_S, 1 / _RATE_HZ)
    neck_m = _sway(rng, time_s, _NECK_SWAY_RMS_M, _NECK_SWAY_HZ)
    neck_m[:, 2] += person.height_m - _HEAD_FROM_NECK_M[2]
    angles_deg = _sway(rng, time_s, _HEAD_SWAY_RMS_DEG, _HEAD_SWAY_HZ)
    angles_deg[:, 0] += rng.uniform(-180, 180)
    if subset == "stat":
        neck_m[:, 2] -= _SITTING_DROP * person.height_m
    elif subset == "3DoF":
        angles_deg += _minimum_jerk(time_s, _glances(rng, person, scale=1.0))
        angles_deg[:, :1] += _minimum_jerk(time_s, _body_turns(rng, person))
    else:
        angles_deg += _minimum_jerk(time_s, _glances(rng, person, _WALKING_GLANCE_SCALE))
        walked_m, heading_deg, bend = _walk(rng, person, time_s)
        neck_m += walked_m
        angles_deg[:, 0] += heading_deg - angles_deg[:, 0].mean()
        angles_deg[:, 1] += _BEND_PITCH_DEG * bend
    T_room_neck = Transform.from_euler(neck_m, angles_deg)
    T_neck_head = Transform.from_euler(_HEAD_FROM_NECK_M, [0, 0, 0])
    pose = (T_room_neck @ T_neck_head).as_array()
    pose[:, :2] = _fenced(pose[:, :2], radius_m)
    return Trajectory(time_s, pose)


def _walk(rng: Random, person: _Person, time_s: Floats) -> tuple[Floats, Floats, Floats]:
    """The neck's (n, 3) displacement in metres, the body's heading in degrees, and its bend from 0 to 1."""
    x_m, y_m, heading_deg, bend = _minimum_jerk(time_s, _strolls(rng, person)).T
    pace_m_s = np.hypot(np.gradient(x_m), np.gradient(y_m)) * _RATE_HZ
    lift_m = bob_m(pace_m_s, time_s, person.speed_scale)
    lean_m = _BEND_FORWARD_M * bend
    heading = np.radians(heading_deg)
    walked_m = np.column_stack(
        [x_m + lean_m * np.cos(heading), y_m + lean_m * np.sin(heading), lift_m - _BEND_DOWN_M * bend]
    )
    return walked_m, heading_deg, bend


def bob_m(pace_m_s: Floats, time_s: Floats, speed_scale: float) -> Floats:
    """How far each step lifts and drops the head of someone who walks."""
    lift_m: Floats = _BOB_M_PER_M_S * pace_m_s * np.sin(2 * np.pi * _STEP_HZ * speed_scale * time_s)
    return lift_m


def _fenced(place_m: Floats, radius_m: float) -> Floats:
    """(n, 2) places, softly limited to `radius_m`; those well inside it hardly move."""
    share_of_radius = norm(place_m)[:, None] / (radius_m - _FENCE_MARGIN_M)
    shrink: Floats = (1 + share_of_radius**_FENCE_SHARPNESS) ** (1 / _FENCE_SHARPNESS)
    return place_m / shrink


def _sway(rng: Random, time_s: Floats, rms: list[float], fastest_hz: float) -> Floats:
    """(n, 3): on each axis, a sum of slow sines of random frequency and phase."""
    total = np.zeros((len(time_s), 3))
    for _ in range(_SWAY_WAVES):
        hertz = rng.uniform(0.1, 1, 3) * fastest_hz
        phase_turns = rng.random(3)
        total += np.sin(2 * np.pi * (np.outer(time_s, hertz) + phase_turns))
    result: Floats = total * np.array(rms) / np.sqrt(_SWAY_WAVES / 2)
    return result


def _minimum_jerk(time_s: Floats, moves: Iterator[_Move]) -> Floats:
    """(n, values): from each target to the next as people reach and look (Flash and Hogan, 1985)."""
    targets = [next(moves).target]
    starts_s = [time_s[0]]
    durations_s = []
    while starts_s[-1] <= time_s[-1]:
        upcoming = next(moves)
        targets.append(upcoming.target)
        durations_s.append(upcoming.duration_s)
        starts_s.append(starts_s[-1] + upcoming.duration_s + upcoming.pause_s)
    current = np.searchsorted(starts_s, time_s, side="right") - 1
    elapsed_s = time_s - np.array(starts_s)[current]
    share = minimum_jerk_share(elapsed_s / np.array(durations_s)[current])
    change = np.diff(targets, axis=0)[current]
    result: Floats = np.array(targets)[current] + change * share[:, None]
    return result


def minimum_jerk_share(share_of_time: Floats) -> Floats:
    """The share of a move that is done after this share of its duration."""
    share = np.minimum(share_of_time, 1)
    done: Floats = share**3 * (10 - 15 * share + 6 * share**2)
    return done


def move_duration_s(distance: float, peak_speed: float) -> float:
    return max(_PEAK_OVER_MEAN * abs(distance) / peak_speed, _SHORTEST_MOVE_S)


def _glances(rng: Random, person: _Person, scale: float) -> Iterator[_Move]:
    """The head's angles on the shoulders."""
    yaw_deg = 0.0
    while True:
        target_deg = rng.uniform(*_GLANCE_RANGE_DEG) * scale
        speed_deg_s = rng.uniform(70, 200) * person.speed_scale * scale
        pause_s = rng.uniform(0.1, 1.2) * person.pause_scale
        yield _Move(target_deg, move_duration_s(target_deg[0] - yaw_deg, speed_deg_s), pause_s)
        yaw_deg = target_deg[0]


def _body_turns(rng: Random, person: _Person) -> Iterator[_Move]:
    """The body's heading: quick looks back, and smaller turns at ease."""
    heading_deg = np.zeros(1)
    while True:
        looks_back = rng.random() < _LOOK_BACK_CHANCE
        side = rng.choice([-1, 1])
        if looks_back:
            turn_deg = side * rng.uniform(130, 180)
            speed_deg_s = rng.uniform(215, 290) * person.speed_scale
        else:
            turn_deg = side * rng.uniform(30, 100)
            speed_deg_s = rng.uniform(60, 140) * person.speed_scale
        heading_deg = heading_deg + turn_deg
        pause_s = rng.uniform(0.4, 2.2) * person.pause_scale
        yield _Move(heading_deg, move_duration_s(turn_deg, speed_deg_s), pause_s)


_STROLLS_RADIUS_M = (0.35, 0.65)
_STROLLS_TURN_DEG_S = (110, 200)
_STROLLS_SPEED_M_S = (0.6, 1.1)


def _strolls(rng: Random, person: _Person) -> Iterator[_Move]:
    """Turn to a new place, walk there, and sometimes bend. Targets are x, y, the heading and the bend."""
    place_m = np.zeros(2)
    heading_deg = rng.uniform(-180, 180)
    while True:
        azimuth = rng.uniform(0, 2 * np.pi)
        radius_m = rng.uniform(*_STROLLS_RADIUS_M)
        way_m = radius_m * np.array([np.cos(azimuth), np.sin(azimuth)]) - place_m
        bearing_deg = np.degrees(np.arctan2(way_m[1], way_m[0]))
        turn_deg = (bearing_deg - heading_deg + 180) % 360 - 180
        heading_deg += turn_deg
        turning_s = move_duration_s(turn_deg, rng.uniform(*_STROLLS_TURN_DEG_S) * person.speed_scale)
        turned_at_m = place_m + _WALKED_WHILE_TURNING * way_m
        yield _Move(np.array([*turned_at_m, heading_deg, 0]), turning_s, pause_s=0)

        place_m = place_m + way_m
        speed_m_s = rng.uniform(*_STROLLS_SPEED_M_S) * person.speed_scale
        pause_s = rng.uniform(0, 0.5) * person.pause_scale
        yield _Move(
            np.array([*place_m, heading_deg, 0]), move_duration_s(float(norm(way_m)), speed_m_s), pause_s
        )

        if rng.random() < _BEND_CHANCE:
            down_and_up = (rng.uniform(0.5, 1), 0)
            for bend in down_and_up:
                target = np.array([*place_m, heading_deg, bend])
                yield _Move(target, _BEND_S / person.speed_scale, pause_s=rng.uniform(0, 0.6))
