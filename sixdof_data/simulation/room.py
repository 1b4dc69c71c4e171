"""A shoebox room: its first reflections as image sources, and the envelope of all later ones."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from sixdof_data.core.arrays import Floats, norm
from sixdof_data.core.geometry import SOUND_M_S

# The origin is off centre, so that reflections do not coincide.
DEFAULT_CORNERS_M = np.array([[-2.85, -2.6, 0], [3.15, 2.4, 3]])
CLEARANCE_M = 0.15  # between a wall and anything in the room
_WALKED_M = 1.0  # the tail must follow the direct sound wherever the wearer is
_TAIL_T60S = 1.1  # the tail ends 66 dB down
# Our choice: the tail begins with this share of its power, and has all of it after the last traced image.
_FIRST_UNTRACED_SHARE = 0.3
_SHORTEST_RISE_M = 1
OCTAVES_HZ = (125, 250, 500, 1000, 2000, 4000, 8000)  # the T60 is level below and above these
_NOMINAL_HZ = 500  # where a take's T60 holds
_RATIO_HZ = 4000  # where it is `t60_ratio` times that


def relative_t60(hertz: Floats, t60_ratio: float) -> Floats:
    """The T60 over its nominal value. It changes by the same factor in each octave."""
    octaves = np.log2(np.clip(hertz, OCTAVES_HZ[0], OCTAVES_HZ[-1]) / _NOMINAL_HZ)
    relative: Floats = t60_ratio ** (octaves / np.log2(_RATIO_HZ / _NOMINAL_HZ))
    return relative


@dataclass(frozen=True, slots=True, eq=False)
class ImageSources:
    """The mirrored rooms of the image source method (Allen and Berkley, 1979). The real room is first."""

    real_middle_m: Floats  # (3,)
    middles_m: Floats  # (images, 3)
    signs: Floats  # (images, 3): -1 along each axis that is mirrored
    bounces: Floats  # (images,)
    gains: Floats  # (images,): the pressure that the walls leave

    def positions_m(self, source_m: Floats) -> Floats:
        """(images, n, 3), of a source at (n, 3) places, or at (images, n, 3): its own for each image."""
        result: Floats = self.middles_m[:, None] + (source_m - self.real_middle_m) * self.signs[:, None]
        return result

    def without_loss(self, bounces: int) -> "ImageSources":
        """Those with this many reflections, for a signal that has been through the walls' filter."""
        chosen = self.bounces == bounces
        return ImageSources(
            self.real_middle_m,
            self.middles_m[chosen],
            self.signs[chosen],
            self.bounces[chosen],
            np.ones(chosen.sum()),
        )


@dataclass(frozen=True, slots=True, eq=False)
class Room:
    corners_m: Floats  # (2, 3): lowest and highest
    t60_s: float  # at 500 Hz
    order: int  # of the reflections that are traced
    t60_ratio: float = 1  # the T60 at 4 kHz over that at 500 Hz

    @staticmethod
    def around(points_m: Floats, t60_s: float, order: int) -> "Room":
        """6 × 5 × 3 m, or larger if the points need it. A T60 of 0 is anechoic."""
        low_m = np.minimum(DEFAULT_CORNERS_M[0], points_m.min(axis=0) - CLEARANCE_M)
        high_m = np.maximum(DEFAULT_CORNERS_M[1], points_m.max(axis=0) + CLEARANCE_M)
        return Room(np.array([low_m, high_m]), t60_s, order if t60_s else 0)

    @property
    def size_m(self) -> Floats:
        result: Floats = np.ptp(self.corners_m, axis=0)
        return result

    def t60_at_s(self, hertz: Floats) -> Floats:
        return self.t60_s * relative_t60(hertz, self.t60_ratio)

    @property
    def longest_t60_s(self) -> float:
        return float(self.t60_at_s(np.array(OCTAVES_HZ)).max())

    @property
    def reflection(self) -> float:
        """Of pressure at 500 Hz, at every wall, by Eyring's formula: the decay over one mean free path."""
        if not self.t60_s:
            return 0.0
        mean_free_path_m = 2 / np.sum(1 / self.size_m)  # four times the volume over the surface
        return float(_decay(np.asarray(mean_free_path_m), self.t60_s))

    def reflection_at(self, hertz: Floats) -> Floats:
        """In decibels, a wall's loss is inversely proportional to the T60."""
        return self.reflection ** (1 / relative_t60(hertz, self.t60_ratio))

    def images(self, order: int) -> ImageSources:
        """Those with up to `order` reflections, the fewest first."""
        cells = np.array(list(product(range(-order, order + 1), repeat=3)))
        cells = cells[np.argsort(np.abs(cells).sum(axis=1), kind="stable")]
        bounces = np.abs(cells).sum(axis=1)
        traced = bounces <= order
        return ImageSources(
            real_middle_m=self.corners_m.mean(axis=0),
            middles_m=self.corners_m.mean(axis=0) + cells[traced] * self.size_m,
            signs=(-1.0) ** cells[traced],
            bounces=bounces[traced],
            gains=self.reflection ** bounces[traced],
        )

    def tail_envelope(self, source_m: Floats, listener_m: Floats, sample_rate: int) -> Floats:
        """The RMS, by sample, of the response that the traced images leave out; 1 is direct sound at 1 m.

        There is one image in each room's volume, and each spreads as 1 / distance. So the shell that sound
        crosses in one sample brings the same power at any distance, but for the walls' decay, which is
        here that of the frequency with the longest T60.
        """
        images = self.images(self.order + 1)
        paths_m = norm(images.positions_m(source_m[None])[:, 0] - listener_m)
        traced = images.bounces <= self.order
        begins_m = max(paths_m[~traced].min(), paths_m[0] + _WALKED_M)
        whole_from_m = max(paths_m[traced].max(), begins_m + _SHORTEST_RISE_M)
        samples = round((_TAIL_T60S * self.longest_t60_s + begins_m / SOUND_M_S) * sample_rate)
        path_m = np.arange(samples) * SOUND_M_S / sample_rate
        untraced_share = np.interp(path_m, [begins_m, whole_from_m], [_FIRST_UNTRACED_SHARE, 1], left=0)
        shell_power = 4 * np.pi * SOUND_M_S / np.prod(self.size_m) / sample_rate
        result: Floats = np.sqrt(shell_power * untraced_share) * _decay(path_m, self.longest_t60_s)
        return result


def _decay(path_m: Floats, t60_s: float) -> Floats:
    """Pressure falls by 60 dB, or three powers of ten, in one T60."""
    return 10 ** (-3 * path_m / (SOUND_M_S * t60_s))
