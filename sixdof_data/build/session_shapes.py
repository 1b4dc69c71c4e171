"""Keeping builds incremental although takes share their session's headband (`tracking.session_shape`).

A take is built again only if the session's shape would now change its result. Finding that shape means
reading a log, so that is done only when the files that led to it have changed.

The one difference from a fresh build: if the reference take's raw files are deleted, the shape that it gave
still stands, until `--prune`. Otherwise a corrected take would lose its correction.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from sixdof_data.build.records import TakeRecord, digest_log, signature
from sixdof_data.build.shape_use import Reference, ShapeUse, StoredHeadband
from sixdof_data.labels.session_headband import (
    RememberingSession,
    find_session_shape,
    search_order,
    shape_files,
)
from sixdof_data.takes.folders import RawSession, find_file
from sixdof_data.tracking.head import HeadTrack
from sixdof_data.tracking.session_shape import SessionShape, reconcile
from sixdof_schemas.raw import TRACKERS_FILE


@dataclass(frozen=True, eq=False)
class SessionShapes:
    """One session, during one build."""

    raw_session: RawSession
    deleted: Reference | None  # a reference that stands although its raw files are gone
    _signatures: dict[str, str] = field(default_factory=dict)  # by the last take that was looked at

    @property
    def session(self) -> RawSession:
        """The session to label takes with."""
        session = self.raw_session
        if self.deleted is None:
            return session
        shape = SessionShape(self.deleted.take, self.deleted.headband.restore())
        return RememberingSession(session.folder, session.settings, session.calibration, shape)

    def use_by(self, take: str, head: HeadTrack) -> ShapeUse | None:
        """For the record of a take that has just been labelled. A one-body head has no shape."""
        if len(self.raw_session.rig.head_trackers) == 1:
            return None
        return self._find(take, StoredHeadband.of(head.own_headband) if head.own_headband else None)

    def renew(self, take: str, use: ShapeUse) -> ShapeUse | None:
        """`use` brought up to date, or None if building the take again would give another result."""
        if use.searched == self._signature(take, use.reference):
            return use
        now = self._find(take, use.own)
        if not use.borrowed and not now.borrowed:
            return now
        if use.reference is None or now.reference is None:
            return None
        same_shape = use.reference.headband == now.reference.headband
        return now if same_shape and use.reference.take == now.reference.take else None

    def _find(self, take: str, own: StoredHeadband | None) -> ShapeUse:
        shape = find_session_shape(self.session, self.raw_session.folder / take, has_own=own is not None)
        borrowed = own is None
        if own and shape:
            own_headband = own.restore()
            borrowed = reconcile(own_headband, shape) is not own_headband
        reference = self._reference(shape) if shape else None
        searched = self._signature(take, reference)
        return ShapeUse(own=own, reference=reference, borrowed=borrowed, searched=searched)

    def _reference(self, shape: SessionShape) -> Reference:
        if self.deleted and self.deleted.take == shape.take:
            return self.deleted
        return Reference(
            take=shape.take,
            log_digest=digest_log(find_file(self.raw_session.folder / shape.take, TRACKERS_FILE)),
            rig=_describe_rig(self.raw_session),
            headband=StoredHeadband.of(shape.headband),
        )

    def _signature(self, take: str, reference: Reference | None) -> str:
        """Of the takes up to the one at which the search for a reference stopped; no later one matters."""
        last = reference.take if reference else take
        if last not in self._signatures:
            names = search_order(self.session)
            searched = names[: names.index(last) + 1] if last in names else names
            files = [path for name in searched for path in shape_files(self.raw_session.folder / name)]
            self._signatures[last] = signature(files, *searched)
        return self._signatures[last]


def missing_references(records: Iterable[TakeRecord]) -> dict[str, Reference]:
    """The references that are no longer where they were, by the log digest of a take that was given one."""
    is_present = cache(shape_files)  # a session's takes all ask about one folder
    missing = {}
    for record in records:
        reference = record.shape.reference if record.shape else None
        if reference and not is_present(Path(record.audio_path).parents[1] / reference.take):
            missing[record.log_digest] = reference
    return missing


def find_deleted_reference(
    session: RawSession, take_folders: Sequence[Path], missing: dict[str, Reference]
) -> Reference | None:
    """The reference of this session's built takes, if it was deleted and not just moved or renamed.

    Takes are known by their logs, so a new session under an old name inherits nothing.
    """
    if not missing:
        return None
    logs = [digest_log(files[0]) for folder in take_folders if (files := shape_files(folder))]
    for reference in (missing[log] for log in logs if log in missing):
        still_here = reference.log_digest in logs or shape_files(session.folder / reference.take)
        if not still_here and reference.rig == _describe_rig(session):
            return reference
    return None


def _describe_rig(session: RawSession) -> str:
    return " ".join([session.settings.rig.axes, *session.rig.head_trackers])
