"""`split`: train, valid and test, and the lists that select from them."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import xxhash

from sixdof_data.dataset.assignment import TakeFacts, assign, require_groups
from sixdof_data.dataset.index import (
    Filters,
    clean_filters,
    read_index,
    require_known_values,
    require_recordings,
    select,
    take_keys,
)
from sixdof_data.dataset.reading import open_shard, places_of, read_into
from sixdof_data.dataset.schemes import DEFAULT_SCHEME, read_schemes, splits_of, write_scheme
from sixdof_data.dataset.selection import copy_selection
from sixdof_data.dataset.shared_clips import shared_clips
from sixdof_data.parallel import Progress
from sixdof_schemas.atomic import write_text
from sixdof_schemas.built import SPLITS_FOLDER
from sixdof_schemas.errors import SixdofError, resumable
from sixdof_schemas.lock import writing
from sixdof_schemas.paths import PathLike
from sixdof_schemas.splits import Scheme
from sixdof_schemas.text import folded

if TYPE_CHECKING:
    import pandas as pd

_PREFIXES = {"subset": "", "snr_db": "snr", "t60_s": "t60_"}


@dataclass(frozen=True, slots=True, eq=False)
class SplitReport:
    scheme: str  # for `load(scheme=...)`
    path: Path  # the list that was written
    recordings: "pd.DataFrame"  # the selected rows of the index, with a `split` column
    shared_clips: dict[tuple[str, str], list[str]]  # by pair of splits: clips that sound in both
    clips_known: bool  # False if some labelled recording names no clip


def split(
    dataset: PathLike = "out",
    *,
    by: Literal["take", "subject", "session"] = "take",
    hold_out: str | Sequence[str] = (),
    to: PathLike | None = None,
    progress: Progress | None = None,
    **filters: Any,
) -> SplitReport:
    """Assign every take of the dataset that has no split yet, then list those that the filters select.

    `hold_out` names the test subjects or sessions. `to` receives a self-contained copy of the selection.
    """
    folder, chosen = Path(dataset), clean_filters(filters)
    held = sorted({hold_out} if isinstance(hold_out, str) else set(hold_out))
    if by not in ("take", "subject", "session") or (held and by == "take"):
        raise SixdofError("Split by take, subject or session; only a subject or a session can be held out.")
    name = _file_name("-".join([by, *held]), [by, *held])
    read_index(folder)  # before the lock creates anything in a folder that is no dataset
    read_only = to is not None and not os.access(folder, os.W_OK)  # then only the copy gets the splits
    with resumable(f"Splitting {folder}"), nullcontext() if read_only else writing(folder):
        index, _ = read_index(folder)
        require_known_values(folder, index, chosen)
        require_recordings(folder, select(index, chosen))
        scheme = (schemes := read_schemes(folder)).get(name) or Scheme(by=by, hold_out=held)
        if by != "take":
            require_groups(scheme, set(index[by]))
        listed = _list_name(chosen, name)
        scheme = scheme.model_copy(update={"lists": scheme.lists | {listed: chosen}})
        schemes[name] = scheme = _extend(folder, scheme, index)
        if not read_only:
            _write(folder, name, scheme, index)
        selected = select(index, chosen).assign(split=splits_of(index, scheme))
        if to is not None:
            with copy_selection(folder, selected, Path(to), progress) as copy:
                copy_schemes(schemes, copy, selected, {name: {listed: chosen}})
        shared, known = shared_clips(folder, selected)
    return SplitReport(
        name,
        (Path(to) if to and read_only else folder) / SPLITS_FOLDER / f"{listed}.csv",
        selected,
        shared,
        known,
    )


def copy_schemes(
    schemes: dict[str, Scheme], copy: Path, selected: "pd.DataFrame", lists: dict[str, dict[str, Filters]]
) -> None:
    """The selection's assignments, and no trace of what it leaves out.

    `lists` adds to each scheme's full list.
    """
    takes = set(take_keys(selected))
    for name, scheme in schemes.items():
        groups = set(selected[scheme.by].map(folded))
        if name in lists or groups.issuperset(map(folded, scheme.hold_out)):
            kept = {
                "takes": {key: split for key, split in scheme.takes.items() if key in takes},
                "groups": {group: split for group, split in scheme.groups.items() if group in groups},
                "lists": {_list_name({}, name): {}, **lists.get(name, {})},
            }
            _write(copy, name, scheme.model_copy(update=kept), selected)


def follow_index(folder: Path) -> None:
    """After a build: give new takes a split in each stored scheme, and bring its lists up to date."""
    if schemes := read_schemes(folder):
        index, _ = read_index(folder)
        for name, scheme in schemes.items():
            _write(folder, name, _extend(folder, scheme, index), index)


def _extend(folder: Path, scheme: Scheme, index: "pd.DataFrame") -> Scheme:
    takes = index.assign(key=take_keys(index)).groupby("key")
    facts = takes[["session", "subject", "subset", "snr_db", "t60_s"]].first().fillna(-999)
    facts["duration_s"] = takes["duration_s"].sum()
    facts["planned"] = takes["planned_split"].first().fillna("")
    copies = _copies(folder, takes.first(), facts["planned"] != "", scheme) if scheme.by == "take" else {}
    scheme = assign(scheme, [TakeFacts(*row) for row in facts.drop(list(copies)).itertuples()])
    followed = {copy: scheme.takes[original] for copy, original in copies.items()}
    return scheme.model_copy(update={"takes": dict(sorted((scheme.takes | followed).items()))})


def _copies(
    folder: Path, firsts: "pd.DataFrame", planned: "pd.Series[bool]", scheme: Scheme
) -> dict[str, str]:
    """Each take without a split whose sound is another's, and that other. Dealt apart, they would leak."""
    settled = planned | firsts.index.isin(list(scheme.takes))
    if settled.all():
        return {}
    originals: dict[int, str] = {}
    copies = {}
    in_turn = firsts.loc[settled.sort_values(ascending=False, kind="stable").index]
    for key, place in zip(in_turn.index, places_of(folder, in_turn), strict=True):
        size = place.samples * place.channels * np.dtype(place.audio_type).itemsize
        middle = np.zeros(min(size // 2, 1 << 16), np.uint8)
        with suppress(SixdofError), open_shard(folder, place) as file:  # a lost shard stops no other's split
            read_into(file, place.audio_offset + size // 2, middle)
        if np.count_nonzero(np.bincount(middle)) > 4:  # silence is alike in any two takes
            original = originals.setdefault(xxhash.xxh3_64_intdigest(middle.tobytes()), str(key))
            if original != key and not settled[str(key)]:
                copies[str(key)] = original
    return copies


def _write(folder: Path, name: str, scheme: Scheme, index: "pd.DataFrame") -> None:
    write_scheme(folder, name, scheme)
    for path, text in split_lists(folder, scheme, index):
        write_text(path, text)


def split_lists(folder: Path, scheme: Scheme, index: "pd.DataFrame") -> Iterator[tuple[Path, str]]:
    """Each of the scheme's CSV files, and what belongs in it."""
    rows = index.assign(split=splits_of(index, scheme))
    for listed, filters in scheme.lists.items():
        text = select(rows, clean_filters(filters))[["recording", "split"]].to_csv(
            index=False, lineterminator="\n"
        )
        yield folder / SPLITS_FOLDER / f"{Path(listed).name}.csv", text


def _file_name(text: str, identity: object) -> str:
    """`text` if it is a safe file name; otherwise its safe part, and a hash that keeps it distinct."""
    safe = re.sub(r"[^A-Za-z0-9_.+-]+", "-", text)[:100]
    return text if safe == text else f"{safe}-{xxhash.xxh3_64_hexdigest(repr(identity).encode())[:8]}"


def _list_name(filters: Filters, scheme: str) -> str:
    parts = [] if "subset" in filters else ["all"]
    for column in [*(c for c in _PREFIXES if c in filters), *sorted(filters.keys() - _PREFIXES.keys())]:
        values = (f"{value:g}" if isinstance(value, float) else value for value in filters[column])
        parts.append(_PREFIXES.get(column, f"{column}-") + "+".join(values))
    if scheme != DEFAULT_SCHEME:
        parts.append(f"by-{scheme}")
    return _file_name("_".join(parts), parts)
