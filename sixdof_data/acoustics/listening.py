"""Listening to a take for its known clips, at the times that the log and the distances give."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np

from sixdof_data.acoustics.background import channel_balance
from sixdof_data.acoustics.clip_sound import decimation, read_excerpts
from sixdof_data.acoustics.direct_sound import LAGS_S, DirectSound
from sixdof_data.acoustics.gate import Gated, gate_direct_sound
from sixdof_data.acoustics.windows import Windows, choose_windows, window_size
from sixdof_data.core.arrays import Floats, Ints, Mask, norm
from sixdof_data.core.geometry import SOUND_M_S
from sixdof_data.labels.labelling import LabelledTake
from sixdof_data.rig.readings import Readings
from sixdof_data.takes.folders import RawTake
from sixdof_data.tracking.resampling import pose_at

_SAMPLES_A_BATCH = 500_000  # of all channels together, which keeps a batch in the processor's cache
_TRIAL_NOISE = 0.2  # over a clip's amplitude: 14 dB under it


@dataclass(frozen=True, slots=True, eq=False)
class Listener:
    """A take, the windows to listen in, and where their loudspeakers and the microphones are."""

    take: RawTake
    labelled: LabelledTake
    windows: Windows
    source_room_m: Floats  # (windows, 3), at the times that the take's log gives
    head: Readings  # in the frames that are kept
    array_room_m: Floats  # (3, kept frames): the microphones' mean
    balance: Floats  # (channels,): factors that undo the microphones' gains; 0 for one that is ignored

    @staticmethod
    def of(take: RawTake, labelled: LabelledTake, count: int) -> "Listener":
        """With about `count` windows."""
        windows = choose_windows(take, labelled, count)
        source_room_m = np.empty((len(windows), 3))
        for track in np.unique(windows.track).tolist():
            own = windows.track == track
            source_room_m[own] = labelled.loudspeaker_m(track, windows.logged_s[own])
        placed = np.flatnonzero(np.isfinite(source_room_m).all(axis=1))
        kept = np.flatnonzero(labelled.kept)
        T_room_head = labelled.head.T_room_head[kept]
        head = Readings((kept + 0.5) / labelled.fps, T_room_head.as_array())
        array_room_m = T_room_head.apply(take.session.rig.microphones_mean_m)
        balance = channel_balance(take.audio)
        return Listener(
            take, labelled, windows[placed], source_room_m[placed], head, array_room_m.T.copy(), balance
        )

    def only(self, rows: Ints) -> "Listener":
        return replace(self, windows=self.windows[rows], source_room_m=self.source_room_m[rows])

    def ignoring(self, channels: Mask) -> "Listener":
        return replace(self, balance=self.balance * ~channels)

    def delayed(self, late_s: float) -> "Listener":
        """As if the log gave every event this much later."""
        return replace(self, windows=replace(self.windows, logged_s=self.windows.logged_s + late_s))

    @property
    def clip_rate_hz(self) -> float:
        return self.take.audio.sample_rate / decimation(self.take.audio.sample_rate)

    def distance_m(self, late_s: float) -> Floats:
        """(windows,) from the loudspeaker to the microphones, if sounds come `late_s` after the log."""
        time_s = self.windows.logged_s + late_s
        array_room_m = np.column_stack([np.interp(time_s, self.head.time_s, x) for x in self.array_room_m])
        source_room_m = self._source_room_m(time_s[:, None])[:, 0]
        source_room_m = np.where(np.isnan(source_room_m), self.source_room_m, source_room_m)
        return norm(source_room_m - array_room_m)

    def arrival_s(self, late_s: float) -> Floats:
        """(windows,) when each window's centre reaches the microphones."""
        return self.windows.logged_s + late_s + self.distance_m(late_s) / SOUND_M_S

    def excerpts(self, size: int, rate_hz: float) -> Floats:
        """(windows, size) of the clips, around each window's centre."""
        parts = []
        for rows in self.windows.by_event():
            event = self.take.events[self.windows.event[rows[0]]]
            path = self.take.session.folder / str(event.clip)
            parts.append(read_excerpts(path, self.windows.clip_s[rows], size, rate_hz))
        return np.concatenate(parts)

    def listen(self, late_s: float) -> Gated:
        """Gate every window `late_s` after its logged time. Gains are as at 1 m.

        A window outside the audio has no score, and its gain is NaN.
        """
        audio = self.take.audio
        size = window_size(audio.sample_rate)
        starts = np.rint(self.arrival_s(late_s) * audio.sample_rate).astype(int) - size // 2
        is_recorded = (starts >= 0) & (starts + size <= audio.samples)
        batch_size = max(_SAMPLES_A_BATCH // (size * audio.channels), 1)
        sent = self._sent()
        parts = []
        for first in range(0, len(starts), batch_size):
            batch = slice(first, first + batch_size)
            received = np.zeros((len(starts[batch]), audio.channels, size), audio.dtype)
            for row in np.flatnonzero(is_recorded[batch]):
                start = int(starts[first + row])
                audio.read(start, start + size, received[row])
            balanced = np.multiply(received, self.balance[:, None], dtype=np.float32)
            parts.append(gate_direct_sound(sent[batch], balanced, self.clip_rate_hz))
        gated = _joined(parts)
        gain = np.where(is_recorded, gated.gain * self.distance_m(late_s), np.nan)
        as_recorded = gated.spectra / np.where(self.balance > 0, self.balance, 1)
        return replace(gated, gain=gain, spectra=as_recorded)

    def ideal_score(self) -> Floats:
        """(windows,) the score that each would have in a quiet room with no echo. A tone's is low."""
        scores = []
        rng = np.random.default_rng(0)
        for rows in self.windows.by_event():
            sent = self.only(rows)._sent()
            noise = _TRIAL_NOISE * sent.std(axis=1, keepdims=True) * rng.standard_normal(sent.shape, "f")
            scores.append(gate_direct_sound(sent, (sent + noise)[:, None], self.clip_rate_hz).score)
        return np.concatenate(scores)

    def direct_sound(self, gated: Gated, late_s: float) -> DirectSound:
        """What `listen(late_s)` gave, in the windows around which the head was tracked."""
        time_s = self.arrival_s(late_s) + gated.centre_s
        poses = pose_at(self.head, (time_s[:, None] + LAGS_S).ravel()).reshape(len(time_s), len(LAGS_S), 7)
        sent_s = self.windows.logged_s + late_s + gated.centre_s
        source_room_m = self._source_room_m(sent_s[:, None])
        poses[..., :3] -= self._source_room_m(sent_s[:, None] + LAGS_S) - source_room_m
        direct = DirectSound(
            time_s=time_s,
            event=self.windows.event,
            track=self.windows.track,
            source_room_m=source_room_m[:, 0],
            poses=poses,
            spectra=gated.spectra,
            hertz=gated.hertz,
            weight=gated.weight,
            late_s=late_s + gated.delay_s,
            gain=gated.gain,
        )
        return direct[np.isfinite(poses).all(axis=(1, 2)) & np.isfinite(gated.gain)]

    def _source_room_m(self, time_s: Floats) -> Floats:
        """(windows, n, 3) at (windows, n) times; NaN where a moving source is not tracked."""
        source_room_m = np.repeat(self.source_room_m[:, None], time_s.shape[1], axis=1)
        for track in self.labelled.moving_room_m:
            own = self.windows.track == track
            source_room_m[own] = self.labelled.loudspeaker_m(track, time_s[own])
        return source_room_m

    def _sent(self) -> Floats:
        rate = self.take.audio.sample_rate
        return self.excerpts(window_size(rate) // decimation(rate), self.clip_rate_hz)


def _joined(parts: Sequence[Gated]) -> Gated:
    return Gated(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(Gated)))
