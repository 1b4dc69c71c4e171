"""The keys with which the operator marks a take, and the lines that show the marks."""

import math

from sixdof_recorder.marks import Marks
from sixdof_schemas.raw import Session

_EVENT_KEY = " "
_SPOILT_KEY = "x"
_CLASS_STEPS = {"KEY_UP": -1, "KEY_DOWN": 1}
_SOURCE_STEPS = {"KEY_LEFT": -1, "KEY_RIGHT": 1}
_CLASS_BY_DIGIT = {str(index + 1): index for index in range(9)}
_REPEAT_S = 0.1  # our choice: a key that is held down repeats faster than this, and a finger does not
_HELP = (
    "Keys: space starts or ends an event; x cuts a spoilt moment; 1-9, up, down: class; left, right: source"
)


class MarkKeys:
    """Holds the class and the source that the next event will have."""

    def __init__(self, session: Session) -> None:
        self._classes = session.classes
        self._sources = session.rig.source_names
        self._class_index = 0
        self._track = len(session.rig.loudspeakers) if session.rig.sources else 0  # the first that moves
        self._last_key = ""
        self._last_key_s = -math.inf

    def press(self, key: str, now_s: float, marks: Marks) -> Marks:
        """The marks after this key, pressed `now_s` into the audio. Other keys do nothing."""
        is_held_down = key == self._last_key and now_s - self._last_key_s < _REPEAT_S
        self._last_key = key
        self._last_key_s = now_s
        if key == _EVENT_KEY and not is_held_down:
            class_name = self._classes[self._class_index]
            return marks.with_event_toggled(self._sources[self._track], class_name, now_s)
        if key.lower() == _SPOILT_KEY:
            return marks.with_spoilt_moment(now_s)
        if key in _CLASS_STEPS:
            self._class_index = (self._class_index + _CLASS_STEPS[key]) % len(self._classes)
        elif key in _SOURCE_STEPS:
            self._track = (self._track + _SOURCE_STEPS[key]) % len(self._sources)
        elif key in _CLASS_BY_DIGIT and _CLASS_BY_DIGIT[key] < len(self._classes):
            self._class_index = _CLASS_BY_DIGIT[key]
        return marks

    def lines(self, marks: Marks) -> list[str]:
        """The keys, the present choice, and what has been marked."""
        class_name = self._classes[self._class_index]
        source = self._sources[self._track]
        lines = [_HELP, f"Next event: class {self._class_index + 1}, {class_name}, from {source}"]
        if marks.ended:
            last = marks.ended[-1]
            lines.append(
                f"Marked events: {len(marks.ended)}; the last is {last.class_name} from {last.source}, "
                f"{last.onset_s:.1f} to {last.offset_s:.1f} s"
            )
        if marks.spoilt_s:
            start_s, end_s = marks.spoilt_s[-1]
            lines.append(f"Spoilt spans: {len(marks.spoilt_s)}; the last is {start_s:.1f} to {end_s:.1f} s")
        return lines
