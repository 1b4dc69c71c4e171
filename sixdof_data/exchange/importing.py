"""Importing labelled audio files into a dataset, by the same steps as a build."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path

import numpy as np

from sixdof_data.build.inputs import InputTake
from sixdof_data.build.outcome import BuildError, BuildReport
from sixdof_data.build.pairing import Pairing
from sixdof_data.build.planner import Update, building
from sixdof_data.build.records import TakeRecord
from sixdof_data.build.take_outputs import TakeContent, write_take
from sixdof_data.core.errors import SixdofError
from sixdof_data.core.parallel import Progress
from sixdof_data.core.wav import AudioFile
from sixdof_data.labels.label_array import Labels, in_order
from sixdof_data.splitting.splits import split

_MAX_OVERHANG_S = 1.0  # our choice: labels that go on longer after the audio are at another frame rate


@dataclass(frozen=True, slots=True, eq=False)
class Imported:
    """One audio file and what belongs to it."""

    session: str
    take: str
    files: list[Path]
    read: Callable[[], TakeContent]


def import_items(
    source: Path,
    out: Path,
    items: Sequence[Imported],
    fps: int,
    settings: str,
    workers: int | None,
    progress: Progress | None,
    prune: bool,
) -> BuildReport:
    """A rerun imports only what changed. `settings` is whatever else decides the result."""
    settings = f"{version('sixdof')} {settings}"
    takes = [_offer(item, source, settings) for item in items]
    try:
        with building(out) as (store, report):
            update = Update(store, takes, fps, report, prune=prune, workers=workers)
            _require_same_source(update.pairing, source, out)
            update.run(progress)
    except BuildError as error:
        _keep_splits(out, error.report)
        raise
    _keep_splits(out, report)
    return report


def _offer(item: Imported, source: Path, settings: str) -> InputTake:
    """The item in the form in which the build's planner takes it."""
    return InputTake(
        session=item.session,
        take=item.take,
        audio=item.files[0].resolve(),
        log=item.files[-1],
        files=item.files,
        settings=settings,
        classes=None,
        build=partial(_import, item.read),
        root=source,
    )


def _import(read: Callable[[], TakeContent], blank: TakeRecord, work: Path) -> TakeRecord:
    return write_take(blank, read(), work)


def _require_same_source(pairing: Pairing, source: Path, out: Path) -> None:
    """Two datasets never share a folder, since their class indices mean different things."""
    if any(record.recordings for record in pairing.replaceable.values()) or pairing.altered:
        return
    for record in pairing.elsewhere + pairing.gone:
        if record.recordings and not Path(record.audio_path).is_relative_to(source.resolve()):
            raise SixdofError(
                f"{out} already holds {record.key}, which is not from {source}; import into a new folder."
            )


def _keep_splits(out: Path, report: BuildReport) -> None:
    if report.recordings:
        split(out)


def whole_frames(audio: AudioFile, fps: int) -> int:
    """How many label frames the audio fills."""
    frames = audio.samples * fps // audio.sample_rate
    if not frames:
        raise SixdofError(f"{audio.path} is shorter than one label frame; remove it.")
    return frames


def checked(labels: Labels, path: Path, frames: int, fps: int, classes: int) -> Labels:
    """Sorted, and with a track of its own for each sound of a class in a frame."""
    if len(labels) and labels["frame"].max() >= frames + _MAX_OVERHANG_S * fps:
        raise SixdofError(
            f"{path} has frame {labels['frame'].max()}, but its audio ends at frame {frames} at {fps} fps; "
            "give the labels' rate with --fps."
        )
    if len(labels) and labels["class"].max() >= classes:
        raise SixdofError(f"{path} has class {labels['class'].max()}, but --classes names only {classes}.")
    labels = in_order(labels)
    _renumber_shared_tracks(labels, classes)
    return labels


def _renumber_shared_tracks(labels: Labels, classes: int) -> None:
    """Where two sorted labels share a frame, a class and a track, number that group's tracks from 0."""
    group = labels["frame"].astype(np.int64) * classes + labels["class"]
    repeats_the_last = (np.diff(group) == 0) & (np.diff(labels["track"]) == 0)
    is_renumbered = np.isin(group, group[1:][repeats_the_last])
    number_in_group = np.arange(len(group)) - np.searchsorted(group, group)
    labels["track"][is_renumbered] = number_in_group[is_renumbered]


def class_names(given: Sequence[str], count: int) -> list[str]:
    """The given names, or else `count` numbered ones."""
    return list(given) or [f"class{index}" for index in range(count)]
