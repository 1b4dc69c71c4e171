"""What the moving sources say in a rehearsal with no playback, and the Audacity label file that lists it."""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass

import numpy as np

from sixdof_data.core.arrays import Floats
from sixdof_data.core.audibility import audible_samples
from sixdof_data.programme.clips import fade
from sixdof_data.simulation.sounds import built_in_library

# All of these are our choices.
_PHRASES = 6  # different ones, which are repeated
_MAX_PHRASE_S = 1.5  # so that even a short take has speech and pauses
_PAUSE_S = (0.4, 0.8)
_LEVEL_DB = -30  # of full scale, at 1 m


@dataclass(frozen=True, slots=True, eq=False)
class _Utterance:
    start: int  # sample of the stream
    talker: int
    sound: Floats  # (samples,)

    @property
    def stop(self) -> int:
        return self.start + len(self.sound)


@dataclass(frozen=True, slots=True, eq=False)
class Talk:
    """Talkers who take turns. With no utterances, they are silent."""

    talkers: list[str]
    sample_rate: int
    utterances: list[_Utterance]

    @staticmethod
    def draw(rng: np.random.Generator, talkers: list[str], sample_rate: int, seconds: float) -> "Talk":
        """Synthesized phrases and pauses, for `seconds` from the stream's start."""
        voices = [clip for clip in built_in_library().clips if clip.class_name == "voice"]
        chosen = rng.choice(len(voices), _PHRASES, replace=False)
        phrases = [_phrase(voices[index].sound(sample_rate), sample_rate) for index in chosen]
        utterances: list[_Utterance] = []
        start = 0
        while start < seconds * sample_rate:
            talker = len(utterances) % len(talkers)
            utterance = _Utterance(start, talker, phrases[rng.integers(_PHRASES)])
            utterances.append(utterance)
            start = utterance.stop + round(rng.uniform(*_PAUSE_S) * sample_rate)
        return Talk(talkers, sample_rate, utterances)

    def read(self, start: int, stop: int) -> Floats:
        """(talkers, stop - start): what leaves each mouth."""
        feeds = np.zeros((len(self.talkers), stop - start))
        for utterance in self._between(start, stop):
            first = max(start, utterance.start)
            last = min(stop, utterance.stop)
            part = utterance.sound[first - utterance.start : last - utterance.start]
            feeds[utterance.talker, first - start : last - start] = part
        return feeds

    def audacity_labels(self, class_name: str, start: int, stop: int) -> str:
        """A line an utterance, for a take of these samples of the stream."""
        lines = []
        for utterance in self._between(start, stop):
            onset_s = (max(utterance.start, start) - start) / self.sample_rate
            offset_s = (min(utterance.stop, stop) - start) / self.sample_rate
            lines.append(f"{onset_s:.6f}\t{offset_s:.6f}\t{self.talkers[utterance.talker]}: {class_name}\n")
        return "".join(lines)

    def _between(self, start: int, stop: int) -> list[_Utterance]:
        first = bisect_right(self.utterances, start, key=lambda utterance: utterance.stop)
        last = bisect_left(self.utterances, stop, key=lambda utterance: utterance.start)
        return self.utterances[first:last]


def _phrase(voice: Floats, sample_rate: int) -> Floats:
    """The start of a clip, with no silence at its ends, at the talkers' level."""
    voice = voice[: round(_MAX_PHRASE_S * sample_rate)]
    audible = np.flatnonzero(audible_samples(voice, sample_rate))
    voice = voice[audible[0] : audible[-1] + 1]
    return fade(voice * 10 ** (_LEVEL_DB / 20) / voice.std(), sample_rate)
