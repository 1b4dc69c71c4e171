"""Sources that walk while they sound.

A walker strolls round the room's centre, one minimum-jerk leg after another, and faces roughly inwards.
Every size and speed here is our choice of what looks natural; none is fitted to recorded people.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sixdof_data.core.arrays import Floats, Mask, norm
from sixdof_data.core.geometry import Transform
from sixdof_data.simulation.movement import (
    MARGIN_S,
    bob_m,
    minimum_jerk_share,
    move_duration_s,
)

NEAREST_M = 1.3  # from the room's centre, for a walker and for a loudspeaker's stand
FARTHEST_M = 2.2
MOUTH_HEIGHTS_M = (1.4, 1.75)
_RATE_HZ = 50
_LEG_DEG = (20, 140)  # round the centre, either way
_PEAK_SPEED_M_S = (0.7, 1.4)
_PAUSE_S = (0, 0.4)
_LOOKS_ASIDE_DEG = 50  # from the centre, at most
_TRIES = 30  # for each leg; the best is taken if none suits all the way
_START_TRIES = 200

# Whether a mouth may be at each of (n, 3) places, at (n,) seconds into the take.
Suits = Callable[[Floats, Floats], Mask]


@dataclass(frozen=True, slots=True, eq=False)
class CarriedPoint:
    """The `SourcePath` of a mouth or a cone that moves with its tracker."""

    T_room_tracker: Callable[[Floats], Transform]
    offset_tracker_m: Floats

    def position_room_m(self, time_s: Floats) -> Floats:
        return self.T_room_tracker(time_s).apply(self.offset_tracker_m)

    def uncertainty_m(self, time_s: Floats) -> Floats:
        return np.zeros(len(time_s))


@dataclass(frozen=True, slots=True, eq=False)
class Ring:
    """The floor that a walker keeps to. It is an oval where the walls are nearer than `FARTHEST_M`."""

    outer_m: Floats  # (2,): its reach from the centre along x and y
    height_m: float  # of the mouth

    def places_m(self, stations: Floats) -> Floats:
        """(n, 3) mouths. A station is an azimuth, a share of the way outwards, and a look aside."""
        azimuth_rad = np.radians(stations[:, 0])
        inner_m = np.minimum(NEAREST_M, self.outer_m)
        reach_m = inner_m + stations[:, 1:2] * (self.outer_m - inner_m)
        floor_m = reach_m * np.column_stack([np.cos(azimuth_rad), np.sin(azimuth_rad)])
        return np.column_stack([floor_m, np.full(len(stations), self.height_m)])


def draw_walk(
    rng: np.random.Generator, seconds: float, ring: Ring, suits: Suits, *, bobs: bool = True
) -> Transform:
    """T_room_mouth at `walk_times_s(seconds)`. It keeps to places that suit, as far as it finds a way."""
    time_s = walk_times_s(seconds)
    stations = np.empty((len(time_s), 3))
    starts = _draw_stations(rng, rng.uniform(-180, 180, _START_TRIES))
    stations[0] = starts[suits(np.zeros(_START_TRIES), ring.places_m(starts)).argmax()]
    done = 1
    while done < len(time_s):
        leg = _choose_leg(rng, stations[done - 1], time_s[done:], ring, suits)
        stations[done : done + len(leg)] = leg
        done += len(leg)

    mouth_m = ring.places_m(stations)
    if bobs:
        pace_m_s = norm(np.gradient(mouth_m, time_s, axis=0))
        mouth_m[:, 2] += bob_m(pace_m_s, time_s, speed_scale=1)
    angles_deg = np.zeros((len(time_s), 3))
    angles_deg[:, 0] = stations[:, 0] + 180 + stations[:, 2]
    return Transform.from_euler(mouth_m, angles_deg)


def walk_times_s(seconds: float) -> Floats:
    return np.arange(-MARGIN_S, seconds + MARGIN_S, 1 / _RATE_HZ)


def _draw_stations(rng: np.random.Generator, azimuth_deg: Floats) -> Floats:
    outwards = rng.random(len(azimuth_deg))
    aside_deg = rng.uniform(-_LOOKS_ASIDE_DEG, _LOOKS_ASIDE_DEG, len(azimuth_deg))
    return np.column_stack([azimuth_deg, outwards, aside_deg])


def _choose_leg(rng: np.random.Generator, start: Floats, time_s: Floats, ring: Ring, suits: Suits) -> Floats:
    """(n, 3) stations at the first n of `time_s`: a walk from `start`, and a pause."""
    turns_deg = rng.uniform(*_LEG_DEG, _TRIES) * rng.choice([-1, 1], _TRIES)
    tried = []
    for end in _draw_stations(rng, start[0] + turns_deg):
        around_m = np.radians(end[0] - start[0]) * ring.outer_m.max()
        across_m = (end[1] - start[1]) * (FARTHEST_M - NEAREST_M)
        walking_s = move_duration_s(np.hypot(around_m, across_m), rng.uniform(*_PEAK_SPEED_M_S))
        steps = min(int((walking_s + rng.uniform(*_PAUSE_S)) * _RATE_HZ) + 1, len(time_s))
        elapsed_s = np.arange(1, steps + 1) / _RATE_HZ
        leg: Floats = start + np.outer(minimum_jerk_share(elapsed_s / walking_s), end - start)
        unsuited_steps = np.count_nonzero(~suits(time_s[:steps], ring.places_m(leg)))
        if not unsuited_steps:
            return leg
        tried.append((unsuited_steps, leg))
    return min(tried, key=lambda attempt: attempt[0])[1]
