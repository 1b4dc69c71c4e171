"""Importing labelled audio files into a dataset, by the same steps as a build."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import numpy as np

from sixdof_data.dataset.build import BuildError, BuildReport, building, finish
from sixdof_data.dataset.records import TakeRecord, signature
from sixdof_data.dataset.splits import split
from sixdof_data.dataset.take_outputs import Content, attempt, write_take
from sixdof_data.labels.table import Labels, in_order
from sixdof_data.parallel import Progress, run_jobs, workers_for
from sixdof_data.takes.audio import AudioFile
from sixdof_schemas.built import ExcludedRow
from sixdof_schemas.errors import SixdofError

_OVERHANG_S = 1.0


@dataclass(frozen=True, slots=True, eq=False)
class Imported:
    """One audio file and what belongs to it."""

    session: str
    take: str
    files: list[Path]
    read: Callable[[], Content]


def import_items(
    source: Path,
    out: Path,
    items: Sequence[Imported],
    fps: int,
    settings: str,
    workers: int | None,
    progress: Progress | None,
) -> BuildReport:
    """A rerun imports only what changed. `settings` is whatever else decides the result."""
    origin = str(source.resolve())
    try:
        with building(out) as (store, report):
            if other := next((one.source for one in store.published.values() if one.source != origin), None):
                raise SixdofError(f"{out} already holds {other}; import into a new folder.")
            jobs, stems = [], set()
            for item in items:
                inputs = signature(item.files, version("sixdof"), settings, str(fps))
                blank = TakeRecord(
                    session=item.session, take=item.take, source=origin, fps=fps, inputs=inputs
                )
                stems.add(blank.stem)
                done = store.ready.get(blank.stem) or store.published.get(blank.stem)
                if (
                    done
                    and done.inputs == inputs
                    and not done.error
                    and (blank.stem in store.ready or store.files_intact(done))
                ):
                    report.unchanged.append(blank.key)
                else:
                    jobs.append((item, blank, store.work))
            for stem in store.ready.keys() - stems:
                store.discard_ready(stem)
            size = sum(item.files[0].stat().st_size for item, _, _ in jobs)
            with closing(run_jobs(_import, jobs, workers or workers_for(size), progress)) as results:
                for _, outcome in results:
                    finish(store, report, *outcome)
            store.publish(fps, store.published.keys() - stems)
    except BuildError as error:
        _keep_splits(out, error.report)
        raise
    _keep_splits(out, report)
    return report


def _keep_splits(out: Path, report: BuildReport) -> None:
    if report.recordings:
        split(out)


def _import(job: tuple[Imported, TakeRecord, Path]) -> tuple[TakeRecord, Path]:
    item, blank, scratch = job

    def failure(error: str) -> TakeRecord:
        reason = f"not built: {error.replace(blank.source, '.').replace(str(item.files[0].parents[1]), '.')}"
        row = ExcludedRow(session=blank.session, take=blank.take, start_s=0, end_s=0, reason=reason)
        return blank.model_copy(update={"excluded": [row], "error": error})

    return attempt(lambda work: write_take(blank, item.read(), work), failure, scratch)


def whole_frames(audio: AudioFile, fps: int) -> int:
    if not (frames := audio.samples * fps // audio.sample_rate):
        raise SixdofError(f"{audio.path} is shorter than one label frame; remove it.")
    return frames


def checked(labels: Labels, path: Path, frames: int, fps: int, classes: int) -> Labels:
    """Sorted, and with a track of its own for each sound of a class in a frame."""
    if len(labels) and labels["frame"].max() >= frames + _OVERHANG_S * fps:
        raise SixdofError(
            f"{path} has frame {labels['frame'].max()}, but its audio ends at frame {frames} at {fps} fps; "
            "give the labels' rate with --fps."
        )
    if len(labels) and labels["class"].max() >= classes:
        raise SixdofError(f"{path} has class {labels['class'].max()}, but --classes names only {classes}.")
    labels = in_order(labels)
    group = labels["frame"].astype(np.int64) * classes + labels["class"]
    place = np.arange(len(group)) - np.searchsorted(group, group)
    shared = np.isin(group, group[1:][(np.diff(group) == 0) & (np.diff(labels["track"]) == 0)])
    labels["track"][shared] = place[shared]
    return labels


def class_names(given: Sequence[str], count: int) -> list[str]:
    return list(given) or [f"class{index}" for index in range(count)]
