"""Framing audio. Frame t's window ends at (t + 1) hops, so no frame sees a later sample."""

import os
import re
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view
from threadpoolctl import ThreadpoolController

from sixdof_data.core.arrays import Floats
from sixdof_data.core.errors import SixdofError
from sixdof_data.features.kinds import Features, MelGcc, SalsaLite, as_features, prepared

_BLOCK_VALUES = 1 << 17  # frames are worked on while they are in the processor's cache
_WORTH_THREADS = 5  # blocks
_MAX_THREADS = 8
_MAX_CHANNELS = 128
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


class Stream:
    """Push audio in blocks of any length; each push gives the frames that it completes."""

    def __init__(self, features: Features | str, sample_rate: int, channels: int) -> None:
        self.features, self._hop = as_features(features), as_features(features).hop_s * sample_rate
        self._window, self._fill = prepared(self.features, sample_rate)
        self._size = self.features.sizes(sample_rate)[1]
        if not 0 < channels <= _MAX_CHANNELS:
            raise SixdofError(f"The audio has {channels} channels; give it as (channels, samples).")
        self._past = np.zeros((channels, len(self._window)), np.float32)
        self._samples = self._frames = 0

    def resume(self, frame: int, past: Floats) -> None:
        """Go on from the start of this frame's hop, given the audio before it: a window's length, or all."""
        self._frames, self._samples = frame, int(self.ends(frame - 1))
        self._past = np.hstack([0 * self._past, past])[:, -len(self._window) :]

    def ends(self, frames: Any) -> Any:
        return np.floor((frames + 1) * self._hop + 0.5).astype(int)

    def push(self, audio: Floats) -> Floats:
        """From (channels, samples) at full scale 1, float32 (planes, frames, bands)."""
        audio, length = np.asarray(audio), len(self._window)
        if audio.ndim != 2 or len(audio) != len(self._past) or audio.dtype.kind != "f":
            raise SixdofError(
                f"The audio is {audio.dtype} {audio.shape}; give floats as ({len(self._past)}, samples), "
                "at full scale 1."
            )
        ends = (
            self.ends(np.arange(self._frames, (self._samples + audio.shape[1]) / self._hop)) - self._samples
        )
        ends = ends[ends <= audio.shape[1]]
        out = np.empty((self.features.planes(len(audio)), len(ends), self.features.bands), np.float32)
        step = max(_BLOCK_VALUES // (self._size * len(audio)), 1)

        def work(firsts: range) -> None:
            frames = np.zeros((len(audio), min(step, len(ends)), self._size), np.float32)
            for first in firsts:
                some = ends[first : first + step]
                start = some[0] - length
                sound = (
                    audio[:, start : some[-1]]
                    if start >= 0
                    else np.hstack([self._past[:, start:], audio[:, : some[-1]]])
                )
                windows = sliding_window_view(sound.astype(np.float32, copy=False), length, axis=1)
                whole = self._hop == round(self._hop)
                np.multiply(
                    windows[:, :: int(self._hop)] if whole else windows[:, some - some[0]],
                    self._window,
                    frames[:, : len(some), :length],
                )
                self._fill(scipy.fft.rfft(frames[:, : len(some)]), out[:, first : first + step])

        blocks = range(0, len(ends), step)
        threads = min(len(blocks) // _WORTH_THREADS, _MAX_THREADS)
        if threads > 1:  # a live frame does not wait for the look-up
            threads = min(threads, allowed_threads())
        if threads > 1:
            with _libraries().limit(limits=1, user_api="blas"), ThreadPoolExecutor(threads - 1) as pool:
                others = pool.map(work, [blocks[thread::threads] for thread in range(1, threads)])
                work(blocks[::threads])
                list(others)
        else:
            work(blocks)
        self._past = np.hstack([self._past, audio[:, -length:]], dtype=np.float32)[:, -length:]
        self._samples, self._frames = self._samples + audio.shape[1], self._frames + len(ends)
        return out


def extract(audio: Floats, sample_rate: int, features: Features | str) -> Floats:
    return Stream(features, sample_rate, len(audio)).push(audio)


def salsa_lite(audio: Floats, sample_rate: int, **settings: Any) -> Floats:
    """(2 × channels − 1, frames, 64) from (channels, samples). `settings` are `SalsaLite`'s."""
    return extract(audio, sample_rate, SalsaLite(**settings))


def mel_gcc(audio: Floats, sample_rate: int, **settings: Any) -> Floats:
    """(channels + pairs, frames, 64) from (channels, samples). `settings` are `MelGcc`'s."""
    return extract(audio, sample_rate, MelGcc(**settings))
