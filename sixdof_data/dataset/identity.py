"""Which take a recording belongs to, and what that take sounds like."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

import xxhash

from sixdof_data.core.paths import plain_name
from sixdof_data.dataset.migration import fingerprint_shards
from sixdof_data.dataset.reading import locations_of

if TYPE_CHECKING:
    import pandas as pd

FRAME_SUFFIX = r"_\d+$"  # a recording's name is its take's id and its first frame


def take_stem(session: str, take: str) -> str:
    """A file name for a take that no take of another name has, with no dot (DCASE's tools split there)."""
    plain = [plain_name(session), plain_name(take)]
    if plain != [session, take]:
        plain[1] += "_" + xxhash.xxh3_64_hexdigest(os.fsencode(f"{session}/{take}"))[:8]
    return "_".join(plain)


def take_ids(index: "pd.DataFrame") -> "pd.Series[str]":
    """Each recording's take. `session/take` may be the same for takes from two disks, but this never is."""
    return index["recording"].str.replace(FRAME_SUFFIX, "", regex=True)


def take_fingerprints(folder: Path, index: "pd.DataFrame") -> dict[str, str]:
    """By take id. One that the index lacks is measured from the shards."""
    ids = take_ids(index)
    found = dict(zip(ids.tolist(), index["fingerprint"].tolist(), strict=True))
    unknown = index["fingerprint"].isna()
    for take_id, rows in index[unknown].groupby(ids[unknown]):
        found[str(take_id)] = fingerprint_shards(folder, locations_of(folder, rows), rows["start_s"].tolist())
    return found
