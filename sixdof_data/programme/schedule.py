"""What a take plays: a seeded, class-balanced series of events on the loudspeakers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TypeVar

import numpy as np
import soundfile

from sixdof_data.core.arrays import Floats, Mask
from sixdof_data.core.audibility import audible_samples, block_power, block_size
from sixdof_data.programme.clips import Clip, fade, stage
from sixdof_schemas.lab import Playback

Card = TypeVar("Card")
_SHORTEST_S = 0.5  # nothing starts this near the end
_TAIL_S = 0.1  # everything has stopped this long before the end
_FIRST_ONSET_S = (0.2, 1.0)  # of each voice; sooner in a take of under 3 s
_CACHED_CLIPS = 16


@dataclass(frozen=True, slots=True)
class Cue:
    """One event, in samples from the take's start."""

    start: int
    stop: int
    track: int
    class_name: str
    clip: str  # relative to the session


def draw_schedule(
    rng: np.random.Generator,
    pool: Sequence[Sequence[Clip]],
    session: Path,
    playback: Playback,
    loudspeakers: int,
    sample_rate: int,
    samples: int,
) -> list[Cue]:
    """Events in order of onset, with their clips staged in `session`. `pool` has the clips by class.

    Each of `playback.overlap` voices plays a clip on a free loudspeaker, pauses, and plays the next.
    """
    classes = _shuffled_forever(rng, [_shuffled_forever(rng, clips) for clips in pool])
    voices = min(playback.overlap, loudspeakers)
    next_start = rng.uniform(*_FIRST_ONSET_S, voices) * min(sample_rate, samples / 3)
    last_start = samples - _SHORTEST_S * sample_rate
    last_stop = samples - round(_TAIL_S * sample_rate)
    busy_until = np.zeros(loudspeakers)
    cues = []
    while int(next_start.min()) < last_start:
        voice = next_start.argmin()
        start = int(next_start[voice])
        clips_of_class = next(classes)
        clip = next(clips_of_class)
        name, length = stage(clip, session, playback, sample_rate)
        track = int(rng.choice(np.flatnonzero(busy_until <= start)))
        stop = min(start + length, last_stop)
        cues.append(Cue(start, stop, track, clip.class_name, name))
        busy_until[track] = stop
        next_start[voice] = stop + rng.uniform(*playback.gap_s) * sample_rate
    return cues


def _shuffled_forever(rng: np.random.Generator, cards: Sequence[Card]) -> Iterator[Card]:
    """Every card once before any comes again."""
    while True:
        yield from (cards[position] for position in rng.permutation(len(cards)))


class Feeds:
    """The loudspeakers' signals, any stretch at a time."""

    def __init__(self, cues: Sequence[Cue], session: Path, loudspeakers: int) -> None:
        self.cues = list(cues)
        self._session = session
        self._loudspeakers = loudspeakers
        self._starts = np.array([cue.start for cue in cues], int)
        self._stops = np.array([cue.stop for cue in cues], int)
        self.sound = lru_cache(_CACHED_CLIPS)(self._read)

    def _read(self, cue: Cue) -> Floats:
        """The cue's clip, faded out if the take's end cuts it short."""
        sound: Floats
        sound, sample_rate = soundfile.read(self._session / cue.clip, dtype="float32")
        length = cue.stop - cue.start
        return sound if len(sound) <= length else fade(sound[:length], sample_rate)

    def sounding(self, start: int, stop: int) -> list[Cue]:
        return [self.cues[at] for at in np.flatnonzero((self._starts < stop) & (self._stops > start))]

    def read(self, start: int, stop: int) -> Floats:
        """(loudspeakers, stop - start)."""
        feeds = np.zeros((self._loudspeakers, stop - start), np.float32)
        for cue in self.sounding(start, stop):
            low = max(start, cue.start)
            high = min(stop, cue.stop)
            feeds[cue.track, low - start : high - start] = self.sound(cue)[low - cue.start : high - cue.start]
        return feeds

    def by_block(self, samples: int, sample_rate: int) -> tuple[Floats, Mask]:
        """In each 10 ms: every loudspeaker's power, and whether any event is audible."""
        size = block_size(sample_rate)
        power = np.zeros((self._loudspeakers, samples // size))
        audible = np.zeros(samples // size, bool)
        for cue in self.cues:
            sound = self.sound(cue)
            first = round(cue.start / size)
            own = block_power(sound[:, None], size)[: len(audible) - first]
            power[cue.track, first : first + len(own)] += own
            audible[first : first + len(own)] |= audible_samples(sound, sample_rate)[::size][: len(own)]
        return power, audible
