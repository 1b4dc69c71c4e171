"""A take's sound: every path from the loudspeakers, the tail, and noise at the take's SNR."""

from collections.abc import Callable, Iterator
from functools import lru_cache, partial, reduce
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np
import scipy.fft

from sixdof_data.core.arrays import Floats, Spectra
from sixdof_data.core.audibility import block_size
from sixdof_data.core.seeds import seeded
from sixdof_data.programme.schedule import Feeds
from sixdof_data.rig.resolved import resolve_rig
from sixdof_data.simulation.diffuse import STEP, DiffuseNoise
from sixdof_data.simulation.early import hear_early
from sixdof_data.simulation.room import Room
from sixdof_data.simulation.scene import Scene
from sixdof_data.takes.take_writer import TakeWriter

_GAIN = 0.5  # full scale for a source at 1 m, unless a take would clip
_EARLY_BLOCK = 7 * STEP


def hear_room(
    scene: Scene,
    room: Room,
    read: Callable[[int, int], Floats],
    samples: int,
    rate: int,
    seed: int,
    *,
    tail: bool = True,
) -> Iterator[Floats]:
    """(microphones, n) blocks of what (loudspeakers, n) signals sound like, without noise."""
    array, listener_m = (
        resolve_rig(scene.rig).array,
        scene.head(np.linspace(0, samples / rate, 50)).position_m.mean(axis=0),
    )
    tail = tail and room.t60_s > 0
    envelopes = (
        [room.tail_envelope(source_m, listener_m, rate) for source_m in scene.loudspeakers_m] if tail else []
    )
    reach = max(map(len, envelopes), default=0)
    block = _EARLY_BLOCK * max(4, -(-2 * reach // _EARLY_BLOCK))
    size = scipy.fft.next_fast_len(block + reach, real=True)

    @lru_cache(8)
    def tail_spectra(track: int) -> Spectra:
        noise = DiffuseNoise(seeded(seed, track), array, rate, pink=False).read(len(envelopes[track]))
        return scipy.fft.rfft(noise * envelopes[track].astype(np.float32), size)

    def read_one(track: int, start: int, stop: int) -> Floats:
        result: Floats = read(start, stop)[track]
        return result

    sources = [
        (partial(read_one, track), places_m, room.reflection**bounces)
        for track, (places_m, bounces) in enumerate(map(room.images, scene.loudspeakers_m))
    ]
    for start in range(0, samples, block):
        stop = min(start + block, samples)
        starts = range(start, stop, _EARLY_BLOCK)
        heard = np.hstack(
            [hear_early(array, scene.head, sources, at, min(at + _EARLY_BLOCK, stop), rate) for at in starts]
        )
        feeds = read(start - reach, stop)
        if tail and len(sounding := np.flatnonzero(feeds.any(axis=1))):
            spectra = [
                (scipy.fft.rfft(feeds[track], size), tail_spectra(track)) for track in sounding.tolist()
            ]
            for channel in range(0, len(heard), 4):  # a few at a time stay in the cache
                some = slice(channel, channel + 4)
                late = scipy.fft.irfft(reduce(np.add, (feed * own[some] for feed, own in spectra)), size)
                heard[some] += late[:, reach : reach + stop - start]
        yield heard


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
    """Write the take's audio, and give its SNR. The events wait on disk until their power is known."""
    rate, array = writer.sample_rate, resolve_rig(scene.rig).array
    audible = feeds.by_block(samples, rate)[1]
    energy, count, peak, lengths = 0.0, 0, 0.0, list[int]()
    with TemporaryFile(dir=scratch) as store:
        for heard in hear_room(scene, room, feeds.read, samples, rate, seed):
            blocks = (sum(lengths) + np.arange(heard.shape[1])) // block_size(rate)
            sounding = audible[np.minimum(blocks, len(audible) - 1)]
            energy += np.einsum("ms,ms->s", heard, heard)[sounding].sum(dtype=float) / len(heard)
            count, peak = count + int(sounding.sum()), max(peak, float(heard.max()), -float(heard.min()))
            lengths.append(heard.shape[1])
            store.write(heard.data)
        level = float(np.sqrt((energy / count if count else 1e-3) / 10 ** (snr_db / 10)))
        whole_type = np.int16 if writer.bits == 16 else np.int32
        gain = min(_GAIN, 0.95 / (peak + 7 * level)) * np.iinfo(whole_type).max
        noise, noise_energy = DiffuseNoise(seeded(seed, "noise"), array, rate, pink=True), 0.0
        store.seek(0)
        for length in lengths:
            heard = np.empty((len(array.offsets_m), length), np.float32)
            store.readinto(heard.data)
            hiss = noise.read(length) * level
            noise_energy += float(np.vdot(hiss, hiss)) / len(hiss)
            heard += hiss
            heard *= gain
            writer.add_audio(np.rint(heard, out=heard).astype(whole_type).T)
    return round(10 * float(np.log10(energy / count / (noise_energy / samples))), 2) if count else None
