"""Microphones around a rigid sphere, by the classical series in spherical waves (Rayleigh's solution).

A radius of 0 is an open array. A delay of t multiplies by exp(-2j pi f t), as in the FFT.
"Size" is a length times the wavenumber, in radians.
"""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial.legendre import legvander

from sixdof_data.core.arrays import Floats, Mask, Spectra, norm
from sixdof_data.core.geometry import SOUND_M_S, unit

_LOWEST_HZ = 1.0  # the series is singular at 0 Hz
_FARTHEST_M = 1e4  # a plane wave, for every purpose
# Our choices, as shares of the radius. KEMAR's ears are at 0.87 of the radius that fits its delays.
_RECESSED_SHARE = 0.8
_SMALLEST_HEAD_SHARE = 0.6


@dataclass(frozen=True, slots=True)
class RigidSphere:
    """An `ArrayResponse`. It holds tuples, so that it can be hashed and tables made from it cached."""

    centre_m: tuple[float, ...]  # in the head frame
    offsets_m: tuple[tuple[float, ...], ...]  # of the microphones, from the centre
    sphere_m: float  # the radius

    @staticmethod
    def around(centre_head_m: Floats, microphones_head_m: Floats, radius_m: float) -> "RigidSphere":
        """The stated sphere, unless microphones lie deep inside it: they keep their places, and it gives way.

        It then shrinks to the innermost microphone, or vanishes if the array is too small to hold a head.
        """
        offsets_m = microphones_head_m - centre_head_m
        from_centre_m = norm(offsets_m)
        if from_centre_m.min() < _RECESSED_SHARE * radius_m:
            holds_a_head = from_centre_m.max() >= _SMALLEST_HEAD_SHARE * radius_m
            radius_m = float(from_centre_m.min()) if holds_a_head else 0.0
        return RigidSphere(tuple(centre_head_m.tolist()), tuple(map(tuple, offsets_m.tolist())), radius_m)

    @property
    def centre_head_m(self) -> Floats:
        return np.array(self.centre_m)

    @property
    def radii_m(self) -> Floats:
        """A microphone just inside the sphere, as an ear is on a real head, counts as on its surface."""
        return np.maximum(norm(np.array(self.offsets_m)), self.sphere_m)

    @property
    def directions(self) -> Floats:
        """(microphones, 3) unit vectors. A microphone at the very centre faces the front."""
        return unit(np.add(self.offsets_m, [1e-12, 0, 0]))

    @property
    def is_measured(self) -> bool:
        return False

    @property
    def is_learnt(self) -> bool:
        return False

    def covers(self, directions: Floats) -> Mask:
        return np.ones(directions.shape[:-1], bool)

    def spectra(self, hertz: Floats, directions: Floats, distance_m: float) -> Spectra:
        by_microphone = [
            pressure(hertz, directions @ facing, radius_m, self.sphere_m, 1 / distance_m)
            for facing, radius_m in zip(self.directions, self.radii_m, strict=True)
        ]
        return np.stack(by_microphone, axis=1)

    def diffuse_covariance(self, hertz: Floats) -> Floats:
        """It is real, by symmetry."""
        wavenumber = _wavenumbers(hertz)
        radii_m, radius_of = np.unique(self.radii_m.round(4), return_inverse=True)
        orders = _orders(wavenumber * radii_m.max())
        modes = np.array([_bessel(orders, wavenumber * radius_m) for radius_m in radii_m], complex)
        if self.sphere_m:
            scattered = _scattering(orders, wavenumber * self.sphere_m)
            modes += [scattered * _hankel(orders, wavenumber * radius_m) for radius_m in radii_m]
        legendre = legvander(self.directions @ self.directions.T, orders.shape[1] - 1)
        legendre *= 2 * np.arange(orders.shape[1]) + 1
        products = (modes[:, None] * modes.conj()).real
        rows = [
            np.einsum("jfn,jn->fj", products[own, radius_of], terms)
            for own, terms in zip(radius_of, legendre, strict=True)
        ]
        return np.stack(rows, axis=1)


def pressure(hertz: Floats, cosines: Floats, radius_m: float, sphere_m: float, nearness: float) -> Spectra:
    """(cosines, hertz): the pressure at a microphone over that at the centre with no sphere.

    `cosines` are of the angle between microphone and source; `nearness` is 1 / the source's distance.
    """
    wavenumber = _wavenumbers(hertz)
    nearness = max(nearness, 1 / _FARTHEST_M)
    path_m = np.sqrt(nearness**-2 - 2 * radius_m / nearness * cosines + radius_m**2)[:, None]
    total = np.exp(-1j * wavenumber.T * (path_m - 1 / nearness), dtype=complex) / (path_m * nearness)
    if sphere_m:
        orders = _orders(wavenumber * sphere_m)
        source_size = wavenumber / nearness
        multiplicity = 2 * np.arange(orders.shape[1]) + 1
        incident = -1j * source_size * np.exp(1j * source_size) * _hankel(orders, source_size) * multiplicity
        terms = incident * _scattering(orders, wavenumber * sphere_m) * _hankel(orders, wavenumber * radius_m)
        total += legvander(cosines, orders.shape[1] - 1) @ terms.T
    return np.asarray(total, complex)


def _wavenumbers(hertz: Floats) -> Floats:
    return 2 * np.pi * np.maximum(hertz, _LOWEST_HZ)[:, None] / SOUND_M_S


def _orders(size: Floats) -> Mask:
    """(n, orders): those that matter at each (n, 1) size. This is Wiscombe's rule, with a margin."""
    enough = size + 4 * np.cbrt(size) + 6
    result: Mask = np.arange(int(enough.max()) + 1) <= enough
    return result


def _bessel(orders: Mask, size: Floats) -> Floats:
    """Standing waves."""
    from scipy.special import spherical_jn  # slow to import, and labelling needs a rig but no acoustics

    values = np.zeros(orders.shape)
    row, order = np.nonzero(orders)
    values[row, order] = spherical_jn(order, size[row, 0])
    return values


def _hankel(orders: Mask, size: Floats) -> Spectra:
    """Outgoing waves, by the upward recurrence, which is stable for them and far faster than SciPy."""
    values = np.empty(orders.shape, complex)
    before = np.exp(-1j * size[:, 0]) / size[:, 0]
    value = 1j * before
    for order in range(orders.shape[1]):
        values[:, order] = value = value * orders[:, order]
        before, value = value, (2 * order + 1) / size[:, 0] * value - before
    return values


def _scattering(orders: Mask, size: Floats) -> Spectra:
    """The share of each order that a rigid sphere of this size sends out again."""
    one_more = np.pad(orders, ((0, 0), (1, 0)), constant_values=True)
    order = np.arange(orders.shape[1])
    standing_slope, outgoing_slope = (
        order / size * waves[:, :-1] - waves[:, 1:]
        for waves in (_bessel(one_more, size), _hankel(one_more, size))
    )
    return np.asarray(-standing_slope * orders / np.where(orders, outgoing_slope, 1), complex)
