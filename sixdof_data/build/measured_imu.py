"""What a worn IMU adds to a take's shard, and what its record remembers of the takes that it asked."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sixdof_data.build.records import ImuSearch, signature
from sixdof_data.checking.wording import imu as wording
from sixdof_data.checking.worn_imu import WornImu, find_worn_imu, lender_files
from sixdof_data.core.arrays import Floats
from sixdof_data.core.errors import SixdofError
from sixdof_data.takes.cuts import Cut
from sixdof_data.takes.folders import RawTake


@dataclass(frozen=True, slots=True, eq=False)
class MeasuredImu:
    frames: Floats  # (frames, 6)
    full_rate: Callable[[int, int], Floats]  # of a span of frames: (readings, 7)
    facts: dict[str, Any]  # for the index and the shard's attributes
    cuts: list[Cut]


def read_worn_imu(take: RawTake, work: Path) -> WornImu | None:
    """A faulty imu.csv fails the take as an unreadable file does, so that an earlier build of it stays."""
    try:
        return find_worn_imu(take, work)
    except SixdofError as error:
        raise SixdofError(f"{error} {wording.OR_RENAME}") from None


def measure_imu(worn: WornImu, frame_count: int, fps: int) -> MeasuredImu | None:
    """None if its mounting is unknown."""
    if worn.fit is None:
        return None
    mounting = worn.fit.mounting
    frames = worn.frames(mounting, frame_count, fps)
    facts = {
        "imu_source": "measured",
        "imu_quat_xyzw": tuple(mounting.quat_xyzw),
        "imu_delay_s": mounting.delay_s,
        "imu_uncertainty_deg": worn.fit.uncertainty_deg[0],
        "imu_delay_uncertainty_s": worn.fit.delay_uncertainty_s,
    }

    def full_rate(first: int, stop: int) -> Floats:
        return worn.full_rate(mounting, first / fps, stop / fps)

    return MeasuredImu(frames, full_rate, facts, worn.cuts(frames, fps))


def sign_search(take_folders: Sequence[Path], lender: str | None) -> ImuSearch:
    """Changes when a search among these takes for the mounting could end otherwise."""
    return ImuSearch(lender=lender, searched=signature(lender_files(take_folders, lender)))
