"""The direct sound at an open array, a block at a time. It is plain enough to run in real time."""

import numpy as np

from sixdof_data.core.arrays import Floats, norm
from sixdof_data.core.geometry import SOUND_M_S
from sixdof_data.simulation.retarded_time import emitting_places_m
from sixdof_data.simulation.scene import Scene

HISTORY_S = 0.1  # the longest flight: 34 m


def hear(
    scene: Scene, microphones_m: Floats, feeds: Floats, start: int, stop: int, sample_rate: int
) -> Floats:
    """(stop - start, microphones), from (sources, n) feeds that end at `stop`.

    `microphones_m` are in the head frame. Each distance runs linearly from one end of the block to the other.
    """
    ends_s = np.array([start, stop]) / sample_rate
    microphones_room_m = scene.head(ends_s[:, None]).apply(microphones_m)  # (2, microphones, 3)
    heard_sample = np.arange(start, stop)[:, None]
    share = np.linspace(0, 1, stop - start, endpoint=False)[:, None]
    heard = np.zeros((stop - start, len(microphones_m)))
    for feed, path in zip(feeds, scene.source_paths, strict=True):
        if not feed.any():
            continue
        source_m = emitting_places_m(path.position_room_m, ends_s, microphones_room_m.mean(axis=1))
        first_m, last_m = norm(microphones_room_m - source_m[:, None])
        distance_m = first_m + share * (last_m - first_m)
        emitted_sample = heard_sample - distance_m * (sample_rate / SOUND_M_S)
        heard += np.interp(emitted_sample, np.arange(stop - len(feed), stop), feed) / distance_m
    return heard
