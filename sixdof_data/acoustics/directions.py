"""Where each window's sound came from, and how far that is from its label."""

from dataclasses import dataclass

import numpy as np

from sixdof_data.acoustics.direct_sound import DirectSound
from sixdof_data.acoustics.steering import Steering, resolved_miss_deg
from sixdof_data.core.arrays import Floats, norm
from sixdof_data.core.geometry import spherical
from sixdof_data.rig.sphere import RigidSphere


@dataclass(frozen=True, slots=True, eq=False)
class Directions:
    """One row a window."""

    acoustic: Floats  # (windows, 3) unit vectors from the array's centre, in the head frame
    score: Floats  # the steered response there; 1 is a perfect match
    miss_deg: Floats  # from the label, less what the array cannot resolve
    noise_deg: Floats  # how far noise alone is likely to have moved the direction


def measure_directions(array: RigidSphere, direct: DirectSound, labelled_toward: Floats) -> Directions:
    """The peak of each window's steered response. `labelled_toward` is (windows, 3) unit vectors."""
    steering = Steering(array, direct)
    acoustic, fit = steering.locate(labelled_toward)
    miss_deg = resolved_miss_deg(labelled_toward, acoustic, fit)
    return Directions(acoustic, fit.score, miss_deg, steering.noise_deg(fit))


def as_labels(array: RigidSphere, direct: DirectSound, acoustic: Floats) -> Floats:
    """(windows, 4): seconds, track, and azimuth and elevation from the head's origin, as in a label."""
    centre_m = np.array(array.centre_m)
    distance_m = norm(direct.source_room_m - direct.head().apply(centre_m))
    angles_deg = spherical(centre_m + acoustic * distance_m[:, None])[:, :2]
    return np.column_stack([direct.time_s, direct.track, angles_deg])
