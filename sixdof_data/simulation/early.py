"""The direct sound and early reflections at a moving array.

Each path is first carried to the array's centre through a delay that changes with every sample, which
gives Doppler. It is then cut into overlapping frames, 1 to 3 ms apart, under cross-fading windows. The
array's filter for the path's direction takes each frame to each microphone, and the frames are added up.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Protocol

import numba
import numpy as np
import scipy.fft
import soxr

from sixdof_data.core.arrays import Floats, Spectra, norm
from sixdof_data.core.geometry import SOUND_M_S
from sixdof_data.rig.measured import MeasuredResponse
from sixdof_data.rig.sources import FixedPlace, SourcePath
from sixdof_data.rig.sphere import RigidSphere
from sixdof_data.simulation.measured_filters import MeasuredFilters
from sixdof_data.simulation.movement import Trajectory
from sixdof_data.simulation.retarded_time import emitting_places_m
from sixdof_data.simulation.room import ImageSources
from sixdof_data.simulation.sphere_filters import SphereFilters

_OVERSAMPLING = 4  # with cubic interpolation; the tests hold its artefacts under -60 dB
_RESAMPLER_MARGIN = 256  # samples on each side, in which the resampler settles
_MIN_DISTANCE_M = 0.05  # keeps the gain finite if a source meets the array's centre


class ArrayFilters(Protocol):
    """An array's response in the form that is fast to apply. Each kind of `ArrayResponse` has its own."""

    centre_head_m: Floats
    microphones: int
    hop: int  # samples from one frame to the next; a frame's window is two hops long
    fade_in: Floats  # (hop,): the window's rising half; its falling half is 1 minus this
    lead: int  # the samples by which a filter may answer before the sound is at the centre
    size: int  # of a frame's FFT, which holds the window and the filter

    def mix(self, spectra: Spectra, directions: Floats, distance_m: Floats) -> Iterator[Spectra]:
        """For each microphone, the (frames, bins) sum of the filtered paths; the next may overwrite it.

        `spectra` are (paths, frames, bins) at the centre, `directions` are (paths, frames, 3) unit vectors
        in head axes, and `distance_m` is (paths, frames).
        """


@lru_cache(2)
def filters_for(array: RigidSphere | MeasuredResponse, sample_rate: int) -> ArrayFilters:
    """The one place that chooses filters by the kind of array."""
    if isinstance(array, MeasuredResponse):
        return MeasuredFilters(array, sample_rate)
    return SphereFilters(array, sample_rate)


@dataclass(frozen=True, slots=True, eq=False)
class Emitter:
    """A source with its signal and its mirror images."""

    read: Callable[[int, int], Floats]  # the signal from one sample of the take to another
    path: SourcePath
    images: ImageSources

    def heard_from_m(self, heard_s: Floats, listener_room_m: Floats) -> Floats:
        """(images, n, 3): where each image was when it sent what the listener hears at (n,) times."""
        if isinstance(self.path, FixedPlace):
            return self._images_m(heard_s)
        return emitting_places_m(self._images_m, heard_s, listener_room_m)

    def _images_m(self, time_s: Floats) -> Floats:
        """(images, n, 3), at (n,) times or at each image's own (images, n)."""
        source_m = self.path.position_room_m(time_s.ravel()).reshape(*time_s.shape, 3)
        return self.images.positions_m(source_m)


def hear_early(
    filters: ArrayFilters, head: Trajectory, emitters: Sequence[Emitter], start: int, stop: int, rate: int
) -> Floats:
    """(microphones, stop - start). The head is where it hears a sound, and the source where it sent it."""
    hop = filters.hop
    middle = filters.lead + hop  # where a window peaks in its frame
    # The geometry is computed at knots a hop apart. A frame is centred on each but the first and last.
    knots = np.arange((start + middle - filters.size) // hop, (stop + middle) // hop + 2) * hop
    knots_s = knots / rate
    T_room_head = head(knots_s)
    T_head_room = T_room_head.inverse()
    centre_room_m = T_room_head.apply(filters.centre_head_m)
    frames = []
    directions = []
    distances_m = []
    for emitter in emitters:
        images_room_m = emitter.heard_from_m(knots_s, centre_room_m)
        from_centre_m = T_head_room.apply(images_room_m) - filters.centre_head_m  # (paths, knots, 3)
        distance_m = np.maximum(norm(from_centre_m), _MIN_DISTANCE_M)
        at_centre = _frames_at_centre(filters, emitter, knots - distance_m * (rate / SOUND_M_S), distance_m)
        if at_centre is not None:
            frames.append(at_centre)
            directions.append((from_centre_m / distance_m[..., None])[:, 1:-1])
            distances_m.append(distance_m[:, 1:-1])
    if not frames:
        return np.zeros((filters.microphones, stop - start), np.float32)

    spectra = scipy.fft.rfft(np.concatenate(frames))
    by_microphone = filters.mix(spectra, np.concatenate(directions), np.concatenate(distances_m))
    heard = np.zeros((filters.microphones, (spectra.shape[1] - 1) * hop + filters.size), np.float32)
    for channel, mixed in zip(heard, by_microphone, strict=True):
        _overlap_add(scipy.fft.irfft(mixed), hop, channel)
    first_sample = knots[1] - middle
    return heard[:, start - first_sample : stop - first_sample]


def _frames_at_centre(
    filters: ArrayFilters, emitter: Emitter, emitted_sample: Floats, distance_m: Floats
) -> Floats | None:
    """(paths, frames, size), or None if the source is silent.

    `emitted_sample` is (paths, knots): when the sound that arrives at each knot left the source.
    """
    first = int(emitted_sample.min()) - _RESAMPLER_MARGIN
    signal = emitter.read(first, int(emitted_sample.max()) + _RESAMPLER_MARGIN)
    if not signal.any():
        return None
    oversampled = soxr.resample(signal, 1, _OVERSAMPLING)
    position = (emitted_sample - first) * _OVERSAMPLING
    gain = emitter.images.gains[:, None] / distance_m
    paths, knots = distance_m.shape
    frames = np.zeros((paths, knots - 2, filters.size), np.float32)
    _delay_into_frames(oversampled, position, gain, filters.fade_in, filters.lead + filters.hop, frames)
    return frames


@numba.njit(cache=True, fastmath=True, nogil=True)  # type: ignore[untyped-decorator]
def _delay_into_frames(signal: Any, position: Any, gain: Any, fade_in: Any, middle: int, frames: Any) -> None:
    """Read `signal` at positions and gains that run linearly between knots, under the frames' windows."""
    hop = len(fade_in)
    count = frames.shape[1]
    for path in range(len(frames)):
        for knot in range(count + 1):
            speed = (position[path, knot + 1] - position[path, knot]) / hop
            for sample in range(hop):
                share = sample / hop
                value = _cubic(signal, position[path, knot] + speed * sample)
                value *= gain[path, knot] + share * (gain[path, knot + 1] - gain[path, knot])
                if knot < count:  # the rising half of the next knot's frame
                    frames[path, knot, middle - hop + sample] = value * fade_in[sample]
                if knot > 0:  # the falling half of this knot's frame
                    frames[path, knot - 1, middle + sample] = value * (1 - fade_in[sample])


@numba.njit(fastmath=True, inline="always")  # type: ignore[untyped-decorator]
def _cubic(signal: Any, position: float) -> Any:
    """Lagrange interpolation through four samples, as the straight line plus a term for its curvature."""
    whole = int(position)
    t = position - whole
    before = signal[whole - 1]
    left = signal[whole]
    right = signal[whole + 1]
    after = signal[whole + 2]
    curvature = (2 - t) * (before - 2 * left + right) + (1 + t) * (left - 2 * right + after)
    return left + t * (right - left) + t * (t - 1) / 6 * curvature


@numba.njit(cache=True, fastmath=True, nogil=True)  # type: ignore[untyped-decorator]
def _overlap_add(frames: Any, hop: int, out: Any) -> None:
    for frame in range(len(frames)):
        source = frames[frame]
        target = out[frame * hop :]
        for sample in range(len(source)):
            target[sample] += source[sample]
