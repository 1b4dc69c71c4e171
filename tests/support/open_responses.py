"""SOFA files of microphones in free air, whose responses are plain delays."""

import numpy as np

from sixdof_data.programme.plan import default_lab
from sixdof_data.rig.sofa import write_sofa
from sixdof_schemas.raw import Rig

GLASSES_M = np.array([[-0.03, 0.08, 0], [0.06, 0.08, 0], [0.06, -0.08, 0], [-0.03, -0.08, 0]])


def on_ring(azimuth_deg):
    azimuth = np.radians(azimuth_deg)
    return np.column_stack([np.cos(azimuth), np.sin(azimuth), 0 * azimuth])


RING = on_ring(np.arange(0, 360, 6))


def open_responses(directions, microphones_m, rate=48_000):
    """(directions, microphones, 128) windowed sincs."""
    from_peak = np.arange(128) - 64 + (directions @ microphones_m.T / 343 * rate)[..., None]
    return np.sinc(from_peak) * np.exp(-((from_peak / 10) ** 2))


def write_open(path, directions, microphones_m=GLASSES_M, rate=48_000):
    write_sofa(path, directions, open_responses(directions, microphones_m, rate), rate, microphones_m, 2)
    return path


def rig_with(path, microphones_m, **stated):
    described = {"microphones": microphones_m.tolist(), "response": path and str(path)}
    return Rig.model_validate(default_lab().rig.model_dump() | described | stated)
