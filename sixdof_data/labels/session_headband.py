"""Finding the take whose headband is the session's. `tracking.session_shape` says what it is used for."""

import os
import re
from contextlib import suppress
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


def find_session_shape(
    session: RawSession, asking: Path | None = None, has_own: bool = False
) -> SessionShape | None:
    """From the first take, in the order of their numbers, that is not rejected and shows the headband.

    None if there is no such take, or if it is the take in the folder `asking`, which then `has_own` shape.
    """
    for name in _in_order(tuple(os.listdir(session.folder))):  # noqa: PTH208  (far quicker than paths)
        folder = session.folder / name
        if asking and folder.name == asking.name:
            if has_own:
                return None
            continue
        with suppress(SixdofError, OSError):
            settings_path = find_file(folder, raw.TAKE_FILE)
            log_path = find_file(folder, raw.TRACKERS_FILE)
            rig = session.settings.rig.model_dump_json(), session.calibration.model_dump_json()
            headband = _read_headband(log_path, settings_path, _version(log_path, settings_path), *rig)
            if headband:
                return SessionShape(folder.name, headband)
    return None


def _version(*paths: Path) -> tuple[tuple[int, int, int], ...]:
    return tuple((status.st_ino, status.st_size, status.st_ctime_ns) for status in map(Path.stat, paths))


@lru_cache(maxsize=8)
def _in_order(names: tuple[str, ...]) -> list[str]:
    """take-9 comes before take-10."""

    def padded(name: str) -> str:
        return re.sub(r"\d+", lambda number: number[0].zfill(20), name.lower())

    return sorted((name for name in names if not name.startswith(".")), key=padded)


@lru_cache(maxsize=64)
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
