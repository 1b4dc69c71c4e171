"""One take in progress: a thread queues its sound, another writes what is heard, a third flushes."""

import threading
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path

import numpy as np

from sixdof_data.core.audibility import block_power, block_size, measure_snr_db
from sixdof_data.core.errors import SixdofError, describe_os_error
from sixdof_data.core.sound import to_full_scale
from sixdof_data.programme.schedule import Feeds
from sixdof_data.programme.signals import CODE_WINDOW, TimeCode
from sixdof_data.takes.take_writer import TakeWriter
from sixdof_recorder.capture import BUFFER_S, LEAD_S, AudioCapture, TrackerCapture
from sixdof_recorder.polled import rows_to_log
from sixdof_recorder.preflight import Measurement, loopback_latency
from sixdof_recorder.take_sound import CODA_S, PRELUDE_S, Mixer, noise_amplitude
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
        feeds: Feeds,
        samples: int,
        measured: Measurement,
        rng: np.random.Generator,
    ) -> None:
        self.feeds = feeds
        self.samples = samples
        self.fault: str | None = None
        self._sound = sound
        self._trackers = trackers
        self._lab = lab
        self._settings = settings
        self._rate = lab.audio.sample_rate
        self._latency = measured.latency
        self._latency_change = 0  # samples since the preflight, as the loopback cable shows
        self._code = TimeCode(self._rate)
        self._end = samples  # earlier, if the take is stopped
        self._ended = threading.Event()
        self._unlogged = deque(feeds.cues)
        self._serials = [*lab.rig.head.trackers, *lab.rig.loudspeaker_trackers]
        self._others_due_s = 0.0

        # One value a block, from which the SNR is set now and measured afterwards.
        played_power, self._audible = feeds.by_block(samples, self._rate)
        self._playing = played_power.sum(axis=0) > 0
        self._heard_power = np.zeros(len(self._audible))
        expected_power = measured.loudspeaker_gains @ played_power
        event_power = expected_power[self._audible].sum() / max(self._audible.sum(), 1)
        noise_rms, self.notes = noise_amplitude(event_power, settings.snr_db, lab.playback.cap_db, measured)
        self._mixer = Mixer(lab, feeds, samples, noise_rms, rng)

    def start(self, folder: Path) -> None:
        """`folder` holds the empty files of `start_take`."""
        audio = self._lab.audio
        self._writer = TakeWriter(folder, self._rate, len(audio.inputs), audio.bits)
        self.first = self._sound.now + round((LEAD_S + PRELUDE_S) * self._rate) + self._latency
        self._fed = -round(PRELUDE_S * self._rate)  # sound is queued up to this sample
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
        blocks = self._writer.samples // block_size(self._rate)
        snr_db = measure_snr_db(
            self._heard_power[:blocks],
            self._audible[:blocks],
            self._playing[:blocks],
            t60_s=self._settings.t60_s,
        )
        notes = self.notes[:_MAX_NOTES]
        if self.fault:
            notes.append(self.fault)
        update = {
            "complete": self._writer.samples == self.samples,
            "measured_snr_db": snr_db,
            "events": self._writer.events,
            "latency_s": round(self._latency / self._rate, 7),
            "notes": "; ".join(dict.fromkeys(notes)),
        }
        return self._settings.model_copy(update=update)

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
            self.stop(fault, min(self.now, self._fed))

    def _feed(self) -> None:
        """Keep half of the ring queued, in blocks of half a second."""
        last = self.samples + round(CODA_S * self._rate)
        cable = self._lab.audio.loopback
        while self._fed < min(last, self.now + self._rate * BUFFER_S // 2) and not self.ended:
            stop = min(self._fed + self._rate // 2, last)
            block = self._mixer.mix(self._fed, stop)
            sent_at = self.first - self._latency + self._fed  # early, so as to sound on time
            if cable:
                block[:, cable.output - 1] = self._code.read(sent_at, sent_at + len(block))
            self._sound.play(sent_at, block)
            self._fed = stop

    def _write(self, *, last: bool = False) -> None:
        """The logs first: audio on disk must never hold an event that playback.csv lacks."""
        now = self.now
        held_back = 0 if last else round(_HOLD_BACK_S * self._rate)
        stop = min(now - held_back, self._end)
        if self._trackers.shifts != self._shifts:
            self._shifts = self._trackers.shifts
            stop = self._writer.samples
            self.stop(self._trackers.device.shifted_message, stop)
        self._write_readings()
        self._write_clock()
        stop = self._write_events(now, stop, last=last)
        if not last and stop != self._end:
            stop -= stop % block_size(self._rate)  # powers are measured in whole blocks
        self._write_audio(stop)
        if now > self.samples + CODA_S * self._rate and self._writer.samples == self.samples:
            self._ended.set()

    def _write_events(self, now: int, stop: int, *, last: bool) -> int:
        """Log those that begin before `stop`. Gives the sample up to which the log is complete."""
        while self._unlogged:
            cue = self._unlogged[0]
            onset = cue.start + self._latency_change
            if onset >= stop:
                break
            if now >= onset + CODE_WINDOW:
                self._measure_latency_change(self.first + onset)
            elif not last:
                return onset  # its time code is still arriving
            self._writer.add_event(
                cue.start + self._latency_change,
                cue.stop + self._latency_change,
                list(self._lab.rig.loudspeakers)[cue.track],
                cue.class_name,
                cue.clip,
            )
            self._unlogged.popleft()
        return stop

    def _measure_latency_change(self, stream_sample: int) -> None:
        """A dropout can change the round trip, so the cable times each event."""
        cable = self._lab.audio.loopback
        if not cable:
            return
        latency = loopback_latency(self._sound, cable, self._code, stream_sample)
        if latency is None:
            self.notes.append("the loopback cable went silent")
        elif latency != self._latency + self._latency_change:
            self._latency_change = latency - self._latency
            self.notes.append(f"the round trip changed to {latency} samples, which playback.csv allows for")

    def _write_audio(self, stop: int) -> None:
        size = block_size(self._rate)
        while self._writer.samples < stop:
            start = self._writer.samples
            end = min(start + _BLOCKS_A_WRITE * size, stop)
            audio = self._sound.microphones(self.first + start, self.first + end)
            self._writer.add_audio(audio)
            first_block = start // size
            blocks = len(audio) // size
            mean_power = block_power(to_full_scale(audio), size)[:blocks] / audio.shape[1]
            self._heard_power[first_block : first_block + blocks] = mean_power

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
