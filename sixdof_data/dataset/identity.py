"""Which take a recording belongs to, and what that take sounds like."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import xxhash
from numpy.typing import NDArray

from sixdof_data.core.errors import SixdofError
from sixdof_data.core.paths import plain_name
from sixdof_data.core.take_fingerprint import fingerprint
from sixdof_data.dataset.reading import Place, open_shard, places_of, read_audio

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
    """By take id. Format 1 stores none, so there they are taken from the shards."""
    ids = take_ids(index)
    found = dict(zip(ids.tolist(), index["fingerprint"].tolist(), strict=True))
    unknown = index["fingerprint"].isna()
    for take_id, rows in index[unknown].groupby(ids[unknown]):
        found[str(take_id)] = fingerprint_shards(folder, places_of(folder, rows), rows["start_s"].tolist())
    return found


def fingerprint_shards(folder: Path, places: Sequence[Place], starts_s: Sequence[float]) -> str:
    """Of one take, as far as its recordings hold it. A lost shard counts as a cut."""
    sample_rate = places[0].sample_rate

    def read(start: int, stop: int) -> NDArray[Any] | None:
        for place, start_s in zip(places, starts_s, strict=True):
            first = first_sample(start_s, sample_rate)
            if first <= start and stop <= first + place.samples:
                with suppress(SixdofError), open_shard(folder, place) as file:
                    return read_audio(file, place, range(place.channels), start - first, stop - start)
        return None

    return fingerprint(read, sample_rate)


def first_sample(start_s: float, sample_rate: int) -> int:
    """Of a recording, in its take: the nearest sample, and the later one at a tie, as `to_sample` rounds."""
    return int(round(start_s * sample_rate, 3) + 0.5)
