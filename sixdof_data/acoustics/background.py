"""A recording's levels, from short probes: each channel's usual one, and where even the room falls silent."""

import numpy as np

from sixdof_data.core.arrays import Floats, fill, runs
from sixdof_data.core.wav import AudioFile
from sixdof_data.takes.folders import RawTake

_SPACING_S = 0.2  # between probes of the level
_PROBE_S = 0.005
_DROP_DB = 20  # under the background. Our choice: a room's own noise varies far less.
_MIN_PROBES = 2  # in a row
_RECENT_PROBES = 15  # in pauses, from which the background is taken
_LEVEL_PROBES = 100  # over a take; they give a channel's level, against the others', to about 1 dB
_MAX_LEVEL_RATIO = 1.4  # to the median channel: 3 dB, which the head's shadow alone can give


def channel_balance(audio: AudioFile) -> Floats:
    """(channels,) factors that bring channels near one level, so that a loud one cannot drown the rest."""
    size = min(round(_PROBE_S * audio.sample_rate), audio.samples)
    starts = np.linspace(0, audio.samples - size, _LEVEL_PROBES).astype(int)
    level = np.mean([audio.read(start, start + size).astype("f").std(axis=1) for start in starts], axis=0)
    balance = np.ones(audio.channels, np.float32)
    sounding = level > 0
    if sounding.any():
        ratio = level[sounding] / np.exp(np.median(np.log(level[sounding])))
        balance[sounding] = ratio.clip(1 / _MAX_LEVEL_RATIO, _MAX_LEVEL_RATIO) / ratio
    return balance


def silent_spans_s(take: RawTake, late_s: float) -> Floats:
    """(n, 2) starts and ends of stretches that are far quieter than the pauses between events before them.

    A recording whose pauses die away to nothing, as a simulated or noise-gated one may, has no background,
    and no such stretch.
    """
    audio = take.audio
    size = round(_PROBE_S * audio.sample_rate)
    starts = range(0, audio.samples - size, round(_SPACING_S * audio.sample_rate))
    power = np.array([audio.read(start, start + size).astype("f").var(axis=1).max() for start in starts])

    events_s = np.array([(event.onset_s, event.offset_s) for event in take.events])
    onsets, offsets = (events_s + take.session.rig.playback_latency_s + late_s).T / _SPACING_S
    is_playing = fill(np.floor(onsets).astype(int), np.ceil(offsets).astype(int) + 1, len(power))
    pauses = np.flatnonzero(~is_playing)

    spans = []
    drop = 10 ** (-_DROP_DB / 10)
    end = 0
    for fall in np.flatnonzero(power[1:] < drop * power[:-1]) + 1:
        recent = pauses[: np.searchsorted(pauses, fall)][-_RECENT_PROBES:]
        if fall < end or not len(recent):
            continue
        limit = drop * power[recent].min()
        if power[fall] < limit:
            end = fall + runs(power[fall:] < limit)[1][0]
            if end - fall >= _MIN_PROBES:
                spans.append((fall - 1, end if end < len(power) else np.inf))
    spans_s: Floats = np.array(spans, float).reshape(-1, 2) * _SPACING_S
    return spans_s.clip(max=audio.duration_s)
