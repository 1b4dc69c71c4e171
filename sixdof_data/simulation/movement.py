"""How a wearer moves: seated sway, turns and look-backs, and walking."""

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
Random = np.random.Generator


class Trajectory:
    """T_room_head as a smooth function of seconds into a take; it stands still past its ends."""

    def __init__(self, time_s: Floats, pose: Floats) -> None:
        self._spline = make_interp_spline(time_s, np.hstack([pose[:, :3], continuous(pose[:, 3:])]), k=5)
        self._span_s = time_s[0], time_s[-1]

    def __call__(self, time_s: Floats) -> Transform:
        return Transform.from_array(self._spline(np.clip(time_s, *self._span_s)))


@dataclass(frozen=True, slots=True)
class _Person:
    height_m: float  # of the headband
    vigour: float
    patience: float

    @staticmethod
    def named(subject: str) -> "_Person":
        return _Person(*seeded("person", subject).uniform([1.55, 0.85, 0.7], [1.85, 1.15, 1.4]).tolist())


def move(rng: Random, subject: str, subset: SubsetName, seconds: float) -> Trajectory:
    person = _Person.named(subject)
    time_s = np.arange(-MARGIN_S, seconds + MARGIN_S, 1 / _RATE_HZ)
    neck_m = _sway(rng, time_s, [0.008, 0.008, 0.002], 0.35) + np.array([0, 0, person.height_m - 0.2])
    angles_deg = _sway(rng, time_s, [1.5, 1.2, 0.6], 0.6) + np.array([rng.uniform(-180, 180), 0, 0])
    if subset == "stat":
        neck_m[:, 2] -= 0.25 * person.height_m
    else:
        eagerness = 1.0 if subset == "3DoF" else 0.6
        angles_deg += _perform(time_s, _glances(rng, person, eagerness))
    if subset == "3DoF":
        angles_deg[:, :1] += _perform(time_s, _body_turns(rng, person))
    if subset == "6DoF":
        x_m, y_m, heading_deg, bend = _perform(time_s, _strolls(rng, person)).T
        pace_m_s = np.hypot(np.gradient(x_m), np.gradient(y_m)) * _RATE_HZ
        bob_m = 0.025 * pace_m_s * np.sin(2 * np.pi * 1.7 * person.vigour * time_s)
        ahead = np.radians(heading_deg)
        neck_m += np.column_stack(
            [x_m + 0.2 * bend * np.cos(ahead), y_m + 0.2 * bend * np.sin(ahead), bob_m - 0.35 * bend]
        )
        angles_deg[:, 0] += heading_deg - angles_deg[:, 0].mean()
        angles_deg[:, 1] += 35 * bend
    pose = (
        Transform.from_euler(neck_m, angles_deg) @ Transform.from_euler([0.03, 0, 0.2], [0, 0, 0])
    ).as_array()
    pose[:, :2] /= (1 + (norm(pose[:, :2])[:, None] / (WALK_RADIUS_M - 0.002)) ** 12) ** (1 / 12)
    return Trajectory(time_s, pose)


def _sway(rng: Random, time_s: Floats, sizes: list[float], fastest_hz: float) -> Floats:
    waves = (
        np.sin(2 * np.pi * (np.outer(time_s, rng.uniform(0.1, 1, 3) * fastest_hz) + rng.random(3)))
        for _ in range(4)
    )
    result: Floats = sum(waves, np.zeros(3)) * np.array(sizes) / 2**0.5
    return result


_Move = tuple[Floats, float, float]  # the target, the seconds that reaching it takes, the pause there


def _perform(time_s: Floats, moves: Iterator[_Move]) -> Floats:
    """Minimum-jerk moves from each target to the next, as people reach and look."""
    targets, starts_s, lengths_s = [next(moves)[0]], [time_s[0]], []
    while starts_s[-1] <= time_s[-1]:
        target, length_s, pause_s = next(moves)
        targets.append(target)
        lengths_s.append(length_s)
        starts_s.append(starts_s[-1] + length_s + pause_s)
    at = np.searchsorted(starts_s, time_s, side="right") - 1
    share = np.minimum((time_s - np.array(starts_s)[at]) / np.array(lengths_s)[at], 1)[:, None]
    result: Floats = np.array(targets)[at] + np.diff(targets, axis=0)[at] * share**3 * (
        10 - 15 * share + 6 * share**2
    )
    return result


def _seconds_for(distance: float, peak_speed: float) -> float:
    return max(_PEAK_OVER_MEAN * abs(distance) / peak_speed, 0.4)


def _glances(rng: Random, person: _Person, eagerness: float) -> Iterator[_Move]:
    """The head on the shoulders: yaw, pitch and roll."""
    yaw_deg = 0.0
    while True:
        target = rng.uniform([-65, -20, -7], [65, 25, 7]) * eagerness
        speed_deg_s = rng.uniform(70, 200) * person.vigour * eagerness
        yield target, _seconds_for(target[0] - yaw_deg, speed_deg_s), rng.uniform(0.1, 1.2) * person.patience
        yaw_deg = target[0]


def _body_turns(rng: Random, person: _Person) -> Iterator[_Move]:
    heading_deg = np.zeros(1)
    while True:
        looks_back = rng.random() < 0.5
        turn_deg = rng.choice([-1, 1]) * (rng.uniform(130, 180) if looks_back else rng.uniform(30, 100))
        speed_deg_s = (rng.uniform(215, 290) if looks_back else rng.uniform(60, 140)) * person.vigour
        heading_deg = heading_deg + turn_deg
        yield heading_deg, _seconds_for(turn_deg, speed_deg_s), rng.uniform(0.4, 2.2) * person.patience


def _strolls(rng: Random, person: _Person) -> Iterator[_Move]:
    """Metres in x and y, the heading in degrees, and how far the body is bent."""
    place_m, heading_deg = np.zeros(2), rng.uniform(-180, 180)
    while True:
        angle = rng.uniform(0, 2 * np.pi)
        step_m = rng.uniform(0.35, 0.65) * np.array([np.cos(angle), np.sin(angle)]) - place_m
        turn_deg = (np.degrees(np.arctan2(step_m[1], step_m[0])) - heading_deg + 180) % 360 - 180
        heading_deg += turn_deg
        turning_s = _seconds_for(turn_deg, rng.uniform(110, 200) * person.vigour)
        yield np.array([*(place_m + 0.15 * step_m), heading_deg, 0]), turning_s, 0
        place_m = place_m + step_m
        walking_s = _seconds_for(float(norm(step_m)), rng.uniform(0.6, 1.1) * person.vigour)
        yield np.array([*place_m, heading_deg, 0]), walking_s, rng.uniform(0, 0.5) * person.patience
        if rng.random() < 0.2:
            for bend in rng.uniform(0.5, 1), 0:
                yield np.array([*place_m, heading_deg, bend]), 1.1 / person.vigour, rng.uniform(0, 0.6)
