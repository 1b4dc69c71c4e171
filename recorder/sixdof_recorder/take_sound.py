"""What is played during a take: a high beep, the events over background noise, and a low beep."""

import numpy as np

from sixdof_data.core.arrays import Floats
from sixdof_data.programme.schedule import Feeds
from sixdof_data.programme.signals import PinkNoise, beep
from sixdof_recorder.preflight import Measurement, loudspeaker_outputs, noise_outputs
from sixdof_schemas.lab import Lab

# All of these are our choices.
PRELUDE_S = 1.2  # before the take: the wearer's beep, and time for it to die away
CODA_S = 0.5  # after it: the noise fades, and the second beep sounds
_START_BEEP_HZ = 880
_END_BEEP_HZ = 440
_END_BEEP_AFTER_S = 0.25
_NOISE_RISE_S = (-0.5, -0.25)  # from the take's start, so that the noise is steady throughout the take
_NOISE_FALL_S = (0.1, 0.25)  # from its end
_NOISE_CREST_DB = 12  # Gaussian noise passes four times its RMS in under one sample in 10,000
_MAX_AMBIENT_OVER_WANTED = 1.3  # in power: the SNR then misses by about 1 dB


def noise_amplitude(
    event_power: float, snr_db: float, cap_db: float, measured: Measurement
) -> tuple[float, list[str]]:
    """The RMS to play so that, with the room's own noise, the microphones hear this SNR; and any warnings."""
    wanted_power = event_power / 10 ** (snr_db / 10)
    amplitude = float(np.sqrt(max(wanted_power - measured.ambient_power, 0) / measured.noise_gain))
    loudest = 10 ** ((cap_db - _NOISE_CREST_DB) / 20)
    notes = []
    if measured.ambient_power > _MAX_AMBIENT_OVER_WANTED * wanted_power:
        notes.append("the room alone is too noisy for this SNR")
    if amplitude > loudest:
        notes.append("the noise that this SNR needs is over cap_db")
    return min(amplitude, loudest), notes


class Mixer:
    """Counts samples from the take's start. Ask for its blocks in order, as the noise runs on."""

    def __init__(
        self, lab: Lab, feeds: Feeds, samples: int, noise_rms: float, rng: np.random.Generator
    ) -> None:
        rate = lab.audio.sample_rate
        self._output_count = lab.audio.output_count
        self._event_outputs = loudspeaker_outputs(lab)
        self._noise_outputs = noise_outputs(lab.audio)
        self._feeds = feeds
        self._noise = PinkNoise(rng, rate, len(self._noise_outputs))
        self._noise_rms = noise_rms
        rise = [round(time_s * rate) for time_s in _NOISE_RISE_S]
        fall = [samples + round(time_s * rate) for time_s in _NOISE_FALL_S]
        self._envelope_corners = rise + fall
        amplitude = 10 ** (lab.playback.level_db / 20)
        self._beeps_by_onset = {
            -round(PRELUDE_S * rate): amplitude * beep(_START_BEEP_HZ, rate),
            samples + round(_END_BEEP_AFTER_S * rate): amplitude * beep(_END_BEEP_HZ, rate),
        }

    def mix(self, start: int, stop: int) -> Floats:
        """(samples, outputs)."""
        sample = np.arange(start, stop)
        block = np.zeros((stop - start, self._output_count), np.float32)
        block[:, self._event_outputs] = self._feeds.read(start, stop).T
        envelope = self._noise_rms * np.interp(sample, self._envelope_corners, [0, 1, 1, 0])
        block[:, self._noise_outputs] += self._noise.read(stop - start) * envelope[:, None]
        for onset, tone in self._beeps_by_onset.items():
            if start < onset + len(tone) and stop > onset:
                part = np.interp(sample - onset, np.arange(len(tone)), tone, left=0, right=0)
                block[:, self._event_outputs[0]] += part
        return block
