"""Which parts of a clip count as sound. Labels, playback levels and SNRs all go by this."""

import numpy as np

from sixdof_data.core.arrays import Floats, Ints, Mask, fill, runs

# These are our choices, each for the reason given.
SILENCE_DB = -25.0  # below the clip's loudest 50 ms; a fainter tail is lost in a room's noise
MAX_PAUSE_S = 0.3  # a shorter pause, as between words or barks, is part of the event
DEAD_CHANNEL_DB = -25.0  # a head's shadow takes 15 dB at most
_BLOCKS_A_SECOND = 100  # finer than any label frame
_LOUDEST_BLOCKS = 5  # 50 ms, so that one click does not set a clip's level
_DIGITAL_SILENCE = 1e-9  # the power of one step of 16 bits

# The noise is measured away from events: from 50 ms and 0.6 T60, or 36 dB of decay, after each one's end.
_GUARD_BLOCKS_BEFORE = 1
_GUARD_BLOCKS_AFTER = 5
_DECAY_BLOCKS_PER_T60_S = 60
_USUAL_T60_S = 0.5  # of a furnished room, for a take that states none
_MIN_NOISE_BLOCKS = 10  # a level from under 0.1 s is too rough to report
# Floors that keep an SNR finite: -120 dB of full scale, and -30 dB.
_MIN_NOISE_POWER = 1e-12
_MIN_SIGNAL_TO_NOISE = 1e-3


def block_size(sample_rate: int) -> int:
    """The samples in a block. Sound is judged 10 ms at a time."""
    return max(sample_rate // _BLOCKS_A_SECOND, 1)


def block_power(sound: Floats, size: int) -> Floats:
    """(blocks,) variance in each `size` samples of (samples, channels) `sound`, summed over the channels.

    It is the variance because a DC offset is not sound.
    """
    if len(sound) % size:
        sound = np.pad(sound, ((0, -len(sound) % size), (0, 0)), mode="edge")
    blocks = sound.T.reshape(sound.shape[1], -1, size)
    blocks = blocks - blocks.mean(axis=2, keepdims=True)
    result: Floats = np.nan_to_num(np.einsum("cbs,cbs->b", blocks, blocks) / size)
    return result


def audible_spans_s(power: Floats, block_s: float) -> Floats:
    """(n, 2) starts and ends of the sound in blocks of the given power, with short pauses bridged."""
    window = np.ones(_LOUDEST_BLOCKS) / _LOUDEST_BLOCKS
    loudest = np.convolve(np.append(power, 0), window).max()  # the 0 allows for an empty clip
    threshold = max(loudest * 10 ** (SILENCE_DB / 10), _DIGITAL_SILENCE)
    starts, stops = runs(power > threshold)
    pauses_s = (starts[1:] - stops[:-1]) * block_s
    bridged = np.flatnonzero(pauses_s < MAX_PAUSE_S)
    starts = np.delete(starts, bridged + 1)
    stops = np.delete(stops, bridged)
    return np.column_stack([starts, stops]) * block_s


def audible_samples(sound: Floats, sample_rate: int) -> Mask:
    """Which samples of a mono sound are audible."""
    size = block_size(sample_rate)
    spans_s = audible_spans_s(block_power(sound[:, None], size), size / sample_rate)
    starts, stops = np.rint(spans_s * sample_rate).astype(int).T
    return fill(starts, stops, len(sound))


def dead_channels(power: Floats) -> Ints:
    """The channels whose power is far under the upper quartile of the (channels,) powers."""
    working_power = np.quantile(power, 0.75)
    return np.flatnonzero(power <= working_power * 10 ** (DEAD_CHANNEL_DB / 10))


def measure_snr_db(power: Floats, audible: Mask, playing: Mask, t60_s: float | None) -> float | None:
    """The events' power over the noise's, or None if either cannot be measured.

    The arrays have one value a block: the power heard, whether an event is audible, and whether a clip is
    playing. The noise is what is heard once an event has died away; it is subtracted from the events' power.
    """
    starts, stops = runs(playing)
    decay_s = _USUAL_T60_S if t60_s is None else t60_s
    decay_blocks = round(_GUARD_BLOCKS_AFTER + _DECAY_BLOCKS_PER_T60_S * decay_s)
    only_noise = ~fill(starts - _GUARD_BLOCKS_BEFORE, stops + decay_blocks, len(power))
    if only_noise.sum() < _MIN_NOISE_BLOCKS or not audible.any():
        return None
    noise_power = max(float(power[only_noise].mean()), _MIN_NOISE_POWER)
    signal_to_noise = max(power[audible].mean() / noise_power - 1, _MIN_SIGNAL_TO_NOISE)
    return round(10 * float(np.log10(signal_to_noise)), 2)
