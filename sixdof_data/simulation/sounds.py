"""Twelve synthesized classes of sound. Each clip draws its own pitch, timbre, rhythm and length.

The ranges are our choice, to make the classes differ in spectrum and rhythm; none is fitted to recordings.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import scipy.fft
import soxr

from sixdof_data.core.arrays import Floats
from sixdof_data.core.seeds import seeded
from sixdof_data.programme.clips import Clip, Library
from sixdof_data.programme.plan import SPLIT_CYCLE

CLIPS_A_CLASS = 140
_RATE = 24_000  # nothing here reaches past 11 kHz
_HIGHEST_HZ = 11_000
_LOWEST_HZ = 50
_CLICK_DECAY_S = 0.004
_LONGEST_RING_S = 2.5
Random = np.random.Generator


def _between(rng: Random, low: float, high: float) -> float:
    """Uniform on a logarithmic scale."""
    return float(low * (high / low) ** rng.random())


def _time_s(seconds: float) -> Floats:
    return np.arange(round(seconds * _RATE)) / _RATE


def _resonate(sound: Floats, peaks_hz: Sequence[float], width: float, floor: float = 0.03) -> Floats:
    """Filter with resonances whose widths are a share of their frequencies; the result has power 1."""
    size = scipy.fft.next_fast_len(len(sound), real=True)
    hertz = scipy.fft.rfftfreq(size, 1 / _RATE)
    gain = floor + sum(1 / (1 + ((hertz - peak) / (peak * width)) ** 2) for peak in peaks_hz)
    shaped = scipy.fft.irfft(scipy.fft.rfft(sound, size) * gain * (hertz > _LOWEST_HZ), size)[: len(sound)]
    result: Floats = shaped / shaped.std()
    return result


def _noise(rng: Random, time_s: Floats, peaks_hz: Sequence[float], width: float) -> Floats:
    return _resonate(rng.standard_normal(len(time_s)), peaks_hz, width)


def _buzz(pitch_hz: Floats, brightness: float) -> Floats:
    """Harmonics that each are `brightness` times the one below, up to 11 kHz; in closed form."""
    turn = np.exp(2j * np.pi * np.cumsum(pitch_hz) / _RATE)
    ratio = brightness * turn
    sound = (turn * (1 - ratio ** max(int(_HIGHEST_HZ / pitch_hz.max()), 1)) / (1 - ratio)).imag
    result: Floats = sound / sound.std()
    return result


def _arch(time_s: Floats, sharpness: float = 0.5) -> Floats:
    """An envelope that rises from 0 and falls again; a lower `sharpness` gives it a flatter top."""
    return np.sin(np.pi * (np.arange(len(time_s)) + 0.5) / len(time_s)) ** sharpness


def _repeat(rng: Random, unit: Callable[[], Floats], spacing_s: float, jitter: float) -> Floats:
    """Units at about `spacing_s`, for one to four seconds."""
    seconds = rng.uniform(1, 4)
    at_s = 0.0
    sound = np.zeros((int(seconds) + 4) * _RATE)
    while at_s < seconds:
        one = unit()
        start = int(at_s * _RATE)
        sound[start : start + len(one)] += one * (1 + jitter * rng.uniform(-0.7, 0.7))
        at_s += spacing_s * (1 + jitter * rng.uniform(-1, 1))
    return np.trim_zeros(sound)


def _struck(rng: Random, modes_hz: Floats, decay_s: float, click: float) -> Floats:
    """A click of noise, and decaying modes of which the higher die sooner."""
    time_s = _time_s(min(4 * decay_s, _LONGEST_RING_S))
    sound = click * rng.standard_normal(len(time_s)) * np.exp(-time_s / _CLICK_DECAY_S)
    for number, hertz in enumerate(modes_hz[modes_hz < _HIGHEST_HZ]):
        decay = np.exp(-time_s * (1 + 0.3 * number) / decay_s)
        sound += rng.uniform(0.3, 1) * np.sin(2 * np.pi * hertz * time_s) * decay
    result: Floats = sound * np.minimum((time_s[-1] - time_s) / decay_s, 1)
    return result


_ALARM_BEEP_S = (0.07, 0.3)
_ALARM_PITCH_HZ = (700, 2600)
_ALARM_PAUSE_S = (0.04, 0.2)


def alarm(rng: Random) -> Floats:
    time_s = _time_s(_between(rng, *_ALARM_BEEP_S))
    beep = _buzz(np.full(len(time_s), _between(rng, *_ALARM_PITCH_HZ)), rng.uniform(0.3, 0.7)) * _arch(
        time_s, 0.15
    )
    return _repeat(rng, lambda: beep, time_s[-1] + rng.uniform(*_ALARM_PAUSE_S), 0)


_APPLAUSE_CENTRE_HZ = (900, 2400)
_APPLAUSE_DECAY_S = (0.005, 0.014)
_APPLAUSE_CENTRE_SCALE = (0.7, 1.4)
_APPLAUSE_SPACING_S = (0.025, 0.16)


def applause(rng: Random) -> Floats:
    time_s = _time_s(0.06)
    centre_hz = _between(rng, *_APPLAUSE_CENTRE_HZ)
    decay = np.exp(-time_s / _between(rng, *_APPLAUSE_DECAY_S))

    def clap() -> Floats:
        result: Floats = _noise(rng, time_s, [centre_hz * rng.uniform(*_APPLAUSE_CENTRE_SCALE)], 0.6) * decay
        return result

    return _repeat(rng, clap, _between(rng, *_APPLAUSE_SPACING_S), 0.8)


_BELL_PARTIALS = np.array([0.5, 1, 1.2, 1.5, 2, 2.5, 3, 4.1, 5.4, 6.8])  # over the pitch
_BELL_PITCH_HZ = (350, 1200)
_BELL_DECAY_S = (0.3, 0.9)
_BELL_SPACING_S = (0.5, 2)


def bell(rng: Random) -> Floats:
    ratios = _BELL_PARTIALS * rng.uniform(0.97, 1.03, len(_BELL_PARTIALS))
    strike = _struck(rng, _between(rng, *_BELL_PITCH_HZ) * ratios, _between(rng, *_BELL_DECAY_S), 1)
    return _repeat(rng, lambda: strike, _between(rng, *_BELL_SPACING_S), 0.1)


_BIRD_PITCH_HZ = (2200, 4800)
_BIRD_SWEEP = (-0.6, 0.6)
_BIRD_CHIRP_S = (0.04, 0.2)
_BIRD_TRILL_HZ = (15, 70)
_BIRD_LENGTH_SCALE = (0.7, 1.3)
_BIRD_PITCH_SCALE = (0.9, 1.1)
_BIRD_PAUSE_S = (0.03, 0.15)


def bird(rng: Random) -> Floats:
    centre_hz = _between(rng, *_BIRD_PITCH_HZ)
    sweep = rng.uniform(*_BIRD_SWEEP)
    length_s = _between(rng, *_BIRD_CHIRP_S)
    trill_hz = _between(rng, *_BIRD_TRILL_HZ)

    def chirp() -> Floats:
        time_s = _time_s(length_s * rng.uniform(*_BIRD_LENGTH_SCALE))
        bend = sweep * (time_s / time_s[-1] - 0.5) + 0.08 * np.sin(2 * np.pi * trill_hz * time_s)
        return _buzz(centre_hz * rng.uniform(*_BIRD_PITCH_SCALE) * (1 + bend), 0.2) * _arch(time_s, 1)

    return _repeat(rng, chirp, length_s + rng.uniform(*_BIRD_PAUSE_S), 0.3)


_DOG_PITCH_HZ = (220, 650)
_DOG_BARK_S = (0.1, 0.25)
_DOG_ROUGHNESS = (0.3, 1)
_DOG_LOW_FORMANT_HZ = (500, 1000)
_DOG_HIGH_FORMANT_HZ = (1300, 2200)
_DOG_LENGTH_SCALE = (0.8, 1.2)
_DOG_PAUSE_S = (0.1, 0.3)


def dog(rng: Random) -> Floats:
    pitch_hz = _between(rng, *_DOG_PITCH_HZ)
    length_s = _between(rng, *_DOG_BARK_S)
    rough = rng.uniform(*_DOG_ROUGHNESS)
    throat_hz = [_between(rng, *_DOG_LOW_FORMANT_HZ), _between(rng, *_DOG_HIGH_FORMANT_HZ)]

    def bark() -> Floats:
        time_s = _time_s(length_s * rng.uniform(*_DOG_LENGTH_SCALE))
        voice = _buzz(pitch_hz * (0.7 + 0.4 * _arch(time_s, 1)), 0.85) + rough * rng.standard_normal(
            len(time_s)
        )
        return _resonate(voice, throat_hz, 0.25) * _arch(time_s) * np.exp(-1.5 * time_s / length_s)

    return _repeat(rng, bark, length_s + rng.uniform(*_DOG_PAUSE_S), 0.3)


_DRILL_SPIN_UP_S = (0.08, 0.4)
_DRILL_WOBBLE_RAD_S = (5, 20)
_DRILL_LOW_RESONANCE_HZ = (1800, 3500)
_DRILL_HIGH_RESONANCE_HZ = (4000, 7500)
_DRILL_MOTOR_HZ = (180, 480)
_DRILL_ROUGHNESS = (0.2, 0.7)


def drill(rng: Random) -> Floats:
    time_s = _time_s(rng.uniform(1, 4))
    speed = (
        1
        - 0.6 * np.exp(-time_s / _between(rng, *_DRILL_SPIN_UP_S))
        + 0.02 * np.sin(rng.uniform(*_DRILL_WOBBLE_RAD_S) * time_s)
    )
    body_hz = [_between(rng, *_DRILL_LOW_RESONANCE_HZ), _between(rng, *_DRILL_HIGH_RESONANCE_HZ)]
    motor = _buzz(_between(rng, *_DRILL_MOTOR_HZ) * speed, 0.95) + rng.uniform(
        *_DRILL_ROUGHNESS
    ) * rng.standard_normal(len(time_s))
    return _resonate(motor, body_hz, 0.3, 0.25) * _arch(time_s, 0.15)


_ENGINE_FIRING_HZ = (22, 75)
_ENGINE_REV_DEPTH = (0, 0.3)
_ENGINE_REV_RAD_S = (0.5, 3)
_ENGINE_ROUGHNESS = (0.4, 1)
_ENGINE_LOW_RESONANCE_HZ = (100, 250)
_ENGINE_HIGH_RESONANCE_HZ = (350, 800)


def engine(rng: Random) -> Floats:
    time_s = _time_s(rng.uniform(2, 5))
    firing_hz = _between(rng, *_ENGINE_FIRING_HZ) * (
        1 + rng.uniform(*_ENGINE_REV_DEPTH) * np.sin(rng.uniform(*_ENGINE_REV_RAD_S) * time_s)
    )
    pulses = _buzz(firing_hz, 0.96)
    sound = pulses + rng.uniform(*_ENGINE_ROUGHNESS) * np.abs(pulses) * rng.standard_normal(len(time_s))
    return _resonate(
        sound, [_between(rng, *_ENGINE_LOW_RESONANCE_HZ), _between(rng, *_ENGINE_HIGH_RESONANCE_HZ)], 0.6, 0.1
    ) * _arch(time_s, 0.2)


_KNOCK_LOWEST_MODE_HZ = (130, 380)
_KNOCK_DECAY_S = (0.015, 0.05)
_KNOCK_SPACING_S = (0.14, 0.32)


def knock(rng: Random) -> Floats:
    modes_hz = _between(rng, *_KNOCK_LOWEST_MODE_HZ) * np.cumprod([1, *rng.uniform(1.2, 1.7, 6)])
    decay_s = _between(rng, *_KNOCK_DECAY_S)
    click = rng.uniform(0.5, 2)
    return _repeat(
        rng, lambda: _struck(rng, modes_hz, decay_s, click), _between(rng, *_KNOCK_SPACING_S), 0.15
    )


_SIREN_SWING_HZ = (0.4, 3.5)
_SIREN_PITCH_HZ = (550, 1100)
_SIREN_SWING_DEPTH = (0.15, 0.4)
_SIREN_BRIGHTNESS = (0.4, 0.75)


def siren(rng: Random) -> Floats:
    time_s = _time_s(rng.uniform(2, 5))
    swing = np.sin(2 * np.pi * _between(rng, *_SIREN_SWING_HZ) * time_s + rng.uniform(0, 6))
    pitch_hz = _between(rng, *_SIREN_PITCH_HZ) * (1 + rng.uniform(*_SIREN_SWING_DEPTH) * swing)
    return _buzz(pitch_hz, rng.uniform(*_SIREN_BRIGHTNESS)) * _arch(time_s, 0.15)


_SPRAY_FLUTTER_HZ = (3, 25)
_SPRAY_LOW_PEAK_HZ = (3000, 6000)
_SPRAY_HIGH_PEAK_HZ = (6000, 9500)
_SPRAY_PEAK_WIDTH = (0.3, 0.8)


def spray(rng: Random) -> Floats:
    time_s = _time_s(rng.uniform(0.6, 3))
    flutter = 1 + rng.uniform(0, 0.3) * np.sin(2 * np.pi * _between(rng, *_SPRAY_FLUTTER_HZ) * time_s)
    hiss = _noise(
        rng,
        time_s,
        [_between(rng, *_SPRAY_LOW_PEAK_HZ), _between(rng, *_SPRAY_HIGH_PEAK_HZ)],
        rng.uniform(*_SPRAY_PEAK_WIDTH),
    )
    result: Floats = hiss * flutter * _arch(time_s, rng.uniform(0.1, 0.5))
    return result


_VOICE_PITCH_HZ = (90, 260)
_VOICE_FORMANT_SCALE = (0.9, 1.2)
_VOICE_SYLLABLE_S = (0.14, 0.26)
_VOICE_LENGTH_SCALE = (0.7, 1.4)
_VOICE_PITCH_SCALE = (0.85, 1.2)
_VOICE_GLIDE_PER_S = (-0.6, 0.6)
_VOICE_FORMANTS_HZ = ((300, 800), (900, 2200), (2400, 3100))


def voice(rng: Random) -> Floats:
    pitch_hz = _between(rng, *_VOICE_PITCH_HZ)
    size = rng.uniform(*_VOICE_FORMANT_SCALE)
    length_s = rng.uniform(*_VOICE_SYLLABLE_S)

    def syllable() -> Floats:
        time_s = _time_s(length_s * rng.uniform(*_VOICE_LENGTH_SCALE))
        tune_hz = (
            pitch_hz * rng.uniform(*_VOICE_PITCH_SCALE) * (1 + rng.uniform(*_VOICE_GLIDE_PER_S) * time_s)
        )
        formants_hz = [size * rng.uniform(*band) for band in _VOICE_FORMANTS_HZ]
        hiss = _noise(rng, time_s, [5000], 0.5) * np.exp(-time_s / 0.03) * rng.choice([0, 0.5])
        result: Floats = _resonate(_buzz(tune_hz, 0.93), formants_hz, 0.1) * _arch(time_s) + hiss
        return result

    return _repeat(rng, syllable, length_s * 1.15, 0.3)


_WATER_CENTRE_HZ = (600, 1700)
_WATER_PITCH_SCALE = (0.45, 2.2)
_WATER_SPACING_S = (0.012, 0.07)


def water(rng: Random) -> Floats:
    centre_hz = _between(rng, *_WATER_CENTRE_HZ)
    time_s = _time_s(0.07)

    def bubble() -> Floats:
        hertz = centre_hz * _between(rng, *_WATER_PITCH_SCALE)
        phase = 2 * np.pi * hertz * time_s * (1 + rng.uniform(2, 8) * time_s)
        result: Floats = (np.sin(phase) + 0.15 * rng.standard_normal(len(time_s))) * np.exp(
            -time_s * hertz / 14
        )
        return result

    return _repeat(rng, bubble, _between(rng, *_WATER_SPACING_S), 1)


CLASSES = (alarm, applause, bell, bird, dog, drill, engine, knock, siren, spray, voice, water)


def _synthesize(make: Callable[[Random], Floats], number: int, sample_rate: int) -> Floats:
    result: Floats = soxr.resample(make(seeded(make.__name__, number)).astype(np.float32), _RATE, sample_rate)
    return result


def built_in_library() -> Library:
    """A clip's pool follows from its number, so sessions of any seed can be mixed without a leak."""
    clips = []
    for make in CLASSES:
        for number in range(CLIPS_A_CLASS):
            name = f"{make.__name__}-{number}"
            pool = SPLIT_CYCLE[number % len(SPLIT_CYCLE)]
            clips.append(Clip(make.__name__, name, name, partial(_synthesize, make, number), pool))
    return Library([make.__name__ for make in CLASSES], clips)
