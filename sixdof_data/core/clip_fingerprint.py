"""Knowing a clip by its sound: at another gain, rate or bit depth, in a lossy format, trimmed or padded.

A fingerprint lists the strongest peaks of the clip's spectrogram, after Wang's constellation map ("An
industrial-strength audio search algorithm", 2003). Each peak is interpolated in time and frequency, so it
does not depend on where the frames fall. Two clips are the same if one shift in time and one gain put many
of their peaks on each other. As text, a fingerprint is its peaks in base 64: about 100 characters a second.
"""

import base64
from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np
import scipy.fft
import soxr
from numpy.lib.stride_tricks import sliding_window_view

from sixdof_data.core.arrays import Floats, Ints

# Stored fingerprints depend on everything down to `_STEPS_A_UNIT`.
MAX_FINGERPRINT_S = 60  # of a longer clip, only this much is described
_RATE_HZ = 16_000
_WINDOW = 1024  # samples
_HOP = 128
_BAND_HZ = (80, 7200)
_TREBLE_HZ = 3600  # a copy at 8 kHz lacks what is above, so peaks there rank lower by this much:
_TREBLE_PENALTY_DB = 30
_RANGE_DB = 45  # below the strongest peak; fainter ones are lost to rounding and to lossy formats
_RIVALRY_FRAMES = 32  # a peak is kept if it is among the `_RIVALS` strongest within this many frames
_RIVALS = 8
_STORED_PEAK = np.dtype([("time", "<u2"), ("frequency", "<u2"), ("level", "u1")])
_STEPS_A_UNIT = np.array([1000, 8, -4])  # of a second, a hertz and a decibel below the strongest peak

# These join no two of 40 ESC-10 clips and the simulator's 1,680. Tolerances about twice as wide begin to.
_TIME_TOLERANCE_S = 0.004
_FREQUENCY_TOLERANCE_HZ = 3.0
_LEVEL_TOLERANCE_DB = 2.0
_MIN_COMMON_PEAKS = 5
_MIN_COMMON_SHARE = 0.3  # of the peaks of the clip that has fewer

# Only clips that share keys are compared. A key is three nearby peaks, on a grid this coarse.
_KEY_TIME_S = 0.032
_KEY_FREQUENCY_HZ = 16
_KEY_NEIGHBOURS = 4
_MIN_COMMON_KEYS = 2  # one alone is mostly chance
_MAX_CLIPS_A_KEY = 16  # that each clip is paired with, which keeps the time linear


def fingerprint_sound_file(file: Any) -> str:
    """Of an open `SoundFile`, mixed to mono."""
    blocks = [np.empty(0, np.float32)]
    samples = 0
    while samples < MAX_FINGERPRINT_S * file.samplerate:
        sound = file.read(10 * file.samplerate, "float32", always_2d=True)
        if not len(sound):
            break
        if samples or sound.any():
            blocks.append(sound.mean(axis=1))
            samples += len(sound)
    return clip_fingerprint(np.concatenate(blocks), file.samplerate)


def clip_fingerprint(mono: Floats, sample_rate: int) -> str:
    """Of (samples,) sound, from its first sample that is not zero. Silence gives the empty text."""
    if not mono.any():
        return ""
    start = int(np.argmax(mono != 0))
    described = mono[start : start + MAX_FINGERPRINT_S * sample_rate].astype(np.float32)
    described = np.nan_to_num(described, copy=False, posinf=0, neginf=0)
    described /= max(np.abs(described).max(), np.finfo(np.float32).tiny)
    peaks = _strongest_peaks(_spectrogram(soxr.resample(described, sample_rate, _RATE_HZ)))
    stored = np.rec.fromarrays(list(np.rint(peaks * _STEPS_A_UNIT).T), dtype=_STORED_PEAK)
    return base64.b64encode(stored.tobytes()).decode()


def _spectrogram(sound: Floats) -> Floats:
    """(frames, bins) magnitudes up to the top of the band."""
    frames = sliding_window_view(np.pad(sound, _WINDOW), _WINDOW)[::_HOP]
    spectra = scipy.fft.rfft(frames * np.hanning(_WINDOW).astype(np.float32))
    magnitude: Floats = np.abs(spectra[:, : _BAND_HZ[1] * _WINDOW // _RATE_HZ])
    return magnitude


def _strongest_peaks(magnitude: Floats) -> Floats:
    """(peaks, 3): seconds, hertz and decibels relative to the strongest, in order of time."""
    frame, bin_ = _local_maxima(magnitude)
    if not len(frame):
        return np.empty((0, 3))
    level_db = 20 * np.log10(magnitude[frame, bin_])
    rank_db = level_db - _TREBLE_PENALTY_DB * (bin_ * _RATE_HZ / _WINDOW > _TREBLE_HZ)
    loud = np.flatnonzero(rank_db > rank_db.max() - _RANGE_DB)
    kept = loud[_locally_strongest(frame[loud], rank_db[loud])]
    peaks = _interpolate(magnitude, frame[kept], bin_[kept])
    peaks[:, 2] = np.maximum(peaks[:, 2] - peaks[:, 2].max(), 255 / _STEPS_A_UNIT[2])
    return peaks[np.argsort(peaks[:, 0], kind="stable")]


def _local_maxima(magnitude: Floats) -> tuple[Ints, Ints]:
    """The frames and bins in the band that none of their eight neighbours exceeds."""
    over_time = np.maximum(np.maximum(magnitude[:-2], magnitude[2:]), magnitude[1:-1])
    is_peak = magnitude[1:-1, 1:-1] > np.maximum(over_time[:, :-2], over_time[:, 2:])
    is_peak &= magnitude[1:-1, 1:-1] == over_time[:, 1:-1]
    is_peak[:, : _BAND_HZ[0] * _WINDOW // _RATE_HZ] = False
    frame, bin_ = np.divmod(np.flatnonzero(is_peak), is_peak.shape[1])
    return frame + 1, bin_ + 1


def _locally_strongest(frame: Ints, rank_db: Floats) -> Ints:
    """The positions of the peaks that have fewer than `_RIVALS` stronger ones nearby."""
    # A peak that is not among the strongest of its own block cannot be kept, which leaves few to compare.
    block = frame // _RIVALRY_FRAMES
    order = np.argsort(block * 1000.0 - rank_db)
    place_in_block = np.arange(len(order)) - np.searchsorted(block[order], block[order])
    finalists = order[place_in_block < _RIVALS]
    near = np.abs(frame[finalists, None] - frame[finalists]) <= _RIVALRY_FRAMES
    stronger = rank_db[finalists] > rank_db[finalists, None]
    kept: Ints = finalists[(near & stronger).sum(axis=1) < _RIVALS]
    return kept


def _interpolate(magnitude: Floats, frame: Ints, bin_: Ints) -> Floats:
    """(peaks, 3): the top of the quadratic surface through the levels around each peak."""
    around = sliding_window_view(magnitude, (3, 3))[frame - 1, bin_ - 1]
    level_db = 20 * np.log10(around.astype(float) + 1e-12)
    centre_db = level_db[:, 1, 1]
    slope = (
        np.column_stack([level_db[:, 2, 1] - level_db[:, 0, 1], level_db[:, 1, 2] - level_db[:, 1, 0]]) / 2
    )
    in_time = level_db[:, 2, 1] + level_db[:, 0, 1] - 2 * centre_db
    in_frequency = level_db[:, 1, 2] + level_db[:, 1, 0] - 2 * centre_db
    mixed = (level_db[:, 2, 2] + level_db[:, 0, 0] - level_db[:, 2, 0] - level_db[:, 0, 2]) / 4
    determinant = np.maximum(in_time * in_frequency - mixed**2, 1e-9)
    frames_off = np.clip((mixed * slope[:, 1] - in_frequency * slope[:, 0]) / determinant, -1, 1)
    bins_off = np.clip((mixed * slope[:, 0] - in_time * slope[:, 1]) / determinant, -1, 1)
    top_db = centre_db + (slope[:, 0] * frames_off + slope[:, 1] * bins_off) / 2
    time_s = (frame + frames_off) * _HOP / _RATE_HZ
    frequency_hz = (bin_ + bins_off) * _RATE_HZ / _WINDOW
    return np.column_stack([time_s, frequency_hz, top_db])


def group_clips(fingerprints: Sequence[str | None]) -> list[int]:
    """For each clip, the position of the first one that is the same clip. None and silence match nothing."""
    first_with_text: dict[str, int] = {}
    leaders = [
        first_with_text.setdefault(text, position) if text else position
        for position, text in enumerate(fingerprints)
    ]

    def leader(position: int) -> int:
        while leaders[position] != position:
            leaders[position] = leaders[leaders[position]]
            position = leaders[position]
        return position

    peaks = {position: _read_peaks(text) for text, position in first_with_text.items()}
    for one, other in _candidate_pairs(peaks):
        first, second = sorted([leader(one), leader(other)])
        if first != second and _same_clip(peaks[one], peaks[other]):
            leaders[second] = first
    return [leader(position) for position in range(len(leaders))]


def _read_peaks(text: str) -> Floats:
    stored = np.frombuffer(base64.b64decode(text), _STORED_PEAK)
    peaks: Floats = np.column_stack([stored["time"], stored["frequency"], stored["level"]]) / _STEPS_A_UNIT
    return peaks


def _keys(peaks: Floats) -> tuple[Ints, Floats]:
    """A number for each triple of nearby peaks, from their frequencies and the times between them.

    With it comes what the grid loses, as (keys, 2): the triple's exact length in seconds and mean frequency.
    """
    patterns = [(0, *later) for later in combinations(range(1, _KEY_NEIGHBOURS + 1), 2)]
    triples = (np.arange(len(peaks))[:, None, None] + patterns).reshape(-1, 3)
    triples = triples[triples[:, 2] < len(peaks)]
    time_s = peaks[triples, 0]
    time_steps = np.rint((time_s - time_s[:, :1]) / _KEY_TIME_S).astype(np.int64)
    frequency_steps = (peaks[triples, 1] / _KEY_FREQUENCY_HZ).astype(np.int64)
    cells = np.sort(frequency_steps << 11 | time_steps, axis=1)  # simultaneous peaks come in any order
    keys, first = np.unique(cells[:, 0] << 42 | cells[:, 1] << 21 | cells[:, 2], return_index=True)
    details = np.column_stack([time_s[:, 2] - time_s[:, 0], peaks[triples, 1].mean(axis=1)])
    return keys, details[first]


def _candidate_pairs(peaks: dict[int, Floats]) -> list[list[int]]:
    """The pairs of clips that have keys in common."""
    if len(peaks) < 2:
        return []
    keys_by_clip, details_by_clip = zip(*map(_keys, peaks.values()), strict=True)
    keys = np.concatenate(keys_by_clip)
    details = np.concatenate(details_by_clip)
    order = np.lexsort([details[:, 1], keys])
    keys = keys[order]
    details = details[order]
    clips = np.repeat(list(peaks), [len(own) for own in keys_by_clip])[order]
    span = max(peaks) + 1
    pair_numbers = []
    for distance in range(1, _MAX_CLIPS_A_KEY + 1):
        same_key = np.flatnonzero(keys[distance:] == keys[:-distance])
        apart = np.abs(details[same_key] - details[same_key + distance])
        alike = same_key[(apart <= [_TIME_TOLERANCE_S, _FREQUENCY_TOLERANCE_HZ / 2]).all(axis=1)]
        lower, higher = np.sort([clips[alike], clips[alike + distance]], axis=0)
        pair_numbers.append(lower * span + higher)
    numbers, common_keys = np.unique(np.concatenate(pair_numbers), return_counts=True)
    numbers = numbers[common_keys >= _MIN_COMMON_KEYS]
    pairs: list[list[int]] = np.column_stack(np.divmod(numbers, span)).tolist()
    return pairs


def _same_clip(one: Floats, other: Floats) -> bool:
    """Whether one shift in time and one gain put enough of the peaks on each other."""
    needed = max(_MIN_COMMON_PEAKS, _MIN_COMMON_SHARE * min(len(one), len(other)))
    mine, theirs = np.nonzero(np.abs(one[:, None, 1] - other[:, 1]) <= _FREQUENCY_TOLERANCE_HZ)
    if len(mine) < needed:
        return False
    differences = one[mine] - other[theirs]
    differences = differences[np.argsort(differences[:, 0])]
    shift_s = differences[:, 0]
    stops = np.searchsorted(shift_s, shift_s + 2 * _TIME_TOLERANCE_S, "right")
    best = np.argmax(stops - np.arange(len(stops)))
    gain_db = differences[best : stops[best], 2]
    return bool(np.sum(np.abs(gain_db - np.median(gain_db)) <= _LEVEL_TOLERANCE_DB) >= needed)
