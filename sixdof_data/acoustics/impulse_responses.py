"""Impulse responses from the sound of known clips, for the directions in which enough was heard.

Near each direction, each block of frames gives a transfer function, up to its loudspeaker's unknown gain and
phase. The main eigenvector of the blocks' cross-spectra joins them. Above the last band that was heard, each
microphone keeps its level and goes on with the delay that fits its phases below. The sound shows only how the
microphones differ, so what they share in each direction, its level and its time of arrival, is the prior's.
"""

from dataclasses import dataclass

import numpy as np
import scipy.fft
from scipy.spatial import KDTree

from sixdof_data.acoustics.learnt_response import inner, prior_delays
from sixdof_data.acoustics.transfer_frames import FINE_BANDS_HZ, TransferFrames
from sixdof_data.core.arrays import Floats, Ints, Spectra, norm
from sixdof_data.core.geometry import direction, unit
from sixdof_data.rig.response import ArrayResponse

# A direction is covered if the sound around it has this much evidence. These are our choices, from trials on
# measured glasses and dummy heads.
MIN_EVIDENCE = 40.0  # the median band's direct power over its noise, at one microphone: 16 dB
MAX_OFF_CENTRE_DEG = 2.0  # of the sound's mean direction; 20 microseconds across a head
_EVIDENCE_BELOW_HZ = 4000  # few clips are strong above this
_MIN_BAND_EVIDENCE = 4.0  # in the median direction; the response is not measured above the last such band

_WIDTHS_DEG = (1.0, 1.5, 2.5, 4.0)  # of the Gaussian that weighs the frames; the first with enough is used
# Low bands change slowly with direction, and reflections spoil them most, so they are pooled more widely.
_LOW_BAND_WIDTHS_DEG = ((slice(0, 3), 12.0), (slice(3, 6), 6.0), (slice(6, 10), 3.0))  # to 0.6, 1.2, 2 kHz
_REACH_WIDTHS = 2.5
_AZIMUTH_STEP_DEG = 3
_LEVEL_AZIMUTH_STEP_DEG = 1  # at ear height, where most sound is
_ELEVATION_STEP_DEG = 6
_LEAD_S = 0.002  # ahead of the earliest arrival, so that each response is causal
_TAIL_S = 0.003  # after the latest
_FADE_FROM = 0.8  # of half the sample rate; a fade keeps fractional delays short


@dataclass(frozen=True, slots=True, eq=False)
class CoveredResponse:
    """What is left of the response once the prior's delays are taken out."""

    directions: Floats  # (directions, 3)
    bands_hz: Floats  # those that were heard
    remainder: Spectra  # (bands, directions, microphones), of unit length over the microphones


def measure_response(frames: TransferFrames) -> CoveredResponse | None:
    """In those directions of a grid of rings that the frames cover; None if they cover none."""
    tree = KDTree(frames.directions)
    directions = []
    remainders = []
    evidences = []
    for toward in _rings():
        found = _local_remainder(frames, tree, toward)
        if found:
            directions.append(toward)
            remainders.append(found[0])
            evidences.append(found[1])
    if not directions:
        return None
    bands = np.flatnonzero(np.median(evidences, axis=0) > _MIN_BAND_EVIDENCE).max(initial=0) + 1
    return CoveredResponse(np.array(directions), FINE_BANDS_HZ[:bands], np.stack(remainders, axis=1)[:bands])


def _rings() -> Floats:
    rings = []
    for elevation_deg in range(-90, 91, _ELEVATION_STEP_DEG):
        step_deg = _AZIMUTH_STEP_DEG if elevation_deg else _LEVEL_AZIMUTH_STEP_DEG
        count = max(round(360 / step_deg * np.cos(np.radians(elevation_deg))), 1)
        rings.append(direction(np.arange(count) * 360 / count, np.full(count, float(elevation_deg))))
    return np.concatenate(rings)


def _local_remainder(frames: TransferFrames, tree: KDTree, toward: Floats) -> tuple[Spectra, Floats] | None:
    """The (bands, microphones) remainder and each band's evidence; None if too little was heard there."""
    for width_deg in _WIDTHS_DEG:
        near, weight = _frames_near(frames, tree, toward, width_deg)
        if not len(near):
            continue
        off_centre_deg = np.degrees(norm(unit(weight @ frames.directions[near]) - toward))
        blocks = _sum_by_block(frames, near, weight, slice(None))
        evidence = np.sum(_power(blocks) - 1, axis=0)
        is_telling = (FINE_BANDS_HZ <= _EVIDENCE_BELOW_HZ) & blocks.any(axis=(0, 2))
        is_enough = is_telling.any() and np.median(evidence[is_telling]) >= MIN_EVIDENCE
        if is_enough and off_centre_deg <= MAX_OFF_CENTRE_DEG:
            break
    else:
        return None

    remainder = _main_vector(blocks)
    for bands, low_width_deg in _LOW_BAND_WIDTHS_DEG:
        near, weight = _frames_near(frames, tree, toward, max(width_deg, low_width_deg))
        remainder[bands] = _main_vector(_sum_by_block(frames, near, weight, bands))
    return remainder, evidence


def _frames_near(
    frames: TransferFrames, tree: KDTree, toward: Floats, width_deg: float
) -> tuple[Ints, Floats]:
    """Their rows, in order, and their Gaussian weights."""
    width_rad = np.radians(width_deg)
    near = np.array(tree.query_ball_point(toward, _REACH_WIDTHS * width_rad, return_sorted=True), int)
    weight = np.exp(-0.5 * (norm(frames.directions[near] - toward) / width_rad) ** 2)
    return near, weight.astype(np.float32)


def _sum_by_block(frames: TransferFrames, near: Ints, weight: Floats, bands: slice) -> Spectra:
    """(blocks, bands, microphones), scaled so that noise has a power of about 1."""
    first_of_block = np.flatnonzero(np.diff(frames.block[near], prepend=-1))
    cross = np.add.reduceat(frames.cross[near, bands] * weight[:, None, None], first_of_block)
    noise_power = np.add.reduceat(frames.information[near, bands] * weight[:, None] ** 2, first_of_block)
    return np.asarray(cross / np.sqrt(noise_power + 1e-20)[..., None], cross.dtype)


def _power(blocks: Spectra) -> Floats:
    result: Floats = np.mean(np.abs(blocks) ** 2, axis=2)
    return result


def _main_vector(blocks: Spectra) -> Spectra:
    """(bands, microphones). A block that is little above its noise counts for less, as in a Wiener filter."""
    power = _power(blocks)
    weighted = blocks * np.sqrt(power / (power + _MIN_BAND_EVIDENCE))[..., None]
    result: Spectra = np.linalg.svd(weighted.transpose(1, 2, 0), full_matrices=False)[0][..., 0]
    return result


def impulse_responses(covered: CoveredResponse, prior: ArrayResponse, distance_m: float, rate: int) -> Floats:
    """(directions, microphones, taps)."""
    bands_hz = covered.bands_hz
    phase_rad = _continuous_phase_rad(covered.remainder)
    prior_level = np.linalg.norm(prior.spectra(bands_hz, covered.directions, distance_m), axis=1)
    level = np.abs(covered.remainder).transpose(1, 2, 0) * prior_level[:, None]

    extra_delay_s = -(phase_rad @ bands_hz) / (2 * np.pi * bands_hz @ bands_hz)
    ripple_rad = phase_rad + 2 * np.pi * bands_hz * extra_delay_s[..., None]
    delay_s = prior_delays(prior).at(covered.directions) + extra_delay_s
    delay_s += _LEAD_S - delay_s.min()

    taps = 1 << int(np.ceil(np.log2((delay_s.max() + _TAIL_S) * rate)))
    hertz = scipy.fft.rfftfreq(taps, 1 / rate)
    # At 0 Hz a head changes nothing, and one band past the last only the delay is left.
    knots_hz = np.concatenate([[0], bands_hz, [bands_hz[-1] + FINE_BANDS_HZ[0]]])
    between_knots = np.array([np.interp(hertz, knots_hz, knot) for knot in np.eye(len(knots_hz))])
    level = np.concatenate([np.ones_like(level[..., :1]), level, level[..., -1:]], axis=-1) @ between_knots
    ripple_rad = ripple_rad @ between_knots[1:-1]
    fade = np.cos(np.pi / 2 * np.interp(hertz, [_FADE_FROM * rate / 2, rate / 2], [0, 1])) ** 2
    spectra = fade * level * np.exp(1j * (ripple_rad - 2 * np.pi * hertz * delay_s[..., None]))
    return np.asarray(scipy.fft.irfft(spectra, taps))


def _continuous_phase_rad(remainder: Spectra) -> Floats:
    """(directions, microphones, bands), unwrapped, from (bands, directions, microphones).

    Each band's shared phase is arbitrary, so it is turned to follow on from the band below.
    """
    followed = [np.ones_like(remainder[0])]
    for band in remainder:
        followed.append(band * np.exp(-1j * np.angle(inner(followed[-1], band)))[:, None])
    return np.asarray(np.unwrap(np.angle(np.stack(followed, axis=-1)))[..., 1:])
