"""What real trackers do to a `lab.Take`'s log, and how its labels fare. The truth is analytic."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.transform import Rotation

from sixdof_data.labels.labelling import label_take
from sixdof_data.takes.folders import read_lone_take
from support.lab import CORNERS_M, LOUDSPEAKERS_M, angle_deg

HEAD = "top left right"
XYZ = ["x", "y", "z"]
QUATERNION = ["qx", "qy", "qz", "qw"]
FIXED = {"loudspeakers": {name: {"position": place} for name, place in LOUDSPEAKERS_M.items()}}


def turn(take, rows, by_deg):
    """About the room's axes."""
    turned = Rotation.from_rotvec(by_deg, degrees=True) * Rotation.from_quat(
        take.log.loc[rows, QUATERNION].to_numpy(copy=True)
    )
    take.log.loc[rows, QUATERNION] = turned.as_quat()


def add_noise(take, metres, degrees, slow_s=0, trackers=HEAD):
    """On each axis of each tracker: white, or smoothed over `slow_s`."""
    for name in trackers.split():
        rows = take.log.tracker == name
        errors = take.rng.normal(size=(rows.sum(), 6))
        if slow_s:
            errors = gaussian_filter1d(errors, slow_s * take.rate_hz, axis=0, mode="wrap")
            errors /= errors.std()
        take.log.loc[rows, XYZ] += metres * errors[:, :3]
        turn(take, rows, degrees * errors[:, 3:])


def distort(take, metres, wavelength_m=2):
    """Each tracker is displaced by its own plane waves across the room."""
    for name in CORNERS_M:
        rows = take.log.tracker == name
        wavenumbers = 2 * np.pi / wavelength_m * Rotation.random(3, rng=take.rng).apply([1, 0, 0])
        phase = take.log.loc[rows, XYZ].to_numpy() @ wavenumbers.T + take.rng.uniform(0, 2 * np.pi, 3)
        take.log.loc[rows, XYZ] += metres * np.sin(phase)


def knock(take, tracker, from_s, by_m, ramp_s=1e-9):
    """It moves on the headband, so its offset turns with the head."""
    rows = take.during(tracker, from_s, np.inf)
    time_s = take.log.time_s[rows].to_numpy()
    share = np.minimum((time_s - from_s) / ramp_s, 1)
    take.log.loc[rows, XYZ] += take.head(time_s)[1].apply(np.outer(share, by_m))


def use_one_body(take):
    """Gives the rig of a head that has one tracker, named top, at its origin."""
    rows = take.log.tracker == "top"
    position, rotation = take.head(take.log.time_s[rows].to_numpy())
    take.log.loc[rows, XYZ + QUATERNION] = np.hstack([position, rotation.as_quat()])
    take.log = take.log[~take.log.tracker.isin(["left", "right"])].copy()
    return {"head": {"tracker": "top"}}


@dataclass
class Grade:
    kept: float  # the share of the take
    error_deg: np.ndarray  # of the kept labels
    uncertainty_deg: np.ndarray
    labelled: object

    @property
    def coverage(self):
        return np.mean(self.error_deg <= self.uncertainty_deg)

    @property
    def caution(self):
        return np.median(self.uncertainty_deg) / np.median(self.error_deg)


def grade(take, session, **options):
    """Write the take and label it."""
    labelled = label_take(read_lone_take(take.write(session, **options)), 20)
    rows = labelled.kept[labelled.active[:, 0]]
    frame, _, track = labelled.active[rows].T
    time_s = take.true_s((frame + 0.5) / 20)
    position, rotation = take.head(time_s if len(frame) else np.zeros(1))
    sources = np.stack([take.source(name, time_s) for name in take.loudspeakers])
    error_deg = np.empty(0)
    if len(frame):
        truth = rotation.inv().apply(sources[track, np.arange(len(frame))] - position)
        error_deg = angle_deg(
            labelled.head.T_room_head[frame].inverse().apply(labelled.source_room_m[rows]), truth
        )
    return Grade(labelled.kept.mean(), error_deg, labelled.uncertainty_deg[rows], labelled)
