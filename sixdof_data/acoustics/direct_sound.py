"""Picking the direct sound of known clips out of a take.

Each channel is correlated with the clip in windows of 43 ms, and the correlation is gated around its
peak. Noise, other events and reflections mostly fall outside the gate. What remains is each band's
phase at each microphone.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np
import scipy.fft
import soxr

from sixdof_data.core.arrays import Floats, Ints, Mask, norm
from sixdof_data.core.geometry import SOUND_M_S, Transform
from sixdof_data.core.sound import open_sound
from sixdof_data.labels.activity import read_activity
from sixdof_data.labels.labelling import LabelledTake
from sixdof_data.rig.readings import Readings
from sixdof_data.takes.folders import RawTake
from sixdof_data.takes.playback import Event
from sixdof_data.tracking.resampling import pose_at

WINDOW_S = 0.043
BANDS_HZ = np.arange(500.0, 4501, 500)  # higher up, a real head is no sphere
LAGS_S = np.linspace(-0.2, 0.2, 33)  # at which the pose around each window is kept
_BAND_HZ, _LOWEST_HZ = 500, 150
_SEARCH_S = np.arange(-8e-3, 8e-3, 1.25e-4)  # wide enough for the wrong loudspeaker's distance
_BEFORE_S = np.array([-3e-3, -5.5e-3, -8e-3])  # gates ahead of the direct sound measure what leaks in
_MAX_LATE_S = 0.5
_BATCH_S = 5.0


@dataclass(frozen=True, slots=True, eq=False)
class DirectSound:
    """The direct path of known clips at each microphone, one row a window."""

    time_s: Floats
    event: Ints  # an index into the take's events
    track: Ints
    source_room_m: Floats
    poses: Floats  # (windows, lags, 7): the head at `LAGS_S` from the window's time
    spectra: Any  # (windows, bands, microphones), complex
    hertz: Floats  # (windows, bands): where in each band the clip's energy is
    weight: Floats  # (windows, bands): how far the direct sound stands out
    late_s: Floats  # how much later it came than the log and the distance say
    gain: Floats  # its amplitude over the clip's, as at 1 m

    def __len__(self) -> int:
        return len(self.time_s)

    def __getitem__(self, rows: Any) -> "DirectSound":
        return DirectSound(*(getattr(self, field.name)[rows] for field in fields(self)))

    @staticmethod
    def join(parts: Sequence["DirectSound"]) -> "DirectSound":
        return DirectSound(
            *(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(DirectSound))
        )

    @property
    def clear(self) -> Mask:
        """A steady tone never is: nothing tells its direct sound from its reflections."""
        chance = 7 + 16 / self.spectra.shape[2]  # unrelated sound passes this in about 1 window of 100
        result: Mask = (self.weight.sum(axis=1) > chance) & (np.count_nonzero(self.weight > 1.5, axis=1) > 1)
        return result

    def head(self, lag_s: Floats | float = 0.0) -> Transform:
        """T_room_head, if the trackers are `lag_s` later than the labels assume."""
        at = np.interp(lag_s, LAGS_S, np.arange(len(LAGS_S)) * 0.999999) + np.zeros(len(self))
        before, after = (self.poses[np.arange(len(self)), at.astype(int) + step] for step in (0, 1))
        after[:, 3:] *= np.sign(np.einsum("ni,ni->n", before[:, 3:], after[:, 3:]))[:, None]
        return Transform.from_array(before + (at % 1)[:, None] * (after - before))


def find_direct_sound(
    take: RawTake, labelled: LabelledTake, windows: int, events: int | None = None
) -> DirectSound | None:
    """About `windows` windows, spread over all events or over some; None if no event names a clip."""
    heard = _gate_windows(take, labelled, windows, events, 0.0)
    # The whole log may be early or late. In a dry room, clips that repeat themselves sound clear even so.
    if heard is not None and abs(late_s := _find_late_s(take, heard)) > _SEARCH_S[-1] / 2:
        again = _gate_windows(take, labelled, windows, events, late_s)
        return again if again is not None and again.clear.sum() > 1.5 * heard.clear.sum() + 2 else heard
    return heard


def _gate_windows(
    take: RawTake, labelled: LabelledTake, windows: int, events: int | None, late_s: float
) -> DirectSound | None:
    rate = take.audio.sample_rate
    size = 1 << round(np.log2(WINDOW_S * rate))
    stated_s = take.session.rig.playback_latency_s
    centre_m = take.session.rig.microphones_mean_m
    kept = np.flatnonzero(labelled.kept)
    head = Readings((kept + 0.5) / labelled.fps, labelled.head.T_room_head[kept].as_array())
    parts = []
    for number, time_s in _choose_windows(take, windows, events):
        event = take.events[number]
        heard_s = time_s + stated_s + late_s
        poses = _poses_around(head, heard_s)
        source_room_m = labelled.loudspeaker_m(event.track, heard_s)
        distance_m = norm(source_room_m - Transform.from_array(poses[:, len(LAGS_S) // 2]).apply(centre_m))
        starts = np.rint(np.nan_to_num(heard_s + distance_m / SOUND_M_S) * rate).astype(int) - size // 2
        usable = np.isfinite(poses).all(axis=(1, 2)) & np.isfinite(distance_m)
        usable &= (starts >= 0) & (starts + size <= take.audio.samples)
        if not usable.any():
            continue
        starts, count = starts[usable], int(usable.sum())
        sent = _clip_windows(
            take.session.folder / str(event.clip), time_s[usable] - event.onset_s, size, rate
        )
        received = np.stack([take.audio.read(start, start + size) for start in starts.tolist()])
        spectra, hertz, weight, peak_s, gain, centre = _gate(sent, received.astype(np.float32), rate)
        heard_s = (starts + centre) / rate  # a click is heard when it sounds, not at its window's middle
        poses = _poses_around(head, heard_s)
        own = (np.full(count, number), np.full(count, event.track), source_room_m[usable], poses)
        part = DirectSound(heard_s, *own, spectra, hertz, weight, peak_s + late_s, gain * distance_m[usable])
        parts.append(part[np.isfinite(poses).all(axis=(1, 2)) & np.isfinite(gain)])
    return DirectSound.join(parts) if sum(map(len, parts)) else None


def _poses_around(head: Readings, time_s: Floats) -> Floats:
    near = head.between(time_s.min() - 1, time_s.max() + 1)
    return pose_at(near, (time_s[:, None] + LAGS_S).ravel()).reshape(len(time_s), len(LAGS_S), 7)


def _choose_windows(take: RawTake, windows: int, events: int | None) -> Iterator[tuple[int, Floats]]:
    """An event's number, and the times on its log's clock of a batch of its windows."""

    def is_whole(event: Event) -> bool:
        return not any(
            event.onset_s - lost_s - 0.1 < at_s < event.offset_s for at_s, lost_s in take.clock.losses
        )

    numbers = [number for number, event in enumerate(take.events) if event.clip and is_whole(event)]
    if events and len(numbers) > events:
        numbers = [numbers[at] for at in np.linspace(0, len(numbers) - 1, events).round().astype(int)]
    for number in numbers:
        event = take.events[number]
        clip = read_activity(take.session.folder / str(event.clip))
        power = np.convolve(np.append(clip.power, 0), [0.5, 1, 0.5])[
            1 : round((event.offset_s - event.onset_s) * 100)
        ]
        if not power.any():
            continue
        # The loudest moment of each stretch, so that no window is spent between a clock's ticks.
        stretch = max(-(-len(power) // max(windows // len(numbers), 8)), round(WINDOW_S * 100))
        loudest = np.pad(power, (0, -len(power) % stretch)).reshape(-1, stretch).argmax(axis=1)
        loudest += np.arange(len(loudest)) * stretch
        loudest = loudest[(power[loudest] > 0.01 * power.max()) & (np.diff(loudest, prepend=-9) > 1)]
        time_s = event.onset_s + (loudest + 0.5) * clip.duration_s / len(clip.power)
        for batch in np.unique((time_s - event.onset_s) // _BATCH_S):
            yield number, time_s[(time_s - event.onset_s) // _BATCH_S == batch]


def _clip_windows(path: Path, centre_s: Floats, size: int, rate: int) -> Floats:
    """(n, size) of a clip at the take's rate, with silence outside it."""
    with open_sound(path) as file:
        before_s = size / rate + (file.format == "MP3")  # its decoder needs a run-up after a seek
        first = file.seek(min(max(int((centre_s.min() - before_s) * file.samplerate), 0), file.frames))
        sound = file.read(
            int((before_s + np.ptp(centre_s) + size / rate) * file.samplerate), "float32", always_2d=True
        )
        sound = np.nan_to_num(sound.mean(axis=1))
        sound = sound if file.samplerate == rate else soxr.resample(sound, file.samplerate, rate)
        starts = np.rint((centre_s - first / file.samplerate) * rate).astype(int) - size // 2
    result: Floats = np.pad(sound, 1).take(1 + starts[:, None] + np.arange(size), mode="clip")
    return result


def _gate(sent: Floats, received: Floats, rate: int) -> tuple[Any, Floats, Floats, Floats, Floats, Floats]:
    size = sent.shape[1]
    taper, every_hz = np.hanning(size).astype(np.float32), scipy.fft.rfftfreq(size, 1 / rate)
    band = slice(*np.searchsorted(every_hz, [_LOWEST_HZ, min(BANDS_HZ[-1] + _BAND_HZ, 0.45 * rate)]))
    hertz = every_hz[band].astype(np.float32)
    whole = scipy.fft.rfft(sent * taper)
    clip, heard = whole[:, band], scipy.fft.rfft(received * taper)[..., band]
    power = np.mean(heard.real**2 + heard.imag**2, axis=1)
    power[:, 1:-1] += (power[:, :-2] + power[:, 2:]) / 2
    power += 1e-6 * power.mean(axis=1, keepdims=True) + 1e-12
    cross, own = heard * (clip.conj() / power)[:, None], np.abs(clip) ** 2 / power

    def turns(delay_s: Floats) -> Any:
        return np.exp(2j * np.pi * np.multiply.outer(delay_s, hertz).astype(np.float32))

    envelope = np.sum(np.abs(cross @ turns(_SEARCH_S).T) ** 2, axis=1)
    envelope = envelope @ np.exp(
        -0.5 * (np.subtract.outer(_SEARCH_S, _SEARCH_S) / 3e-4) ** 2
    )  # over the array
    peak_s = _SEARCH_S[envelope.argmax(axis=1)]
    cross *= turns(peak_s)[:, None]
    kernels = (
        np.cos(np.pi / 2 * np.minimum(np.abs(hertz[:, None] - BANDS_HZ) / _BAND_HZ, 1)).astype(np.float32)
        ** 2
    )
    spectra = cross @ kernels.astype(np.complex64)
    direct = np.mean(np.abs(spectra) ** 2, axis=1)
    leak = np.mean(
        [np.mean(np.abs(cross @ (turn[:, None] * kernels)) ** 2, axis=1) for turn in turns(_BEFORE_S)], axis=0
    )
    chance = own * np.mean(np.abs(heard) ** 2, axis=1) / power @ kernels**2
    excess = np.maximum(direct / (np.maximum(leak, chance) + 1e-30) - 2, 0) * (0.42 * rate > BANDS_HZ)
    expected = own @ kernels + 1e-30
    in_band = np.sum(np.abs(clip) ** 2, axis=1) > 0.02 * np.sum(np.abs(whole) ** 2, axis=1)
    gain = np.where(
        in_band, np.sqrt(direct.sum(axis=1) / np.sum(expected.astype(float) ** 2, axis=1)), np.nan
    )
    # A reflection can cancel a tone at the whole array, so its weakness counts for half.
    gain *= 1 + (own.sum(axis=1) ** 2 < 15 * np.sum(own.astype(float) ** 2, axis=1))
    onsets = (np.diff(sent, prepend=sent[:, :1]) * taper) ** 2 + 1e-30
    centre = onsets @ np.arange(size) / onsets.sum(axis=1)
    return (
        spectra.swapaxes(1, 2),
        own * hertz @ kernels / expected,
        excess / (1 + excess / 30),
        peak_s,
        gain,
        centre,
    )


def _find_late_s(take: RawTake, heard: DirectSound) -> float:
    """The one shift of the whole log that best matches some of its events to the sound."""
    rate = take.audio.sample_rate
    reach, length, step = round(_MAX_LATE_S * rate), round(0.15 * rate), round(0.002 * rate)
    size = scipy.fft.next_fast_len(2 * reach + length, real=True)
    band = np.abs(scipy.fft.rfftfreq(size, 1 / rate) - 2500) < 2300
    votes = np.zeros(2 * reach // step)
    for row in np.unique(np.linspace(0, len(heard) - 1, 10).astype(int)):
        event, start = (
            take.events[heard.event[row]],
            round(float(heard.time_s[row]) * rate) - length // 2 - reach,
        )
        flight_s = norm(heard.source_room_m[row] - heard.poses[row, len(LAGS_S) // 2, :3]) / SOUND_M_S
        clip_s = heard.time_s[row : row + 1] - flight_s - event.onset_s - take.session.rig.playback_latency_s
        sent = _clip_windows(take.session.folder / str(event.clip), clip_s, length, rate)
        sound = take.audio.read(max(start, 0), min(start + size, take.audio.samples))[
            :: max(take.audio.channels // 3, 1)
        ]
        sound = np.pad(sound.astype(np.float32), ((0, 0), (max(-start, 0), 0)))
        cross = scipy.fft.rfft(sound, size) * scipy.fft.rfft(sent, size).conj()
        match = np.sum(scipy.fft.irfft(band * cross / (np.abs(cross) + 1e-12), size) ** 2, axis=0)
        pooled = match[: len(votes) * step].reshape(-1, step).max(axis=1)
        votes += np.log1p(pooled / (np.median(pooled) + 1e-30))
    return float((np.convolve(votes, [0.7, 1, 0.7], "same").argmax() + 0.5) * step - reach) / rate
