"""Searching seconds of a take for a clip that is not where the log puts it.

The method is the generalised cross-correlation with the phase transform (Knapp and Carter), of a few
excerpts of the clip. Their squared correlations are added, since a moving head keeps no phase between them.
"""

from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np
import scipy.fft
import soxr

from sixdof_data.acoustics.listening import Listener
from sixdof_data.core.arrays import Floats, Spectra
from sixdof_data.core.wav import AudioFile

MAX_DELAY_S = 10.0  # each way

_RATE_HZ = 10_000  # as low as the gate's bands allow, for speed
_BAND_HZ = (150, 4600)
_EXCERPT_S = 0.25  # a walker's movement blurs a longer one's correlation
_EXCERPTS = 5
_SPAN_S = 3.0  # the excerpts lie within this, so that a long event costs no more than a short one
_STEP_S = 0.002  # between the delays that are tried
_KNOWN_S = 0.012  # a delay this near to one that is ruled out is the same one
_LEVEL_S = 0.02
_BLOCK_S = 2  # of the recording, read at a time
_BLOCK_SAMPLES = _BLOCK_S * _RATE_HZ
_FFT_SIZE = 24_000  # a block and an excerpt
_CACHED_BLOCKS = 32


class DelaySearch:
    """Reads only what it searches, and each part once if events are taken in order."""

    def __init__(self, audio: AudioFile) -> None:
        self._phases: Callable[[int], Spectra] = lru_cache(_CACHED_BLOCKS)(partial(_block_phases, audio))

    def best_delay_s(self, listener: Listener, ruled_out_s: Floats) -> float:
        """The delay at which the listener's windows, all of one event, match the recording best.

        There always is one. If the clip is absent, it is equally likely to be anywhere.
        """
        clip_s = listener.windows.clip_s
        near = np.count_nonzero(clip_s <= clip_s[0] + _SPAN_S)
        listener = listener.only(np.unique(np.linspace(0, near - 1, _EXCERPTS).round().astype(int)))
        earliest_s = listener.arrival_s(0.0) - _EXCERPT_S / 2 - MAX_DELAY_S
        first_block = int(earliest_s.min() // _BLOCK_S)
        last_block = int((earliest_s.max() + 2 * MAX_DELAY_S + _EXCERPT_S) // _BLOCK_S)
        numbers = range(first_block, last_block + 1)
        spectra = np.stack([self._phases(number) for number in numbers], axis=1)  # (channels, blocks, bins)

        hertz = scipy.fft.rfftfreq(_FFT_SIZE, 1 / _RATE_HZ)
        heard = spectra * ((hertz > _BAND_HZ[0]) & (hertz < _BAND_HZ[1]))
        excerpts = listener.excerpts(round(_EXCERPT_S * _RATE_HZ), _RATE_HZ)
        excerpts *= np.hanning(excerpts.shape[1]) ** 0.5

        delays_s = np.arange(-MAX_DELAY_S, MAX_DELAY_S, _STEP_S) + _STEP_S / 2
        step = round(_STEP_S * _RATE_HZ)
        votes = np.zeros(len(delays_s))
        for excerpt, start_s in zip(excerpts, earliest_s - first_block * _BLOCK_S, strict=True):
            correlation = scipy.fft.irfft(heard * _flattened(excerpt).conj())[..., :_BLOCK_SAMPLES]
            start = round(start_s * _RATE_HZ)
            match = np.sum(correlation**2, axis=0).ravel()[start : start + len(votes) * step]
            pooled = np.max([match[offset::step] for offset in range(step)], axis=0)
            votes += np.log1p(pooled / (pooled.mean() + 1e-30))  # so that no one excerpt decides
        votes = np.convolve(votes, [0.7, 1, 0.7], "same")  # a delay may lie on the edge of a step
        for first, stop in np.searchsorted(delays_s, ruled_out_s[:, None] + [-_KNOWN_S, _KNOWN_S]):
            votes[first:stop] = 0
        return float(delays_s[votes.argmax()])


def _block_phases(audio: AudioFile, number: int) -> Spectra:
    """(channels, bins) of one block, and enough of the next for an excerpt: the overlap-save method."""
    spectrum = scipy.fft.rfft(_read_block(audio, number))
    result: Spectra = spectrum * (1 / (np.abs(spectrum) + 1e-12))
    return result


def _flattened(excerpt: Floats) -> Spectra:
    """Its spectrum with the strong bins brought down to one level. The weak ones hold only other sound."""
    spectrum = scipy.fft.rfft(excerpt, _FFT_SIZE)
    magnitude = np.abs(spectrum)
    result: Spectra = spectrum * (1 / (magnitude + magnitude.mean() + 1e-12))
    return result


def _read_block(audio: AudioFile, number: int) -> Floats:
    """(channels, samples) of two channels, in case one is dead or in the head's shadow. Silent outside."""
    channels = sorted({0, audio.channels // 2})
    block = np.zeros((len(channels), _FFT_SIZE), np.float32)
    start = number * _BLOCK_S * audio.sample_rate
    if 0 <= start < audio.samples:
        stop = start + _FFT_SIZE * audio.sample_rate // _RATE_HZ
        sound = audio.read(start, min(stop, audio.samples))
        for row, channel in enumerate(channels):
            low = soxr.resample(sound[channel].astype(np.float32), audio.sample_rate, _RATE_HZ, "MQ")
            block[row, : len(low)] = low
    return _levelled(block)


def _levelled(sound: Floats) -> Floats:
    """(channels, samples) at one level throughout, so that a loud onset is no match for every other."""
    pieces = np.diff(sound, prepend=sound[:, :1]).reshape(len(sound), -1, round(_LEVEL_S * _RATE_HZ))
    result: Floats = (pieces / (pieces.std(axis=2, keepdims=True) + 1e-12)).reshape(sound.shape)
    return result
