"""The session that an imported take belongs to: described by the options, or read from session.toml."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sixdof_data.core.errors import SixdofError
from sixdof_data.core.toml_files import read_toml
from sixdof_data.exchange.gear.head_axes import describe_head, parse_axes, raw_vector
from sixdof_data.exchange.gear.log_format import ONE_BODY, LogFormat
from sixdof_data.rig.axes import AXES
from sixdof_schemas import raw
from sixdof_schemas.names import folded


@dataclass(frozen=True, slots=True)
class SessionOptions:
    """What the user said of the session. Places and directions are in the log's axes."""

    subject: str | None
    classes: Sequence[str]
    head: Sequence[str]
    head_front: Sequence[float] | None
    head_up: Sequence[float] | None
    head_position_m: Sequence[float] | None
    loudspeakers: Mapping[str, str | Sequence[float]]  # a tracker's name, or metres
    sources: Mapping[str, str]  # the tracker of each moving source

    @property
    def describe_a_rig(self) -> bool:
        has_head_axes = self.head_front is not None or self.head_up is not None
        return bool(self.head or self.loudspeakers or self.sources) or has_head_axes


def new_session(
    path: Path, rig: raw.Rig, options: SessionOptions, event_classes: Sequence[str]
) -> raw.Session:
    """Unless the classes are given, they are those of the events, in alphabetical order."""
    distinct_classes = {folded(name): name for name in event_classes}
    return raw.Session(
        format=raw.RAW_FORMAT,
        subject=options.subject or path.absolute().parent.name,
        classes=list(options.classes) or sorted(distinct_classes.values()),
        rig=rig,
    )


def existing_session(path: Path, form: LogFormat, options: SessionOptions) -> raw.Session:
    """Read session.toml, with which any option that was repeated must agree."""
    session = read_toml(raw.Session, path)
    agrees = {
        "subject": options.subject in (None, session.subject),
        "classes": list(options.classes) in ([], session.classes),
    }
    if options.describe_a_rig:
        rig = describe_rig(form, options)
        agrees["head"] = rig.head.model_dump() == session.rig.head.model_dump()
        agrees["loudspeakers"] = _loudspeakers_in_order(rig) == _loudspeakers_in_order(session.rig)
        agrees["sources"] = _source_trackers_in_order(rig) == _source_trackers_in_order(session.rig)
    for part, is_same in agrees.items():
        if not is_same:
            raise SixdofError(
                f"{path} describes this session's {part} otherwise; leave out the options that describe "
                "the session, or edit it."
            )
    return session


def log_place_m(place_m: Sequence[float], axes: raw.AxesName, form: LogFormat) -> list[float]:
    """A place in a session's `axes`, in the log's."""
    built_m = AXES[axes].built_vectors(place_m)
    return [float(part) for part in raw_vector(parse_axes(form.axes), built_m)]


def raw_place_m(place_m: Sequence[float], axes: raw.AxesName, form: LogFormat) -> list[float]:
    """A place that the user gave in the log's axes, in a session's `axes`."""
    if len(place_m) != 3 or not np.isfinite(place_m).all():
        raise SixdofError(f"{list(place_m)} is not a place; give three numbers, in metres, such as 2,1,1.6.")
    built_m = parse_axes(form.axes).built_vectors(place_m)
    return [float(part) for part in raw_vector(AXES[axes], built_m)]


def _loudspeakers_in_order(rig: raw.Rig) -> list[tuple[str, object]]:
    return [(name, loudspeaker.model_dump()) for name, loudspeaker in rig.loudspeakers.items()]


def _source_trackers_in_order(rig: raw.Rig) -> list[tuple[str, str]]:
    """Without the offsets to their mouths, which only session.toml can give."""
    return [(name, source.tracker) for name, source in rig.sources.items()]


def describe_rig(form: LogFormat, options: SessionOptions) -> raw.Rig:
    """In the log's own axes where they have a name, and otherwise in z-up."""
    axes: raw.AxesName = "z-up"
    for name, known in AXES.items():
        if np.array_equal(known.built_from_raw, parse_axes(form.axes).built_from_raw):
            axes = name
    if not options.loudspeakers and not options.sources:
        raise SixdofError(
            "Name each source with --loudspeaker, such as A=Stand or A=2,1,1.6, "
            "or if it moves, with --source, such as anna=Cap."
        )
    sources = {name: raw.MovingSource(tracker=tracker) for name, tracker in options.sources.items()}
    loudspeakers = {}
    for label, place in options.loudspeakers.items():
        if isinstance(place, str):
            loudspeakers[label] = raw.Loudspeaker(tracker=place)
        else:
            loudspeakers[label] = raw.Loudspeaker(position=raw_place_m(place, axes, form))
    head = describe_head(form, options.head or [ONE_BODY], options.head_front, options.head_up)
    if options.head_position_m is None:
        return raw.Rig(axes=axes, head=head, loudspeakers=loudspeakers, sources=sources)
    # The session's later takes find the head's place there.
    centre_m = raw_place_m(options.head_position_m, axes, form)
    return raw.Rig(axes=axes, head=head, loudspeakers=loudspeakers, sources=sources, room_centre=centre_m)
