"""Listening to the simulator without a session, and the analytic sphere to compare it with."""

import numpy as np
from scipy.spatial.transform import Rotation
from scipy.special import eval_legendre, spherical_jn, spherical_yn

from sixdof_data.programme.plan import default_lab
from sixdof_data.simulation.movement import Trajectory
from sixdof_data.simulation.render import hear_room
from sixdof_data.simulation.room import Room
from sixdof_data.simulation.scene import Scene

RATE = 48_000
RIG = default_lab().rig
OPEN = RIG.model_copy(update={"head_radius_m": 0})


def moving(at_m=(0, 0, 1.6), yaw_deg=0, turn_deg_s=0, speed_m_s=0):
    time_s = np.arange(-1, 4, 0.02)
    quat = Rotation.from_euler("z", yaw_deg + turn_deg_s * time_s[:, None], degrees=True).as_quat()
    return Trajectory(time_s, np.hstack([at_m + np.outer(time_s, [speed_m_s, 0, 0]), quat]))


def listen(rig, head, source_m, signal, t60_s=0, order=1, tail=False):
    scene, room = (
        Scene(rig, head, np.array([source_m]), None, None, None),
        Room.around(np.array([source_m]), t60_s, order),
    )
    padded = np.pad(signal, 4 * RATE).astype(np.float32)

    def read(start, stop):
        return padded[None, 4 * RATE + start : 4 * RATE + stop]

    return np.hstack(list(hear_room(scene, room, read, len(signal), RATE, 0, tail=tail))), room


def impulse(samples):
    return np.arange(samples) == 500


def on_a_sphere(hertz, cosine, radius_m, distance_m):
    """Rabinowitz's series for the surface, in the form of Duda and Martens (1998)."""
    order, size = np.arange(45)[:, None], 2 * np.pi * hertz * radius_m / 343
    ratio = distance_m / radius_m

    def hankel(x, derivative):
        return spherical_jn(order, x, derivative) + 1j * spherical_yn(order, x, derivative)

    series = np.sum(
        (2 * order + 1) * eval_legendre(order, cosine) * hankel(size * ratio, False) / hankel(size, True), 0
    )
    return np.conj(-ratio / size * np.exp(-1j * size * ratio) * series)
