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
SAME_DIRECTION_COSINE = np.cos(np.radians(15))
MIN_WITNESSES = 2
MIN_WITNESS_GAP_S = 5.0
MAX_WITNESSES = 1000  # bounds the work on a long take


def repeats_by_direction(
    direct: DirectSound, labelled: Floats, acoustic: Floats, asked: Mask, *, other_tracks: bool = False
) -> Mask:
    """Which of the `asked` windows sound as most others with the same label do, at other times.

    Their miss is then the fault of the head's model at that direction, and not of their labels.
    `labelled` and `acoustic` are (windows, 3) unit vectors.
    """
    rows = np.flatnonzero(asked)
    others = slice(None, None, 1 + len(direct) // MAX_WITNESSES)
    witness = labelled[rows] @ labelled[others].T > SAME_DIRECTION_COSINE
    if other_tracks:
        witness &= direct.track[rows, None] != direct.track[others]
    else:
        witness &= np.abs(direct.time_s[rows, None] - direct.time_s[others]) > MIN_WITNESS_GAP_S
    # A witness sounds alike if its sound is nearer to this window's sound than to this window's label.
    alike = witness & (acoustic[rows] @ acoustic[others].T > labelled[rows] @ acoustic[others].T)
    repeats = np.zeros(len(direct), bool)
    repeats[rows] = alike.sum(axis=1) >= np.maximum(witness.sum(axis=1) / 2, MIN_WITNESSES)
    return repeats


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
