"""Choosing the moments of each event at which to listen for its clip."""

from dataclasses import dataclass

import numpy as np

from sixdof_data.acoustics.clip_sound import decimation
from sixdof_data.core.arrays import Floats, Ints
from sixdof_data.labels.activity import read_activity
from sixdof_data.labels.labelling import LabelledTake
from sixdof_data.takes.folders import RawTake
from sixdof_data.takes.playback import Event

WINDOW_S = 0.043  # a turning head is all but still for this long
_MIN_WINDOWS_AN_EVENT = 8
_MAX_SPACING_S = 0.4  # so that a fault inside a long event is placed to well within a second
_MIN_POWER_SHARE = 0.01  # of the clip's loudest moment; a fainter one is lost in the room's noise
_LOSS_MARGIN_S = 0.1  # the clock places lost audio no better
_BLOCK_S = 0.01  # of a clip's `power`


@dataclass(frozen=True, slots=True, eq=False)
class Windows:
    """One row a window, event by event."""

    event: Ints  # an index into the take's events
    track: Ints
    clip_s: Floats  # its centre, from the clip's start
    logged_s: Floats  # when that moment leaves the loudspeaker, by the log and the rig's playback latency

    def __len__(self) -> int:
        return len(self.event)

    def __getitem__(self, rows: Ints | slice) -> "Windows":
        return Windows(self.event[rows], self.track[rows], self.clip_s[rows], self.logged_s[rows])

    def by_event(self) -> list[Ints]:
        """The rows of each event."""
        return np.split(np.arange(len(self)), np.flatnonzero(np.diff(self.event)) + 1)


def window_size(sample_rate: int) -> int:
    """The power of two that is nearest to `WINDOW_S`, in samples."""
    return 1 << round(float(np.log2(WINDOW_S * sample_rate)))


def choose_windows(take: RawTake, labelled: LabelledTake, count: int) -> Windows:
    """About `count` windows over all events that name a clip, or more if the events are many or long.

    Events come in order of onset. No window lies in a stretch that is already cut.
    """
    numbers = [number for number, event in enumerate(take.events) if event.clip and _is_whole(take, event)]
    numbers.sort(key=lambda number: take.events[number].onset_s)
    each = max(count // max(len(numbers), 1), _MIN_WINDOWS_AN_EVENT)
    moments_s = [_loud_moments_s(take, take.events[number], each) for number in numbers]

    event = np.repeat(np.array(numbers, int), [len(moments) for moments in moments_s])
    clip_rate_hz = take.audio.sample_rate / decimation(take.audio.sample_rate)
    clip_s = np.rint(np.concatenate([[], *moments_s]) * clip_rate_hz) / clip_rate_hz
    onset_s = np.array([one.onset_s for one in take.events])[event]
    track = np.array([one.track for one in take.events])[event]
    logged_s = onset_s + clip_s + take.session.rig.playback_latency_s

    frame = (logged_s * labelled.fps).astype(int).clip(0, len(labelled.kept) - 1)
    return Windows(event, track, clip_s, logged_s)[np.flatnonzero(labelled.kept[frame])]


def _is_whole(take: RawTake, event: Event) -> bool:
    """The clock shows no audio lost during the event, so its clip runs on from its onset."""
    return not any(
        event.onset_s - lost_s - _LOSS_MARGIN_S < at_s < event.offset_s for at_s, lost_s in take.clock.losses
    )


def _loud_moments_s(take: RawTake, event: Event, count: int) -> Floats:
    """The loudest moment in each of `count` stretches, so that no window falls between a clock's ticks."""
    clip = read_activity(take.session.folder / str(event.clip))
    played_blocks = round((event.offset_s - event.onset_s) / _BLOCK_S)
    power = np.convolve(np.append(clip.power[:played_blocks], 0), [0.5, 1, 0.5])[1:played_blocks]
    if not len(clip.audible_s) or not power.any():
        return np.empty(0)
    stretch_s = np.clip(len(power) * _BLOCK_S / count, WINDOW_S, _MAX_SPACING_S)
    stretch = round(stretch_s / _BLOCK_S)
    stretches = np.pad(power, (0, -len(power) % stretch)).reshape(-1, stretch)
    loudest = stretches.argmax(axis=1) + stretch * np.arange(len(stretches))
    is_loud = power[loudest] > _MIN_POWER_SHARE * power.max()
    is_apart = np.diff(loudest, prepend=-np.inf) > 1
    result: Floats = (loudest[is_loud & is_apart] + 0.5) * clip.duration_s / len(clip.power)
    return result
