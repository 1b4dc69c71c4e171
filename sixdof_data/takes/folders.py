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
from sixdof_data.takes.cuts import Cut
from sixdof_data.takes.playback import Event, read_events
from sixdof_schemas import raw
from sixdof_schemas.cuts import CutCause

TAKE_FILES = (
    raw.TAKE_FILE,
    raw.AUDIO_FILE,
    raw.TRACKERS_FILE,
    raw.PLAYBACK_FILE,
    raw.CLOCK_FILE,
    raw.EVENTS_FILE,
    raw.IMU_FILE,
)
NOT_ANNOTATED = f"it is not annotated yet: it has no {raw.PLAYBACK_FILE}, and no rows in {raw.EVENTS_FILE}"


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
    events: list[Event]  # the played ones, then the made ones
    is_annotated: bool = True  # if not, having no events does not mean that nothing sounds

    @property
    def excluded(self) -> list[Cut]:
        """The spans that take.toml cuts by hand, as far as they lie in the audio."""
        duration_s = self.audio.duration_s
        return [
            Cut(max(start_s, 0.0), min(end_s, duration_s), CutCause.EXCLUDED)
            for start_s, end_s in self.settings.exclude
            if start_s < duration_s and end_s > 0
        ]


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
    """With the session above it, for its sound and its motion: it need not be annotated yet."""
    return read_take(read_session(folder.resolve().parent), folder, allow_unannotated=True)


def read_take(session: RawSession, folder: Path, *, allow_unannotated: bool = False) -> RawTake:
    """Open a take's files, and test that they agree with each other and with the session.

    A take with no playback.csv and no row in events.csv is not annotated yet. It is refused unless that is
    allowed, since its labels would say that nothing sounds.
    """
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
    _require_spans_in_audio(find_file(folder, raw.TAKE_FILE), settings, audio.duration_s)

    playback_path = find_file(folder, raw.PLAYBACK_FILE)
    events = _read_played(playback_path, settings, session.settings, audio.duration_s)
    events_path = find_file(folder, raw.EVENTS_FILE)
    if os.path.lexists(events_path):  # a link that leads nowhere is reported, not passed over
        events += read_events(events_path, session.settings, audio.duration_s, made=True)
    is_annotated = bool(events) or playback_path.exists()
    if not is_annotated and not allow_unannotated:
        raise SixdofError(
            f"{folder}: {NOT_ANNOTATED}; add its sounds with `sixdof import events FILE {folder}`, "
            f"or restore {playback_path} if it is missing."
        )
    return RawTake(folder, session, settings, audio, clock, events, is_annotated)


def _read_played(path: Path, settings: raw.Take, session: raw.Session, duration_s: float) -> list[Event]:
    """The rows of playback.csv, which a take may lack only if take.toml counts none."""
    expected = settings.events or 0
    if not expected and not os.path.lexists(path):
        return []
    events = read_events(path, session, duration_s)
    if len(events) < expected:
        raise SixdofError(
            f"{path} has {len(events)} of its {expected} events; restore it. A removed row leaves its sound "
            "labelled as silence, so cut a sound with exclude = [[start, end]] in take.toml instead. "
            f"If the removed rows never sounded, write events = {len(events)} there."
        )
    return events


def _require_spans_in_audio(path: Path, settings: raw.Take, duration_s: float) -> None:
    """A span that cuts nothing was mistyped, and what it was meant to cut would stay in the data."""
    if not settings.complete:
        return  # the span may be of audio that never reached the file
    for start_s, end_s in settings.exclude:
        if start_s >= duration_s or end_s <= 0:
            raise SixdofError(
                f"{path}: exclude has [{start_s:g}, {end_s:g}], which is outside the {duration_s:.1f} s of "
                f"audio; give seconds from the start of {raw.AUDIO_FILE}."
            )
