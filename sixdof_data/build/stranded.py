"""Saving the takes that an interrupted build had finished, if their raw audio has been deleted since."""

from pathlib import Path

from sixdof_data.build.layouts import by_layout, layouts_agree
from sixdof_data.build.records import TakeRecord
from sixdof_data.build.store import Store
from sixdof_data.core.take_fingerprint import same_sound


def publish_stranded_takes(store: Store) -> None:
    """Make them part of the dataset, which then keeps them like any take whose raw files are gone.

    The other finished takes are discarded, since a publication takes all, and those can be built again.
    """
    stranded = {record.id: record for record in store.ready.values() if _is_stranded(store, record)}
    if not stranded:
        return
    for take_id in store.ready.keys() - stranded.keys():
        store.discard_ready(take_id)
    store.publish(next(iter(stranded.values())).fps)


def _is_stranded(store: Store, record: TakeRecord) -> bool:
    """Whether it has the only copy of its sound, and can join the dataset without replacing anything."""
    if not record.recordings or Path(record.audio_path).exists():
        return False
    built = [other for other in store.published.values() if other.recordings]
    if not all(layouts_agree(layout, (record.fps, tuple(record.classes))) for layout in by_layout(built)):
        return False
    return not any(_would_repeat(record, other) for other in built)


def _would_repeat(record: TakeRecord, other: TakeRecord) -> bool:
    """Whether the two have one id, or one sound."""
    if record.id.lower() == other.id.lower():
        return True
    return bool(
        record.fingerprint and other.fingerprint and same_sound(record.fingerprint, other.fingerprint)
    )
