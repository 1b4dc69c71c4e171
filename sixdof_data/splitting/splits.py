"""`split`: train, valid and test, and the lists that select from them."""

import logging
import os
import re
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import xxhash

from sixdof_data.core.errors import SixdofError, resumable
from sixdof_data.core.lock import writing
from sixdof_data.core.parallel import Progress
from sixdof_data.core.paths import PathLike
from sixdof_data.dataset.identity import take_fingerprints, take_ids
from sixdof_data.dataset.index import (
    Filters,
    clean_filters,
    read_index,
    require_known_values,
    require_recordings,
    select,
)
from sixdof_data.dataset.schemes import DEFAULT_SCHEME, read_schemes, splits_of, write_scheme
from sixdof_data.dataset.shared_clips import shared_clips
from sixdof_data.splitting.assignment import TakeFacts, assign, held_out_now, require_groups
from sixdof_data.splitting.selection import copy_selection
from sixdof_data.splitting.split_conflicts import describe_conflicts, without_moves
from sixdof_data.splitting.split_lists import list_path, write_lists
from sixdof_schemas.names import folded
from sixdof_schemas.splits import Scheme

if TYPE_CHECKING:
    import pandas as pd

_log = logging.getLogger(__name__)
_PREFIXES = {"subset": "", "snr_db": "snr", "t60_s": "t60_"}


@dataclass(frozen=True, slots=True, eq=False)
class SplitReport:
    scheme: str  # for `load(scheme=...)`
    path: Path  # the list that was written
    recordings: "pd.DataFrame"  # the selected rows of the index, with a `split` column
    shared_clips: dict[tuple[str, str], list[str]]  # by pair of splits: clips that sound in both
    clips_known: bool  # False if some labelled recording names no clip
    warnings: list[str]  # takes that moved, conflicts, and edited lists that were set aside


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
    folder = Path(dataset)
    chosen = clean_filters(filters)
    held = sorted({hold_out} if isinstance(hold_out, str) else set(hold_out))
    if by not in ("take", "subject", "session") or (held and by == "take"):
        raise SixdofError("Split by take, subject or session; only a subject or a session can be held out.")
    name = _scheme_name(by, held)
    listed = _list_name(chosen, name)
    read_index(folder)  # before the lock creates anything in a folder that is no dataset
    read_only = to is not None and not os.access(folder, os.W_OK)  # then only the copy gets the splits
    with resumable(f"Splitting {folder}"), nullcontext() if read_only else writing(folder):
        index, _ = read_index(folder)
        require_known_values(folder, index, chosen)
        require_recordings(folder, select(index, chosen))
        schemes = read_schemes(folder)
        scheme = schemes.get(name) or _new_scheme(Scheme(by=by, hold_out=held), schemes, index)
        scheme = scheme.model_copy(update={"lists": scheme.lists | {listed: chosen}})
        scheme = assign(scheme, _take_facts(folder, index))
        warnings = describe_conflicts(name, scheme)
        schemes[name] = scheme = without_moves(scheme)
        if not read_only:
            warnings += _write(folder, name, scheme, index)
        selected = select(index, chosen)
        selected = selected.assign(split=splits_of(selected, scheme))
        if to is not None:
            with copy_selection(folder, selected, Path(to), progress) as copy:
                copy_schemes(schemes, copy, selected, {name: {listed: chosen}})
        shared, known = shared_clips(folder, selected)
    path = list_path(Path(to) if to and read_only else folder, listed)
    return SplitReport(name, path, selected, shared, known, warnings)


def _new_scheme(blank: Scheme, stored: dict[str, Scheme], index: "pd.DataFrame") -> Scheme:
    """`blank`, with the assignments of any scheme that held out the same groups under earlier names."""
    if blank.by != "take":
        require_groups(blank, set(index[blank.by]))
    held = set(map(folded, blank.hold_out))
    for scheme in stored.values():
        if held and scheme.by == blank.by and held_out_now(scheme) == held:
            return scheme.model_copy(update={"hold_out": blank.hold_out, "lists": {}, "list_checksums": {}})
    return blank


def copy_schemes(
    schemes: dict[str, Scheme], copy: Path, selected: "pd.DataFrame", lists: dict[str, dict[str, Filters]]
) -> None:
    """The selection's assignments, and no trace of what it leaves out.

    `lists` adds to each scheme's full list, and a scheme that it names is always copied, under that name.
    """
    takes = set(take_ids(selected))
    for name, scheme in schemes.items():
        groups = set(selected[scheme.by].map(folded))
        hold_out = scheme.hold_out
        if hold_out and name not in lists:
            held = held_out_now(scheme)
            if not held or not held <= groups:
                continue
            if held != set(map(folded, hold_out)):  # the name from before a pseudonym must not travel
                hold_out = sorted(held)
                name = _scheme_name(scheme.by, hold_out)
                if name in schemes:
                    continue
        kept = Scheme(
            by=scheme.by,
            hold_out=hold_out,
            groups={group: side for group, side in scheme.groups.items() if group in groups},
            takes={take_id: one for take_id, one in scheme.takes.items() if take_id in takes},
            lists={_list_name({}, name): {}, **lists.get(name, {})},
        )
        _write(copy, name, without_moves(kept), selected)


def follow_index(folder: Path) -> None:
    """Bring each stored scheme and its lists up to date with the index, and log any new conflict.

    This also ties the names in a scheme of format 1 to their sounds, so a build calls it both before it
    changes such a dataset and after each publication. A second call changes nothing.
    """
    schemes = read_schemes(folder)
    if not schemes:
        return
    index, _ = read_index(folder)
    takes = _take_facts(folder, index)
    for name, before in schemes.items():
        scheme = assign(before, takes)
        known = describe_conflicts(name, before)
        warnings = [warning for warning in describe_conflicts(name, scheme) if warning not in known]
        for warning in warnings + _write(folder, name, scheme, index):
            _log.warning("Warning: %s", warning)


def _take_facts(folder: Path, index: "pd.DataFrame") -> list[TakeFacts]:
    fingerprints = take_fingerprints(folder, index)
    takes = index.groupby(take_ids(index))
    facts = takes[["session", "subject", "subset", "snr_db", "t60_s", "planned_split"]].first()
    facts["duration_s"] = takes["duration_s"].sum()
    facts = facts.astype(object).where(facts.notna(), None)
    return [TakeFacts(take_id, fingerprints[take_id], *rest) for take_id, *rest in facts.itertuples()]


def _write(folder: Path, name: str, scheme: Scheme, index: "pd.DataFrame") -> list[str]:
    """The lists go first: after a kill, they are then what the next call writes, and not taken for edits."""
    checksums, warnings = write_lists(folder, scheme, index)
    write_scheme(folder, name, scheme.model_copy(update={"list_checksums": checksums}))
    return warnings


def _scheme_name(by: str, hold_out: list[str]) -> str:
    return _file_name("-".join([by, *hold_out]), [by, *hold_out])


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
