"""Finding the take whose headband is the session's. `tracking.session_shape` says what it is used for."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from sixdof_data.core.errors import SixdofError
from sixdof_data.core.toml_files import read_toml
from sixdof_data.rig.resolved import resolve_rig
from sixdof_data.takes.folders import RawSession, find_file
from sixdof_data.takes.tracker_log import open_tracker_log
from sixdof_data.tracking.head import is_oriented, read_head_trackers
from sixdof_data.tracking.headband import Headband
from sixdof_data.tracking.session_shape import SessionShape
from sixdof_data.tracking.snapshots import headband_of
from sixdof_schemas import raw

_LEARNING_S = 120.0  # from a log's start; a longer stretch would show the shape no better
_CACHED_TAKES = 4096  # more than a session has, so that no log is read twice when many lack a tracker


@dataclass(frozen=True, eq=False)
class RememberingSession(RawSession):
    """A session with a deleted take whose shape a dataset remembers, in its place in the order."""

    shape: SessionShape


def find_session_shape(
    session: RawSession, asking: Path | None = None, has_own: bool = False
) -> SessionShape | None:
    """From the first take, in the order of their numbers, that is not rejected and shows the headband.

    None if there is no such take, or if it is the take in the folder `asking`, which then `has_own` shape.
    """
    rig = session.settings.rig.model_dump_json(), session.calibration.model_dump_json()
    for name in search_order(session):
        if isinstance(session, RememberingSession) and name == session.shape.take:
            return session.shape
        if asking and name == asking.name:
            if has_own:
                return None
        elif files := shape_files(session.folder / name):
            with suppress(SixdofError, OSError):
                if headband := _read_headband(*files, _version(*files), *rig):
                    return SessionShape(name, headband)
    return None


def search_order(session: RawSession) -> list[str]:
    """The names in the session's folder, in the order in which they are tried."""
    names = os.listdir(session.folder)  # noqa: PTH208  (far quicker than paths)
    if isinstance(session, RememberingSession) and session.shape.take not in names:
        names.append(session.shape.take)
    return _in_order(tuple(names))


def shape_files(take_folder: Path) -> tuple[Path, ...]:
    """The tracker log and the settings, from which a take's headband is read. Empty if either is missing."""
    with suppress(OSError):
        files = find_file(take_folder, raw.TRACKERS_FILE), find_file(take_folder, raw.TAKE_FILE)
        if all(path.is_file() for path in files):
            return files
    return ()


def _version(*paths: Path) -> tuple[tuple[int, int, int], ...]:
    return tuple((status.st_ino, status.st_size, status.st_ctime_ns) for status in map(Path.stat, paths))


@lru_cache(maxsize=8)
def _in_order(names: tuple[str, ...]) -> list[str]:
    """take-9 comes before take-10."""

    def padded(name: str) -> str:
        return re.sub(r"\d+", lambda number: number[0].zfill(20), name.lower())

    return sorted((name for name in names if not name.startswith(".")), key=padded)


@lru_cache(maxsize=_CACHED_TAKES)
def _read_headband(
    log_path: Path, settings_path: Path, _version: object, rig_json: str, calibration_json: str
) -> Headband | None:
    """Every take of a session asks for it, so it is kept until one of its arguments changes."""
    if read_toml(raw.Take, settings_path).rejected:
        return None
    rig = resolve_rig(
        raw.Rig.model_validate_json(rig_json), raw.Calibration.model_validate_json(calibration_json)
    )
    with open_tracker_log(log_path, rig.head_trackers, rig) as log:
        if not all(log.count[name] for name in rig.head_trackers):
            return None
        oriented = is_oriented(log, rig.head_trackers)
        return headband_of(
            read_head_trackers(log, rig.head_trackers, oriented, log.first_s, log.first_s + _LEARNING_S),
            oriented,
        )
