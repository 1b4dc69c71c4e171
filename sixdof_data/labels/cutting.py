"""Which frames of a take are kept. DCASE's format cannot say "unknown", so the others are cut out."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from math import ceil, floor

import numpy as np

from sixdof_data.core.arrays import Mask, runs
from sixdof_data.takes.cuts import Cut
from sixdof_schemas.cuts import CutCause

MIN_ISLAND_S = 0.5  # a stretch between two cuts that is shorter holds no event that a model could learn from
_ROUNDING_DIGITS = 6  # of a frame, so that a time on a frame's edge stays there


def cuts_of(untrusted: Mapping[CutCause, Mask], fps: int, subject: str = "") -> list[Cut]:
    """One for each run of untrusted frames."""
    return [
        Cut(int(first) / fps, int(stop) / fps, cause, subject)
        for cause, frames in untrusted.items()
        for first, stop in zip(*runs(frames), strict=True)
    ]


def cut_out(candidates: Iterable[Cut], frames: int, fps: int) -> tuple[Mask, list[Cut]]:
    """The frames to keep, and the cuts in order of time, widened to whole frames.

    Where candidates overlap, the first in the list gives the cause.
    """
    kept = np.ones(frames, bool)
    cuts = []

    def remove(cut: Cut) -> None:
        first = max(floor(round(cut.start_s * fps, _ROUNDING_DIGITS)), 0)
        stop = max(ceil(round(cut.end_s * fps, _ROUNDING_DIGITS)), 0)
        for start, end in zip(*runs(kept[first:stop]), strict=True):
            cuts.append(replace(cut, start_s=int(first + start) / fps, end_s=int(first + end) / fps))
        kept[first:stop] = False

    for candidate in candidates:
        remove(candidate)
    if cuts:
        for first, stop in zip(*runs(kept), strict=True):
            if stop - first < MIN_ISLAND_S * fps:
                remove(Cut(first / fps, stop / fps, CutCause.TOO_SHORT))
    return kept, sorted(cuts, key=lambda cut: cut.start_s)
