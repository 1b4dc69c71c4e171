"""A recording made with other gear, as a raw take. The parts of this job are in `gear`."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from sixdof_data.core.atomic import atomic_folder
from sixdof_data.core.errors import SixdofError
from sixdof_data.core.parallel import Progress
from sixdof_data.core.paths import PathLike
from sixdof_data.core.toml_files import explain, write_toml
from sixdof_data.core.wav import open_audio
from sixdof_data.exchange.gear import log_checks
from sixdof_data.exchange.gear.channels import ChannelSource, write_audio
from sixdof_data.exchange.gear.event_files import (
    EventList,
    EventOptions,
    read_event_list,
    require_times_to_fit,
)
from sixdof_data.exchange.gear.event_writing import write_take_events
from sixdof_data.exchange.gear.formats import LogReader, choose_format
from sixdof_data.exchange.gear.head_axes import facing, parse_axes
from sixdof_data.exchange.gear.log_format import TIME_UNITS_S, LogFormat
from sixdof_data.exchange.gear.log_scale import check_scale
from sixdof_data.exchange.gear.log_writing import WrittenTracker, write_trackers
from sixdof_data.exchange.gear.session_settings import (
    SessionOptions,
    describe_rig,
    existing_session,
    log_place_m,
    new_session,
    raw_place_m,
)
from sixdof_data.takes.folders import RawSession, read_take
from sixdof_schemas import raw


@dataclass(frozen=True, slots=True)
class ImportedTake:
    folder: Path
    duration_s: float
    events: int
    valid_share: dict[str, float]  # of each tracker's readings
    channel_sources: list[ChannelSource]
    timing: log_checks.LogTiming  # of the head
    facing: str  # a sentence on which way the head is taken to face
    fixed_head_m: list[float] | None  # in the log's axes, where the log has only rotations


@dataclass(frozen=True, slots=True)
class _Log:
    """A tracker log, and how to read it."""

    path: Path
    reader: LogReader
    form: LogFormat
    offset_s: float

    def write(
        self, folder: Path, rig: raw.Rig, fixed_head_m: Sequence[float] | None = None
    ) -> dict[str, WrittenTracker]:
        blocks = self.reader.read(self.path, self.form)
        axes = parse_axes(self.form.axes)
        return write_trackers(
            self.path, blocks, folder / raw.TRACKERS_FILE, rig, axes, self.offset_s, fixed_head_m
        )


def import_take(
    audio: PathLike,
    take: PathLike,
    *,
    trackers: PathLike,
    events: PathLike | None = None,
    offset_s: float,
    subset: str,
    snr_db: float | None = None,
    t60_s: float | None = None,
    subject: str | None = None,
    head: Sequence[str] = (),
    head_front: Sequence[float] | None = None,
    head_up: Sequence[float] | None = None,
    head_position_m: Sequence[float] | None = None,
    loudspeakers: Mapping[str, str | Sequence[float]] | None = None,
    sources: Mapping[str, str] | None = None,
    classes: Sequence[str] = (),
    class_name: str | None = None,
    tiers: Sequence[str] = (),
    ignore: Sequence[str] = (),
    event_columns: Mapping[str, str] | None = None,
    kind: str | None = None,
    partial_log: bool = False,
    progress: Progress | None = None,
    **log_format: Any,
) -> ImportedTake:
    """Make the take's folder, and session.toml above it if there is none.

    The audio begins `offset_s` after the log's first reading. A loudspeaker is a tracker's name, or metres
    in the log's axes. `kind` names the log's format, and `log_format` has any of `columns`, `units`,
    `time_unit`, `rate_hz`, `axes`, `rotation` and `angle_unit`, as `LogFormat` describes them.
    `sources` gives the tracker of each source that moves. `events` is read as `import_events` reads it, and
    may be left out for a take that is not annotated yet. `partial_log` accepts a log that misses much of
    the audio.
    """
    folder = Path(take)
    session_path = folder.parent / raw.SESSION_FILE
    log = _open_log(Path(trackers), kind, offset_s, log_format)
    options = SessionOptions(
        subject, classes, head, head_front, head_up, head_position_m, loudspeakers or {}, sources or {}
    )
    event_options = EventOptions(event_columns or {}, tiers, class_name=class_name, ignore=ignore)
    events_path = None if events is None else Path(events)
    try:
        session, found = _session_and_events(
            session_path, log.form, options, events_path, Path(audio), event_options
        )
        settings = raw.Take(subset=subset, snr_db=snr_db, t60_s=t60_s, exclude=found.exclude)
    except ValidationError as error:
        raise SixdofError(f"Cannot import {audio}: {explain(error)}.") from None
    rig = session.rig
    if rig.head.tracker and log.form.rotation == "none":
        raise SixdofError("A one-body head needs its orientation; give another --rotation than none.")

    with atomic_folder(folder) as partial:
        write_toml(settings, partial / raw.TAKE_FILE)
        written = log.write(partial, rig)
        fixed_head_m = _fixed_head_m(log, written, rig, settings, head_position_m)
        if fixed_head_m is not None:  # only the whole log can show that it has no position
            written = log.write(partial, rig, fixed_head_m)
        channel_sources = write_audio(Path(audio), partial / raw.AUDIO_FILE, progress)
        duration_s = open_audio(partial / raw.AUDIO_FILE).duration_s
        timing = _check_log(log, written, rig, duration_s, partial_log)
        check_scale(log.path, log.form, written, rig, head_is_fixed=fixed_head_m is not None)
        if events_path is not None:
            require_times_to_fit(events_path, found.events, duration_s)
            write_take_events(found.events, events_path, partial, folder.parent, rig)
        _read_back(RawSession(folder.parent, session, raw.Calibration()), partial, folder)
        if not session_path.exists():
            write_toml(session, session_path)

    if fixed_head_m is not None:
        fixed_head_m = log_place_m(fixed_head_m, rig.axes, log.form)
    return ImportedTake(
        folder=folder,
        duration_s=duration_s,
        events=len(found.events),
        valid_share={name: float(tracker.valid.mean()) for name, tracker in written.items()},
        channel_sources=channel_sources,
        timing=timing,
        facing=facing(rig.head, parse_axes(log.form.axes)),
        fixed_head_m=fixed_head_m,
    )


def _session_and_events(
    session_path: Path,
    form: LogFormat,
    options: SessionOptions,
    events_path: Path | None,
    audio: Path,
    event_options: EventOptions,
) -> tuple[raw.Session, EventList]:
    """The events are read by the session's names, and a new session may take its classes from them."""

    def read_events(rig: raw.Rig, classes: Sequence[str]) -> EventList:
        if events_path is None:
            return EventList([], [], Counter())
        return read_event_list(events_path, audio, rig.source_names, classes, event_options)

    if session_path.exists():
        session = existing_session(session_path, form, options)
        return session, read_events(session.rig, session.classes)
    rig = describe_rig(form, options)
    found = read_events(rig, options.classes)
    if not found.events and not options.classes:
        if events_path is None:
            raise SixdofError("A new session needs its classes; give --events, or name them with --classes.")
        raise SixdofError(
            f"{events_path} has no events; export it again, or name the classes with --classes."
        )
    return new_session(session_path, rig, options, [event.class_name for event in found.events]), found


def _open_log(path: Path, kind: str | None, offset_s: float, stated: Mapping[str, Any]) -> _Log:
    reader = choose_format(path, kind)
    form = replace(reader.DEFAULTS, **stated)
    form = replace(form, columns={**reader.DEFAULTS.columns, **form.columns})
    if not np.isfinite(offset_s):
        raise SixdofError("Give --offset as a number of seconds.")
    if form.time_unit not in (None, *TIME_UNITS_S):
        raise SixdofError(f"--time-unit is one of {', '.join(TIME_UNITS_S)}, not {form.time_unit!r}.")
    if form.rate_hz is not None and (not 0 < form.rate_hz < np.inf or stated.get("time_unit")):
        raise SixdofError("--rate is the log's frames a second; give a positive number, and no --time-unit.")
    parse_axes(form.axes)  # refuses axes that are missing or wrong, before anything is written
    return _Log(path, reader, form, offset_s)


def _fixed_head_m(
    log: _Log,
    written: Mapping[str, WrittenTracker],
    rig: raw.Rig,
    settings: raw.Take,
    stated_m: Sequence[float] | None,
) -> list[float] | None:
    """Where the head stays, in the session's axes, if the log has its rotations alone. Otherwise None."""
    head = written[rig.head.trackers[0]]
    if head.has_position or not head.has_turned or not rig.head.tracker:
        if stated_m is not None and head.has_position:
            raise SixdofError(f"{log.path} has the head's positions; leave out --head-position.")
        return None
    if settings.subset == "6DoF":
        raise SixdofError(
            f"{log.path} has the head's rotations but no position, and a 6DoF take needs a position. If the "
            "wearer stayed in one place, give --subset 3DoF, and that place with --head-position X,Y,Z."
        )
    if stated_m is not None:
        return raw_place_m(stated_m, rig.axes, log.form)
    if rig.source_trackers and not any(rig.room_centre):
        raise SixdofError(
            f"{log.path} has no position for the head, which is needed to place it among the tracked "
            "sources; give --head-position X,Y,Z."
        )
    return list(rig.room_centre)


def _check_log(
    log: _Log, written: Mapping[str, WrittenTracker], rig: raw.Rig, audio_s: float, partial_log: bool
) -> log_checks.LogTiming:
    """Test every tracker's order, and the head's rate and span, since a loudspeaker may be read seldom."""
    timings = [log_checks.measure_timing(log.path, name, written[name].time_s) for name in rig.head.trackers]
    timing = max(timings, key=lambda one: one.span_s)  # a headband's other trackers stand in for a lost one
    log_checks.check_rate(log.path, log.form, timing, audio_s, log.offset_s)
    if not any(written[name].valid.any() for name in rig.head.trackers):
        raise SixdofError(
            f"{log.path} has no usable reading of the head: each is marked invalid, all zeros, or lacks a "
            "number. Check the columns, and that --head names a tracker that was on."
        )
    for name, tracker in written.items():
        log_checks.check_order(log.path, name, tracker.time_s[tracker.valid], audio_s, log.offset_s)
    if not partial_log:
        log_checks.check_span(log.path, log.form, timing, audio_s, log.offset_s)
    return timing


def _read_back(session: RawSession, partial: Path, folder: Path) -> None:
    """Open the take as a build would. A fault is told under the name that the take was to have."""
    try:
        read_take(session, partial, allow_unannotated=True)
    except SixdofError as error:
        raise SixdofError(str(error).replace(str(partial), str(folder))) from None
