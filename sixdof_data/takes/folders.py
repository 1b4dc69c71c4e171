"""Finding sessions and takes, and opening a take's files together."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from sixdof_data.core.errors import SixdofError
from sixdof_data.core.paths import require_utf8
from sixdof_data.core.toml_files import read_toml
from sixdof_data.core.wav import AudioFile, open_audio
from sixdof_data.rig.resolved import ResolvedRig, resolve_rig
from sixdof_data.takes.clock import Clock, read_clock
from sixdof_data.takes.playback import Event, read_events
from sixdof_schemas import raw

TAKE_FILES = (
    raw.TAKE_FILE,
    raw.AUDIO_FILE,
    raw.TRACKERS_FILE,
    raw.PLAYBACK_FILE,
    raw.CLOCK_FILE,
    raw.EVENTS_FILE,
    raw.IMU_FILE,
)


@dataclass(frozen=True, eq=False)
class RawSession:
    folder: Path
    settings: raw.Session
    calibration: raw.Calibration

    @cached_property
    def rig(self) -> ResolvedRig:
        return resolve_rig(self.settings.rig, self.calibration, self.folder)


@dataclass(frozen=True, slots=True, eq=False)
class RawTake:
    """Everything but the tracker log, which is large."""

    folder: Path
    session: RawSession
    settings: raw.Take
    audio: AudioFile
    clock: Clock
    events: list[Event]


def find_file(folder: Path, name: str) -> Path:
    """`name` in any letter case, as field recorders and Windows write it."""
    path = folder / name
    if path.exists():
        return path
    in_other_case = (child for child in folder.iterdir() if child.name.lower() == name)
    return next(in_other_case, path)


def _subfolders(folder: Path) -> list[Path]:
    found = sorted(path for path in folder.iterdir() if not path.name.startswith(".") and path.is_dir())
    for path in found:
        require_utf8(path)
    return found


def is_take(folder: Path) -> bool:
    return folder.is_dir() and find_file(folder, raw.TAKE_FILE).exists()


def find_takes(session_folder: Path) -> list[Path]:
    """Folders with any of a take's files, so that one which lacks the others is reported."""
    return [
        folder
        for folder in _subfolders(session_folder)
        if not os.access(folder, os.R_OK) or any(path.name.lower() in TAKE_FILES for path in folder.iterdir())
    ]


def find_sessions(folder: Path) -> list[Path]:
    """`folder` if it is a session; otherwise the sessions in it."""
    if not folder.is_dir():
        raise SixdofError(f"{folder} is not a folder; name a session, or a folder of sessions.")
    if find_file(folder, raw.SESSION_FILE).exists():
        return [folder]
    sessions = [
        child
        for child in _subfolders(folder)
        if os.access(child, os.R_OK) and (find_file(child, raw.SESSION_FILE).exists() or find_takes(child))
    ]
    if not sessions:
        raise SixdofError(
            f"{folder} has no {raw.SESSION_FILE}, nor has any folder in it; "
            "name a session, or a folder of sessions."
        )
    return sessions


def read_session(folder: Path) -> RawSession:
    settings = read_toml(raw.Session, find_file(folder, raw.SESSION_FILE))
    calibration_path = find_file(folder, raw.CALIBRATION_FILE)
    if not calibration_path.exists():
        return RawSession(folder, settings, raw.Calibration())
    return RawSession(folder, settings, read_toml(raw.Calibration, calibration_path))


def read_lone_take(folder: Path) -> RawTake:
    """With the session above it."""
    return read_take(read_session(folder.resolve().parent), folder)


def read_take(session: RawSession, folder: Path) -> RawTake:
    """Open a take's files, and test that they agree with each other and with the session."""
    settings = read_toml(raw.Take, find_file(folder, raw.TAKE_FILE))
    audio = open_audio(find_file(folder, raw.AUDIO_FILE))
    microphones = session.settings.rig.microphones
    if microphones is not None and len(microphones) != audio.channels:
        raise SixdofError(
            f"{audio.path} has {audio.channels} channels, but session.toml lists {len(microphones)} "
            "microphones; give one row a channel, or remove the list."
        )
    clock_path = find_file(folder, raw.CLOCK_FILE)
    if clock_path.exists():
        clock = read_clock(clock_path, audio.sample_rate, audio.duration_s)
    else:
        clock = Clock.shared()
    events = read_events(find_file(folder, raw.PLAYBACK_FILE), session.settings, audio.duration_s)
    if len(events) < (settings.events or 0):
        raise SixdofError(
            f"{find_file(folder, raw.PLAYBACK_FILE)} has {len(events)} of its {settings.events} events; "
            f"restore it, or if you removed rows, write events = {len(events)} in take.toml."
        )
    return RawTake(folder, session, settings, audio, clock, events)
