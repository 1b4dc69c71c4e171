"""One take in progress: a thread writes what is heard, another flushes, and a third queues any playback."""

import threading
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from sixdof_data.core.audibility import block_size
from sixdof_data.core.errors import SixdofError, describe_os_error
from sixdof_data.takes.take_writer import TakeWriter
from sixdof_recorder.capture import LEAD_S, AudioCapture, TrackerCapture
from sixdof_recorder.marks import Marks, Span
from sixdof_recorder.playing import Playing
from sixdof_recorder.polled import rows_to_log
from sixdof_recorder.take_sound import CODA_S
from sixdof_schemas.lab import Lab
from sixdof_schemas.raw import Take

# All of these are our choices.
_HOLD_BACK_S = 0.1  # of audio, so that the logs always cover the audio on disk
_FEED_EVERY_S = 0.25
_WRITE_EVERY_S = 0.1  # with the hold-back, what a kill can lose
_FLUSH_EVERY_S = 0.5  # what a power cut can lose
_BLOCKS_A_WRITE = 100  # bounds the memory that catching up after a stall takes
_CLOCK_ROWS_A_SECOND = 50  # in clock.csv, at most
_OTHER_TRACKERS_EVERY_S = 1  # those with no role, such as base stations, can explain a shift afterwards
_MAX_NOTES = 50  # in take.toml, so that it stays readable


class RunningTake:
    """Counts samples from the take's start; `first` is that sample in the stream."""

    def __init__(
        self,
        sound: AudioCapture,
        trackers: TrackerCapture,
        lab: Lab,
        settings: Take,
        samples: int,
        playing: Playing | None,
    ) -> None:
        self.samples = samples
        self.playing = playing
        self.fault: str | None = None
        self.notes: list[str] = playing.notes if playing else []  # one list, to which the playback adds
        self._sound = sound
        self._trackers = trackers
        self._lab = lab
        self._settings = settings
        self._rate = lab.audio.sample_rate
        self._end = samples  # earlier, if the take is stopped
        self._ended = threading.Event()
        self._serials = [*lab.rig.head.trackers, *lab.rig.source_trackers]
        self._others_due_s = 0.0
        self.marks = Marks(planned_s=samples / self._rate)  # replace them, and they are written
        self._written_marks = self.marks

    def start(self, folder: Path) -> None:
        """`folder` holds the empty files of `start_take`."""
        audio = self._lab.audio
        self._writer = TakeWriter(folder, self._rate, len(audio.inputs), audio.bits)
        self.first = self._sound.now + round(LEAD_S * self._rate)
        if self.playing:
            self.first += self.playing.lead
        self._stamps_done = self._sound.stamps.count
        self._rows_done = self._trackers.rows.count
        self._shifts = self._trackers.shifts
        jobs = [
            (self._feed, _FEED_EVERY_S),
            (self._write, _WRITE_EVERY_S),
            (self._writer.flush_to_disk, _FLUSH_EVERY_S),
        ]
        self._threads = [threading.Thread(target=self._repeat, args=job, daemon=True) for job in jobs]
        for thread in self._threads:
            thread.start()

    @property
    def now(self) -> int:
        return self._sound.now - self.first

    @property
    def samples_written(self) -> int:
        return self._writer.samples

    @property
    def ended(self) -> bool:
        return self._ended.is_set()

    def stop(self, fault: str, end: int | None = None) -> None:
        """End the take here. What it holds so far is kept."""
        self._sound.mute()
        if self._writer.samples < self.samples:
            self._end = max(min(self._end, self.now if end is None else end), 0)
            self.fault = self.fault or fault
        self._ended.set()

    def finish(self) -> Take:
        """Write what remains, and give the take's final settings."""
        for thread in self._threads:
            thread.join()
        self._guard(lambda: self._write(last=True))
        self._guard(self._writer.close)
        recorded_s = self._writer.samples / self._rate
        self._guard(lambda: self._writer.set_made_events(self.marks.events_until(recorded_s)))
        notes = self.notes[:_MAX_NOTES]
        if self.fault:
            notes.append(self.fault)
        update = {
            "complete": self._writer.samples == self.samples,
            "notes": "; ".join(dict.fromkeys(notes)),
            **(self.playing.outcome(self._writer) if self.playing else {}),
        }
        return self._settings_excluding(self.marks.spoilt_until(recorded_s)).model_copy(update=update)

    def _settings_excluding(self, spans_s: list[Span]) -> Take:
        return self._settings.model_copy(update={"exclude": spans_s}) if spans_s else self._settings

    def _repeat(self, work: Callable[[], None], every_s: float) -> None:
        self._guard(work)
        while not self._ended.wait(every_s):
            self._guard(work)

    def _guard(self, work: Callable[[], None]) -> None:
        try:
            work()
        except Exception as error:  # whatever it is, the take must end in order
            if isinstance(error, SixdofError):
                fault = str(error)
            elif isinstance(error, OSError):
                fault = f"{describe_os_error(error)}; put that right."
            else:
                fault = repr(error)
            # Nothing after the sound that was queued in time can be labelled.
            self.stop(fault, min(self.now, self.playing.fed) if self.playing else self.now)

    def _feed(self) -> None:
        while self.playing and self.playing.needs_feeding(self.now) and not self.ended:
            self.playing.feed(self.first)

    def _write(self, *, last: bool = False) -> None:
        """The logs first: audio on disk must never hold an event or a spoilt moment that they lack."""
        now = self.now
        held_back = 0 if last else round(_HOLD_BACK_S * self._rate)
        stop = min(now - held_back, self._end)
        if self._trackers.shifts != self._shifts:
            self._shifts = self._trackers.shifts
            stop = self._writer.samples
            self.stop(self._trackers.device.shifted_message, stop)
        self._write_readings()
        self._write_clock()
        self._write_marks()
        if self.playing:
            stop = self.playing.log_events(self._writer, self.first, now, stop, last=last)
        if not last and stop != self._end:
            stop -= stop % block_size(self._rate)  # powers are measured in whole blocks
        self._write_audio(stop)
        if now > self.samples + CODA_S * self._rate and self._writer.samples == self.samples:
            self._ended.set()

    def _write_marks(self) -> None:
        marks = self.marks  # the operator may replace them meanwhile
        written = self._written_marks
        if marks.spoilt_s != written.spoilt_s:
            self._writer.set_settings(self._settings_excluding(marks.spoilt_until(marks.planned_s)))
        if marks.open != written.open or marks.ended != written.ended:
            self._writer.set_made_events(marks.events_until(marks.planned_s))
        self._written_marks = marks

    def _write_audio(self, stop: int) -> None:
        size = block_size(self._rate)
        while self._writer.samples < stop:
            start = self._writer.samples
            end = min(start + _BLOCKS_A_WRITE * size, stop)
            audio = self._sound.microphones(self.first + start, self.first + end)
            self._writer.add_audio(audio)
            if self.playing:
                self.playing.measure_power(start, audio)

    def _write_readings(self) -> None:
        count = self._trackers.rows.count
        rows = self._trackers.rows.read(self._rows_done, count)
        with_others = time.perf_counter() > self._others_due_s
        if with_others:
            self._others_due_s = time.perf_counter() + _OTHER_TRACKERS_EVERY_S
        self._writer.add_readings(rows_to_log(rows, self._serials, with_others=with_others))
        self._rows_done = count

    def _write_clock(self) -> None:
        """Of a driver's many small blocks, the promptest in each slot of time stands for the rest."""
        count = self._sound.stamps.count
        stamps = self._sound.stamps.read(self._stamps_done, count)
        stamps = stamps[stamps["sample"] >= self.first]
        sample = stamps["sample"] - self.first
        slot = sample * _CLOCK_ROWS_A_SECOND // self._rate
        delay_s = stamps["time_s"] - sample / self._rate
        order = np.lexsort((delay_s, slot))
        promptest = order[np.diff(slot[order], prepend=-1) > 0]
        heard_s = stamps["time_s"][promptest] - (self._settings.input_latency_s or 0.0)
        self._writer.add_clock(sample[promptest].tolist(), heard_s.tolist())
        self._stamps_done = count
