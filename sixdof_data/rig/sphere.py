"""Microphones around a rigid sphere, by the classical series. A radius of 0 is an open array.

Spectra follow the FFT's sign: a delay of t multiplies by exp(-2j pi f t).
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.polynomial.legendre import legvander
from numpy.typing import NDArray
from scipy.special import spherical_jn

from sixdof_data.core.arrays import Floats, Mask, norm
from sixdof_data.core.geometry import SOUND_M_S, unit
from sixdof_schemas.raw import Rig

Spectra = NDArray[np.complexfloating[Any, Any]]


@dataclass(frozen=True, slots=True)
class Array:
    """It can be hashed, so that tables made from it can be cached."""

    centre_m: tuple[float, ...]  # in the head frame
    offsets_m: tuple[tuple[float, ...], ...]  # from the centre
    sphere_m: float

    @staticmethod
    def of(rig: Rig) -> "Array":
        centre_m = np.array(rig.head_centre_m or np.mean(rig.microphones or [(0, 0, 0)], axis=0))
        offsets_m = np.array(rig.microphones or [(0, 0, 0)]) - centre_m
        return Array(
            tuple(centre_m.tolist()), tuple(map(tuple, offsets_m.tolist())), rig.head_radius_m or 0.0
        )

    @property
    def radii_m(self) -> Floats:
        """A microphone inside the sphere counts as on its surface."""
        return np.maximum(norm(np.array(self.offsets_m)), self.sphere_m)

    @property
    def directions(self) -> Floats:
        return unit(np.add(self.offsets_m, [1e-12, 0, 0]))


def _wavenumbers(hertz: Floats) -> Floats:
    return 2 * np.pi * np.maximum(hertz, 1.0)[:, None] / SOUND_M_S


def _orders(size: Floats) -> Mask:
    """(n, orders): those that matter at each (n, 1) size in radians."""
    enough = size + 4 * np.cbrt(size) + 6
    result: Mask = np.arange(int(enough.max()) + 1) <= enough
    return result


def _bessel(orders: Mask, size: Floats) -> Floats:
    values = np.zeros(orders.shape)
    row, order = np.nonzero(orders)
    values[row, order] = spherical_jn(order, size[row, 0])
    return values


def _hankel(orders: Mask, size: Floats) -> Spectra:
    """Outgoing waves, by the upward recurrence, which is stable for them and far faster than SciPy."""
    values, before = np.empty(orders.shape, complex), np.exp(-1j * size[:, 0]) / size[:, 0]
    value = 1j * before
    for order in range(orders.shape[1]):
        values[:, order] = value = value * orders[:, order]
        before, value = value, (2 * order + 1) / size[:, 0] * value - before
    return values


def _scattering(orders: Mask, size: Floats) -> Spectra:
    """The share of each order that a rigid sphere of this size sends out again."""
    further, order = np.pad(orders, ((0, 0), (1, 0)), constant_values=True), np.arange(orders.shape[1])
    standing, outgoing = (
        order / size * f[:, :-1] - f[:, 1:] for f in (_bessel(further, size), _hankel(further, size))
    )
    return np.asarray(-standing * orders / np.where(orders, outgoing, 1), complex)


def response(hertz: Floats, cosines: Floats, radius_m: float, sphere_m: float, nearness: float) -> Spectra:
    """(cosines, hertz): the pressure at a microphone over that at the centre with no sphere.

    `cosines` are of the angle between microphone and source; `nearness` is 1 / the source's distance.
    """
    wavenumber, nearness = _wavenumbers(hertz), max(nearness, 1e-4)
    path_m = np.sqrt(nearness**-2 - 2 * radius_m / nearness * cosines + radius_m**2)[:, None]
    total = np.exp(-1j * wavenumber.T * (path_m - 1 / nearness), dtype=complex) / (path_m * nearness)
    if sphere_m:
        orders, reach = _orders(wavenumber * sphere_m), wavenumber / nearness
        source = (
            -1j * reach * np.exp(1j * reach) * _hankel(orders, reach) * (2 * np.arange(orders.shape[1]) + 1)
        )
        terms = source * _scattering(orders, wavenumber * sphere_m) * _hankel(orders, wavenumber * radius_m)
        total += legvander(cosines, orders.shape[1] - 1) @ terms.T
    return np.asarray(total, complex)


def diffuse_covariance(hertz: Floats, array: Array) -> Floats:
    """(hertz, microphones, microphones) in a diffuse field of power 1. It is real, by symmetry."""
    wavenumber = _wavenumbers(hertz)
    radii_m, which = np.unique(array.radii_m.round(4), return_inverse=True)
    orders = _orders(wavenumber * radii_m.max())
    modes = np.array([_bessel(orders, wavenumber * radius_m) for radius_m in radii_m], complex)
    if array.sphere_m:
        shares = _scattering(orders, wavenumber * array.sphere_m)
        modes += [shares * _hankel(orders, wavenumber * radius_m) for radius_m in radii_m]
    legendre = legvander(array.directions @ array.directions.T, orders.shape[1] - 1)
    legendre *= 2 * np.arange(orders.shape[1]) + 1
    products = (modes[:, None] * modes.conj()).real
    rows = [
        np.einsum("jfn,jn->fj", products[own, which], terms)
        for own, terms in zip(which, legendre, strict=True)
    ]
    return np.stack(rows, axis=1)
