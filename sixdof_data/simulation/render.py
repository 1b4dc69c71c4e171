"""A take's sound: every path from the sources, the tail, and noise at the take's SNR."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache, partial, reduce
from math import ceil
from pathlib import Path
from tempfile import TemporaryFile
from typing import cast

import numpy as np
import scipy.fft

from sixdof_data.core.arrays import Floats, Mask, Spectra, norm
from sixdof_data.core.audibility import block_size
from sixdof_data.core.seeds import seeded
from sixdof_data.programme.schedule import Feeds
from sixdof_data.rig.response import ArrayResponse
from sixdof_data.rig.sources import FixedPlace, SourcePath
from sixdof_data.simulation.diffuse import STEP, DiffuseNoise
from sixdof_data.simulation.early import Emitter, filters_for, hear_early
from sixdof_data.simulation.room import Room
from sixdof_data.simulation.scene import Scene
from sixdof_data.takes.take_writer import TakeWriter

_GAIN = 0.5  # full scale for a source at 1 m, unless a take would clip
_HIGHEST_PEAK = 0.95  # of full scale
_NOISE_CREST = 7  # standard deviations, which normal noise exceeds once in 4e11 samples
_SILENT_TAKE_POWER = 1e-3  # stands in for the events' power if there are none
# Blocks are whole steps of the noise, which is then seamless. Their sizes are our choice, for the cache.
_EARLY_BLOCK = 7 * STEP
_FEWEST_EARLY_BLOCKS = 4  # in a block of the tail
_CHANNELS_AT_ONCE = 4
_CACHED_TAILS = 8
_MEAN_PLACE_POINTS = 50

ReadFeeds = Callable[[int, int], Floats]  # (sources, stop - start), from start and stop


class _Tail:
    """Late reverberation: each feed convolved, by overlap-save, with diffuse noise under its envelope."""

    def __init__(
        self, array: ArrayResponse, room: Room, envelopes: list[Floats], rate: int, seed: int
    ) -> None:
        self._array = array
        self._room = room
        self._envelopes = envelopes  # by track
        self._rate = rate
        self._seed = seed
        self._length = max(map(len, envelopes))
        self.block = _EARLY_BLOCK * max(_FEWEST_EARLY_BLOCKS, ceil(2 * self._length / _EARLY_BLOCK))
        self._fft_size = scipy.fft.next_fast_len(self.block + self._length, real=True)
        self._response = lru_cache(_CACHED_TAILS)(self._draw_response)

    def add_to(self, heard: Floats, read: ReadFeeds, start: int) -> None:
        """`heard` is (microphones, up to `block` samples) from sample `start`."""
        samples = heard.shape[1]
        feeds = read(start - self._length, start + samples)
        sounding = np.flatnonzero(feeds.any(axis=1)).tolist()
        if not sounding:
            return
        pairs = [(scipy.fft.rfft(feeds[track], self._fft_size), self._response(track)) for track in sounding]
        for first in range(0, len(heard), _CHANNELS_AT_ONCE):
            channels = slice(first, first + _CHANNELS_AT_ONCE)
            spectra = reduce(np.add, (feed * response[channels] for feed, response in pairs))
            late = scipy.fft.irfft(spectra, self._fft_size)
            heard[channels] += late[:, self._length : self._length + samples]

    def _draw_response(self, track: int) -> Spectra:
        envelope = self._envelopes[track].astype(np.float32)
        noise = DiffuseNoise(seeded(self._seed, track), self._array, self._rate, pink=False).read(
            len(envelope)
        )
        if self._room.t60_ratio != 1:
            from sixdof_data.simulation.absorption import decaying_by_frequency  # slow to import

            noise = decaying_by_frequency(noise, self._room, self._rate)
        return scipy.fft.rfft(noise * envelope, self._fft_size)


def _tail_of(scene: Scene, room: Room, samples: int, rate: int, seed: int) -> _Tail:
    """It stays the same all through a take: that from one place of each source to the head's mean place."""
    time_s = np.linspace(0, samples / rate, _MEAN_PLACE_POINTS)
    # The point that the microphones were measured from, which a head's `offset` does not move.
    measured_mean_m = np.mean(scene.rig.microphones or [(0, 0, 0)], axis=0)
    listener_head_m = scene.resolved.microphones_mean_m - measured_mean_m
    listener_m = scene.head(time_s).apply(listener_head_m).mean(axis=0)
    envelopes = [
        room.tail_envelope(_tail_source_m(path, time_s, listener_m), listener_m, rate)
        for path in scene.source_paths
    ]
    return _Tail(scene.resolved.response, room, envelopes, rate, seed)


def _tail_source_m(path: SourcePath, time_s: Floats, listener_m: Floats) -> Floats:
    """A walker's tail is that of its farthest place, so that it never comes before the direct sound."""
    places_m = path.position_room_m(time_s)
    if isinstance(path, FixedPlace):
        return np.asarray(places_m.mean(axis=0))
    return np.asarray(places_m[norm(places_m - listener_m).argmax()])


def _emitters_of(
    read: Callable[[int, int], Floats], path: SourcePath, room: Room, rate: int
) -> list[Emitter]:
    """One source's paths. Where the walls colour the sound, each count of reflections has its own signal."""
    images = room.images(room.order)
    if room.t60_ratio == 1:
        return [Emitter(read, path, images)]
    from sixdof_data.simulation.absorption import reflected  # slow to import

    signals = [read, *(reflected(read, room, bounces, rate) for bounces in range(1, room.order + 1))]
    return [Emitter(signal, path, images.without_loss(bounces)) for bounces, signal in enumerate(signals)]


def hear_room(
    scene: Scene, room: Room, read: ReadFeeds, samples: int, rate: int, seed: int, *, tail: bool = True
) -> Iterator[Floats]:
    """(microphones, n) blocks of what the sources' signals sound like, without noise."""
    filters = filters_for(cast(Hashable, scene.resolved.response), rate)
    emitters = [
        emitter
        for track, path in enumerate(scene.source_paths)
        for emitter in _emitters_of(partial(_read_track, read, track), path, room, rate)
    ]
    late = _tail_of(scene, room, samples, rate, seed) if tail and room.t60_s > 0 else None
    block = late.block if late else _FEWEST_EARLY_BLOCKS * _EARLY_BLOCK
    for start, stop in _blocks(0, samples, block):
        heard = np.hstack(
            [
                hear_early(filters, scene.head, emitters, *span, rate)
                for span in _blocks(start, stop, _EARLY_BLOCK)
            ]
        )
        if late:
            late.add_to(heard, read, start)
        yield heard


def _read_track(read: ReadFeeds, track: int, start: int, stop: int) -> Floats:
    result: Floats = read(start, stop)[track]
    return result


def _blocks(start: int, stop: int, size: int) -> list[tuple[int, int]]:
    return [(first, min(first + size, stop)) for first in range(start, stop, size)]


@dataclass(slots=True)
class _EventMeter:
    """The events' peak, and their power at the microphones while any is audible."""

    audible: Mask  # in each 10 ms
    sample_rate: int
    energy: float = 0.0
    audible_samples: int = 0
    peak: float = 0.0
    shapes: list[tuple[int, ...]] = field(default_factory=list)  # of the blocks so far

    def add(self, heard: Floats) -> None:
        start = sum(samples for _, samples in self.shapes)
        position = (start + np.arange(heard.shape[1])) // block_size(self.sample_rate)
        sounding = self.audible[np.minimum(position, len(self.audible) - 1)]
        self.energy += np.einsum("ms,ms->s", heard, heard)[sounding].sum(dtype=float) / len(heard)
        self.audible_samples += int(sounding.sum())
        self.peak = max(self.peak, float(heard.max()), -float(heard.min()))
        self.shapes.append(heard.shape)

    @property
    def power(self) -> float:
        return self.energy / self.audible_samples if self.audible_samples else _SILENT_TAKE_POWER


def render(
    scene: Scene,
    room: Room,
    feeds: Feeds,
    snr_db: float,
    samples: int,
    seed: int,
    writer: TakeWriter,
    scratch: Path,
) -> float | None:
    """Write the take's audio, and give its SNR in dB, or None if no event is audible.

    The noise's level follows from the events' power, so they wait in a file in `scratch` until it is known.
    """
    rate = writer.sample_rate
    _, audible = feeds.by_block(samples, rate)
    events = _EventMeter(audible, rate)
    with TemporaryFile(dir=scratch) as store:
        for heard in hear_room(scene, room, feeds.read, samples, rate, seed):
            events.add(heard)
            store.write(heard.data)

        noise = DiffuseNoise(seeded(seed, "noise"), scene.resolved.response, rate, pink=True)
        noise_rms = float(np.sqrt(events.power / 10 ** (snr_db / 10)))
        sample_type = np.int16 if writer.bits == 16 else np.int32
        unclipped_gain = _HIGHEST_PEAK / (events.peak + _NOISE_CREST * noise_rms)
        gain = min(_GAIN, unclipped_gain) * np.iinfo(sample_type).max
        noise_energy = 0.0
        store.seek(0)
        for shape in events.shapes:
            heard = np.empty(shape, np.float32)
            store.readinto(heard.data)
            background = noise.read(heard.shape[1]) * noise_rms
            noise_energy += float(np.vdot(background, background)) / len(background)
            heard += background
            heard *= gain
            writer.add_audio(np.rint(heard, out=heard).astype(sample_type).T)
    if not events.audible_samples:
        return None
    return round(10 * float(np.log10(events.power / (noise_energy / samples))), 2)
