"""The phases between channels while events sound, for takes whose clips are not known.

Each window's cross-spectra are phase-transformed (Knapp and Carter's PHAT), and averaged in bands. A bin
counts only as far as it is louder than the pauses between events, which leaves out steady noise.

Each band is measured twice, in its lowest and in its highest bins. Direct sound gives both the same phases.
Noise and reverberation do not, and a tone reaches only one of the two. So a product of the two measurements
estimates the direct sound's part alone.
"""

from dataclasses import dataclass

import numpy as np

from sixdof_data.core.arrays import Floats, Ints, Spectra, count_within
from sixdof_data.core.wav import AudioFile
from sixdof_data.labels.labelling import LabelledTake

WINDOW_S = 0.04  # so bins are 25 Hz apart at any sample rate
STRETCHES = 12  # into which the windows are divided, to see how far the parts of a take agree
MAX_CHANNELS = 8  # the work grows with the square of this
# (bands, bins), from 200 to 2,425 Hz. Higher up, a few degrees change the phases too much.
_BINS = np.arange(8, 98).reshape(10, 9)
_LOWER = slice(0, 3)  # the three bins between the two keep a tone's main lobe out of one of them
_UPPER = slice(6, 9)
BANDS_HZ = _BINS.mean(axis=1) / WINDOW_S
MIN_SAMPLE_RATE = 6000  # which leaves the highest band under the roll-off

_MIN_OVER_PAUSES = 4.0  # in power: 6 dB
_MIN_OF_PEAK = 1e-4  # in power: a bin 40 dB under the window's loudest may be that one's leakage
_MIN_OF_BAND_PEAK = 0.02  # the same, within a band: 17 dB, for a tone's skirt
_MIN_BANDS = 3  # a window with fewer holds a tone, whose direct sound cannot be told from its reflections
_MIN_BAND_WEIGHT = 0.1  # for a band to count among those
_RINGING_S = 0.1  # after an event, in which its reverberation is still loud
_PAUSE_WINDOWS = 24
_MIN_PAUSE_WINDOWS = 6
_LOUD_PAUSE_QUANTILE = 0.8  # noise that comes and goes is judged by its loud moments
_TINY = 1e-30  # only prevents a division by zero


@dataclass(frozen=True, slots=True, eq=False)
class EventPhases:
    """One row a window, in order of time. Pairs of channels are in the order of `channel_pairs`."""

    label: Ints  # the row of `LabelledTake.active` that sounds in the window
    lower: Spectra  # (windows, bands, pairs): the mean unit cross-spectrum of each band's lowest bins
    upper: Spectra  # the same, of its highest bins
    weight: Floats  # (windows, bands): from 0 to 1, how far both stand over the pauses
    over_pauses_db: float  # a usual window's level over a loud pause's; 0 if the take has no pauses

    @property
    def coherence(self) -> Floats:
        """(windows, bands): about 1 for a lone plane wave, and 0 on average for independent noise."""
        return np.asarray((self.lower * self.upper.conj()).real.mean(axis=2))

    @property
    def stretches(self) -> Floats:
        """(windows, stretches): 1 where a window is in a stretch of time. Each has about the same weight."""
        by_window = self.weight.sum(axis=1)
        share_before = (np.cumsum(by_window) - by_window) / (by_window.sum() + _TINY)
        stretch = np.minimum(share_before * STRETCHES, STRETCHES - 1).astype(int)
        return np.asarray(np.eye(STRETCHES)[stretch])

    @property
    def mean_coherence(self) -> float:
        return float(np.sum(self.weight * self.coherence) / (self.weight.sum() + _TINY))


def chosen_channels(channels: int) -> Ints:
    """Spread over the list, in which neighbours are usually close together."""
    return np.linspace(0, channels - 1, min(channels, MAX_CHANNELS)).round().astype(int)


def channel_pairs(by_channel: Spectra) -> Spectra:
    """(..., pairs) cross-spectra of magnitude 1, from (..., channels) spectra."""
    phasors = by_channel / (np.abs(by_channel) + _TINY)
    first, second = np.triu_indices(by_channel.shape[-1], 1)
    return np.asarray(phasors[..., first] * phasors[..., second].conj())


def spread_evenly(rows: Ints, count: int) -> Ints:
    """At most `count` of them."""
    places = np.linspace(0, len(rows) - 1, min(count, len(rows))).round().astype(int)
    return np.asarray(rows[places])


def lone_labels(labelled: LabelledTake) -> Ints:
    """Rows of `labelled.active`, one a frame, in whose kept frames no other source sounds or still rings."""
    frame, _, track = labelled.active.T
    ringing = round(_RINGING_S * labelled.fps)
    first = np.searchsorted(frame, frame - ringing)
    stop = np.searchsorted(frame, frame, side="right")
    changes_track = np.diff(track, prepend=track[:1]) != 0
    is_alone = count_within(changes_track, first + 1, stop) == 0
    is_first_of_frame = np.diff(frame, prepend=-1) > 0
    return np.flatnonzero(is_alone & is_first_of_frame & labelled.kept[frame])


def measure_event_phases(audio: AudioFile, labelled: LabelledTake, labels: Ints) -> EventPhases:
    """In one window at the centre of each of these labels' frames."""
    spectra = _read_spectra(audio, labelled.active[labels, 0], labelled.fps)
    pauses = spread_evenly(_pause_frames(labelled), _PAUSE_WINDOWS)
    if len(pauses) < _MIN_PAUSE_WINDOWS:
        return _band_phases(labels, spectra, np.zeros(_BINS.shape), 0.0)

    pause_power = _power(_read_spectra(audio, pauses, labelled.fps))
    background = np.median(pause_power, axis=0) + _TINY
    event_level = np.median(np.mean(_power(spectra) / background, axis=(1, 2)))
    pause_level = np.quantile(np.mean(pause_power / background, axis=(1, 2)), _LOUD_PAUSE_QUANTILE)
    over_pauses_db = float(10 * np.log10((event_level + _TINY) / (pause_level + _TINY)))
    return _band_phases(labels, spectra, background, over_pauses_db)


def _pause_frames(labelled: LabelledTake) -> Ints:
    frame = np.arange(len(labelled.kept))
    is_sounding = np.zeros(len(frame), bool)
    is_sounding[labelled.active[:, 0]] = True
    ringing = round(_RINGING_S * labelled.fps)
    is_pause = count_within(is_sounding, frame - ringing, frame + 2) == 0
    return np.flatnonzero(is_pause & labelled.kept)


def _read_spectra(audio: AudioFile, frames: Ints, fps: int) -> Spectra:
    """(frames, bands, bins, chosen channels), of a Hann window at each frame's centre."""
    size = round(WINDOW_S * audio.sample_rate)
    starts = np.rint((frames + 0.5) / fps * audio.sample_rate - size / 2).astype(int)
    channels = chosen_channels(audio.channels)
    taper = np.hanning(size)
    spectra = np.empty((len(frames), *_BINS.shape, len(channels)), complex)
    for row, start in enumerate(starts.clip(0, audio.samples - size).tolist()):
        sound = audio.read(start, start + size)[channels]
        spectra[row] = np.fft.rfft(sound * taper).T[_BINS]
    return spectra


def _power(spectra: Spectra) -> Floats:
    return np.asarray(np.mean(spectra.real**2 + spectra.imag**2, axis=-1))


def _band_phases(labels: Ints, spectra: Spectra, background: Floats, over_pauses_db: float) -> EventPhases:
    power = _power(spectra)
    leakage = _MIN_OF_PEAK * power.max(axis=(1, 2), keepdims=True)
    skirt = _MIN_OF_BAND_PEAK * power.max(axis=2, keepdims=True)
    floor = np.maximum(_MIN_OVER_PAUSES * background, np.maximum(leakage, skirt))
    bin_weight = np.maximum(power - floor, 0) / (power + _TINY)

    def mean_of(bins: slice) -> Spectra:
        share = bin_weight[:, :, bins] / (bin_weight[:, :, bins].sum(axis=2, keepdims=True) + _TINY)
        cross = channel_pairs(spectra[:, :, bins].astype(np.complex64))
        return np.asarray(np.sum(share[..., None].astype(np.float32) * cross, axis=2))

    weight = np.sqrt(bin_weight[:, :, _LOWER].mean(axis=2) * bin_weight[:, :, _UPPER].mean(axis=2))
    is_tone = np.count_nonzero(weight > _MIN_BAND_WEIGHT, axis=1) < _MIN_BANDS
    weight[is_tone] = 0
    return EventPhases(labels, mean_of(_LOWER), mean_of(_UPPER), weight.astype(np.float32), over_pauses_db)
