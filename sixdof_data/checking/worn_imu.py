"""A take's worn IMU, ready for use: its mounting, its frames and its gaps.

A take that moves too little to show the mounting borrows that of the session's first take that does show it,
provided that it agrees with what little this take shows.
"""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from sixdof_data.checking.imu_check import allows, examine_imu
from sixdof_data.checking.wording import imu as wording
from sixdof_data.core.arrays import Floats
from sixdof_data.core.errors import SixdofError
from sixdof_data.labels.cutting import cuts_of
from sixdof_data.takes.cuts import Cut
from sixdof_data.takes.folders import RawTake, find_file, find_takes, read_session, read_take
from sixdof_data.takes.imu_log import ImuLog
from sixdof_data.tracking.imu_fit import ImuFit
from sixdof_data.tracking.imu_frames import MAX_GAP_S, ImuMounting, imu_frames
from sixdof_schemas import raw
from sixdof_schemas.cuts import CutCause

# Standard deviations. A precise fit is within 1 degree and 2 ms at three of them, and needs no other take.
_PRECISE_DEG = 0.33
_PRECISE_S = 0.67e-3
# Failing that, gravity may settle one axis, and a head that turns so slowly makes the delay matter little.
_USABLE_DEG = 0.65
_USABLE_S = 5e-3
_MIN_VERTICAL_COSINE = 0.9  # of an axis that a message calls the vertical
_CHUNK_S = 10  # of frames that are computed at once, which bounds the memory
_CACHED_TAKES = 4096  # more than a session has
_FITTED_FILES = (raw.IMU_FILE, raw.TRACKERS_FILE, raw.CLOCK_FILE, raw.TAKE_FILE)


@dataclass(frozen=True, slots=True, eq=False)
class WornImu:
    log: ImuLog
    fit: ImuFit | None  # None if no take shows the mounting
    lender: str | None  # the take that gave the fit, if that is another
    asked_others: bool  # whether the result depends on the session's other takes
    summary: str

    def frames(self, mounting: ImuMounting, count: int, fps: int) -> Floats:
        """(count, 6) in head axes, from the take's start; NaN in a gap."""
        frames = np.empty((count, 6))
        history_s = 2 * MAX_GAP_S + abs(mounting.delay_s) + 1 / fps
        for first in range(0, count, _CHUNK_S * fps):
            frame = np.arange(first, min(first + _CHUNK_S * fps, count))
            end_s = (frame + 1) / fps
            readings = slice(*np.searchsorted(self.log.time_s, [end_s[0] - history_s, end_s[-1]], "right"))
            time_s = self.log.time_s[readings]
            frames[frame] = imu_frames(
                time_s, self.log.values(readings), mounting, (frame + 0.5) / fps, end_s
            )
        return frames

    def full_rate(self, mounting: ImuMounting, start_s: float, end_s: float) -> Floats:
        """(readings, 7): the moment that each shows, in seconds from `start_s`, then values in head axes."""
        stamps_s = np.array([start_s, end_s]) + mounting.delay_s
        readings = slice(*np.searchsorted(self.log.time_s, stamps_s))
        time_s = self.log.time_s[readings] - stamps_s[0]
        return np.column_stack([time_s, mounting.to_head_axes(self.log.values(readings))])

    def cuts(self, frames: Floats, fps: int) -> list[Cut]:
        """The frames that have no value, and those whose stamps are in doubt."""
        doubtful = [
            Cut(cut.start_s, cut.end_s, CutCause.IMU_LOST, detail=cut.detail) for cut in self.log.untrusted
        ]
        return [*doubtful, *cuts_of({CutCause.IMU_LOST: np.isnan(frames[:, 0])}, fps)]


def find_worn_imu(take: RawTake, scratch: Path | None = None) -> WornImu | None:
    """None if the take has no imu.csv. Raises if that file is faulty."""
    if not _has_imu(take.folder):
        return None
    own = examine_imu(take, scratch)
    fit = own.fit
    lender = None
    asks_others = not _is_within(fit, _PRECISE_DEG, _PRECISE_S)
    if asks_others and fit and (loan := _borrow(take, fit)):
        lender, fit = loan
    if fit is None or not _is_within(fit, _USABLE_DEG, _USABLE_S):
        return WornImu(own.log, None, None, asks_others, wording.undetermined(_what_is_unknown(fit)))
    summary = wording.measured(fit.uncertainty_deg[0], fit.mounting.delay_s, lender)
    return WornImu(own.log, fit, lender, asks_others, summary)


def lender_files(take_folders: Sequence[Path], lender: str | None) -> list[Path]:
    """The files that decide a search which ended at `lender`, or which found none."""
    files = []
    for folder in _with_imu(take_folders):
        files += [find_file(folder, name) for name in _FITTED_FILES]
        if folder.name == lender:
            break
    return files


def _is_within(fit: ImuFit | None, limit_deg: float, limit_s: float) -> bool:
    return fit is not None and fit.uncertainty_deg[0] <= limit_deg and fit.delay_uncertainty_s <= limit_s


def _what_is_unknown(fit: ImuFit | None) -> str:
    if fit is None:
        return "the sensor's mounting or its delay"
    unknown = []
    if fit.uncertainty_deg[0] > _USABLE_DEG:
        is_vertical = abs(fit.axes_head[0, 2]) > _MIN_VERTICAL_COSINE
        unknown.append(
            "which way the sensor faces" if is_vertical else "how the sensor is turned about one axis"
        )
    if fit.delay_uncertainty_s > _USABLE_S:
        unknown.append("the sensor's delay")
    return " or ".join(unknown)


def _with_imu(take_folders: Sequence[Path]) -> list[Path]:
    return [folder for folder in take_folders if os.access(folder, os.R_OK) and _has_imu(folder)]


def _has_imu(folder: Path) -> bool:
    """A link that leads nowhere counts, so that it is reported."""
    return os.path.lexists(find_file(folder, raw.IMU_FILE))


def _borrow(take: RawTake, own: ImuFit) -> tuple[str, ImuFit] | None:
    """The first other take whose fit is precise and agrees with this one's, and that fit."""
    session_folder = take.session.folder
    settings = take.session.settings.model_dump_json() + take.session.calibration.model_dump_json()
    for folder in _with_imu(find_takes(session_folder)):
        if folder.name == take.folder.name:
            continue
        statuses = [path.stat() for path in lender_files([folder], None) if path.exists()]
        version = tuple((status.st_ino, status.st_size, status.st_ctime_ns) for status in statuses)
        fit = _precise_fit(folder.absolute(), version, settings)
        if fit and allows(own, fit.mounting):
            return folder.name, fit
    return None


@lru_cache(maxsize=_CACHED_TAKES)
def _precise_fit(folder: Path, _version: object, _settings: str) -> ImuFit | None:
    """Every still take of a session asks for it, so it is kept until one of its arguments changes."""
    try:
        take = read_take(read_session(folder.parent), folder, allow_unannotated=True)
        fit = None if take.settings.rejected else examine_imu(take).fit
    except (SixdofError, OSError):
        return None  # that take's own build reports it
    return fit if _is_within(fit, _PRECISE_DEG, _PRECISE_S) else None
