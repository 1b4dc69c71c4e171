"""Other gear's list of events, as a take's playback.csv."""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PureWindowsPath

from sixdof_data.core.atomic import atomic_output, write_bytes
from sixdof_data.core.errors import SixdofError
from sixdof_data.core.paths import plain_name
from sixdof_data.core.sound_containers import require_whole
from sixdof_data.core.table_cells import count_numbers, is_number
from sixdof_data.core.tables import Block, Layout, Top, column_key, read_top
from sixdof_data.core.text import csv_bytes
from sixdof_data.dataset.shards import checksum
from sixdof_data.exchange.gear.log_values import standard_unit
from sixdof_data.exchange.gear.titles import find_their_columns
from sixdof_schemas import raw
from sixdof_schemas.columns import Column, column_names
from sixdof_schemas.names import folded

_TIMES = ("onset_s", "offset_s")
# Our columns, and their titles in the tables of Raven, ELAN, DCASE and the like.
_USUAL_TITLES = {
    "onset_s": ["begin time (s)", "begin time - ss.msec", "onset", "start_s", "start_time", "start"],
    "offset_s": ["end time (s)", "end time - ss.msec", "offset", "end_s", "end_time", "end"],
    "class": ["event_label", "label", "annotation"],
    "loudspeaker": [],
    "clip": [],
    "recording": ["filename", "file", "audio_file", "begin file"],
}
_RAVEN_COLUMNS = ("selection", "view")
_AUDACITY_FREQUENCY_LINE = "\\"  # starts the line under a label that gives its range of frequencies


@dataclass(frozen=True, slots=True)
class EventRow:
    onset_s: float
    offset_s: float
    loudspeaker: str  # empty where the file names none
    class_name: str
    clip: str  # a path from the file's folder, or empty


def read_events(path: Path, titles: Mapping[str, str], audio: Path) -> list[EventRow]:
    """A table with a header, or Audacity's labels. `titles` maps our columns to the table's.

    Unless the table is in playback.csv's own terms, a class may be written `class@loudspeaker`.
    Of a table that covers several recordings, only the rows that name `audio` are read.
    """
    top = read_top(path)
    if not any(any(cells) for cells in top.rows):
        return []
    layout = _audacity_layout(top) or _table_layout(path, titles)
    has_our_class = "class" in map(column_key, layout.titles)
    events = []
    recordings = []
    selections_seen = set()
    for block in layout.blocks():
        if not layout.titles:
            block = _without_frequency_lines(block)
        selections = _texts(block, "selection")
        rows = zip(_events_in(block), selections, _texts(block, "recording"), block.line, strict=True)
        for event, selection, recording, line in rows:
            if "view" in block and selection:  # Raven lists a selection once for each view of it
                if (selection, event) in selections_seen:
                    continue
                selections_seen.add((selection, event))
            if not has_our_class and not event.loudspeaker:
                class_name, _, loudspeaker = event.class_name.partition("@")
                event = replace(event, class_name=class_name.strip(), loudspeaker=loudspeaker.strip())
            if not event.class_name or "\0" in event.class_name:
                raise SixdofError(
                    f"{path}, line {line}: the class is {event.class_name!r}; write a name there."
                )
            events.append(event)
            recordings.append(folded(PureWindowsPath(recording).stem))
    if len(set(recordings)) < 2:
        return events
    if folded(audio.stem) not in recordings:
        raise SixdofError(
            f"{path} lists the events of {len(set(recordings))} files, and {audio.name} is not one of them; "
            "keep only its rows, or if the column names the clips, give --event-column clip=TITLE."
        )
    return [event for event, name in zip(events, recordings, strict=True) if name == folded(audio.stem)]


def write_playback(
    events: Sequence[EventRow], source: Path, destination: Path, session: Path, rig: raw.Rig
) -> None:
    """Write playback.csv, and copy its clips into the session. A rig's only loudspeaker need not be named."""
    only_loudspeaker = next(iter(rig.loudspeakers)) if len(rig.loudspeakers) == 1 else ""
    clips = {event.clip for event in events if event.clip}
    kept_clips = {
        clip: _keep_clip(source.parent / clip.replace("\\", "/"), session) for clip in sorted(clips)
    }
    rows: list[Sequence[object]] = [column_names(raw.PlaybackRow)]
    for event in events:
        loudspeaker = event.loudspeaker or only_loudspeaker
        rows.append(
            [event.onset_s, event.offset_s, loudspeaker, event.class_name, kept_clips.get(event.clip)]
        )
    write_bytes(destination, csv_bytes(rows))


def _audacity_layout(top: Top) -> Layout | None:
    """None unless the first row under any titles is two times and a text."""
    start = 0
    while start < len(top.rows) and _is_title(top.rows[start]):
        start += 1
    rows = (cells for cells in top.rows[start:] if any(cells) and not cells[0].startswith("#"))
    first = next(rows, [])
    if len(first) < 3 or count_numbers(first[:2], top.separator) < 2:
        return None
    if top.separator.isspace():
        top = replace(top, separator="\t")  # as Audacity writes them; a label may have spaces
    elif is_number(first[2], top.separator):
        return None  # a bare table of numbers could mean anything
    return top.layout({"onset_s": 0, "offset_s": 1, "class": 2}, start, width=3, text=["class"])


def _is_title(cells: Sequence[str]) -> bool:
    return not any(cells[1:]) and not cells[0][:1].isdigit()


def _without_frequency_lines(block: Block) -> Block:
    words, word_of_row = block.words("onset_s")
    if _AUDACITY_FREQUENCY_LINE not in words:
        return block
    return block.select(word_of_row != words.index(_AUDACITY_FREQUENCY_LINE))


def _table_layout(path: Path, titles: Mapping[str, str]) -> Layout:
    unknown = titles.keys() - _USUAL_TITLES.keys()
    if unknown:
        raise SixdofError(f"--event-column maps {', '.join(_USUAL_TITLES)}; it has no {min(unknown)}.")
    columns = []
    our_names: dict[str, str] = {}
    for name in (*_USUAL_TITLES, *_RAVEN_COLUMNS):
        title = titles.get(name, name)
        our_names.setdefault(title, name)
        is_required = name in (*_TIMES, "class", *titles)
        columns.append(Column(title, float if name in _TIMES else str, is_required))
    claimed = set(map(column_key, titles.values()))
    aliases = {
        name: [title for title in usual if column_key(title) not in claimed]
        for name, usual in _USUAL_TITLES.items()
        if name not in titles
    }
    remedy = (
        "name the table's own titles with --event-column, such as --event-column onset_s=From, "
        "or give Audacity labels, whose every line is a start, an end and a class."
    )
    layout = find_their_columns(path, columns, aliases, remedy)
    for title, unit in layout.units.items():
        if our_names[title] in _TIMES and standard_unit(unit) != "s":
            raise SixdofError(f"{path} gives {title} in {unit}; export the events' times in seconds.")
    positions = {our_names[title]: position for title, position in layout.positions.items()}
    if not positions.keys() >= {*_TIMES, "class"}:
        raise SixdofError("--event-column gives two columns the same title; give each its own.")
    return replace(layout, positions=positions)


def _events_in(block: Block) -> Iterator[EventRow]:
    return map(
        EventRow,
        block.numbers("onset_s").tolist(),
        block.numbers("offset_s").tolist(),
        _texts(block, "loudspeaker"),
        _texts(block, "class"),
        _texts(block, "clip"),
    )


def _texts(block: Block, name: str) -> list[str]:
    """Each row's text in a column that may be absent."""
    if name not in block:
        return [""] * len(block)
    words, word_of_row = block.words(name)
    return [words[word] for word in word_of_row]


def _keep_clip(clip: Path, session: Path) -> str:
    """Copy a clip into the session, under a name that its contents decide."""
    name = f"clips/{plain_name(clip.stem)}-{checksum(clip)[:12]}{clip.suffix}"
    if not (session / name).exists():
        require_whole(clip)
        with atomic_output(session / name) as partial:
            shutil.copyfile(clip, partial)
    return name
