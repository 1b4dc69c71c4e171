"""Which parts of a clip count as sound. Labels, playback levels and SNRs all go by this."""

import numpy as np

from sixdof_data.core.arrays import Floats, Ints, Mask, fill, runs

SILENCE_DB = -25.0  # below the clip's loudest 50 ms
MAX_PAUSE_S = 0.3
_DIGITAL_SILENCE = 1e-9  # the power of one step of 16 bits


def block_size(sample_rate: int) -> int:
    """Sound is judged 10 ms at a time."""
    return max(sample_rate // 100, 1)


def block_power(sound: Floats, size: int) -> Floats:
    """The variance in each `size` samples of (samples, channels) `sound`: a DC offset is not sound."""
    if len(sound) % size:
        sound = np.pad(sound, ((0, -len(sound) % size), (0, 0)), mode="edge")
    blocks = sound.T.reshape(sound.shape[1], -1, size)
    blocks = blocks - blocks.mean(axis=2, keepdims=True)
    result: Floats = np.nan_to_num(np.einsum("cbs,cbs->b", blocks, blocks) / size)
    return result


def audible_spans_s(power: Floats, block_s: float) -> Floats:
    """(n, 2) starts and ends of the sound in blocks of the given power, with short pauses bridged."""
    loudest = np.convolve(np.append(power, 0), np.ones(5) / 5).max()
    starts, stops = runs(power > max(loudest * 10 ** (SILENCE_DB / 10), _DIGITAL_SILENCE))
    bridged = np.flatnonzero((starts[1:] - stops[:-1]) * block_s < MAX_PAUSE_S)
    return np.column_stack([np.delete(starts, bridged + 1), np.delete(stops, bridged)]) * block_s


def audible_samples(sound: Floats, sample_rate: int) -> Mask:
    """Which samples of a mono sound are audible."""
    size = block_size(sample_rate)
    starts, stops = audible_spans_s(block_power(sound[:, None], size), size / sample_rate).T * sample_rate
    return fill(np.rint(starts).astype(int), np.rint(stops).astype(int), len(sound))


def dead_channels(power: Floats) -> Ints:
    """Channels 25 dB under the loudest quarter's level. A head's shadow takes 15 dB at most."""
    return np.flatnonzero(power <= np.quantile(power, 0.75) * 10**-2.5)


def measure_snr_db(power: Floats, audible: Mask, playing: Mask, t60_s: float) -> float | None:
    """From the power heard in each 10 ms. The noise is what is heard once an event has died away."""
    starts, stops = runs(playing)
    quiet = ~fill(starts - 1, stops + round(5 + 60 * t60_s), len(power))
    if quiet.sum() < 10 or not audible.any():
        return None
    noise = max(float(power[quiet].mean()), 1e-12)
    return round(10 * float(np.log10(max(power[audible].mean() / noise - 1, 1e-3))), 2)
