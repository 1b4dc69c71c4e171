"""The direct sound at an open array, a block at a time. It is plain enough to run in real time."""

import numpy as np

from sixdof_data.core.arrays import Floats, norm
from sixdof_data.core.geometry import SOUND_M_S
from sixdof_data.simulation.scene import Scene

HISTORY_S = 0.1  # the longest flight


def hear(
    scene: Scene, microphones_m: Floats, feeds: Floats, start: int, stop: int, sample_rate: int
) -> Floats:
    """(stop - start, microphones), from (loudspeakers, n) feeds that end at `stop`."""
    edges_m = scene.head(np.array([[start], [stop]]) / sample_rate).apply(microphones_m)
    share = np.linspace(0, 1, stop - start, endpoint=False)[:, None]
    heard = np.zeros((stop - start, len(microphones_m)))
    for feed, source_m in zip(feeds, scene.loudspeakers_m, strict=True):
        first_m, last_m = norm(edges_m - source_m)
        distance_m = first_m + share * (last_m - first_m)
        left_at = np.arange(start, stop)[:, None] - distance_m * (sample_rate / SOUND_M_S)
        heard += np.interp(left_at, np.arange(stop - len(feed), stop), feed) / distance_m
    return heard
