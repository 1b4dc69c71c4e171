"""Whether a raw audio file holds all the sound of a built take. Only then may a build replace that take."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soxr

from sixdof_data.build.records import TakeRecord
from sixdof_data.core.arrays import Floats
from sixdof_data.core.errors import SixdofError
from sixdof_data.core.sound import to_full_scale
from sixdof_data.core.wav import AudioFile
from sixdof_data.dataset.reading import RecordingLocation, first_sample, open_shard, read_audio, stored_blocks
from sixdof_data.dataset.shards import checksum

# By the type that the shard holds, at full scale 1: what rounding and dither change when an editor saves a
# file again at the same depth, or a float file at 24 bit.
_TOLERANCE = {"int16": 2 / 2**15, "int32": 4 / 2**23, "float32": 4 / 2**23}

# An excerpt of a built take is looked for this far from its place in an edited file. Unrelated sound of
# this length correlates far less, and a copy that was resampled or filtered a little, more.
_EXCERPT_S = 0.25
_MAX_TRIM_S = 30.0
_MIN_CORRELATION = 0.8
_SILENT_SHARE = 1e-9  # of the energy, below which a stretch holds only rounding errors


@dataclass(frozen=True, slots=True, eq=False)
class Comparison:
    audio: AudioFile
    dataset: Path
    record: TakeRecord


def holds_built_sound(comparison: Comparison) -> bool:
    """Compare every sample.

    A damaged shard is passed over, since rebuilding is its only repair, unless the file is too short or has
    other channels or another rate. What is left of the shard then has sound that the file cannot have.
    """
    record = comparison.record
    for row, location in zip(record.recordings, record.locations, strict=True):
        start = first_sample(row.start_s, row.sample_rate)
        shard = comparison.dataset / location.shard
        if not shard.is_file():
            continue
        if not _has_room_for(comparison.audio, start, location):
            return False
        differs = not _holds(comparison.audio, start, comparison.dataset, location)
        if differs and checksum(shard) == location.shard_xxh128:
            return False
    return True


def _has_room_for(audio: AudioFile, start: int, location: RecordingLocation) -> bool:
    same_layout = (audio.sample_rate, audio.channels) == (location.sample_rate, location.channels)
    return same_layout and start + location.samples <= audio.samples


def _holds(audio: AudioFile, start: int, dataset: Path, location: RecordingLocation) -> bool:
    try:
        with open_shard(dataset, location) as file:
            for stored in stored_blocks(file, location, range(location.channels)):
                raw = audio.read(start, start + stored.shape[1])
                start += stored.shape[1]
                if raw.dtype == stored.dtype and np.array_equal(raw, stored):
                    continue
                if np.abs(to_full_scale(raw) - to_full_scale(stored)).max() > _TOLERANCE[location.audio_type]:
                    return False
    except SixdofError:
        return False
    return True


def shares_sound(comparison: Comparison) -> bool:
    """Whether an excerpt of the built take is in the file at all: earlier, later, or in another channel.

    The method is normalised cross-correlation of its first and last channel with each of the file's.
    """
    audio = comparison.audio
    row = comparison.record.recordings[0]
    location = comparison.record.locations[0]
    samples = min(round(_EXCERPT_S * location.sample_rate), location.samples // 2)
    middle_s = row.start_s + row.duration_s / 2
    start = max(round((middle_s - _MAX_TRIM_S) * audio.sample_rate), 0)
    stop = min(round((middle_s + _MAX_TRIM_S) * audio.sample_rate), audio.samples)
    try:
        with open_shard(comparison.dataset, location) as file:
            excerpts = read_audio(file, location, [0, location.channels - 1], location.samples // 2, samples)
        channels = audio.read(min(start, stop), stop)
    except SixdofError:
        return False
    excerpts = soxr.resample(excerpts.T, location.sample_rate, audio.sample_rate).T
    return any(_best_correlation(excerpts, to_full_scale(channel)) > _MIN_CORRELATION for channel in channels)


def _best_correlation(excerpts: Floats, sound: Floats) -> float:
    """Of (excerpts, length) with any stretch of (samples,), whatever its sign."""
    length = excerpts.shape[1]
    if len(sound) <= length:
        return 0.0
    size = 1 << len(sound).bit_length()
    cross_spectra = np.fft.rfft(sound, size) * np.fft.rfft(excerpts, size).conj()
    products = np.fft.irfft(cross_spectra, size)[:, : len(sound) - length]
    running_energy = np.cumsum(sound.astype(float) ** 2)
    energy = running_energy[length:] - running_energy[:-length] + _SILENT_SHARE * running_energy[-1]
    scale = np.sqrt(np.outer(np.sum(excerpts**2, axis=1), energy))
    return float(np.max(np.abs(products) / np.maximum(scale, np.finfo(float).tiny)))
