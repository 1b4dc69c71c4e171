"""A take's playback: queueing its sound, logging its events, and measuring the SNR that it reached."""

from collections import deque
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sixdof_data.core.audibility import block_power, block_size, measure_snr_db
from sixdof_data.core.sound import to_full_scale
from sixdof_data.programme.plan import Step
from sixdof_data.programme.schedule import Feeds
from sixdof_data.programme.signals import CODE_WINDOW, TimeCode
from sixdof_data.takes.take_writer import TakeWriter
from sixdof_recorder.capture import BUFFER_S, AudioCapture
from sixdof_recorder.preflight import Measurement, loopback_latency
from sixdof_recorder.take_sound import CODA_S, PRELUDE_S, Mixer, noise_amplitude
from sixdof_schemas.lab import Lab


class Playing:
    """Counts samples from the take's start. `first` is that sample in the stream."""

    def __init__(
        self,
        sound: AudioCapture,
        lab: Lab,
        step: Step,
        feeds: Feeds,
        samples: int,
        measured: Measurement,
        rng: np.random.Generator,
    ) -> None:
        self.feeds = feeds
        self._sound = sound
        self._lab = lab
        self._t60_s = step.t60_s
        self._rate = lab.audio.sample_rate
        self._latency = measured.latency
        self._latency_change = 0  # samples since the preflight, as the loopback cable shows
        self._code = TimeCode(self._rate)
        self._unlogged = deque(feeds.cues)
        self._last = samples + round(CODA_S * self._rate)
        self.fed = -round(PRELUDE_S * self._rate)  # sound is queued up to this sample
        self.lead = self._latency - self.fed  # samples from sending the first sound to the take's start

        # One value a block, from which the SNR is set now and measured afterwards.
        played_power, self._audible = feeds.by_block(samples, self._rate)
        self._playing = played_power.sum(axis=0) > 0
        self._heard_power = np.zeros(len(self._audible))
        expected_power = measured.loudspeaker_gains @ played_power
        event_power = expected_power[self._audible].sum() / max(self._audible.sum(), 1)
        noise_rms, self.notes = noise_amplitude(event_power, step.snr_db, lab.playback.cap_db, measured)
        self._mixer = Mixer(lab, feeds, samples, noise_rms, rng)

    def needs_feeding(self, now: int) -> bool:
        """Half of the ring is kept queued."""
        return self.fed < min(self._last, now + self._rate * BUFFER_S // 2)

    def feed(self, first: int) -> None:
        """Queue the next half second."""
        stop = min(self.fed + self._rate // 2, self._last)
        block = self._mixer.mix(self.fed, stop)
        sent_at = first - self._latency + self.fed  # early, so as to sound on time
        cable = self._lab.audio.loopback
        if cable:
            block[:, cable.output - 1] = self._code.read(sent_at, sent_at + len(block))
        self._sound.play(sent_at, block)
        self.fed = stop

    def log_events(self, writer: TakeWriter, first: int, now: int, stop: int, *, last: bool) -> int:
        """Log those that begin before `stop`. Gives the sample up to which the log is complete."""
        while self._unlogged:
            cue = self._unlogged[0]
            onset = cue.start + self._latency_change
            if onset >= stop:
                break
            if now >= onset + CODE_WINDOW:
                self._measure_latency_change(first + onset)
            elif not last:
                return onset  # its time code is still arriving
            writer.add_event(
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

    def measure_power(self, start: int, audio: NDArray[Any]) -> None:
        """Of (samples, channels) as recorded, which begin at the start of a block."""
        size = block_size(self._rate)
        first_block = start // size
        blocks = len(audio) // size
        mean_power = block_power(to_full_scale(audio), size)[:blocks] / audio.shape[1]
        self._heard_power[first_block : first_block + blocks] = mean_power

    def outcome(self, writer: TakeWriter) -> dict[str, float | None]:
        """What take.toml says of the playback, once the take has ended."""
        blocks = writer.samples // block_size(self._rate)
        snr_db = measure_snr_db(
            self._heard_power[:blocks], self._audible[:blocks], self._playing[:blocks], t60_s=self._t60_s
        )
        return {
            "measured_snr_db": snr_db,
            "events": writer.events,
            "latency_s": round(self._latency / self._rate, 7),
        }
