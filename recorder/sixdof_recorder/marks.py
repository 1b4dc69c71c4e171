"""What the operator marks during a take: events that were made, and moments that are spoilt."""

from dataclasses import dataclass, replace

from sixdof_data.takes.take_writer import MadeEvent

# Our choices. To press a key on a signal takes about 0.25 s, but to notice that a cough or a door has spoilt
# the take, and to find the key, takes seconds. The sound may also still be ringing.
SPOILT_BEFORE_S = 3.0
SPOILT_AFTER_S = 1.0
_DECIMALS = 3  # of a second; a hand is no finer

Span = tuple[float, float]


@dataclass(frozen=True, slots=True)
class Marks:
    """Times are seconds into the audio. Each change gives new marks, which another thread can safely write.

    An event that has not been ended runs to the take's planned end. So if the recorder is killed, its sound
    is labelled for as long as there is audio.
    """

    planned_s: float
    ended: tuple[MadeEvent, ...] = ()
    open: tuple[MadeEvent, ...] = ()  # at most one a source
    spoilt_s: tuple[Span, ...] = ()  # in order, and apart

    def with_event_toggled(self, source: str, class_name: str, now_s: float) -> "Marks":
        """End this source's open event. If it has none, start one of this class."""
        now_s = round(max(now_s, 0.0), _DECIMALS)
        running = next((event for event in self.open if event.source == source), None)
        if running is None:
            return replace(self, open=(*self.open, MadeEvent(now_s, self.planned_s, source, class_name)))
        others = tuple(event for event in self.open if event is not running)
        return replace(self, open=others, ended=(*self.ended, replace(running, offset_s=now_s)))

    def with_spoilt_moment(self, now_s: float) -> "Marks":
        """A span that meets the one before lengthens it, so the key can be held down."""
        start_s = round(max(now_s - SPOILT_BEFORE_S, 0.0), _DECIMALS)
        end_s = round(now_s + SPOILT_AFTER_S, _DECIMALS)
        earlier = list(self.spoilt_s)
        if earlier and start_s <= earlier[-1][1]:
            start_s, _ = earlier.pop()
        return replace(self, spoilt_s=(*earlier, (start_s, end_s)))

    def events_until(self, end_s: float) -> list[MadeEvent]:
        """In order of onset, as far as they lie in a take that ends at `end_s`."""
        events = [replace(event, offset_s=min(event.offset_s, end_s)) for event in (*self.ended, *self.open)]
        lasting = [event for event in events if event.onset_s < event.offset_s]
        return sorted(lasting, key=lambda event: event.onset_s)

    def spoilt_until(self, end_s: float) -> list[Span]:
        """The spoilt spans, as far as they lie in a take that ends at `end_s`."""
        spans_s = [(start_s, min(stop_s, end_s)) for start_s, stop_s in self.spoilt_s]
        return [(start_s, stop_s) for start_s, stop_s in spans_s if start_s < stop_s]
