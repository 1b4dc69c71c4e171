"""playback.csv: what was played, when, and from which loudspeaker."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from sixdof_data.core.errors import SixdofError
from sixdof_data.core.tables import Block, read_blocks
from sixdof_data.core.wav import MAX_TAKE_HOURS
from sixdof_schemas.names import folded, suggest
from sixdof_schemas.raw import PlaybackRow, Session

MAX_EVENTS = 1_000_000
_MAX_OVERHANG_S = 30.0  # a take that was stopped may have logged sounds that never came


@dataclass(frozen=True, slots=True)
class Event:
    onset_s: float
    offset_s: float
    class_index: int
    track: int
    clip: str | None  # relative to the session, with forward slashes
    line: int


def read_events(path: Path, session: Session, duration_s: float) -> list[Event]:
    events: list[Event] = []
    problems: list[str] = []
    for block in read_blocks(path, PlaybackRow):
        classes = _look_up(block, "class", session.classes, problems)
        tracks = _look_up(block, "loudspeaker", list(session.rig.loudspeakers), problems)
        clips, clip_index = block.words("clip") if "clip" in block else ([""], block.line * 0)
        times_s = zip(block.numbers("onset_s").tolist(), block.numbers("offset_s").tolist(), strict=True)
        for row, (onset_s, offset_s) in enumerate(times_s):
            line = int(block.line[row])
            if offset_s <= onset_s:
                problems.append(
                    f"line {line}: offset_s {offset_s:g} is not after onset_s {onset_s:g}; correct it."
                )
            elif onset_s > duration_s + _MAX_OVERHANG_S or offset_s < -_MAX_OVERHANG_S:
                problems.append(
                    f"line {line}: onset_s {onset_s:g} is far outside the {duration_s:.1f} s of audio; "
                    "give seconds from the start of audio.wav."
                )
            elif offset_s - onset_s > MAX_TAKE_HOURS * 3600:
                problems.append(f"line {line}: the event lasts over {MAX_TAKE_HOURS} hours; give seconds.")
            clip = clips[clip_index[row]].replace("\\", "/") or None
            events.append(Event(onset_s, offset_s, classes[row], tracks[row], clip, line))
        if len(events) > MAX_EVENTS:
            raise SixdofError(f"{path} has over {MAX_EVENTS:,} rows; divide the take.")
    if problems:
        more = f" And {len(problems) - 5} more." if len(problems) > 5 else ""
        raise SixdofError(f"{path}, {' '.join(problems[:5])}{more}")
    return events


def _look_up(block: Block, column: str, known: Sequence[str], problems: list[str]) -> list[int]:
    positions = {folded(name): position for position, name in enumerate(known)}
    words, index = block.words(column)
    found = [positions.get(folded(word), -1) for word in words]
    for unknown in [at for at, position in enumerate(found) if position < 0][:5]:
        problems.append(
            f"line {block.line[(index == unknown).argmax()]}: {column} {words[unknown]!r} is not in "
            f"session.toml; {suggest(words[unknown], known)}"
        )
    return [found[at] for at in index]
