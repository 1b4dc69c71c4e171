"""Deciding which of a dataset's takes are replaced, which stay as they were built, and which leave.

One rule shapes it: a built take leaves only if an input holds all of its sound, or the user says `--prune`.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from sixdof_data.build.inputs import InputTake
from sixdof_data.build.layouts import describe_other_rate
from sixdof_data.build.outcome import BuildReport
from sixdof_data.build.pairing import Pairing
from sixdof_data.build.records import TakeRecord
from sixdof_data.build.restating import restate_take
from sixdof_data.build.store import Store
from sixdof_data.core.errors import SixdofError
from sixdof_schemas.built import CHECKSUM_DIGITS

_RAW_FILES_GONE = "their raw files are gone (--prune removes them)"
_AUDIO_GONE = "their audio files are gone (--prune removes them)"
_NOT_REBUILT = "they could not be built again"


@dataclass(frozen=True, slots=True)
class KeptTake:
    record: TakeRecord
    reason: str  # why it was not built again


class Decisions:
    """What becomes of each built take. It deletes nothing; the planner carries it out."""

    def __init__(self, store: Store, pairing: Pairing, report: BuildReport, *, prune: bool) -> None:
        self._store = store
        self._report = report
        self._prune = prune
        self.pairing = pairing
        self.earlier = dict(pairing.replaceable)  # the record that each take's new one replaces
        self.dropped: dict[str, TakeRecord] = {}  # by id: leaving with nothing in their place
        self.kept: dict[str, KeptTake] = {}  # by id: staying as they were built
        self.restated: dict[InputTake, str] = {}  # kept too, but under new names; and why

    def settle_unbuildable(self, takes: Sequence[InputTake]) -> list[InputTake]:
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
                self.dropped[record.id] = record
        settled = set()
        for take, record in pairing.without_audio.items():
            if take.audio.exists():
                self.earlier[take] = record  # building it will fail, and say why
            else:
                self._keep_unless_pruning(record, _AUDIO_GONE)
                self._follow_statement(take, record)
                settled.add(take)
        for take, record in pairing.altered.items():
            if self._prune:
                self.earlier[take] = record
            else:
                self.fail(take, record, _describe_altered(take, record))
                settled.add(take)
        self._follow_pseudonyms()
        return [take for take in takes if take not in settled] + list(self.restated)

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
        gone = [record for record in self.pairing.gone if record.id in self.kept]
        wanted = {_session_and_subject(record) for record in gone}
        successors = {
            _session_and_subject(record): take
            for take, record in self.pairing.replaceable.items()
            if record.recordings and _session_and_subject(record) in wanted
        }
        for record in gone:
            sibling = successors.get(_session_and_subject(record))
            statement = sibling.statement() if sibling else None
            if sibling and statement and statement.facts["subject"] != record.recordings[0].subject:
                audio = sibling.audio.parents[1] / record.take / sibling.audio.name
                take = replace(sibling, take=record.take, audio=audio, files=[])
                self._restate(take, record, {"subject": statement.facts["subject"]})

    def _restate(self, take: InputTake, record: TakeRecord, changes: dict[str, Any]) -> None:
        restated = replace(take, build=partial(restate_take, self._store.folder, record, changes))
        self.earlier[restated] = record
        self.restated[restated] = self.kept.pop(record.id).reason

    def _keep_unless_pruning(self, record: TakeRecord, reason: str) -> None:
        if self._prune:
            self.dropped[record.id] = record
        else:
            self.kept[record.id] = KeptTake(record, reason)

    def fail(self, take: InputTake, earlier: TakeRecord | None, error: str) -> None:
        self._report.failed[take.key] = error
        if earlier and earlier.recordings:
            self.keep_unrebuilt(earlier)

    def keep_unrebuilt(self, record: TakeRecord) -> None:
        self.kept[record.id] = KeptTake(record, _NOT_REBUILT)

    def require_same_rate(self, fps: int) -> None:
        kept = (one.record for one in self.kept.values())
        restated = (self.earlier[take] for take in self.restated)
        for record in chain(self.pairing.elsewhere, kept, restated):
            if record.recordings and record.fps != fps:
                raise SixdofError(describe_other_rate(self._store.folder, record))

    def drop_exact_copies(self, staying: Iterable[TakeRecord]) -> None:
        """A copy whose raw files were deleted leaves, if the same sound and labels can still be rebuilt."""
        gone = [record for record in self.pairing.gone if record.id in self.kept]
        if not gone:
            return
        unchanged = [record for record in staying if record.id not in self.kept]
        rebuildable = {_content(one) for one in chain(unchanged, self._store.ready.values()) if one.inputs}
        for record in gone:
            if record.fingerprint and record.recordings[0].checksums and _content(record) in rebuildable:
                self.dropped[record.id] = record
                del self.kept[record.id]


def _session_and_subject(record: TakeRecord) -> tuple[str, str]:
    return record.session, record.recordings[0].subject


def _content(record: TakeRecord) -> tuple[tuple[float, str], ...]:
    """Equal for takes with the same sound, poses and labels. The first checksum covers the name too."""
    return tuple((row.start_s, row.checksums[CHECKSUM_DIGITS:]) for row in record.recordings)


def _describe_altered(take: InputTake, record: TakeRecord) -> str:
    return (
        f"{take.audio} sounds like the take that was built as {record.key}, but is shorter, or has another "
        "gain, rate, depth or set of channels, so the built sound could not be had from it again. "
        "Restore the file, or give --prune to build it in that take's place."
    )
