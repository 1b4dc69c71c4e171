"""Twelve synthesized classes of sound. Each clip draws its own pitch, timbre, rhythm and length."""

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
Random = np.random.Generator


def _between(rng: Random, low: float, high: float) -> float:
    return float(low * (high / low) ** rng.random())


def _time_s(seconds: float) -> Floats:
    return np.arange(round(seconds * _RATE)) / _RATE


def _resonate(sound: Floats, peaks_hz: Sequence[float], width: float, floor: float = 0.03) -> Floats:
    """Filter with resonances whose widths are a share of their frequencies; the result has power 1."""
    size = scipy.fft.next_fast_len(len(sound), real=True)
    hertz = scipy.fft.rfftfreq(size, 1 / _RATE)
    gain = floor + sum(1 / (1 + ((hertz - peak) / (peak * width)) ** 2) for peak in peaks_hz)
    shaped = scipy.fft.irfft(scipy.fft.rfft(sound, size) * gain * (hertz > 50), size)[: len(sound)]
    result: Floats = shaped / shaped.std()
    return result


def _noise(rng: Random, time_s: Floats, peaks_hz: Sequence[float], width: float) -> Floats:
    return _resonate(rng.standard_normal(len(time_s)), peaks_hz, width)


def _buzz(pitch_hz: Floats, brightness: float) -> Floats:
    """Harmonics that each are `brightness` times the one below, up to 11 kHz; in closed form."""
    turn = np.exp(2j * np.pi * np.cumsum(pitch_hz) / _RATE)
    ratio = brightness * turn
    sound = (turn * (1 - ratio ** max(int(11_000 / pitch_hz.max()), 1)) / (1 - ratio)).imag
    result: Floats = sound / sound.std()
    return result


def _arch(time_s: Floats, sharpness: float = 0.5) -> Floats:
    return np.sin(np.pi * (np.arange(len(time_s)) + 0.5) / len(time_s)) ** sharpness


def _repeat(rng: Random, unit: Callable[[], Floats], spacing_s: float, jitter: float) -> Floats:
    """Units at about `spacing_s`, for one to four seconds."""
    seconds, at_s = rng.uniform(1, 4), 0.0
    sound = np.zeros((int(seconds) + 4) * _RATE)
    while at_s < seconds:
        one, start = unit(), int(at_s * _RATE)
        sound[start : start + len(one)] += one * (1 + jitter * rng.uniform(-0.7, 0.7))
        at_s += spacing_s * (1 + jitter * rng.uniform(-1, 1))
    return np.trim_zeros(sound)


def _struck(rng: Random, modes_hz: Floats, decay_s: float, click: float) -> Floats:
    time_s = _time_s(min(4 * decay_s, 2.5))
    sound = click * rng.standard_normal(len(time_s)) * np.exp(-time_s / 0.004)
    for number, hertz in enumerate(modes_hz[modes_hz < 11_000]):
        decay = np.exp(-time_s * (1 + 0.3 * number) / decay_s)
        sound += rng.uniform(0.3, 1) * np.sin(2 * np.pi * hertz * time_s) * decay
    result: Floats = sound * np.minimum((time_s[-1] - time_s) / decay_s, 1)
    return result


def alarm(rng: Random) -> Floats:
    time_s = _time_s(_between(rng, 0.07, 0.3))
    beep = _buzz(np.full(len(time_s), _between(rng, 700, 2600)), rng.uniform(0.3, 0.7)) * _arch(time_s, 0.15)
    return _repeat(rng, lambda: beep, time_s[-1] + rng.uniform(0.04, 0.2), 0)


def applause(rng: Random) -> Floats:
    time_s, centre_hz = _time_s(0.06), _between(rng, 900, 2400)
    decay = np.exp(-time_s / _between(rng, 0.005, 0.014))

    def clap() -> Floats:
        result: Floats = _noise(rng, time_s, [centre_hz * rng.uniform(0.7, 1.4)], 0.6) * decay
        return result

    return _repeat(rng, clap, _between(rng, 0.025, 0.16), 0.8)


def bell(rng: Random) -> Floats:
    ratios = np.array([0.5, 1, 1.2, 1.5, 2, 2.5, 3, 4.1, 5.4, 6.8]) * rng.uniform(0.97, 1.03, 10)
    strike = _struck(rng, _between(rng, 350, 1200) * ratios, _between(rng, 0.3, 0.9), 1)
    return _repeat(rng, lambda: strike, _between(rng, 0.5, 2), 0.1)


def bird(rng: Random) -> Floats:
    centre_hz, sweep, length_s = _between(rng, 2200, 4800), rng.uniform(-0.6, 0.6), _between(rng, 0.04, 0.2)
    trill_hz = _between(rng, 15, 70)

    def chirp() -> Floats:
        time_s = _time_s(length_s * rng.uniform(0.7, 1.3))
        bend = sweep * (time_s / time_s[-1] - 0.5) + 0.08 * np.sin(2 * np.pi * trill_hz * time_s)
        return _buzz(centre_hz * rng.uniform(0.9, 1.1) * (1 + bend), 0.2) * _arch(time_s, 1)

    return _repeat(rng, chirp, length_s + rng.uniform(0.03, 0.15), 0.3)


def dog(rng: Random) -> Floats:
    pitch_hz, length_s, rough = _between(rng, 220, 650), _between(rng, 0.1, 0.25), rng.uniform(0.3, 1)
    throat_hz = [_between(rng, 500, 1000), _between(rng, 1300, 2200)]

    def bark() -> Floats:
        time_s = _time_s(length_s * rng.uniform(0.8, 1.2))
        voice = _buzz(pitch_hz * (0.7 + 0.4 * _arch(time_s, 1)), 0.85) + rough * rng.standard_normal(
            len(time_s)
        )
        return _resonate(voice, throat_hz, 0.25) * _arch(time_s) * np.exp(-1.5 * time_s / length_s)

    return _repeat(rng, bark, length_s + rng.uniform(0.1, 0.3), 0.3)


def drill(rng: Random) -> Floats:
    time_s = _time_s(rng.uniform(1, 4))
    speed = 1 - 0.6 * np.exp(-time_s / _between(rng, 0.08, 0.4)) + 0.02 * np.sin(rng.uniform(5, 20) * time_s)
    body_hz = [_between(rng, 1800, 3500), _between(rng, 4000, 7500)]
    motor = _buzz(_between(rng, 180, 480) * speed, 0.95) + rng.uniform(0.2, 0.7) * rng.standard_normal(
        len(time_s)
    )
    return _resonate(motor, body_hz, 0.3, 0.25) * _arch(time_s, 0.15)


def engine(rng: Random) -> Floats:
    time_s = _time_s(rng.uniform(2, 5))
    firing_hz = _between(rng, 22, 75) * (1 + rng.uniform(0, 0.3) * np.sin(rng.uniform(0.5, 3) * time_s))
    pulses = _buzz(firing_hz, 0.96)
    sound = pulses + rng.uniform(0.4, 1) * np.abs(pulses) * rng.standard_normal(len(time_s))
    return _resonate(sound, [_between(rng, 100, 250), _between(rng, 350, 800)], 0.6, 0.1) * _arch(time_s, 0.2)


def knock(rng: Random) -> Floats:
    modes_hz = _between(rng, 130, 380) * np.cumprod([1, *rng.uniform(1.2, 1.7, 6)])
    decay_s, click = _between(rng, 0.015, 0.05), rng.uniform(0.5, 2)
    return _repeat(rng, lambda: _struck(rng, modes_hz, decay_s, click), _between(rng, 0.14, 0.32), 0.15)


def siren(rng: Random) -> Floats:
    time_s = _time_s(rng.uniform(2, 5))
    swing = np.sin(2 * np.pi * _between(rng, 0.4, 3.5) * time_s + rng.uniform(0, 6))
    pitch_hz = _between(rng, 550, 1100) * (1 + rng.uniform(0.15, 0.4) * swing)
    return _buzz(pitch_hz, rng.uniform(0.4, 0.75)) * _arch(time_s, 0.15)


def spray(rng: Random) -> Floats:
    time_s = _time_s(rng.uniform(0.6, 3))
    flutter = 1 + rng.uniform(0, 0.3) * np.sin(2 * np.pi * _between(rng, 3, 25) * time_s)
    hiss = _noise(rng, time_s, [_between(rng, 3000, 6000), _between(rng, 6000, 9500)], rng.uniform(0.3, 0.8))
    result: Floats = hiss * flutter * _arch(time_s, rng.uniform(0.1, 0.5))
    return result


def voice(rng: Random) -> Floats:
    pitch_hz, size, length_s = _between(rng, 90, 260), rng.uniform(0.9, 1.2), rng.uniform(0.14, 0.26)

    def syllable() -> Floats:
        time_s = _time_s(length_s * rng.uniform(0.7, 1.4))
        tune_hz = pitch_hz * rng.uniform(0.85, 1.2) * (1 + rng.uniform(-0.6, 0.6) * time_s)
        formants_hz = [size * rng.uniform(*band) for band in ((300, 800), (900, 2200), (2400, 3100))]
        hiss = _noise(rng, time_s, [5000], 0.5) * np.exp(-time_s / 0.03) * rng.choice([0, 0.5])
        result: Floats = _resonate(_buzz(tune_hz, 0.93), formants_hz, 0.1) * _arch(time_s) + hiss
        return result

    return _repeat(rng, syllable, length_s * 1.15, 0.3)


def water(rng: Random) -> Floats:
    centre_hz, time_s = _between(rng, 600, 1700), _time_s(0.07)

    def bubble() -> Floats:
        hertz = centre_hz * _between(rng, 0.45, 2.2)
        phase = 2 * np.pi * hertz * time_s * (1 + rng.uniform(2, 8) * time_s)
        result: Floats = (np.sin(phase) + 0.15 * rng.standard_normal(len(time_s))) * np.exp(
            -time_s * hertz / 14
        )
        return result

    return _repeat(rng, bubble, _between(rng, 0.012, 0.07), 1)


CLASSES = (alarm, applause, bell, bird, dog, drill, engine, knock, siren, spray, voice, water)


def _synthesize(make: Callable[[Random], Floats], number: int, sample_rate: int) -> Floats:
    result: Floats = soxr.resample(make(seeded(make.__name__, number)).astype(np.float32), _RATE, sample_rate)
    return result


def built_in_library() -> Library:
    """A clip's pool follows from its number, so sessions of any seed can be mixed without a leak."""
    clips = [
        Clip(
            name,
            f"{name}-{number}",
            f"{name}-{number}",
            partial(_synthesize, make, number),
            SPLIT_CYCLE[number % 7],
        )
        for make in CLASSES
        for name in [make.__name__]
        for number in range(CLIPS_A_CLASS)
    ]
    return Library([make.__name__ for make in CLASSES], clips)
