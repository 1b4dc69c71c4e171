"""Giving each take an id, which begins the names of its recordings and is unique in any letter case."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, count

from sixdof_data.build.inputs import InputTake
from sixdof_data.build.records import TakeRecord
from sixdof_data.dataset.identity import take_stem


def choose_ids(
    takes: Sequence[InputTake], earlier: Mapping[InputTake, TakeRecord], held_ids: Iterable[str]
) -> dict[InputTake, str]:
    """A take that kept its name keeps its id, and one that was renamed frees its old id for others.

    `earlier` is the record that each take replaces, and `held_ids` are those of the published takes.
    """
    unrenamed = {}
    freed_ids = set()
    for take in takes:
        record = earlier.get(take)
        if record and record.key == take.key:
            unrenamed[take] = record.id
        elif record:
            freed_ids.add(record.id)
    taken = {take_id.lower() for take_id in held_ids if take_id not in freed_ids}
    return {take: unrenamed.get(take) or free_id(take, taken) for take in takes}


def free_id(take: InputTake, taken: set[str]) -> str:
    """Its name, with a number if another take has that. `taken` is in lower case, and gains the id."""
    stem = take_stem(take.session, take.take)
    numbered = (f"{stem}_{number}" for number in count(2))
    take_id = next(one for one in chain([stem], numbered) if one.lower() not in taken)
    taken.add(take_id.lower())
    return take_id


def display_name(record: TakeRecord) -> str:
    is_numbered = record.id != take_stem(record.session, record.take)
    return f"{record.key} ({record.id})" if is_numbered else record.key
