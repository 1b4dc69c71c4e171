"""When an event is audible: its clip without the silence."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import xxhash

from sixdof_data.core.arrays import Floats
from sixdof_data.core.audibility import audible_spans_s, block_power, block_size
from sixdof_data.core.clip_fingerprint import fingerprint_sound_file
from sixdof_data.core.errors import SixdofError
from sixdof_data.core.sound import open_sound
from sixdof_data.core.wav import open_whole_sound
from sixdof_data.takes.clock import Clock
from sixdof_data.takes.playback import Event

MAX_CLIP_HOURS = 2  # our limit, far above any real clip
# How closely an event's missing length must match the lost audio. Our choice: half a frame at 20 fps.
MAX_LOSS_MISMATCH_S = 0.025
_BLOCKS_A_READ = 1000  # 10 s, so that memory does not grow with the clip's samples
_fingerprints: dict[str, str] = {}  # by identity


@dataclass(frozen=True, slots=True, eq=False)
class Activity:
    """What a clip holds. Times are from its start."""

    duration_s: float
    audible_s: Floats  # (n, 2) starts and ends
    identity: str  # the same for the same samples
    power: Floats  # in each 10 ms


def read_activity(path: Path) -> Activity:
    """Measure the clip. A process does so once for each version of the file."""
    if not path.is_file():
        raise SixdofError(f"the clip {path} is missing; restore it, or empty this row's clip cell.")
    status = path.stat()
    return _read_activity(path, (status.st_size, status.st_mtime_ns, status.st_ctime_ns))


@lru_cache(maxsize=5000)
def _read_activity(path: Path, _version: object) -> Activity:
    powers: list[Floats] = [np.empty(0)]
    identity = xxhash.xxh3_64()
    samples = 0
    with open_whole_sound(path) as file:
        sample_rate = file.samplerate
        if file.frames > MAX_CLIP_HOURS * 3600 * sample_rate:
            raise SixdofError(f"the clip {path} is longer than {MAX_CLIP_HOURS} hours; shorten it.")
        block_samples = block_size(sample_rate)
        while True:
            sound = file.read(block_samples * _BLOCKS_A_READ, "float32", always_2d=True)
            if not len(sound):
                break
            identity.update(sound.data)
            samples += len(sound)
            powers.append(block_power(sound, block_samples))
    power = np.concatenate(powers)
    duration_s = samples / sample_rate
    spans_s = audible_spans_s(power, block_samples / sample_rate)
    audible_s = np.minimum(spans_s, duration_s)  # the last block may overhang
    return Activity(duration_s, audible_s, identity.hexdigest(), power.astype(np.float32))


def read_fingerprint(path: Path) -> str:
    """The clip's fingerprint. A process computes it once, however many sessions keep a copy of the clip."""
    identity = read_activity(path).identity
    if identity not in _fingerprints:
        with open_sound(path) as file:
            _fingerprints[identity] = fingerprint_sound_file(file)
    return _fingerprints[identity]


def sounding_s(event: Event, clip: Activity | None, clock: Clock) -> Floats:
    """(n, 2) seconds into the take's audio at which the event is audible.

    They are the clip's audible spans, moved to the onset and ended at the offset. An event with no clip is
    audible throughout.
    """
    if clip is None:
        return np.array([[event.onset_s, event.offset_s]])
    spans_s = event.onset_s + clip.audible_s
    losses = [(at_s, lost_s) for at_s, lost_s in clock.losses if event.onset_s < at_s < event.offset_s]
    # If the event is shorter by just what the audio lost, the clip played on and its rest comes earlier.
    missing_s = clip.duration_s - (event.offset_s - event.onset_s)
    total_lost_s = sum(lost_s for _, lost_s in losses)
    if abs(missing_s - total_lost_s) < MAX_LOSS_MISMATCH_S:
        for at_s, lost_s in losses:
            spans_s = np.where(spans_s > at_s, np.maximum(spans_s - lost_s, at_s), spans_s)
    spans_s = np.minimum(spans_s, event.offset_s)
    result: Floats = spans_s[spans_s[:, 1] > spans_s[:, 0]]
    return result
