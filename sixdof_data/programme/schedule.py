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
_TAIL_S = 0.1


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
    """Events in order of onset, with their clips staged in `session`. `pool` has the clips by class."""
    classes = _shuffled_forever(rng, [_shuffled_forever(rng, clips) for clips in pool])
    voices = rng.uniform(0.2, 1.0, min(playback.overlap, loudspeakers)) * min(sample_rate, samples / 3)
    busy_until = np.zeros(loudspeakers)
    cues = []
    while (start := int(voices.min())) < samples - _SHORTEST_S * sample_rate:
        clip = next(next(classes))
        name, length = stage(clip, session, playback, sample_rate)
        track = int(rng.choice(np.flatnonzero(busy_until <= start)))
        stop = busy_until[track] = min(start + length, samples - round(_TAIL_S * sample_rate))
        cues.append(Cue(start, stop, track, clip.class_name, name))
        voices[voices.argmin()] = stop + rng.uniform(*playback.gap_s) * sample_rate
    return cues


def _shuffled_forever(rng: np.random.Generator, cards: Sequence[Card]) -> Iterator[Card]:
    """Every card once before any comes again."""
    while True:
        yield from (cards[position] for position in rng.permutation(len(cards)))


class Feeds:
    """The loudspeakers' signals, any stretch at a time."""

    def __init__(self, cues: Sequence[Cue], session: Path, loudspeakers: int) -> None:
        self.cues, self._session, self._loudspeakers = list(cues), session, loudspeakers
        self._starts, self._stops = np.array([(cue.start, cue.stop) for cue in cues], int).reshape(-1, 2).T
        self.sound = lru_cache(16)(self._read)

    def _read(self, cue: Cue) -> Floats:
        sound: Floats
        sound, sample_rate = soundfile.read(self._session / cue.clip, dtype="float32")
        return (
            sound if len(sound) <= cue.stop - cue.start else fade(sound[: cue.stop - cue.start], sample_rate)
        )

    def sounding(self, start: int, stop: int) -> list[Cue]:
        return [self.cues[at] for at in np.flatnonzero((self._starts < stop) & (self._stops > start))]

    def read(self, start: int, stop: int) -> Floats:
        """(loudspeakers, stop - start)."""
        feeds = np.zeros((self._loudspeakers, stop - start), np.float32)
        for cue in self.sounding(start, stop):
            low, high = max(start, cue.start), min(stop, cue.stop)
            feeds[cue.track, low - start : high - start] = self.sound(cue)[low - cue.start : high - cue.start]
        return feeds

    def by_block(self, samples: int, sample_rate: int) -> tuple[Floats, Mask]:
        """In each 10 ms: every loudspeaker's power, and whether any event is audible."""
        size = block_size(sample_rate)
        power, audible = np.zeros((self._loudspeakers, samples // size)), np.zeros(samples // size, bool)
        for cue in self.cues:
            sound, first = self.sound(cue), round(cue.start / size)
            own = block_power(sound[:, None], size)[: len(audible) - first]
            power[cue.track, first : first + len(own)] += own
            audible[first : first + len(own)] |= audible_samples(sound, sample_rate)[::size][: len(own)]
        return power, audible
