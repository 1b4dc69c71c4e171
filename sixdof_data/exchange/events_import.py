"""An annotation file from Audacity, Raven, Praat or ELAN, as a take's events.csv."""

import itertools
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from sixdof_data.core.atomic import write_bytes
from sixdof_data.core.errors import SixdofError
from sixdof_data.core.paths import PathLike
from sixdof_data.core.toml_files import read_toml
from sixdof_data.core.wav import open_audio
from sixdof_data.exchange.gear.event_files import (
    EventOptions,
    NamedEvent,
    read_event_list,
    require_times_to_fit,
)
from sixdof_data.exchange.gear.event_writing import MadeRow, events_csv, made_row
from sixdof_data.takes.folders import find_file, is_take, read_session
from sixdof_data.takes.playback import read_events, refuse_problems
from sixdof_schemas import raw

_SPAN_TOLERANCE_S = 0.005  # a span may be typed into take.toml with two decimals


@dataclass(frozen=True, slots=True)
class ImportedEvents:
    path: Path  # the take's events.csv
    counts: Counter[tuple[str, str]]  # its rows, by source and class
    ignored: Counter[str]  # how often each label was passed over
    earlier_copy: Path | None  # where the events.csv that was replaced is kept


def import_events(
    file: PathLike,
    take: PathLike,
    *,
    source: str | None = None,
    class_name: str | None = None,
    tiers: Sequence[str] = (),
    ignore: Sequence[str] = (),
    event_columns: Mapping[str, str] | None = None,
    add: bool = False,
    replace: bool = False,
) -> ImportedEvents:
    """Write the take's events.csv from `file`, whose times are seconds into the take's audio.

    `source` is that of the annotations that name none. `class_name` is that of them all, whatever their
    labels say. `tiers` chooses among a Praat or ELAN file's tiers. Labels in `ignore` are passed over.
    If the take has other events already, `add` keeps them, and `replace` moves them to a numbered copy.
    """
    path = Path(file)
    folder = Path(take)
    if add and replace:
        raise SixdofError("Give --add or --replace, not both.")
    if not is_take(folder):
        raise SixdofError(f"{folder} has no {raw.TAKE_FILE}; name the annotation file, then a take's folder.")
    session = read_session(folder.resolve().parent).settings
    audio = open_audio(find_file(folder, raw.AUDIO_FILE))

    options = EventOptions(event_columns or {}, tiers, source, class_name, ignore)
    found = read_event_list(path, audio.path, session.rig.source_names, session.classes, options)
    _require_excluded(path, found.exclude, find_file(folder, raw.TAKE_FILE))
    if not found.events:
        raise SixdofError(f"{path} has no events; export it again, or check that it is the right file.")
    _require_within_audio(path, found.events, audio.duration_s)
    require_times_to_fit(path, found.events, audio.duration_s)

    destination = find_file(folder, raw.EVENTS_FILE)
    rows = set(map(made_row, found.events))
    earlier_copy = None
    if destination.exists() and destination.read_bytes() != events_csv(rows):
        if replace:
            earlier_copy = _keep_copy(destination)
        elif earlier_rows := _read_rows(destination, session, audio.duration_s):
            if not add:
                raise SixdofError(
                    f"{destination} has other events already; give --add to keep them beside the new ones, "
                    "or --replace."
                )
            rows |= earlier_rows
            if destination.read_bytes() != events_csv(earlier_rows):  # it has notes or columns of the user's
                earlier_copy = _keep_copy(destination)
    write_bytes(destination, events_csv(rows))
    counts = Counter((row_source, row_class) for _, _, row_source, row_class in rows)
    return ImportedEvents(destination, counts, found.ignored, earlier_copy)


def _require_excluded(path: Path, spans_s: Sequence[tuple[float, float]], settings_path: Path) -> None:
    """A span that is labelled `exclude` may be passed over only once take.toml cuts it."""
    excluded_s = read_toml(raw.Take, settings_path).exclude
    missing_s = [
        (start_s, end_s)
        for start_s, end_s in spans_s
        if not any(
            first_s - _SPAN_TOLERANCE_S <= start_s and end_s <= last_s + _SPAN_TOLERANCE_S
            for first_s, last_s in excluded_s
        )
    ]
    if missing_s:
        all_spans_s = [list(span_s) for span_s in sorted([*excluded_s, *missing_s])]
        raise SixdofError(
            f"{path} has spans that are labelled exclude, which is no class. To cut them, put this line in "
            f"{settings_path}, in place of any that it has, and import again: exclude = {all_spans_s}"
        )


def _require_within_audio(path: Path, events: Sequence[NamedEvent], duration_s: float) -> None:
    """Nobody can have heard a sound outside the audio, so such a file is of another recording."""
    problems = [
        f"{event.annotation.place}: {event.onset_s:g} to {event.offset_s:g} s is outside the take's "
        f"{duration_s:.1f} s of audio; check that the file is of this take, and that its times are seconds."
        for event in events
        if event.onset_s >= duration_s or event.offset_s <= 0
    ]
    refuse_problems(path, problems)


def _read_rows(path: Path, session: raw.Session, duration_s: float) -> set[MadeRow]:
    sources = session.rig.source_names
    return {
        (event.onset_s, event.offset_s, sources[event.track], session.classes[event.class_index])
        for event in read_events(path, session, duration_s, made=True)
    }


def _keep_copy(path: Path) -> Path:
    """Copy the file to the first free name such as events-earlier-1.csv."""
    names = (path.with_stem(f"{path.stem}-earlier-{number}") for number in itertools.count(1))
    copy = next(name for name in names if not name.exists())
    write_bytes(copy, path.read_bytes())
    return copy
