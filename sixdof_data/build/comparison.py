"""Whether a raw audio file holds all the sound of a built take. Only then may a build replace that take."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sixdof_data.build.records import TakeRecord
from sixdof_data.core.errors import SixdofError
from sixdof_data.core.sound import to_full_scale
from sixdof_data.core.wav import AudioFile
from sixdof_data.dataset.identity import first_sample
from sixdof_data.dataset.reading import Place, open_shard, stored_blocks
from sixdof_data.dataset.shards import checksum

# By the type that the shard holds, at full scale 1: what rounding and dither change when an editor saves a
# file again at the same depth, or a float file at 24 bit.
_TOLERANCE = {"int16": 2 / 2**15, "int32": 4 / 2**23, "float32": 4 / 2**23}


@dataclass(frozen=True, slots=True, eq=False)
class Comparison:
    audio: AudioFile
    dataset: Path
    record: TakeRecord


def holds_built_sound(comparison: Comparison) -> bool:
    """Compare every sample. A damaged shard is passed over, since rebuilding is its only repair."""
    record = comparison.record
    for row, place in zip(record.recordings, record.places, strict=True):
        start = first_sample(row.start_s, row.sample_rate)
        if not _holds(comparison.audio, start, comparison.dataset, place):
            shard = comparison.dataset / place.shard
            if shard.is_file() and checksum(shard) == place.shard_xxh128:
                return False
    return True


def _holds(audio: AudioFile, start: int, dataset: Path, place: Place) -> bool:
    same_layout = (audio.sample_rate, audio.channels) == (place.sample_rate, place.channels)
    if not same_layout or start + place.samples > audio.samples:
        return False
    try:
        with open_shard(dataset, place) as file:
            for stored in stored_blocks(file, place, range(place.channels)):
                raw = audio.read(start, start + stored.shape[1])
                start += stored.shape[1]
                if raw.dtype == stored.dtype and np.array_equal(raw, stored):
                    continue
                if np.abs(to_full_scale(raw) - to_full_scale(stored)).max() > _TOLERANCE[place.audio_type]:
                    return False
    except SixdofError:
        return False
    return True
