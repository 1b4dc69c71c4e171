"""How an IMU sits on the head, for a model that has no trackers to learn that from."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from sixdof_data.checking.worn_imu import find_worn_imu
from sixdof_data.core.errors import SixdofError
from sixdof_data.core.geometry import angle_between_rad
from sixdof_data.core.paths import PathLike
from sixdof_data.core.table_cells import is_number, to_number
from sixdof_data.dataset.index import inside
from sixdof_data.dataset.loader import load
from sixdof_data.dataset.shards import open_hdf5
from sixdof_data.takes.folders import RawTake, find_file, is_take, read_lone_take
from sixdof_data.tracking.imu_frames import ImuMounting
from sixdof_data.tracking.imu_spans import MAX_DELAY_S
from sixdof_schemas.raw import IMU_FILE, TRACKERS_FILE

# A raw take, a dataset, or qx, qy, qz, qw and perhaps the delay in seconds.
MountingLike = ImuMounting | PathLike | Sequence[float]
GIVE_MOUNTING = "give --mounting a take or a dataset that has this sensor with trackers, or qx,qy,qz,qw"

# All of these are our choices.
_QUATERNION_TOLERANCE = 0.02  # of its length; enough for two decimals
_SAME_MOUNTING_DEG = 3
_SAME_DELAY_S = 0.01


def find_mounting(given: MountingLike) -> ImuMounting:
    if isinstance(given, ImuMounting):
        return given
    if isinstance(given, Sequence | np.ndarray) and not isinstance(given, str):
        return _from_numbers([float(number) for number in given])
    folder = Path(given)
    if is_take(folder):
        return mounting_of_take(read_lone_take(folder))
    if folder.is_dir():
        return _mounting_of_dataset(folder)
    words = re.split(r"[,\s]+", str(given).strip("[]() "))
    if not all(is_number(word, ",") for word in words):
        raise SixdofError(f"The mounting {str(given)!r} is neither a folder nor numbers; {GIVE_MOUNTING}.")
    return _from_numbers([to_number(word, ",") for word in words])


def _from_numbers(numbers: list[float]) -> ImuMounting:
    quat_xyzw = np.array(numbers[:4])
    length = float(np.linalg.norm(quat_xyzw))
    if len(numbers) not in (4, 5) or not abs(length - 1) <= _QUATERNION_TOLERANCE:
        raise SixdofError(
            f"The mounting {numbers} is no unit quaternion; give qx,qy,qz,qw, which turns the sensor's axes "
            "into the head's, and then its delay in seconds if it has one."
        )
    delay_s = numbers[4] if len(numbers) == 5 else 0.0
    if not abs(delay_s) <= MAX_DELAY_S:
        raise SixdofError(f"The mounting's delay is {delay_s:g}; give it in seconds, up to {MAX_DELAY_S:g}.")
    return ImuMounting(quat_xyzw / length, delay_s)


def mounting_of_take(take: RawTake) -> ImuMounting:
    """Learnt against the trackers, as a build learns it."""
    worn = find_worn_imu(take) if find_file(take.folder, TRACKERS_FILE).exists() else None
    if worn is None:
        raise SixdofError(
            f"{take.folder} needs both {IMU_FILE} and {TRACKERS_FILE} to show how the IMU is mounted; "
            f"{GIVE_MOUNTING}."
        )
    if worn.fit is None:
        raise SixdofError(
            f"{take.folder}: the head moves too little to show how the IMU is mounted; name a take in which "
            "the wearer nods and turns."
        )
    return worn.fit.mounting


def _mounting_of_dataset(folder: Path) -> ImuMounting:
    """Each session's smallest shard is asked, and they must agree."""
    index = load(folder).index
    asked = index[index["imu_source"] == "measured"].sort_values("shard_bytes").drop_duplicates("session")
    by_session = {}
    for session, name, checksum in zip(asked["session"], asked["shard"], asked["shard_xxh128"], strict=True):
        with open_hdf5(inside(folder, name), checksum) as shard:
            by_session[session] = ImuMounting.from_attributes(shard.attrs)
    if not by_session:
        raise SixdofError(f"{folder} has no measured IMU, so it stores no mounting; {GIVE_MOUNTING}.")
    first_session, first = next(iter(by_session.items()))
    for session, other in by_session.items():
        turn_deg = np.degrees(angle_between_rad(first.quat_xyzw, other.quat_xyzw))
        lag_s = abs(first.delay_s - other.delay_s)
        if turn_deg > _SAME_MOUNTING_DEG or lag_s > _SAME_DELAY_S:
            raise SixdofError(
                f"{folder} stores more than one mounting: those of {first_session} and {session} are "
                f"{turn_deg:.0f} degrees and {lag_s * 1000:.0f} ms apart; give --mounting a raw take in "
                "which the sensor sat as it does now."
            )
    return first
