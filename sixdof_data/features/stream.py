"""Framing audio. Frame t's window ends at (t + 1) hops, so no frame sees a later sample."""

import os
import re
from concurrent.futures import ThreadPoolExecutor
from functools import cache, lru_cache, partial
from typing import Any

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view
from threadpoolctl import ThreadpoolController

from sixdof_data.core.arrays import Floats, Ints
from sixdof_data.core.errors import SixdofError
from sixdof_data.features.gcc import MelGcc
from sixdof_data.features.kinds import Features, Fill, as_features
from sixdof_data.features.salsa import SalsaLite

_BLOCK_VALUES = 1 << 17  # frames are worked on in blocks that stay in the processor's cache
_MIN_BLOCKS_PER_THREAD = 5  # our choice: fewer do not repay starting a thread
_MAX_THREADS = 8
# Limits far outside real use. They catch wrong units, and audio given as (samples, channels).
_MAX_CHANNELS = 128
_MIN_HOP_S = 0.001
_MAX_WINDOW_S = 1
_MAX_BANDS = 4096
_MIN_SAMPLE_RATE = 1000
_MAX_SAMPLE_RATE = 768_000
_libraries = cache(ThreadpoolController)  # finding them is slow


def allowed_threads() -> int:
    """What OMP_NUM_THREADS allows, or else one thread a core.

    OpenMP defines the variable as a list of positive numbers, one for each level of nesting. Ours is the
    outermost level. Any other value counts as unset, as it does in OpenMP's own libraries.
    """
    outermost = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    if re.fullmatch(r"\+?[0-9]{1,9}", outermost) and int(outermost) > 0:
        return int(outermost)
    return os.cpu_count() or 1


@lru_cache(16)
def _prepared(features: Features, sample_rate: int) -> tuple[Floats, Fill]:
    """The periodic Hann window, and the computation that follows the FFT."""
    if not (
        _MIN_HOP_S <= features.hop_s <= features.window_s <= _MAX_WINDOW_S
        and 1 < features.bands <= _MAX_BANDS
        and _MIN_SAMPLE_RATE <= sample_rate <= _MAX_SAMPLE_RATE
    ):
        raise SixdofError(
            f"{features} at {sample_rate} Hz needs a hop of 1 ms or more, and a window from that up to 1 s."
        )
    window_samples, _ = features.sizes(sample_rate)
    return np.hanning(window_samples + 1)[:-1].astype(np.float32), features.prepare(sample_rate)


class Stream:
    """Push audio in blocks of any length; each push gives the frames that it completes."""

    def __init__(self, features: Features | str, sample_rate: int, channels: int) -> None:
        self.features = as_features(features)
        self._window, self._fill = _prepared(self.features, sample_rate)
        if not 0 < channels <= _MAX_CHANNELS:
            raise SixdofError(f"The audio has {channels} channels; give it as (channels, samples).")
        self._hop_samples = self.features.hop_s * sample_rate  # need not be whole
        _, self._fft_size = self.features.sizes(sample_rate)
        self._block_frames = max(_BLOCK_VALUES // (self._fft_size * channels), 1)
        self._past = np.zeros((channels, len(self._window)), np.float32)  # the latest window of audio
        self._samples_done = 0
        self._frames_done = 0

    def resume(self, frame: int, past: Floats) -> None:
        """Go on from the start of this frame's hop, given the audio before it: a window's length, or all."""
        self._frames_done = frame
        self._samples_done = int(self.ends(frame - 1))
        self._past = np.hstack([np.zeros_like(self._past), past])[:, -len(self._window) :]

    def ends(self, frames: Any) -> Any:
        """The sample after each of these frames' windows."""
        return np.floor((frames + 1) * self._hop_samples + 0.5).astype(int)

    def push(self, audio: Floats) -> Floats:
        """From (channels, samples) at full scale 1, float32 (planes, frames, bands)."""
        audio = np.asarray(audio)
        if audio.ndim != 2 or len(audio) != len(self._past) or audio.dtype.kind != "f":
            raise SixdofError(
                f"The audio is {audio.dtype} {audio.shape}; give floats as ({len(self._past)}, samples), "
                "at full scale 1."
            )
        channels, samples = audio.shape
        begun_frames = np.arange(self._frames_done, (self._samples_done + samples) / self._hop_samples)
        ends = self.ends(begun_frames) - self._samples_done
        ends = ends[ends <= samples]
        out = np.empty((self.features.planes(channels), len(ends), self.features.bands), np.float32)
        self._compute_in_threads(audio, ends, out)

        kept = len(self._window)
        self._past = np.hstack([self._past, audio[:, -kept:]], dtype=np.float32)[:, -kept:]
        self._samples_done += samples
        self._frames_done += len(ends)
        return out

    def _compute_in_threads(self, audio: Floats, ends: Ints, out: Floats) -> None:
        compute = partial(self._compute, audio, ends, out)
        blocks = range(0, len(ends), self._block_frames)
        threads = min(len(blocks) // _MIN_BLOCKS_PER_THREAD, _MAX_THREADS)
        if threads > 1:  # a live frame does not wait for the look-up
            threads = min(threads, allowed_threads())
        if threads <= 1:
            compute(blocks)
            return
        with _libraries().limit(limits=1, user_api="blas"), ThreadPoolExecutor(threads - 1) as pool:
            others = [pool.submit(compute, blocks[thread::threads]) for thread in range(1, threads)]
            compute(blocks[::threads])
            for other in others:
                other.result()

    def _compute(self, audio: Floats, ends: Ints, out: Floats, first_frames: range) -> None:
        """Window, transform and fill in the blocks of `out` that start at these frames."""
        padded = np.zeros((len(audio), min(self._block_frames, len(ends)), self._fft_size), np.float32)
        for first in first_frames:
            block = slice(first, first + self._block_frames)
            frames = self._frames_ending_at(audio, ends[block])
            windowed = padded[:, : frames.shape[1]]
            np.multiply(frames, self._window, out=windowed[:, :, : len(self._window)])
            self._fill(scipy.fft.rfft(windowed), out[:, block])

    def _frames_ending_at(self, audio: Floats, ends: Ints) -> Floats:
        """(channels, frames, window samples), reaching back into earlier pushes where they must."""
        start = ends[0] - len(self._window)
        if start >= 0:
            sound = audio[:, start : ends[-1]]
        else:
            sound = np.hstack([self._past[:, start:], audio[:, : ends[-1]]])
        windows = sliding_window_view(sound.astype(np.float32, copy=False), len(self._window), axis=1)
        if self._hop_samples == round(self._hop_samples):
            return windows[:, :: int(self._hop_samples)]  # a view, where indexing would copy
        return windows[:, ends - ends[0]]


def extract(audio: Floats, sample_rate: int, features: Features | str) -> Floats:
    return Stream(features, sample_rate, len(audio)).push(audio)


def salsa_lite(audio: Floats, sample_rate: int, **settings: Any) -> Floats:
    """(2 × channels − 1, frames, 64) from (channels, samples). `settings` are `SalsaLite`'s."""
    return extract(audio, sample_rate, SalsaLite(**settings))


def mel_gcc(audio: Floats, sample_rate: int, **settings: Any) -> Floats:
    """(channels + pairs, frames, 64) from (channels, samples). `settings` are `MelGcc`'s."""
    return extract(audio, sample_rate, MelGcc(**settings))
