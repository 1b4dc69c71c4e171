"""The step of migrating dataset format 1 that must read shards: finding what each take sounds like.

Format 1 stores no fingerprints, so its splits know takes only by name. A split is tied to its sound when its
scheme is first written beside these fingerprints, which a build does before it renames anything.
The changes of shape are in `sixdof_schemas.migrations`.
"""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from sixdof_data.core.errors import SixdofError
from sixdof_data.core.take_fingerprint import fingerprint
from sixdof_data.dataset.reading import RecordingLocation, first_sample, open_shard, read_audio
from sixdof_schemas.built import IndexRow


def fingerprint_shards(
    folder: Path, locations: Sequence[RecordingLocation], starts_s: Sequence[float]
) -> str:
    """Of one take, as far as its recordings hold it. A lost shard counts as a cut."""
    sample_rate = locations[0].sample_rate

    def read(start: int, stop: int) -> NDArray[Any] | None:
        for location, start_s in zip(locations, starts_s, strict=True):
            first = first_sample(start_s, sample_rate)
            if first <= start and stop <= first + location.samples:
                with suppress(SixdofError), open_shard(folder, location) as file:
                    return read_audio(file, location, range(location.channels), start - first, stop - start)
        return None

    return fingerprint(read, sample_rate)


def with_fingerprint(folder: Path, rows: Sequence[IndexRow]) -> list[IndexRow]:
    """One take's rows of the index, with the fingerprint of its shards."""
    locations = [RecordingLocation.of(vars(row)) for row in rows]
    found = fingerprint_shards(folder, locations, [row.start_s for row in rows])
    return [row.model_copy(update={"fingerprint": found}) for row in rows]
