"""Lists of events that are tables: Audacity's labels, Raven's selections, and any with a header."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields, replace
from pathlib import Path, PureWindowsPath

from sixdof_data.core.errors import SixdofError
from sixdof_data.core.table_cells import count_numbers, is_number
from sixdof_data.core.tables import Block, Layout, Top, column_key, read_top
from sixdof_data.exchange.gear.annotations import Annotation
from sixdof_data.exchange.gear.log_values import standard_unit
from sixdof_data.exchange.gear.titles import find_their_columns
from sixdof_schemas.columns import Column
from sixdof_schemas.names import folded

_TIMES = ("onset_s", "offset_s")
# Our columns, and their titles in the tables of Raven, ELAN, DCASE and the like.
_USUAL_TITLES = {
    "onset_s": ["begin time (s)", "begin time - ss.msec", "onset", "start_s", "start_time", "start"],
    "offset_s": ["end time (s)", "end time - ss.msec", "offset", "end_s", "end_time", "end"],
    "class": ["event_label", "label", "annotation"],
    "loudspeaker": ["source"],
    "clip": [],
    "recording": ["filename", "file", "audio_file", "begin file"],
}
_RAVEN_FILE_OFFSET = "file offset (s)"  # a selection's start in its own file, where Raven opened several
_RAVEN_COLUMNS = ("selection", "view", _RAVEN_FILE_OFFSET)
_RAVEN_DECIMALS = 9  # of its times
_AUDACITY_FREQUENCY_LINE = "\\"  # starts the line under a label that gives its range of frequencies
_CELL_WITH_QUOTE = re.compile(r'(?<![^\t\n])[^\t\n"]*"[^\t\n]*')
_QUOTED_CELL = re.compile(r' *"(?:[^"]|"")*" *')


class _LiteralQuotesLayout(Layout):
    """Audacity's and Raven's tab-separated rows, in which a quote is a character like any other."""

    def parse(self, text: str, first_line: int, line_ends: int) -> Block:
        return super().parse(_CELL_WITH_QUOTE.sub(_escape_quotes, text), first_line, line_ends)


def _escape_quotes(match: re.Match[str]) -> str:
    """The cell as a CSV writer would give it. One that a spreadsheet has quoted already stays as it is."""
    cell = match[0]
    if _QUOTED_CELL.fullmatch(cell):
        return cell
    escaped = cell.replace('"', '""')
    return f'"{escaped}"'


def read_events(
    path: Path, titles: Mapping[str, str], audio: Path, *, needs_class: bool = True
) -> list[Annotation]:
    """A table with a header, or Audacity's labels. `titles` maps our columns to the table's.

    Unless the table is in playback.csv's own terms, a class may be written `class@source`.
    Of a table that covers several recordings, only the rows that name `audio` are read.
    """
    top = read_top(path)
    if not any(any(cells) for cells in top.rows):
        return []
    layout = _audacity_layout(top) or _table_layout(path, titles, needs_class)
    is_audacity_or_raven = not layout.titles or "selection" in layout.positions
    if is_audacity_or_raven and layout.separator == "\t":
        layout = _LiteralQuotesLayout(*(getattr(layout, part.name) for part in fields(layout)))
    may_name_source = needs_class and "class" not in map(column_key, layout.titles)
    events = []
    recordings = []
    selections_seen = set()
    for block in layout.blocks():
        if not layout.titles:
            block = _without_frequency_lines(block)
        rows = zip(_events_in(block), _texts(block, "selection"), _texts(block, "recording"), strict=True)
        for event, selection, recording in rows:
            if "view" in block and selection:  # Raven lists a selection once for each view of it
                if (selection, event) in selections_seen:
                    continue
                selections_seen.add((selection, event))
            if may_name_source and not event.source:
                label, _, source = event.label.partition("@")
                event = replace(event, label=label.strip(), source=source.strip())
            events.append(event)
            recordings.append(folded(PureWindowsPath(recording).stem))
    if len(set(recordings)) < 2:
        return events
    if "view" in layout.positions and _RAVEN_FILE_OFFSET not in layout.positions:
        raise SixdofError(
            f"{path} covers several files, and Raven counts its times from the first; "
            "add the measurement File Offset (s) in Raven, and save the table again."
        )
    if folded(audio.stem) not in recordings:
        raise SixdofError(
            f"{path} lists the events of {len(set(recordings))} files, and {audio.name} is not one of them; "
            "keep only its rows, or if the column names the clips, give --event-column clip=TITLE."
        )
    return [event for event, name in zip(events, recordings, strict=True) if name == folded(audio.stem)]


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


def _table_layout(path: Path, titles: Mapping[str, str], needs_class: bool) -> Layout:
    titles = {"loudspeaker" if name == "source" else name: title for name, title in titles.items()}
    required = {*_TIMES, "class"} if needs_class else set(_TIMES)
    unknown = titles.keys() - _USUAL_TITLES.keys()
    if unknown:
        raise SixdofError(f"--event-column maps {', '.join(_USUAL_TITLES)}; it has no {min(unknown)}.")
    columns = []
    our_names: dict[str, str] = {}
    for name in (*_USUAL_TITLES, *_RAVEN_COLUMNS):
        title = titles.get(name, name)
        our_names.setdefault(title, name)
        is_required = name in required or name in titles
        columns.append(Column(title, float if name in (*_TIMES, _RAVEN_FILE_OFFSET) else str, is_required))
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
    if not positions.keys() >= required:
        raise SixdofError("--event-column gives two columns the same title; give each its own.")
    return replace(layout, positions=positions)


def _events_in(block: Block) -> Iterator[Annotation]:
    onset_s = block.numbers("onset_s")
    offset_s = block.numbers("offset_s")
    if "view" in block and _RAVEN_FILE_OFFSET in block:
        length_s = offset_s - onset_s
        onset_s = block.numbers(_RAVEN_FILE_OFFSET)
        offset_s = (onset_s + length_s).round(_RAVEN_DECIMALS)
    return map(
        Annotation,
        onset_s.tolist(),
        offset_s.tolist(),
        _texts(block, "class"),
        [f"line {line}" for line in block.line],
        _texts(block, "loudspeaker"),
        _texts(block, "clip"),
    )


def _texts(block: Block, name: str) -> list[str]:
    """Each row's text in a column that may be absent."""
    if name not in block:
        return [""] * len(block)
    words, word_of_row = block.words(name)
    return [words[word] for word in word_of_row]
