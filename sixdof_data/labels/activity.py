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

MAX_CLIP_HOURS = 2
_fingerprints: dict[str, str] = {}  # by identity


@dataclass(frozen=True, slots=True, eq=False)
class Activity:
    duration_s: float
    audible_s: Floats  # (n, 2) starts and ends
    identity: str  # the same for the same samples
    power: Floats  # in each 10 ms


def read_activity(path: Path) -> Activity:
    if not path.is_file():
        raise SixdofError(f"the clip {path} is missing; restore it, or empty this row's clip cell.")
    status = path.stat()
    return _read_activity(path, (status.st_size, status.st_mtime_ns, status.st_ctime_ns))


@lru_cache(maxsize=5000)
def _read_activity(path: Path, _version: object) -> Activity:
    powers: list[Floats] = [np.empty(0)]
    identity, samples = xxhash.xxh3_64(), 0
    with open_whole_sound(path) as file:
        if file.frames > MAX_CLIP_HOURS * 3600 * file.samplerate:
            raise SixdofError(f"the clip {path} is longer than {MAX_CLIP_HOURS} hours; shorten it.")
        rate = file.samplerate
        size = block_size(rate)
        while len(sound := file.read(size * 1000, "float32", always_2d=True)):
            identity.update(sound.data)
            samples += len(sound)
            powers.append(block_power(sound, size))
    audible_s = np.minimum(audible_spans_s(np.concatenate(powers), size / rate), samples / rate)
    return Activity(samples / rate, audible_s, identity.hexdigest(), np.concatenate(powers, dtype=np.float32))


def read_fingerprint(path: Path) -> str:
    """The clip's fingerprint. A process computes it once, however many sessions keep a copy of the clip."""
    identity = read_activity(path).identity
    if identity not in _fingerprints:
        with open_sound(path) as file:
            _fingerprints[identity] = fingerprint_sound_file(file)
    return _fingerprints[identity]


def sounding_s(event: Event, clip: Activity | None, clock: Clock) -> Floats:
    """(n, 2) seconds into the take's audio at which the event is audible."""
    if clip is None:
        return np.array([[event.onset_s, event.offset_s]])
    spans_s = event.onset_s + clip.audible_s
    losses = [(at_s, lost_s) for at_s, lost_s in clock.losses if event.onset_s < at_s < event.offset_s]
    # If the event is shorter by just what the audio lost, the clip played on and its rest comes earlier.
    if losses and abs(clip.duration_s - (event.offset_s - event.onset_s) - sum(s for _, s in losses)) < 0.025:
        for at_s, lost_s in losses:
            spans_s = np.where(spans_s > at_s, np.maximum(spans_s - lost_s, at_s), spans_s)
    spans_s = np.minimum(spans_s, event.offset_s)
    result: Floats = spans_s[spans_s[:, 1] > spans_s[:, 0]]
    return result
