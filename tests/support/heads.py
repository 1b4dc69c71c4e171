"""Made-up heads that depart from a rigid sphere as much as measured ones do, with SciPy alone.

Each is a sphere of another size and place than the rig states, seen by microphones that are some millimetres
from their stated places. On top of that each microphone has a delay and a gain that vary smoothly with
direction, and an echo such as a pinna or a shoulder gives.
"""

import numpy as np
from scipy.spatial.transform import Rotation
from scipy.special import eval_legendre, spherical_jn, spherical_yn

RATE, TAPS, LEAD, SOUND_M_S = 48_000, 256, 48, 343.0
BANDS_HZ = np.arange(500, 4501, 500)


def even_directions(count):
    """A Fibonacci lattice."""
    height = (np.arange(count) + 0.5) / count * 2 - 1
    around = np.sqrt(1 - height**2) * np.exp(1j * np.pi * (1 + 5**0.5) * np.arange(count))
    return np.column_stack([around.real, around.imag, height])


def on_a_sphere(hertz, directions, offsets_m, radius_m):
    """(directions, microphones, hertz) for plane waves. A microphone inside counts as on the surface."""
    wavenumber = 2 * np.pi * np.maximum(hertz, 1)[:, None] / SOUND_M_S
    orders = np.arange(int(wavenumber.max() * radius_m) + 12)
    matters = orders <= wavenumber * radius_m + 11
    orders = orders * matters

    def outgoing(size, slope=False):
        return spherical_jn(orders, size, slope) - 1j * spherical_yn(orders, size, slope)

    scattered = -spherical_jn(orders, wavenumber * radius_m, True) / outgoing(wavenumber * radius_m, True)
    spectra = []
    for offset_m in offsets_m:
        cosines = directions @ offset_m / np.linalg.norm(offset_m)
        distance_m = max(np.linalg.norm(offset_m), radius_m)
        terms = matters * (2 * orders + 1) * 1j**orders * scattered * outgoing(wavenumber * distance_m)
        legendre = eval_legendre(np.arange(orders.shape[1]), cosines[:, None])
        spectra.append(np.exp(1j * distance_m * np.outer(cosines, wavenumber)) + legendre @ terms.T)
    return np.stack(spectra, axis=1)


def lumpy_responses(seed, offsets_m, directions, radius_m=0.09, roughness=1):
    """(directions, microphones, taps) at `RATE`, for microphones stated at `offsets_m` from the centre.

    A roughness of 1 departs from the sphere a little more than KEMAR does, and 2 about as much as measured
    glasses do; `departure_rad` measures that.
    """
    rng = np.random.default_rng(seed)
    hertz = np.fft.rfftfreq(TAPS, 1 / RATE)
    shift_m = Rotation.random(rng=rng).apply([0.012 * roughness, 0, 0])
    true_m = offsets_m + rng.normal(0, 0.002 * roughness, offsets_m.shape) - shift_m
    spectra = on_a_sphere(hertz, directions, true_m, radius_m * rng.uniform(0.85, 1.05))

    def lumps(size):
        """(directions, microphones): smooth over direction, and alike at microphones close together."""
        by_direction = rng.normal(0, 1.5, (3, 12))
        by_place = rng.normal(0, 15, (3, 12))
        phase = (directions @ by_direction)[:, None] + offsets_m @ by_place + rng.uniform(0, 7, 12)
        return roughness * size * np.sqrt(2 / 12) * np.sin(phase).sum(axis=-1)

    def delayed(delay_s):
        return np.exp(-2j * np.pi * hertz * delay_s[..., None])

    treble = hertz**2 / (hertz**2 + 2000**2)
    spectra *= delayed(lumps(25e-6) - (directions @ shift_m / SOUND_M_S)[:, None] + LEAD / RATE)
    spectra *= 10 ** (lumps(3)[..., None] * treble / 20)
    spectra *= 1 + 0.3 * treble * delayed(200e-6 + lumps(60e-6))
    return np.fft.irfft(spectra * np.cos(np.pi * hertz / RATE) ** 2)


def departure_rad(responses, sample_rate, directions, offsets_m, radius_m):
    """By band: the RMS phase by which (directions, microphones, taps) differ from the stated sphere.

    What all microphones share is left out, and each counts by its level.
    """
    taps = np.arange(responses.shape[-1])
    spectra = responses @ np.exp(-2j * np.pi * np.outer(taps, BANDS_HZ) / sample_rate)
    ratio = spectra * np.exp(-1j * np.angle(on_a_sphere(BANDS_HZ, directions, offsets_m, radius_m)))
    phase = np.angle(ratio * ratio.sum(axis=1, keepdims=True).conj())
    share = np.abs(ratio) / np.abs(ratio).sum(axis=1, keepdims=True)
    microphones = responses.shape[1]
    return np.sqrt(np.mean(np.sum(share * phase**2, axis=1), axis=0) * microphones / (microphones - 1))
