"""Bringing a dataset up to date with some takes. `build-labels` and the imports both do it here.

The steps: pair the inputs with the built takes (pairing.py), decide what stays (keeping.py), give ids
(naming.py), then run the jobs and publish their results, which is this file's own work.
"""

import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import chain
from pathlib import Path

from sixdof_data.build.inputs import BuildJob, InputTake, run_build_job
from sixdof_data.build.keeping import Decisions, KeptTake
from sixdof_data.build.layouts import by_layout, describe_other_classes, describe_other_rate, layouts_agree
from sixdof_data.build.naming import choose_ids, display_name, free_id
from sixdof_data.build.outcome import BuildError, BuildReport, add_totals
from sixdof_data.build.pairing import Pairing, pair_takes
from sixdof_data.build.records import TakeRecord
from sixdof_data.build.store import Store, require_ours_or_unused
from sixdof_data.build.stranded import publish_stranded_takes
from sixdof_data.core.errors import resumable
from sixdof_data.core.lock import writing
from sixdof_data.core.parallel import Progress, Workers, run_jobs, workers_for

# Our choices: an interrupted build soon has something to show, and rewriting the tables costs it little.
_PUBLISH_EVERY_S = 10.0
_MAX_PUBLISHING_SHARE = 0.05  # of a long build's time
_TAKE_OVERHEAD_BYTES = 30 << 20  # a take's fixed work lasts as long as copying this much


@contextmanager
def building(folder: Path) -> Iterator[tuple[Store, BuildReport]]:
    """Sole use of a dataset. Afterwards the report has its totals, and is raised if any take failed."""
    report = BuildReport()
    with resumable(f"The build of {folder}"):
        require_ours_or_unused(folder)
        with writing(folder):
            store = Store(folder)
            try:
                publish_stranded_takes(store)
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
        self._workers = workers
        self._takes = takes
        copies = (record.model_copy() for record in store.published.values())
        self.pairing: Pairing = pair_takes(store.folder, copies, takes, workers)
        self._decisions = Decisions(store, self.pairing, report, prune=prune)
        self._finished: dict[str, InputTake] = {}  # by id: waiting in the store to be published

    def run(self, progress: Progress | None) -> None:
        """Build what has changed, and publish it. The report says what became of each take."""
        takes = self._decisions.settle_unbuildable(self._takes)
        self._decisions.require_same_rate(self._fps)
        if not self._store.published and not self._store.ready:
            self._store.publish(self._fps)  # from here on there is a readable dataset
        changed = self._select_changed(takes)
        jobs = self._reuse_finished(self._jobs(changed))
        while True:
            self._build(jobs, progress)
            self._refuse_misfits()
            jobs = self._rename_blocked()
            if not jobs:
                break
        self._decisions.drop_exact_copies(self._staying())
        if self._store.ready or self._decisions.dropped or not self._store.tables_intact():
            self._publish()
        for kept in self._decisions.kept.values():
            self._report.kept[display_name(kept.record)] = kept.reason

    def _select_changed(self, takes: Sequence[InputTake]) -> list[InputTake]:
        changed = []
        for take in takes:
            earlier = self._decisions.earlier.get(take)
            if earlier and take not in self._decisions.restated and self._is_current(take, earlier):
                self._store.note_place(earlier.id, str(take.audio))
                if earlier.shape and take.renew_shape:
                    self._store.note_shape(earlier.id, take.renew_shape(earlier.shape))
                if earlier.recordings:
                    self._report.unchanged.append(take.key)
            else:
                changed.append(take)
        return changed

    def _is_current(self, take: InputTake, earlier: TakeRecord) -> bool:
        return take.is_built_as(earlier, self._fps) and self._store.files_intact(earlier.id)

    def _jobs(self, takes: Sequence[InputTake]) -> list[BuildJob]:
        held_ids = self._store.published.keys() - self._decisions.dropped.keys()
        ids = choose_ids(takes, self._decisions.earlier, held_ids)
        return [self._job(take, ids[take]) for take in takes]

    def _job(self, take: InputTake, take_id: str) -> BuildJob:
        blank = take.blank_record(take_id, self._fps)
        if earlier := self._decisions.earlier.get(take):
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
                if in_steps and done_bytes < total_bytes and time.monotonic() > due_s:
                    started_s = time.monotonic()
                    self._publish()
                    lasted_s = time.monotonic() - started_s
                    due_s = time.monotonic() + max(_PUBLISH_EVERY_S, lasted_s / _MAX_PUBLISHING_SHARE)

    def _are_independent(self, jobs: Sequence[BuildJob]) -> bool:
        """Whether no take needs another's id, and the rate and the classes stay as they are."""
        wanted = self._finished | {job.blank.id: job.take for job in jobs}
        published_ids = {take_id.lower() for take_id in self._store.published}
        for take_id, take in wanted.items():
            earlier = self._decisions.earlier.get(take)
            if take_id.lower() in published_ids and not (earlier and earlier.id == take_id):
                return False
        old_layouts = by_layout(self._store.published.values())
        if old_layouts and any(take.classes is None for take in wanted.values()):
            return False
        new_layouts = {(self._fps, tuple(take.classes or ())) for take in wanted.values()}
        return all(layouts_agree(old, new) for old in old_layouts for new in new_layouts)

    def _receive(self, take: InputTake, record: TakeRecord, work: Path) -> None:
        """Queue a job's result for publication, unless that would replace built sound with a failure."""
        earlier = self._decisions.earlier.get(take)
        if record.error:
            self._report.failed[take.key] = record.error
        could_not_read = bool(record.error) and not record.untrusted
        if earlier and earlier.recordings and (could_not_read or take in self.pairing.without_audio):
            self._decisions.keep_unrebuilt(earlier)
        elif record.files or record != earlier:
            self._store.accept(record, work)
            self._finished[record.id] = take

    def _leaving_ids(self) -> set[str]:
        replaced = (self._decisions.earlier.get(take) for take in self._finished.values())
        return {record.id for record in replaced if record} | self._decisions.dropped.keys()

    def _staying(self) -> list[TakeRecord]:
        leaving_ids = self._leaving_ids()
        return [record for record in self._store.published.values() if record.id not in leaving_ids]

    def _withdraw(self, take_id: str) -> InputTake:
        self._store.discard_ready(take_id)
        return self._finished.pop(take_id)

    def _refuse_misfits(self) -> None:
        """A new rate or class list comes in only if no take stays with the old one."""
        while self._finished:
            layouts = by_layout(self._staying())
            misfits = {
                record.id: other
                for record in self._store.ready.values()
                for layout, other in layouts.items()
                if record.recordings and not layouts_agree(layout, (record.fps, tuple(record.classes)))
            }
            if not misfits:
                return
            for take_id, other in misfits.items():
                classes = self._store.ready[take_id].classes
                take = self._withdraw(take_id)
                if other.fps == self._fps:
                    error = describe_other_classes(take, classes, other)
                else:
                    error = describe_other_rate(self._store.folder, other)
                self._decisions.fail(take, self._decisions.earlier.get(take), error)

    def _rename_blocked(self) -> list[BuildJob]:
        """New jobs for the takes that counted on an id whose holder has to stay after all."""
        if not self._finished:
            return []
        staying_ids = {record.id.lower() for record in self._staying()}
        taken = {take_id.lower() for take_id in chain(self._store.published, self._finished)}
        blocked = [self._withdraw(one) for one in list(self._finished) if one.lower() in staying_ids]
        return [self._job(take, free_id(take, taken)) for take in blocked]

    def _publish(self) -> None:
        for record in self._store.ready.values():
            if reason := self._decisions.restated.get(self._finished[record.id]):
                self._decisions.kept[record.id] = KeptTake(record, reason)
            elif record.recordings:
                self._report.built.append(record.key)
        self._report.dropped += [
            record.key for record in self._decisions.dropped.values() if record.recordings
        ]
        self._store.publish(self._fps, self._leaving_ids())
        self._finished.clear()
        self._decisions.dropped.clear()


def _size_bytes(take: InputTake) -> int:
    return sum(path.stat().st_size for path in take.files if path.is_file())
