"""Impulse responses from the direct sound of known clips, for the directions that were heard.

The bands of the direct sound reach 4.5 kHz. Above that, each microphone keeps its last level and goes on
with the delay that fits its phases below. The sound shows only how the microphones differ, so what they
share in each direction, its level and its time of arrival, is the prior's.
"""

from collections.abc import Iterator

import numpy as np
import scipy.fft

from sixdof_data.acoustics.direct_sound import BANDS_HZ
from sixdof_data.acoustics.learnt_response import (
    Observations,
    inner,
)
from sixdof_data.core.arrays import Floats, Spectra
from sixdof_data.core.geometry import direction
from sixdof_data.rig.response import ArrayResponse

# A direction is covered if a window came from very near it, and several from around it.
NEAREST_WINDOW_DEG = 6.0
AROUND_DEG = 12.0
MIN_WINDOWS_AROUND = 4

_MIN_WIDTH_DEG = 3.0  # of the Gaussian that weighs the windows; it widens where they are sparse
_MAX_WINDOWS_NEAR = 200
_AZIMUTH_STEP_DEG = 5
_ELEVATION_STEP_DEG = 10
_LEAD_S = 0.001  # ahead of the earliest arrival, so that each response is causal
_TAIL_S = 0.003  # after the latest
_FADE_FROM = 0.8  # of half the sample rate; a fade keeps fractional delays short


def covered_directions(heard: Floats) -> Floats:
    """The directions of a grid of rings that the (windows, 3) unit vectors cover."""
    rings = []
    for elevation_deg in range(-90, 91, _ELEVATION_STEP_DEG):
        count = max(round(360 / _AZIMUTH_STEP_DEG * np.cos(np.radians(elevation_deg))), 1)
        ring = direction(np.arange(count) * 360 / count, np.full(count, float(elevation_deg)))
        cosines = ring @ heard.T
        is_near = cosines.max(axis=1) > np.cos(np.radians(NEAREST_WINDOW_DEG))
        around = np.count_nonzero(cosines > np.cos(np.radians(AROUND_DEG)), axis=1)
        rings.append(ring[is_near & (around >= MIN_WINDOWS_AROUND)])
    return np.concatenate(rings)


def learn_impulse_responses(
    observations: Observations,
    heard: Floats,
    wanted: Floats,
    prior: ArrayResponse,
    distance_m: float,
    rate: int,
) -> Floats:
    """(wanted, microphones, taps), from windows whose sound came from the `heard` directions."""
    is_heard = observations.precision.any(axis=1)  # a low sample rate leaves the top bands empty
    bands_hz = BANDS_HZ[is_heard]
    remainder = np.stack(list(_local_remainders(observations, heard, wanted)), axis=1)[is_heard]
    phase_rad = _continuous_phase_rad(remainder)
    prior_level = np.linalg.norm(prior.spectra(bands_hz, wanted, distance_m), axis=1)
    level = np.abs(remainder).transpose(1, 2, 0) * prior_level[:, None]

    extra_delay_s = -(phase_rad @ bands_hz) / (2 * np.pi * bands_hz @ bands_hz)
    ripple_rad = phase_rad + 2 * np.pi * bands_hz * extra_delay_s[..., None]
    delay_s = observations.delays.at(wanted) + extra_delay_s
    delay_s += _LEAD_S - delay_s.min()

    taps = 1 << int(np.ceil(np.log2((delay_s.max() + _TAIL_S) * rate)))
    hertz = scipy.fft.rfftfreq(taps, 1 / rate)
    # At 0 Hz a head changes nothing, and one band past the last only the delay is left.
    knots_hz = np.concatenate([[0], bands_hz, [bands_hz[-1] + BANDS_HZ[0]]])
    between_knots = np.array([np.interp(hertz, knots_hz, knot) for knot in np.eye(len(knots_hz))])
    level = np.concatenate([np.ones_like(level[..., :1]), level, level[..., -1:]], axis=-1) @ between_knots
    ripple_rad = ripple_rad @ between_knots[1:-1]
    fade = np.cos(np.pi / 2 * np.interp(hertz, [_FADE_FROM * rate / 2, rate / 2], [0, 1])) ** 2
    spectra = fade * level * np.exp(1j * (ripple_rad - 2 * np.pi * hertz * delay_s[..., None]))
    return np.asarray(scipy.fft.irfft(spectra, taps))


def _local_remainders(observations: Observations, heard: Floats, wanted: Floats) -> Iterator[Spectra]:
    """(bands, microphones) for each wanted direction: the main eigenvector of the cross-spectra near it.

    This keeps finer detail than the smooth response by which takes are judged.
    """
    remainder = observations.remainder(heard)
    for toward in wanted:
        angle_rad = np.arccos((heard @ toward).clip(-1, 1))
        nearest = np.argsort(angle_rad)[:_MAX_WINDOWS_NEAR]
        width_rad = max(np.radians(_MIN_WIDTH_DEG), angle_rad[nearest[MIN_WINDOWS_AROUND - 1]])
        weight = observations.precision[:, nearest] * np.exp(-0.5 * (angle_rad[nearest] / width_rad) ** 2)
        near = remainder[:, nearest]
        cross_spectra = (near * weight[..., None]).swapaxes(1, 2) @ near.conj()
        yield np.linalg.eigh(cross_spectra)[1][..., -1]


def _continuous_phase_rad(remainder: Spectra) -> Floats:
    """(directions, microphones, bands), unwrapped, from (bands, directions, microphones).

    Each band's shared phase is arbitrary, so it is turned to follow on from the band below.
    """
    followed = [np.ones_like(remainder[0])]
    for band in remainder:
        followed.append(band * np.exp(-1j * np.angle(inner(followed[-1], band)))[:, None])
    return np.asarray(np.unwrap(np.angle(np.stack(followed, axis=-1)))[..., 1:])
