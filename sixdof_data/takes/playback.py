"""A take's events: what was played, in playback.csv, and what was made and annotated, in events.csv."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from sixdof_data.core.errors import SixdofError
from sixdof_data.core.tables import Block, read_blocks
from sixdof_data.core.wav import MAX_TAKE_HOURS
from sixdof_schemas.names import folded, suggest
from sixdof_schemas.raw import EVENTS_FILE, PLAYBACK_FILE, EventRow, PlaybackRow, Session

MAX_EVENTS = 1_000_000  # our limit, far above any real take
_MAX_PROBLEMS_SHOWN = 5
_UNKNOWN = -1  # the index of a name that session.toml lacks
_MAX_OVERHANG_S = 30.0  # a take that was stopped may have logged sounds that never came
_ALIASES = {"loudspeaker": ["source"], "source": ["loudspeaker"]}  # either file may use either title


@dataclass(frozen=True, slots=True)
class Event:
    """One row. Times are seconds into the audio, and the track is the source's index."""

    onset_s: float
    offset_s: float
    class_index: int
    track: int
    clip: str | None  # relative to the session, with forward slashes
    line: int
    made: bool = False  # annotated, not played: its times are as heard in audio.wav, and need no correction

    @property
    def file(self) -> str:
        """The name of the file that has its line."""
        return EVENTS_FILE if self.made else PLAYBACK_FILE

    def latency_s(self, playback_latency_s: float) -> float:
        """How much later it sounds than its row says."""
        return 0.0 if self.made else playback_latency_s


def read_events(path: Path, session: Session, duration_s: float, *, made: bool = False) -> list[Event]:
    """The rows of playback.csv, or of events.csv if `made`. Faulty rows are reported together.

    The take's audio lasts `duration_s`.
    """
    row_model = EventRow if made else PlaybackRow
    source_column = "source" if made else "loudspeaker"
    events: list[Event] = []
    problems: list[str] = []
    for block in read_blocks(path, row_model, aliases=_ALIASES):
        classes = _look_up(block, "class", session.classes, problems)
        tracks = _look_up(block, source_column, session.rig.source_names, problems)
        clips = _clips(block)
        times_s = zip(block.numbers("onset_s").tolist(), block.numbers("offset_s").tolist(), strict=True)
        for row, (onset_s, offset_s) in enumerate(times_s):
            line = int(block.line[row])
            problem = timing_problem(onset_s, offset_s, duration_s)
            if problem:
                problems.append(f"line {line}: {problem}")
            events.append(Event(onset_s, offset_s, classes[row], tracks[row], clips[row], line, made))
        if len(events) > MAX_EVENTS:
            raise SixdofError(f"{path} has over {MAX_EVENTS:,} rows; divide the take.")
    refuse_problems(path, problems)
    return events


def refuse_problems(path: Path, problems: Sequence[str]) -> None:
    """Report the first few together, if there are any. Each begins with its place in the file."""
    if problems:
        shown = list(problems[:_MAX_PROBLEMS_SHOWN])
        if len(problems) > len(shown):
            shown.append(f"And {len(problems) - len(shown)} more.")
        raise SixdofError(f"{path}, {' '.join(shown)}")


def timing_problem(onset_s: float, offset_s: float, duration_s: float) -> str | None:
    """What is wrong with an event's times in audio of this length, and the remedy."""
    if offset_s <= onset_s:
        return f"offset_s {offset_s:g} is not after onset_s {onset_s:g}; correct it."
    if onset_s > duration_s + _MAX_OVERHANG_S or offset_s < -_MAX_OVERHANG_S:
        return (
            f"onset_s {onset_s:g} is far outside the {duration_s:.1f} s of audio; "
            "give seconds from the start of audio.wav."
        )
    if offset_s - onset_s > MAX_TAKE_HOURS * 3600:
        return f"the event lasts over {MAX_TAKE_HOURS} hours; give seconds."
    return None


def _clips(block: Block) -> list[str | None]:
    """Each row's clip, with forward slashes, or None where it names none."""
    if "clip" not in block:
        return [None] * len(block)
    words, word_of_row = block.words("clip")
    clips = [word.replace("\\", "/") or None for word in words]
    return [clips[word] for word in word_of_row]


def _look_up(block: Block, column: str, known: Sequence[str], problems: list[str]) -> list[int]:
    """Each row's index among the `known` names. An unknown name is added to `problems`, once."""
    index_of_name = {folded(name): index for index, name in enumerate(known)}
    words, word_of_row = block.words(column)
    index_of_word = [index_of_name.get(folded(word), _UNKNOWN) for word in words]
    unknown_words = [word for word, index in enumerate(index_of_word) if index == _UNKNOWN]
    for word in unknown_words[:_MAX_PROBLEMS_SHOWN]:
        first_line = block.line[(word_of_row == word).argmax()]
        problems.append(
            f"line {first_line}: {column} {words[word]!r} is not in "
            f"session.toml; {suggest(words[word], known)}"
        )
    return [index_of_word[word] for word in word_of_row]
