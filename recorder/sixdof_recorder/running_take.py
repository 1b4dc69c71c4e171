"""One take in progress: a thread queues its sound, another writes what is heard, a third flushes."""

import threading
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path

import numpy as np

from sixdof_data.core.arrays import Floats
from sixdof_data.core.audibility import block_power, block_size, measure_snr_db
from sixdof_data.core.errors import SixdofError, describe_os_error
from sixdof_data.core.sound import to_full_scale
from sixdof_data.programme.schedule import Feeds
from sixdof_data.programme.signals import CODE_WINDOW, PinkNoise, TimeCode, beep
from sixdof_data.takes.take_writer import TakeWriter
from sixdof_recorder.capture import BUFFER_S, AudioCapture, TrackerCapture
from sixdof_recorder.devices import UNIVERSE
from sixdof_recorder.monitor import roles
from sixdof_recorder.preflight import LEAD_S, Measurement, noise_outputs
from sixdof_schemas.lab import Lab
from sixdof_schemas.raw import Take

_PRELUDE_S = 1.2  # the wearer's beep, and time for it to die away
_CODA_S = 0.5
_HOLD_BACK_S = 0.1  # so that the logs always cover the audio on disk
_WRITE_EVERY_S = 0.1
_CLOCK_ROWS_S = 50
_NOISE_CREST_DB = 12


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
        self._sound, self._trackers, self._lab, self._settings, self.feeds = (
            sound,
            trackers,
            lab,
            settings,
            feeds,
        )
        self.samples, self._rate, self._latency = samples, lab.audio.sample_rate, measured.latency
        self.notes: list[str] = []
        self.fault: str | None = None
        self._end, self._ended = samples, threading.Event()
        self._noise, self._code = (
            PinkNoise(rng, self._rate, len(noise_outputs(lab.audio))),
            TimeCode(self._rate),
        )
        played, self._audible = feeds.by_block(samples, self._rate)
        self._playing, self._heard = played.sum(axis=0) > 0, np.zeros(len(self._audible))
        self._noise_level = self._level_for_snr(measured.loudspeaker_gains @ played, measured)
        self._unlogged, self._slip = deque(feeds.cues), 0
        self._serials = [serial.upper().encode() for serial in roles(lab.rig)]
        self._others_due_s = 0.0

    def _level_for_snr(self, event_power: Floats, measured: Measurement) -> float:
        wanted = (
            event_power[self._audible].sum()
            / max(self._audible.sum(), 1)
            / 10 ** (self._settings.snr_db / 10)
        )
        level = float(np.sqrt(max(wanted - measured.ambient_power, 0) / measured.noise_gain))
        loudest = 10 ** ((self._lab.playback.cap_db - _NOISE_CREST_DB) / 20)
        if wanted < measured.ambient_power / 1.3:
            self.notes.append("the room alone is too noisy for this SNR")
        if level > loudest:
            self.notes.append("the noise that this SNR needs is over cap_db")
        return min(level, loudest)

    def start(self, folder: Path) -> None:
        audio = self._lab.audio
        self._writer = TakeWriter(folder, self._rate, len(audio.inputs), audio.bits)
        self.first = self._sound.now + round((LEAD_S + _PRELUDE_S) * self._rate) + self._latency
        self._fed = -round(_PRELUDE_S * self._rate)
        self._stamps_done, self._readings_done = self._sound.stamps.count, self._trackers.readings.count
        self._shifts = self._trackers.shifts
        self._threads = [
            threading.Thread(target=self._repeat, args=job, daemon=True)
            for job in ((self._feed, 0.25), (self._write, _WRITE_EVERY_S), (self._writer.flush_to_disk, 0.5))
        ]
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
        heard = self._heard[:blocks], self._audible[:blocks], self._playing[:blocks]
        update = {
            "complete": self._writer.samples == self.samples,
            "measured_snr_db": measure_snr_db(*heard, t60_s=self._settings.t60_s),
            "events": self._writer.events,
            "latency_s": round(self._latency / self._rate, 7),
            "notes": "; ".join(dict.fromkeys([*self.notes[:50], *filter(None, [self.fault])])),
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
            cause = (
                f"{describe_os_error(error)}; put that right." if isinstance(error, OSError) else repr(error)
            )
            # Nothing after the sound that was queued in time can be labelled.
            self.stop(str(error) if isinstance(error, SixdofError) else cause, min(self.now, self._fed))

    def _feed(self) -> None:
        last = self.samples + round(_CODA_S * self._rate)
        while self._fed < min(last, self.now + self._rate * BUFFER_S // 2) and not self.ended:
            stop = min(self._fed + self._rate // 2, last)
            self._sound.play(self.first - self._latency + self._fed, self._mix(self._fed, stop))
            self._fed = stop

    def _mix(self, start: int, stop: int) -> Floats:
        audio, rate, at = self._lab.audio, self._rate, np.arange(start, stop)
        outputs = [audio.outputs[name] - 1 for name in self._lab.rig.loudspeakers]
        block = np.zeros((stop - start, audio.output_count), np.float32)
        block[:, outputs] = self.feeds.read(start, stop).T
        swell = np.interp(
            at, [-rate // 2, -rate // 4, self.samples + rate // 10, self.samples + rate // 4], [0, 1, 1, 0]
        )
        block[:, noise_outputs(audio)] += self._noise.read(stop - start) * (
            self._noise_level * swell[:, None]
        )
        for onset, hertz in (-round(_PRELUDE_S * rate), 880), (self.samples + rate // 4, 440):
            if start < onset + rate and stop > onset:
                tone = 10 ** (self._lab.playback.level_db / 20) * beep(hertz, rate)
                block[:, outputs[0]] += np.interp(at - onset, np.arange(len(tone)), tone, 0, 0)
        if audio.loopback:
            sent = self.first - self._latency
            block[:, audio.loopback.output - 1] = self._code.read(sent + start, sent + stop)
        return block

    def _write(self, *, last: bool = False) -> None:
        """The logs first: audio on disk must never hold an event that playback.csv lacks."""
        now = self.now
        stop = min(now if last else now - round(_HOLD_BACK_S * self._rate), self._end)
        if self._trackers.shifts != self._shifts:
            self._shifts, stop = self._trackers.shifts, self._writer.samples
            self.stop("SteamVR moved the room's origin; wake every tracker, then go on.", stop)
        self._write_readings()
        self._write_clock()
        while self._unlogged and (onset := self._unlogged[0].start + self._slip) < stop:
            if now < onset + CODE_WINDOW and not last:
                stop = onset
                break
            if now >= onset + CODE_WINDOW:
                self._measure_slip(self.first + onset)
            cue = self._unlogged[0]
            name = list(self._lab.rig.loudspeakers)[cue.track]
            self._writer.add_event(
                cue.start + self._slip, cue.stop + self._slip, name, cue.class_name, cue.clip
            )
            self._unlogged.popleft()
        self._write_audio(stop if last or stop == self._end else stop - stop % block_size(self._rate))
        if now > self.samples + _CODA_S * self._rate and self._writer.samples == self.samples:
            self._ended.set()

    def _measure_slip(self, at: int) -> None:
        """A dropout can change the round trip, so the cable times each event."""
        if cable := self._lab.audio.loopback:
            latency = self._code.latency(
                to_full_scale(self._sound.heard.read(at, at + CODE_WINDOW)[:, cable.input - 1]), at
            )
            if latency is None:
                self.notes.append("the loopback cable went silent")
            elif latency != self._latency + self._slip:
                self._slip = latency - self._latency
                self.notes.append(
                    f"the round trip changed to {latency} samples, which playback.csv allows for"
                )

    def _write_audio(self, stop: int) -> None:
        size = block_size(self._rate)
        while (start := self._writer.samples) < stop:
            block = self._sound.microphones(self.first + start, self.first + min(start + 100 * size, stop))
            self._writer.add_audio(block)
            blocks = len(block) // size
            self._heard[start // size :][:blocks] = (
                block_power(to_full_scale(block), size)[:blocks] / block.shape[1]
            )

    def _write_readings(self) -> None:
        count = self._trackers.readings.count
        readings = self._trackers.readings.read(self._readings_done, count)
        wanted = np.isin(np.strings.upper(readings["tracker"]), self._serials)
        if time.perf_counter() > self._others_due_s:  # base stations, to explain a shift afterwards
            wanted[np.unique(readings["tracker"], return_index=True)[1]] = True
            self._others_due_s = time.perf_counter() + 1
        self._writer.add_readings(readings[wanted | (readings["tracker"] == UNIVERSE.encode())])
        self._readings_done = count

    def _write_clock(self) -> None:
        """Of a driver's many small blocks, the promptest stand for the rest."""
        count = self._sound.stamps.count
        stamps = self._sound.stamps.read(self._stamps_done, count)
        stamps = stamps[stamps["sample"] >= self.first]
        sample = stamps["sample"] - self.first
        slot = sample * _CLOCK_ROWS_S // self._rate
        order = np.lexsort((stamps["time_s"] - sample / self._rate, slot))
        promptest = order[np.diff(slot[order], prepend=-1) > 0]
        self._writer.add_clock(sample[promptest].tolist(), stamps["time_s"][promptest].tolist())
        self._stamps_done = count
