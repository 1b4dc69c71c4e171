"""Bringing a dataset up to date with some takes. `build-labels` and the imports both do it here.

One rule shapes it: a built take leaves only if an input holds all of its sound, or the user says `--prune`.
"""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from itertools import chain, count
from pathlib import Path
from typing import Any

from sixdof_data.build.inputs import BuildJob, InputTake, run_build_job
from sixdof_data.build.outcome import BuildError, BuildReport, add_totals
from sixdof_data.build.pairing import Pairing, pair_takes
from sixdof_data.build.records import TakeRecord
from sixdof_data.build.restating import restate_take
from sixdof_data.build.store import Store, require_ours_or_unused
from sixdof_data.core.errors import SixdofError, resumable
from sixdof_data.core.lock import writing
from sixdof_data.core.parallel import Progress, Workers, run_jobs, workers_for
from sixdof_data.dataset.identity import take_stem
from sixdof_schemas.built import CHECKSUM_DIGITS
from sixdof_schemas.names import folded

_PUBLISH_EVERY_S = 10.0
_MAX_PUBLISHING_SHARE = 0.05  # of a long build's time
_TAKE_OVERHEAD_BYTES = 30 << 20  # a take's fixed work lasts as long as copying this much

_RAW_FILES_GONE = "their raw files are gone (--prune removes them)"
_AUDIO_GONE = "their audio files are gone (--prune removes them)"
_NOT_REBUILT = "they could not be built again"

Layout = tuple[int, tuple[str, ...]]  # the label rate and the classes, which a dataset's takes must share


@contextmanager
def building(folder: Path) -> Iterator[tuple[Store, BuildReport]]:
    """Sole use of a dataset. Afterwards the report has its totals, and is raised if any take failed."""
    report = BuildReport()
    with resumable(f"The build of {folder}"):
        require_ours_or_unused(folder)
        with writing(folder):
            store = Store(folder)
            try:
                yield store, report
            finally:
                store.clear_work()
    report.built.sort()
    report.dropped.sort()
    report.kept = dict(sorted(report.kept.items()))
    report.failed = dict(sorted((store.unreadable | report.failed).items()))
    report.notes += store.notes
    add_totals(report, store.published.values())
    if report.failed:
        raise BuildError(report)


def classes_agree(classes: Iterable[str], others: Iterable[str]) -> bool:
    """Whether each class index means the same in both; one list may go on longer."""
    return all(folded(one) == folded(other) for one, other in zip(classes, others, strict=False))


class Update:
    """One pass over a dataset. Making it only looks; `run` builds and publishes."""

    def __init__(
        self,
        store: Store,
        takes: Sequence[InputTake],
        fps: int,
        report: BuildReport,
        *,
        prune: bool,
        workers: Workers | None,
    ) -> None:
        self._store = store
        self._fps = fps
        self._report = report
        self._prune = prune
        self._workers = workers
        self._takes = takes
        copies = (record.model_copy() for record in store.published.values())
        self.pairing: Pairing = pair_takes(store.folder, copies, takes, workers)
        self._earlier = dict(self.pairing.replaceable)  # the record that each take's new one replaces
        self._finished: dict[str, InputTake] = {}  # by id: waiting in the store to be published
        self._dropped: dict[str, TakeRecord] = {}  # by id: leaving with nothing in their place
        self._kept: dict[str, tuple[TakeRecord, str]] = {}  # by id: staying as they were built, and why
        self._restated: dict[InputTake, str] = {}  # kept too, but under new names; and why

    def run(self, progress: Progress | None) -> None:
        takes = self._settle_unbuildable()
        self._require_same_rate()
        if not self._store.published and not self._store.ready:
            self._store.publish(self._fps)  # from here on there is a readable dataset
        jobs = self._reuse_finished(self._name(self._select_changed(takes)))
        while True:
            self._build(jobs, progress)
            self._refuse_misfits()
            jobs = self._rename_blocked()
            if not jobs:
                break
        self._drop_exact_copies()
        if self._store.ready or self._dropped or not self._store.tables_intact():
            self._publish()
        for record, reason in self._kept.values():
            self._report.kept[_display_name(record)] = reason

    def _settle_unbuildable(self) -> list[InputTake]:
        """Decide about the built takes that no input can replace. Gives the inputs that are left to build."""
        pairing = self.pairing
        for record in chain(pairing.elsewhere, pairing.gone):
            self._store.note_place(record.id, record.audio_path)
        if sessions := sorted({record.session for record in pairing.elsewhere}):
            self._report.notes.append(f"Kept from earlier builds of other folders: {', '.join(sessions)}")
        for record in pairing.gone:
            if record.recordings:
                self._keep_unless_pruning(record, _RAW_FILES_GONE)
            elif self._prune or Path(record.audio_path).parents[2].is_dir():  # else its disk is unplugged
                self._dropped[record.id] = record
        settled = set()
        for take, record in pairing.without_audio.items():
            if take.audio.exists():
                self._earlier[take] = record  # building it will fail, and say why
            else:
                self._keep_unless_pruning(record, _AUDIO_GONE)
                self._follow_statement(take, record)
                settled.add(take)
        for take, record in pairing.altered.items():
            if self._prune:
                self._earlier[take] = record
            else:
                self._fail(take, record, _describe_altered(take, record))
                settled.add(take)
        self._follow_pseudonyms()
        return [take for take in self._takes if take not in settled] + list(self._restated)

    def _follow_statement(self, take: InputTake, record: TakeRecord) -> None:
        """A take whose audio is gone still takes its names and its condition from the files that remain."""
        statement = take.statement()
        if self._prune or not statement:
            return
        stated = vars(record.recordings[0])
        if statement.rejected:
            self._report.failed[take.key] = (
                f"{take.root / take.take} is rejected, but its audio is gone, so the dataset has its only "
                "sound and still serves it. Restore the audio, or give --prune to remove the take for good."
            )
        elif record.key != take.key or any(stated[name] != fact for name, fact in statement.facts.items()):
            self._restate(take, record, statement.facts)

    def _follow_pseudonyms(self) -> None:
        """A take whose folder is gone gets the new name of its session's subject, and of that session."""
        gone = [record for record in self.pairing.gone if record.id in self._kept]
        wanted = {_sitting(record) for record in gone}
        successors = {
            _sitting(record): take
            for take, record in self.pairing.replaceable.items()
            if record.recordings and _sitting(record) in wanted
        }
        for record in gone:
            sibling = successors.get(_sitting(record))
            statement = sibling.statement() if sibling else None
            if sibling and statement and statement.facts["subject"] != record.recordings[0].subject:
                audio = sibling.audio.parents[1] / record.take / sibling.audio.name
                take = replace(sibling, take=record.take, audio=audio, files=[])
                self._restate(take, record, {"subject": statement.facts["subject"]})

    def _restate(self, take: InputTake, record: TakeRecord, changes: dict[str, Any]) -> None:
        restated = replace(take, build=partial(restate_take, self._store.folder, record, changes))
        self._earlier[restated] = record
        self._restated[restated] = self._kept.pop(record.id)[1]

    def _keep_unless_pruning(self, record: TakeRecord, reason: str) -> None:
        if self._prune:
            self._dropped[record.id] = record
        else:
            self._kept[record.id] = record, reason

    def _fail(self, take: InputTake, earlier: TakeRecord | None, error: str) -> None:
        self._report.failed[take.key] = error
        if earlier and earlier.recordings:
            self._kept[earlier.id] = earlier, _NOT_REBUILT

    def _require_same_rate(self) -> None:
        kept = (record for record, _ in self._kept.values())
        restated = (self._earlier[take] for take in self._restated)
        for record in chain(self.pairing.elsewhere, kept, restated):
            if record.recordings and record.fps != self._fps:
                raise SixdofError(self._describe_other_rate(record))

    def _describe_other_rate(self, record: TakeRecord) -> str:
        return (
            f"{self._store.folder} holds {record.key} at {record.fps} fps, which this command cannot build "
            f"again, and a dataset has one rate; use --fps {record.fps}, build all its takes together, "
            "or name a new folder."
        )

    def _select_changed(self, takes: Sequence[InputTake]) -> list[InputTake]:
        changed = []
        for take in takes:
            earlier = self._earlier.get(take)
            if earlier and take not in self._restated and self._is_current(take, earlier):
                self._store.note_place(earlier.id, str(take.audio))
                if earlier.recordings:
                    self._report.unchanged.append(take.key)
            else:
                changed.append(take)
        return changed

    def _is_current(self, take: InputTake, earlier: TakeRecord) -> bool:
        return take.is_built_as(earlier, self._fps) and self._store.files_intact(earlier.id)

    def _name(self, takes: Sequence[InputTake]) -> list[BuildJob]:
        """Give each take an id. One that kept its name keeps its id."""
        renamed = [
            earlier.id for take in takes if (earlier := self._earlier.get(take)) and earlier.key != take.key
        ]
        taken = {take_id.lower() for take_id in self._store.published.keys() - {*renamed, *self._dropped}}
        jobs = []
        for take in takes:
            earlier = self._earlier.get(take)
            take_id = earlier.id if earlier and earlier.key == take.key else _free_id(take, taken)
            jobs.append(self._job(take, take_id))
        return jobs

    def _job(self, take: InputTake, take_id: str) -> BuildJob:
        blank = take.blank_record(take_id, self._fps)
        if earlier := self._earlier.get(take):
            blank.first_fingerprint = earlier.first_fingerprint
            if take in self.pairing.altered:
                blank.first_fingerprint = earlier.first_fingerprint or earlier.fingerprint
        return BuildJob(take, blank, self._store.work)

    def _reuse_finished(self, jobs: Sequence[BuildJob]) -> list[BuildJob]:
        """Take over what an interrupted build had finished. Gives the jobs that are still to do."""
        for job in jobs:
            waiting = self._store.ready.get(job.blank.id)
            if waiting and job.take.is_built_as(waiting, self._fps):
                self._finished[waiting.id] = job.take
        for take_id in self._store.ready.keys() - self._finished.keys():
            self._store.discard_ready(take_id)
        return [job for job in jobs if job.blank.id not in self._finished]

    def _build(self, jobs: Sequence[BuildJob], progress: Progress | None) -> None:
        """The largest first. A long build publishes as it goes, where no take's outcome affects another's."""
        sizes = {job: _TAKE_OVERHEAD_BYTES + _size_bytes(job.take) for job in jobs}
        total_bytes = sum(sizes.values())
        done_bytes = 0
        in_steps = bool(jobs) and self._are_independent(jobs)
        due_s = time.monotonic() + _PUBLISH_EVERY_S
        if progress:
            progress(done_bytes, total_bytes)
        largest_first = sorted(jobs, key=lambda job: -sizes[job])
        workers = self._workers or workers_for(total_bytes)
        with closing(run_jobs(run_build_job, largest_first, workers)) as results:
            for job, (record, work) in results:
                self._receive(job.take, record, work)
                done_bytes += sizes[job]
                if progress:
                    progress(done_bytes, total_bytes)
                if in_steps and done_bytes < total_bytes and (started_s := time.monotonic()) > due_s:
                    self._publish()
                    lasted_s = time.monotonic() - started_s
                    due_s = time.monotonic() + max(_PUBLISH_EVERY_S, lasted_s / _MAX_PUBLISHING_SHARE)

    def _are_independent(self, jobs: Sequence[BuildJob]) -> bool:
        """Whether no take needs another's id, and the rate and the classes stay as they are."""
        wanted = self._finished | {job.blank.id: job.take for job in jobs}
        published_ids = {take_id.lower() for take_id in self._store.published}
        for take_id, take in wanted.items():
            earlier = self._earlier.get(take)
            if take_id.lower() in published_ids and not (earlier and earlier.id == take_id):
                return False
        old_layouts = _by_layout(self._store.published.values())
        if old_layouts and any(take.classes is None for take in wanted.values()):
            return False
        new_layouts = {(self._fps, tuple(take.classes or ())) for take in wanted.values()}
        return all(_layouts_agree(old, new) for old in old_layouts for new in new_layouts)

    def _receive(self, take: InputTake, record: TakeRecord, work: Path) -> None:
        earlier = self._earlier.get(take)
        if record.error:
            self._report.failed[take.key] = record.error
        could_not_read = bool(record.error) and not record.untrusted
        if earlier and earlier.recordings and (could_not_read or take in self.pairing.without_audio):
            self._kept[earlier.id] = earlier, _NOT_REBUILT
        elif record.files or record != earlier:
            self._store.accept(record, work)
            self._finished[record.id] = take

    def _leaving_ids(self) -> set[str]:
        replaced = (self._earlier.get(take) for take in self._finished.values())
        return {record.id for record in replaced if record} | self._dropped.keys()

    def _staying(self) -> list[TakeRecord]:
        leaving_ids = self._leaving_ids()
        return [record for record in self._store.published.values() if record.id not in leaving_ids]

    def _withdraw(self, take_id: str) -> InputTake:
        self._store.discard_ready(take_id)
        return self._finished.pop(take_id)

    def _refuse_misfits(self) -> None:
        """A new rate or class list comes in only if no take stays with the old one."""
        while self._finished:
            layouts = _by_layout(self._staying())
            misfits = {
                record.id: other
                for record in self._store.ready.values()
                for layout, other in layouts.items()
                if record.recordings and not _layouts_agree(layout, (record.fps, tuple(record.classes)))
            }
            if not misfits:
                return
            for take_id, other in misfits.items():
                classes = self._store.ready[take_id].classes
                take = self._withdraw(take_id)
                if other.fps == self._fps:
                    error = _describe_other_classes(take, classes, other)
                else:
                    error = self._describe_other_rate(other)
                self._fail(take, self._earlier.get(take), error)

    def _rename_blocked(self) -> list[BuildJob]:
        """New jobs for the takes that counted on an id whose holder has to stay after all."""
        if not self._finished:
            return []
        staying_ids = {record.id.lower() for record in self._staying()}
        taken = {take_id.lower() for take_id in chain(self._store.published, self._finished)}
        blocked = [self._withdraw(one) for one in list(self._finished) if one.lower() in staying_ids]
        return [self._job(take, _free_id(take, taken)) for take in blocked]

    def _drop_exact_copies(self) -> None:
        """A copy whose raw files were deleted leaves, if the same sound and labels can still be rebuilt."""
        gone = [record for record in self.pairing.gone if record.id in self._kept]
        if not gone:
            return
        unchanged = [record for record in self._staying() if record.id not in self._kept]
        rebuildable = {_content(one) for one in chain(unchanged, self._store.ready.values()) if one.inputs}
        for record in gone:
            if record.fingerprint and record.recordings[0].checksums and _content(record) in rebuildable:
                self._dropped[record.id] = record
                del self._kept[record.id]

    def _publish(self) -> None:
        for record in self._store.ready.values():
            if reason := self._restated.get(self._finished[record.id]):
                self._kept[record.id] = record, reason
            elif record.recordings:
                self._report.built.append(record.key)
        self._report.dropped += [record.key for record in self._dropped.values() if record.recordings]
        self._store.publish(self._fps, self._leaving_ids())
        self._finished.clear()
        self._dropped.clear()


def _free_id(take: InputTake, taken: set[str]) -> str:
    """Its name, with a number if another take has that. `taken` is in lower case, and gains the id."""
    stem = take_stem(take.session, take.take)
    numbered = (f"{stem}_{number}" for number in count(2))
    take_id = next(one for one in chain([stem], numbered) if one.lower() not in taken)
    taken.add(take_id.lower())
    return take_id


def _display_name(record: TakeRecord) -> str:
    is_numbered = record.id != take_stem(record.session, record.take)
    return f"{record.key} ({record.id})" if is_numbered else record.key


def _sitting(record: TakeRecord) -> tuple[str, str]:
    return record.session, record.recordings[0].subject


def _size_bytes(take: InputTake) -> int:
    return sum(path.stat().st_size for path in take.files if path.is_file())


def _by_layout(records: Iterable[TakeRecord]) -> dict[Layout, TakeRecord]:
    """An example of each."""
    return {(record.fps, tuple(record.classes)): record for record in records if record.recordings}


def _layouts_agree(one: Layout, other: Layout) -> bool:
    return one[0] == other[0] and classes_agree(one[1], other[1])


def _content(record: TakeRecord) -> tuple[tuple[float, str], ...]:
    """Equal for takes with the same sound, poses and labels. The first checksum covers the name too."""
    return tuple((row.start_s, row.checksums[CHECKSUM_DIGITS:]) for row in record.recordings)


def _describe_altered(take: InputTake, record: TakeRecord) -> str:
    return (
        f"{take.audio} sounds like the take that was built as {record.key}, but is shorter, or has another "
        "gain, rate, depth or set of channels, so the built sound could not be had from it again. "
        "Restore the file, or give --prune to build it in that take's place."
    )


def _describe_other_classes(take: InputTake, classes: list[str], other: TakeRecord) -> str:
    return (
        f"{take.root}: classes are {classes}, but the dataset keeps {other.key} with "
        f"{other.classes}, and a class index must mean one thing. Start this list with the dataset's, "
        "or name a new folder."
    )
