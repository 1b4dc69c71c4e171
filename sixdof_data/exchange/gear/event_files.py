"""Reading any kind of annotation file, and matching its labels with a session's sources and classes."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from sixdof_data.core.errors import SixdofError
from sixdof_data.exchange.gear.annotations import Annotation
from sixdof_data.exchange.gear.elan import read_eaf
from sixdof_data.exchange.gear.event_tables import read_events
from sixdof_data.exchange.gear.praat import read_textgrid
from sixdof_data.takes.playback import refuse_problems, timing_problem
from sixdof_schemas.names import folded, suggest

MAX_FILE_MIB = 128  # our limit: some hundred thousand annotations
EXCLUDE_LABEL = "exclude"
# What Praat's silence detector and forced aligners write in a pause.
PAUSE_LABELS = ("silent", "silence", "sil", "sp", "pause", "<p:>")
_TIER_READERS = {".textgrid": read_textgrid, ".eaf": read_eaf}


@dataclass(frozen=True, slots=True)
class EventOptions:
    """What the user said of an annotation file."""

    columns: Mapping[str, str] = field(default_factory=dict)  # a table's titles, by our names
    tiers: Sequence[str] = ()  # the ones to read; all if empty
    source: str | None = None  # of the annotations that name none
    class_name: str | None = None  # of all annotations, whose labels may then be any text
    ignore: Sequence[str] = ()  # labels that are no sounds


@dataclass(frozen=True, slots=True)
class NamedEvent:
    """With the session's own spelling of its names."""

    onset_s: float
    offset_s: float
    source: str
    class_name: str
    annotation: Annotation = field(compare=False)


@dataclass(frozen=True, slots=True)
class EventList:
    events: list[NamedEvent]  # in the file's order
    exclude: list[tuple[float, float]]  # the spans that are labelled `exclude`, in seconds
    ignored: Counter[str]  # how often each label was passed over


class _UnmatchedError(Exception):
    """Why an annotation cannot be matched with the session, and the remedy."""


def read_event_list(
    path: Path, audio: Path, sources: Sequence[str], classes: Sequence[str], options: EventOptions
) -> EventList:
    """The events of `audio`. With no `classes`, any label is a class. Faults are reported together."""
    annotations = _read_annotations(path, audio, options)
    names = _Names(sources, classes)
    ignore = set(map(folded, options.ignore))
    try:
        default_source = _default_source(path, annotations, names, options)
        stated_class = names.class_name(options.class_name) if options.class_name else None
    except _UnmatchedError as error:
        raise SixdofError(f"Cannot import {path}: {error}") from None
    if stated_class:
        ignore.update(PAUSE_LABELS)

    found = EventList([], [], Counter())
    first_place_of_problem: dict[str, str] = {}
    for annotation in annotations:
        own_source = names.own_source(annotation)
        label_source, label = names.split(annotation, stated_class)
        is_exclusion = EXCLUDE_LABEL in (folded(label), folded(annotation.tier))
        try:
            if folded(label) in ignore:
                found.ignored[label] += 1
            elif annotation.onset_s == annotation.offset_s:
                raise _UnmatchedError(
                    f"{label!r} marks a point, with no length; give it an end, or pass over it with --ignore."
                )
            elif is_exclusion and EXCLUDE_LABEL not in names.classes:
                found.exclude.append((annotation.onset_s, annotation.offset_s))
            else:
                class_name = stated_class or names.class_name(label)
                if stated_class and label_source:
                    _require_agreement(annotation, label_source, own_source or default_source)
                source = label_source or own_source or default_source
                if not source:
                    raise _UnmatchedError(_no_source(annotation, names))
                source = names.source(source)
                found.events.append(
                    NamedEvent(annotation.onset_s, annotation.offset_s, source, class_name, annotation)
                )
        except _UnmatchedError as error:
            first_place_of_problem.setdefault(str(error), annotation.place)
    refuse_problems(path, [f"{place}: {problem}" for problem, place in first_place_of_problem.items()])
    return found


def require_times_to_fit(path: Path, events: Sequence[NamedEvent], duration_s: float) -> None:
    """Refuse the times that a build would, but at their places in the user's own file."""
    problems = []
    for event in events:
        if problem := timing_problem(event.onset_s, event.offset_s, duration_s):
            problems.append(f"{event.annotation.place}: {problem}")
    refuse_problems(path, problems)


def has_tiers(path: Path) -> bool:
    """Whether it is Praat's or ELAN's, and so holds what someone heard and not what a program played."""
    return path.suffix.lower() in _TIER_READERS


def _read_annotations(path: Path, audio: Path, options: EventOptions) -> list[Annotation]:
    """The file's ending tells Praat's and ELAN's files from tables."""
    if not path.is_file():
        raise SixdofError(f"{path} is missing; restore it, or correct its name.")
    if path.stat().st_size > MAX_FILE_MIB << 20:
        raise SixdofError(f"{path} is over the limit of {MAX_FILE_MIB} MiB; check that it is the right file.")
    if has_tiers(path):
        return _TIER_READERS[path.suffix.lower()](path, options.tiers)
    if options.tiers:
        raise SixdofError(f"{path} is not a .TextGrid or .eaf file, so it has no tiers; leave out --tier.")
    return read_events(path, options.columns, audio, needs_class=not options.class_name)


class _Names:
    """A session's sources and classes, each by its folded name."""

    def __init__(self, sources: Sequence[str], classes: Sequence[str]) -> None:
        self.sources = {folded(name): name for name in sources}
        self.classes = {folded(name): name for name in classes}

    def own_source(self, annotation: Annotation) -> str:
        """The source that its column or its tier names, if any."""
        speakers = (name for name in annotation.speakers if folded(name) in self.sources)
        return annotation.source or next(speakers, "")

    def split(self, annotation: Annotation, stated_class: str | None) -> tuple[str, str]:
        """The source that its label names, if any, and the rest of its label.

        With a `stated_class` the label may be a transcript, in which a name may be only a word.
        """
        label = annotation.label
        if annotation.source or folded(label) in self.classes:
            return "", label

        def is_class(text: str) -> bool:
            return folded(text) in self.classes or folded(text) == folded(stated_class or EXCLUDE_LABEL)

        before, colon, after = (part.strip() for part in label.partition(":"))
        # A known class after the colon shows that a source was meant, even if it is mistyped.
        if colon and folded(after) in self.classes:
            return before, after
        if colon and folded(before) in self.sources:
            tier_source = self.own_source(annotation)
            is_on_anothers_tier = folded(tier_source) not in ("", folded(before))
            is_quotation = stated_class and is_on_anothers_tier and not is_class(after)
            if not is_quotation:
                return before, after
        before, at, after = (part.strip() for part in label.rpartition("@"))
        if at and folded(after) in self.sources and (not stated_class or is_class(before)):
            return after, before
        return "", label

    def source(self, name: str) -> str:
        if folded(name) not in self.sources:
            advice = suggest(name, self.sources.values())
            raise _UnmatchedError(f"source {name!r} is not in session.toml; {advice}")
        return self.sources[folded(name)]

    def class_name(self, name: str) -> str:
        if not name or "\0" in name:
            raise _UnmatchedError(f"the class is {name!r}; write a name there.")
        if self.classes and folded(name) not in self.classes:
            advice = suggest(name, self.classes.values())
            raise _UnmatchedError(f"class {name!r} is not in session.toml; {advice}")
        return self.classes.get(folded(name), name)


def _require_agreement(annotation: Annotation, label_source: str, expected_source: str) -> None:
    """A name in a transcript may be its speaker's or a word of it, so it cannot overrule anything."""
    if expected_source and folded(label_source) != folded(expected_source):
        raise _UnmatchedError(
            f"{annotation.label[:40]!r} may name the source {label_source!r}, or be a transcript of "
            f"{expected_source!r}, whom the tier, --source or the file's name gives. If the sound is of "
            f"{expected_source}, start the label with `{expected_source}:`; if not, move it to a tier or "
            "a file of its own source."
        )


def _no_source(annotation: Annotation, names: _Names) -> str:
    remedy = "write the label as `source: class`, or give --source"
    if annotation.tier:
        remedy = (
            f"name tier {annotation.tier!r} after its source, or choose the tiers to read with --tier, "
            "and give --source for those that name none"
        )
    return (
        f"nothing says which source this is; {remedy}. The sources are {', '.join(names.sources.values())}."
    )


def _may_be_several_people(annotations: Sequence[Annotation], names: _Names, source: str) -> bool:
    """Whether `source` would get more than one tier, counting its own and those that name no source."""
    tiers = {
        folded(annotation.tier)
        for annotation in annotations
        if folded(names.own_source(annotation)) in ("", folded(source))
    }
    return len(tiers - {EXCLUDE_LABEL}) > 1


def _default_source(
    path: Path, annotations: Sequence[Annotation], names: _Names, options: EventOptions
) -> str:
    """The source of the annotations that name none, or nothing if that would be a guess."""
    if options.source:
        source = names.source(options.source)
        if not options.tiers and _may_be_several_people(annotations, names, source):
            return ""
        return source
    if len({folded(annotation.tier) for annotation in annotations} - {EXCLUDE_LABEL}) > 1:
        return ""  # another tier may be another person, who wears no tracker
    if len(names.sources) == 1:
        return next(iter(names.sources.values()))
    return names.sources.get(folded(path.stem), "")  # Audacity offers the track's name for its file
