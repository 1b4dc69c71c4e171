"""Picking a clip's direct sound out of short windows of a recording.

Each channel is cross-correlated with the clip, weighted by the inverse of the power that was heard (Roth's
weighting), and the correlation is gated to about 1 ms around its peak. Noise, other events and reflections
mostly fall outside the gate. What remains is each band's phase at each microphone.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import scipy.fft

from sixdof_data.acoustics.direct_sound import BANDS_HZ
from sixdof_data.core.arrays import Floats, Spectra

REACH_S = 8e-3  # the peak is sought this far each way: enough for the wrong loudspeaker's distance
DELAYS_S = np.arange(-REACH_S, REACH_S, 1.25e-4)

_BAND_HZ = 500  # from a band's centre to its edge, which is what makes the gate about 1 ms wide
_LOWEST_HZ = 150
_HIGHEST_BIN_SHARE = 0.45  # of the rate; above it, converters and resamplers roll off
_HIGHEST_BAND_SHARE = 0.42
_ARRAY_SPREAD_S = 3e-4  # a sound reaches the microphones on a head within about this of its centre
_LEAK_GATES_S = np.array([-3e-3, -5.5e-3, -8e-3])  # gates ahead of the direct sound measure what leaks in
_LEAK_MARGIN = 2  # a band counts for what it has beyond this many times the leak
_MAX_WEIGHT = 30  # so that no band outweighs the errors of a model of the array
_RIVALS_S = (2.5e-3, 13e-3)  # ahead of the peak, where a pitch of 80 Hz or more repeats it
_RIVAL_FACTOR = 2  # makes up for the taper, which weakens a rival
_HANN_VARIANCE = 35 / 18  # of a correlation near no lag, over its mean at all lags
_MIN_SHARE_IN_BANDS = 0.02  # of a clip's power; with less, its gain is not measured
_POWER_FLOOR = 1e-6  # of the mean, so that an empty bin is not amplified
_TINY = 1e-30


@dataclass(frozen=True, slots=True, eq=False)
class Gated:
    """One row a window."""

    spectra: Spectra  # (windows, bands, microphones)
    hertz: Floats  # (windows, bands): where in each band the clip's energy is
    weight: Floats  # (windows, bands): how far the direct sound stands out
    contrast: Floats  # (windows, bands, microphones): the gate's power over what leaks in, in each channel
    delay_s: Floats  # of the correlation's peak
    profile: Floats  # (windows, delays): the correlation's amplitude at `DELAYS_S`, over its peak's
    score: Floats  # how surely that peak is this moment of the clip; see `_score`
    gain: Floats  # the direct sound's amplitude over the clip's; NaN if the clip lies outside the bands
    bandwidth_hz: Floats  # over which the gain is an average
    centre_s: Floats  # from the window's middle to where the clip's energy is, as for a click


@dataclass(frozen=True, slots=True, eq=False)
class _Grid:
    """What all windows of one size and rate share."""

    bins: slice
    hertz: Floats  # (bins,)
    kernels: Floats  # (bins, bands): raised cosines that sum to 1
    gates: Spectra  # (bins, gates * bands): the kernels at the peak, then at each of `_LEAK_GATES_S`
    lags_s: Floats  # (lags,) of the correlation, in the order of an inverse FFT
    smoothing: Floats  # (lags, delays): averages over the array's spread


def gate_direct_sound(sent: Floats, received: Floats, clip_rate_hz: float) -> Gated:
    """Find (windows, samples) of clips in (windows, microphones, samples) of a recording.

    The windows are equally long in seconds. The recording's rate may be a multiple of the clips'.
    """
    size = sent.shape[1]
    grid = _grid(size, clip_rate_hz)
    whole_clip = scipy.fft.rfft(sent * _taper(size)) * (received.shape[2] / size)
    clip = whole_clip[:, grid.bins]
    heard = scipy.fft.rfft(received * _taper(received.shape[2]))[..., grid.bins]
    channel_power = _power(heard)
    heard_power = channel_power.mean(axis=1)
    whitening = 1 / _smoothed(heard_power)
    cross = heard * (clip.conj() * whitening)[:, None]
    clip_share = _power(clip) * whitening  # what `cross` would be at a gain of 1

    envelope = _power(scipy.fft.ifft(cross, len(grid.lags_s))).sum(axis=1)
    profile = envelope @ grid.smoothing + _TINY
    delay_s = DELAYS_S[profile.argmax(axis=1)]
    cross *= _advance(delay_s, grid.hertz)[:, None]
    gated = (cross.reshape(-1, len(grid.hertz)) @ grid.gates).reshape(*cross.shape[:2], -1, len(BANDS_HZ))
    gated_power = _power(gated)  # (windows, microphones, gates, bands)
    channel_leak = gated_power[:, :, 1:].mean(axis=2)
    channel_chance = (channel_power * (clip_share * whitening)[:, None]) @ grid.kernels**2
    contrast = gated_power[:, :, 0] / (np.maximum(channel_leak, channel_chance) + _TINY)

    direct_power = gated_power[:, :, 0].mean(axis=1)
    stray_power = np.maximum(channel_leak.mean(axis=1), channel_chance.mean(axis=1)) + _TINY
    excess = np.maximum(direct_power / stray_power - _LEAK_MARGIN, 0)
    excess[:, _HIGHEST_BAND_SHARE * clip_rate_hz <= BANDS_HZ] = 0

    clip_share = clip_share.astype(float) + _TINY
    unit_gain = clip_share @ grid.kernels + _TINY
    gain = np.sqrt(direct_power.sum(axis=1) / np.sum(unit_gain**2, axis=1))
    is_in_bands = _power(clip).sum(axis=1) > _MIN_SHARE_IN_BANDS * _power(whole_clip).sum(axis=1)
    effective_bins = clip_share.sum(axis=1) ** 2 / np.sum(clip_share**2, axis=1)
    return Gated(
        spectra=gated[:, :, 0].swapaxes(1, 2),
        hertz=(clip_share * grid.hertz) @ grid.kernels / unit_gain,
        weight=excess / (1 + excess / _MAX_WEIGHT),
        contrast=contrast.swapaxes(1, 2),
        delay_s=delay_s,
        profile=np.sqrt(profile / profile.max(axis=1, keepdims=True)),
        score=_score(envelope, delay_s, grid.lags_s),
        gain=np.where(is_in_bands, gain, np.nan),
        bandwidth_hz=effective_bins * clip_rate_hz / size,
        centre_s=_centre_of_onsets(sent) / clip_rate_hz,
    )


def _score(envelope: Floats, delay_s: Floats, lags_s: Floats) -> Floats:
    """The peak of the (windows, lags) squared correlation, less its rivals, in units of chance.

    With unrelated sound, each lag is at most an exponential variable of mean 1, whatever the levels and
    spectra. A clip that repeats itself, as a tone does, has an equal peak one period earlier, where no
    reflection can be. Taking that away leaves it no score at any delay, since it tells no time.
    """
    ahead_s = delay_s[:, None] - lags_s
    peak = envelope.max(axis=1, where=np.abs(ahead_s) < 2 * _ARRAY_SPREAD_S, initial=0)
    rival = envelope.max(axis=1, where=(ahead_s > _RIVALS_S[0]) & (ahead_s < _RIVALS_S[1]), initial=0)
    chance = _HANN_VARIANCE * envelope.mean(axis=1) + _TINY
    result: Floats = (peak - _RIVAL_FACTOR * rival) / chance
    return result


def _centre_of_onsets(sent: Floats) -> Floats:
    """(windows,) samples from each window's middle to the centre of its sharp changes."""
    size = sent.shape[1]
    change = (np.diff(sent, prepend=sent[:, :1]) * _taper(size)) ** 2 + _TINY
    result: Floats = change @ (np.arange(size) - size / 2) / change.sum(axis=1)
    return result


def _smoothed(power: Floats) -> Floats:
    """(windows, bins) power with half of each neighbour's added, and never zero."""
    smooth = power.copy()
    smooth[:, 1:-1] += (power[:, :-2] + power[:, 2:]) / 2
    result: Floats = smooth + _POWER_FLOOR * smooth.mean(axis=1, keepdims=True) + 1e-12
    return result


def _power(spectra: Spectra) -> Floats:
    result: Floats = np.abs(spectra) ** 2
    return result


def _advance(delay_s: Floats, hertz: Floats) -> Spectra:
    """(delays, bins) factors that undo each delay."""
    angle_rad = (2 * np.pi * np.outer(delay_s, hertz)).astype(np.float32)
    result: Spectra = np.cos(angle_rad) + 1j * np.sin(angle_rad)
    return result


@lru_cache
def _taper(size: int) -> Floats:
    return np.hanning(size + 1)[:-1].astype(np.float32)


@lru_cache
def _grid(size: int, rate_hz: float) -> _Grid:
    every_hz = scipy.fft.rfftfreq(size, 1 / rate_hz)
    highest_hz = min(BANDS_HZ[-1] + _BAND_HZ, _HIGHEST_BIN_SHARE * rate_hz)
    bins = slice(*np.searchsorted(every_hz, [_LOWEST_HZ, highest_hz]))
    hertz = every_hz[bins]
    from_centre = np.minimum(np.abs(hertz[:, None] - BANDS_HZ) / _BAND_HZ, 1)
    kernels = (np.cos(np.pi / 2 * from_centre) ** 2).astype(np.float32)
    gates = np.hstack([turn[:, None] * kernels for turn in _advance(np.append(0, _LEAK_GATES_S), hertz)])
    lags_s = scipy.fft.fftfreq(size // 2, rate_hz / size)
    smoothing = np.exp(-0.5 * (np.subtract.outer(lags_s, DELAYS_S) / _ARRAY_SPREAD_S) ** 2)
    return _Grid(bins, hertz, kernels, gates, lags_s, smoothing.astype(np.float32))
