"""A recording made with other gear, as a raw take."""

import re
import shutil
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv as arrow_csv
from pydantic import ValidationError
from scipy.spatial.transform import Rotation

from sixdof_data.dataset.shards import checksum
from sixdof_data.exchange.tracker_logs import ONE_BODY, PRESETS, LogFormat, built_from, read_log, recognise
from sixdof_data.parallel import Progress
from sixdof_data.takes.audio import open_audio, open_whole_sound
from sixdof_data.takes.session import RawSession, read_take
from sixdof_data.takes.tables import read_blocks
from sixdof_recorder.take_writer import wav_header
from sixdof_schemas import raw
from sixdof_schemas.arrays import Floats
from sixdof_schemas.atomic import atomic_folder, atomic_output, flush_to_disk, write_bytes
from sixdof_schemas.columns import column_names
from sixdof_schemas.errors import SixdofError
from sixdof_schemas.geometry import BUILT_FROM_RAW, change_axes, unit
from sixdof_schemas.paths import PathLike, plain_name
from sixdof_schemas.settings import explain
from sixdof_schemas.text import csv_bytes, folded, open_text, read_text

_BLOCK = 1 << 16
_TIME = r"\d+(?:[.,]\d*)?(?:[eE][-+]?\d+)?"
EventCells = tuple[float, float, str, str, str]  # as a row of playback.csv


class _EventRow(raw.PlaybackRow):
    loudspeaker: str = ""


@dataclass(frozen=True, slots=True)
class ImportedTake:
    folder: Path
    duration_s: float
    events: int
    valid_share: dict[str, float]  # of each tracker's readings


def import_take(
    audio: PathLike,
    take: PathLike,
    *,
    trackers: PathLike,
    events: PathLike,
    offset_s: float,
    subset: str,
    snr_db: float,
    t60_s: float,
    subject: str | None = None,
    head: Sequence[str] = (),
    head_front: Sequence[float] | None = None,
    head_up: Sequence[float] | None = None,
    loudspeakers: Mapping[str, str | Sequence[float]] | None = None,
    classes: Sequence[str] = (),
    progress: Progress | None = None,
    **log_format: Any,
) -> ImportedTake:
    """Make the take's folder, and session.toml above it if there is none.

    `log_format` has `LogFormat`'s fields.

    The audio begins `offset_s` after the log's first reading. A loudspeaker is a tracker's name, or metres.
    """
    folder, log = Path(take), Path(trackers)
    kind = log_format.get("kind") or recognise(log)
    if kind not in PRESETS:
        raise SixdofError(f"There is no log format {kind!r}; use one of {', '.join(PRESETS)}.")
    form, path = replace(PRESETS[kind], **log_format), folder.parent / raw.SESSION_FILE
    built_from_log, rows = built_from(form.axes), list(_read_events(Path(events)))
    for number, row in enumerate(rows, 1):
        if not row[3] or "\0" in row[3]:
            raise SixdofError(f"{events}, event {number}: its class is {row[3]!r}; write a name there.")
    if not (rows or classes or path.exists()):
        raise SixdofError(f"{events} has no events; export it again, or name the classes with --classes.")
    try:
        settings = raw.Take(subset=subset, snr_db=snr_db, t60_s=t60_s)
        rig = None
        if head or head_front or loudspeakers or not path.exists():
            rig = _describe_rig(
                form, built_from_log, head or [ONE_BODY], head_front, head_up, loudspeakers or {}
            )
        if path.exists():
            session = raw.Session.read(path)
            if (
                (
                    rig
                    and repr((rig.head, rig.loudspeakers))
                    != repr((session.rig.head, session.rig.loudspeakers))
                )
                or list(classes) not in ([], session.classes)
                or subject not in (None, session.subject)
            ):
                raise SixdofError(
                    f"{path} describes this session otherwise; leave out the options that do, or edit it."
                )
        else:
            names = list(classes) or sorted({folded(row[3]): row[3] for row in rows}.values())
            session = raw.Session(
                format=raw.RAW_FORMAT,
                subject=subject or folder.absolute().parent.name,
                classes=names,
                rig=rig,
            )
    except ValidationError as error:
        raise SixdofError(f"Cannot import {audio}: {explain(error)}.") from None
    if not np.isfinite(offset_s) or (session.rig.head.tracker and form.rotation == "none"):
        raise SixdofError("Give --offset in seconds; and a one-body head needs its --rotation.")
    only = next(iter(session.rig.loudspeakers)) if len(session.rig.loudspeakers) == 1 else ""
    with atomic_folder(folder) as partial:
        settings.write(partial / raw.TAKE_FILE)
        shares = _write_trackers(
            log, form, BUILT_FROM_RAW[session.rig.axes].T @ built_from_log, session.rig, offset_s, partial
        )
        kept = [
            (*row[:2], row[2] or only, row[3], _keep_clip(row[4], Path(events).parent, folder.parent))
            for row in rows
        ]
        write_bytes(partial / raw.PLAYBACK_FILE, csv_bytes([column_names(raw.PlaybackRow), *kept]))
        _write_audio(Path(audio), partial / raw.AUDIO_FILE, progress)
        try:
            whole = read_take(RawSession(folder.parent, session, raw.Calibration()), partial)
        except SixdofError as error:
            raise SixdofError(
                re.sub(
                    r"line (\d+)",
                    lambda line: f"event {int(line[1]) - 1}",
                    str(error).replace(str(partial / raw.PLAYBACK_FILE), str(events)),
                )
            ) from None
        if not path.exists():
            session.write(path)
    return ImportedTake(folder, whole.audio.duration_s, len(rows), shares)


def _describe_rig(
    form: LogFormat,
    built_from_log: Floats,
    head: Sequence[str],
    front: Sequence[float] | None,
    up: Sequence[float] | None,
    loudspeakers: Mapping[str, str | Sequence[float]],
) -> raw.Rig:
    axes: raw.AxesName = next(
        (name for name, matrix in BUILT_FROM_RAW.items() if np.array_equal(matrix, built_from_log)), "z-up"
    )
    if len(head) not in (1, 3) or not loudspeakers:
        raise SixdofError(
            "Name one tracker, or top, left and right, with --head; and each source with --loudspeaker."
        )
    worn: dict[str, Any] = dict(
        zip(["tracker"] if len(head) == 1 else ["top", "left", "right"], head, strict=True)
    )
    if front and up and len(head) == 1 and len(front) == len(up) == 3 and np.cross(front, up).any():
        x = unit(built_from_log @ front)
        y = unit(np.cross(built_from_log @ up, x))
        with warnings.catch_warnings(action="ignore"):  # at a pole, any of the equal answers will do
            worn["rotation_deg"] = (
                Rotation.from_matrix(np.column_stack([x, y, np.cross(x, y)]))
                .as_euler("ZYX", degrees=True)
                .round(6)
                .tolist()
            )
    elif front or up or (len(head) == 1 and form.kind in ("tum", "aria")):
        raise SixdofError(
            "A camera's axes are not a head's. For a one-body head, "
            "give the wearer's front and up in the body's own "
            "axes, such as --head-front 0,0,1 --head-up 0,-1,0."
        )
    places = {
        name: {"tracker": place}
        if isinstance(place, str)
        else {"position": (BUILT_FROM_RAW[axes].T @ built_from_log @ place).tolist()}
        for name, place in loudspeakers.items()
    }
    return raw.Rig(axes=axes, head=worn, loudspeakers=places)


def _write_trackers(
    log: Path, form: LogFormat, ours_from_log: Floats, rig: raw.Rig, offset_s: float, folder: Path
) -> dict[str, float]:
    names = [*rig.head.trackers, *rig.loudspeaker_trackers]
    counts, seen = {name: np.zeros(2) for name in names}, set()
    last, origin_s = dict.fromkeys(names, np.full(7, np.inf)), None
    with (folder / raw.TRACKERS_FILE).open("wb") as file:
        for rows in read_log(log, form):
            if not np.isfinite(rows.time_s).any():
                continue
            origin_s = np.nanmin(rows.time_s) if origin_s is None else origin_s
            seen |= (present := set(rows.tracker))
            for name, theirs in (
                (name, theirs) for name in names for theirs in present if folded(theirs) == folded(name)
            ):
                own = (rows.tracker == theirs) & np.isfinite(rows.time_s)
                pose, valid = change_axes(rows.pose[own], ours_from_log), rows.valid[own]
                if name in rig.head.trackers and own.any():  # real gear on a real head never repeats itself
                    values = np.nan_to_num(pose)
                    valid, last[name] = (
                        valid & np.diff(values, axis=0, prepend=[last[name]]).any(axis=1),
                        values[-1],
                    )
                columns = [
                    (rows.time_s[own] - origin_s - offset_s).round(6),
                    [name] * len(pose),
                    *pose.round(7).T,
                    valid.astype(int),
                ]
                table = pa.table(
                    [pa.array(column, from_pandas=True) for column in columns], column_names(raw.TrackerRow)
                )
                arrow_csv.write_csv(table, file, arrow_csv.WriteOptions(include_header=not file.tell()))
                counts[name] += valid.sum(), len(valid)
    flush_to_disk(folder / raw.TRACKERS_FILE)
    if absent := [name for name in names if not counts[name][1]]:
        raise SixdofError(
            f"{log} has no tracker {absent[0]!r}; name one of {', '.join(sorted(seen)[:20]) or 'none'} "
            "with --head or --loudspeaker."
        )
    return {name: float(valid / total) for name, (valid, total) in counts.items()}


def _read_events(path: Path) -> Iterator[EventCells]:
    """A table with playback.csv's columns, or Audacity's labels, each `class` or `class@loudspeaker`."""
    with open_text(path) as file:
        audacity = re.match(r'\s*"?\d[^\t\n]*\t"?\d[^\t\n]*\t', file.read(4096))
    if not audacity:
        for block in read_blocks(path, _EventRow):
            texts = (
                block.words(name) if name in block else ([""], block.line * 0)
                for name in ("loudspeaker", "class", "clip")
            )
            yield from zip(
                block.numbers("onset_s").tolist(),
                block.numbers("offset_s").tolist(),
                *([words[at] for at in index] for words, index in texts),
                strict=True,
            )
        return
    for number, line in enumerate(read_text(path).splitlines(), 1):
        line = re.sub(r'(?<![^\t])"([^\t"]*)"(?![^\t])', r"\1", line)  # as a spreadsheet may quote cells
        if line.strip() and not line.startswith("\\"):  # a label's frequency range follows it on such a line
            if not (match := re.fullmatch(rf"\s*({_TIME})\t({_TIME})\t([^@]+)@?(.*)", line)):
                raise SixdofError(
                    f"{path}, line {number}: write the start, the end and the class, with tabs between them."
                )
            yield (
                float(match[1].replace(",", ".")),
                float(match[2].replace(",", ".")),
                match[4].strip(),
                match[3].strip(),
                "",
            )


def _keep_clip(clip: str, beside: Path, session: Path) -> str:
    """Copy a clip into the session, under a name that its contents decide."""
    if not clip:
        return ""
    source = beside / clip.replace("\\", "/")
    name = f"clips/{plain_name(source.stem)}-{checksum(source)[:12]}{source.suffix}"
    if not (session / name).exists():
        with atomic_output(session / name) as partial:
            shutil.copyfile(source, partial)
    return name


def _write_audio(source: Path, path: Path, progress: Progress | None) -> None:
    """A WAV is copied as it is. Other files, or a folder's in natural order, are interleaved without loss."""
    with suppress(SixdofError):
        if source.is_file() and open_audio(source):
            return flush_to_disk(shutil.copyfile(source, path))
    paths = (
        [
            one
            for one in source.iterdir()
            if one.suffix.lower() in (".wav", ".flac", ".aif", ".aiff", ".w64") and one.name[0] != "."
        ]
        if source.is_dir()
        else [source]
    )
    paths.sort(key=lambda one: re.sub(r"\d+", lambda digits: digits[0].zfill(20), folded(one.name)))
    try:
        with ExitStack() as stack, path.open("wb") as out:
            files = [stack.enter_context(open_whole_sound(one)) for one in paths]
            if len({(file.samplerate, file.frames) for file in files}) != 1:
                raise SixdofError(
                    f"{source} needs audio files of one rate and one length; export them together."
                )
            subtypes = {file.subtype for file in files}
            dtype = (
                "int16"
                if subtypes == {"PCM_16"}
                else "int32"
                if all("PCM" in one for one in subtypes)
                else "float32"
            )
            channels, samples, width = (
                sum(file.channels for file in files),
                files[0].frames,
                np.dtype(dtype).itemsize,
            )
            out.write(
                wav_header(
                    files[0].samplerate,
                    channels,
                    8 * width,
                    samples * channels * width,
                    floats=dtype == "float32",
                )
            )
            for start in range(0, samples, _BLOCK):
                out.write(np.hstack([file.read(_BLOCK, dtype, always_2d=True) for file in files]).data)
                if progress:
                    progress(min(start + _BLOCK, samples), samples)
    except ValueError as error:
        raise SixdofError(f"{source} is not readable audio ({error}); save it as WAV.") from None
    return flush_to_disk(path)
