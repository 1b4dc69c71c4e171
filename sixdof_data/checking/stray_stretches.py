"""The stretches of a take in which the sound does not come from where the labels point."""

from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sixdof_data.acoustics.direct_sound import DirectSound
from sixdof_data.core.arrays import Floats, Mask
from sixdof_data.takes.cuts import Cut
from sixdof_data.takes.folders import RawTake
from sixdof_schemas.cuts import CutCause

# These are our choices.
RUN_WINDOWS = 5  # of one loudspeaker in a row, of which all but one must stray; a reflection misleads fewer
MAX_GAP_S = 4.0  # to two ears, a wrong label looks right whenever it passes the sound's mirror image


def stray_cuts(take: RawTake, direct: DirectSound, strays: Mask, agrees: Mask) -> list[Cut]:
    """Each cut reaches out to the nearest windows that agree with their labels. A window may do neither."""
    in_run = np.zeros(len(direct), bool)
    for track in np.unique(direct.track):
        rows = np.flatnonzero(direct.track == track)
        rows = rows[np.argsort(direct.time_s[rows])]
        if len(rows) >= RUN_WINDOWS:
            runs = sliding_window_view(rows, RUN_WINDOWS)
            in_run[runs[strays[runs].sum(axis=1) >= RUN_WINDOWS - 1]] = True

    spans = []
    for row in np.flatnonzero(in_run & strays):
        event = take.events[direct.event[row]]
        # While this event sounds, another loudspeaker's agreement says nothing for it.
        outside = (direct.time_s < event.onset_s) | (direct.time_s > event.offset_s)
        agreeing_s = direct.time_s[agrees & (outside | (direct.event == direct.event[row]))]
        spans.append(_between(agreeing_s, direct.time_s[row], take.audio.samples / take.audio.sample_rate))
    return [Cut(start_s, end_s, CutCause.SOUND_ELSEWHERE) for start_s, end_s in _joined(spans)]


def _between(agreeing_s: Floats, time_s: float, duration_s: float) -> tuple[float, float]:
    start_s = np.max(agreeing_s, where=agreeing_s < time_s, initial=0.0)
    end_s = np.min(agreeing_s, where=agreeing_s > time_s, initial=duration_s)
    return float(start_s), float(end_s)


def _joined(spans: list[tuple[float, float]]) -> Iterator[tuple[float, float]]:
    if not spans:
        return
    (start_s, end_s), *later = sorted(spans)
    for next_start_s, next_end_s in later:
        if next_start_s > end_s + MAX_GAP_S:
            yield start_s, end_s
            start_s = next_start_s
        end_s = max(end_s, next_end_s)
    yield start_s, end_s
