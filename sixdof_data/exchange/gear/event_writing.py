"""Imported events, as a take's playback.csv and events.csv."""

import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

from sixdof_data.core.atomic import atomic_output, write_bytes
from sixdof_data.core.paths import plain_name
from sixdof_data.core.sound_containers import require_whole
from sixdof_data.core.text import csv_bytes
from sixdof_data.dataset.shards import checksum
from sixdof_data.exchange.gear.event_files import NamedEvent, has_tiers
from sixdof_schemas import raw
from sixdof_schemas.columns import column_names

MadeRow = tuple[float, float, str, str]  # the columns of events.csv


def made_row(event: NamedEvent) -> MadeRow:
    return event.onset_s, event.offset_s, event.source, event.class_name


def events_csv(rows: Iterable[MadeRow]) -> bytes:
    """In order of time, and each row once."""
    return csv_bytes([column_names(raw.EventRow), *sorted(set(rows))])


def write_take_events(
    events: Sequence[NamedEvent], origin: Path, take: Path, session: Path, rig: raw.Rig
) -> None:
    """Divide the events of the file `origin` between a new take's two files.

    An event was played if it has a clip, or if a table gives it to a loudspeaker. The others were made.
    """
    played = []
    made = []
    for event in events:
        is_logged = event.source in rig.loudspeakers and not has_tiers(origin)
        if event.annotation.clip or is_logged:
            played.append(event)
        else:
            made.append(event)
    if made:
        write_bytes(take / raw.EVENTS_FILE, events_csv(map(made_row, made)))
    # An empty playback.csv says that nothing sounds, which an annotator's empty file does not show.
    is_all_played = not rig.sources and not has_tiers(origin)
    if played or is_all_played:
        _write_playback(played, origin, take / raw.PLAYBACK_FILE, session)


def _write_playback(events: Sequence[NamedEvent], origin: Path, destination: Path, session: Path) -> None:
    """Write playback.csv, and copy its clips into the session."""
    clips = {event.annotation.clip for event in events if event.annotation.clip}
    kept_clips = {
        clip: _keep_clip(origin.parent / clip.replace("\\", "/"), session) for clip in sorted(clips)
    }
    rows = [[*made_row(event), kept_clips.get(event.annotation.clip)] for event in events]
    write_bytes(destination, csv_bytes([column_names(raw.PlaybackRow), *rows]))


def _keep_clip(clip: Path, session: Path) -> str:
    """Copy a clip into the session, under a name that its contents decide."""
    name = f"clips/{plain_name(clip.stem)}-{checksum(clip)[:12]}{clip.suffix}"
    if not (session / name).exists():
        require_whole(clip)
        with atomic_output(session / name) as partial:
            shutil.copyfile(clip, partial)
    return name
