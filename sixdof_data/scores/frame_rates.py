"""Noticing predictions that were written at another frame rate than their references."""

from collections.abc import Sequence

import numpy as np

from sixdof_data.core.arrays import Ints
from sixdof_data.labels.label_array import Labels

Pair = tuple[Labels, Labels]  # one file's reference and prediction

# These limits are our choice. They decide only whether a note is given, and never a score.
_USUAL_FPS = (5, 10, 20, 25, 30, 40, 50, 100)
_FILES_COMPARED = 20  # bounds the time
_SAME_END = (0.87, 1.15)  # the predictions' last frame over the references'; 25 fps over 20 is outside
_PLAUSIBLE_END = (0.6, 1.7)  # half and twice the rate are outside
_FILES_FOR_ENDS_ALONE = 3  # in fewer, one missed event or false alarm moves the median
_GOOD_OVERLAP = 0.5  # intersection over union: more is shared than not
_CLEAR_GAIN = 1.15  # in overlap; a sound that never stops gains 1.25 between 20 and 25 fps


def frame_rate_note(pairs: Sequence[Pair], fps: int) -> str | None:
    """If predictions end elsewhere than their references, find the rate at which the two overlap best."""
    pairs = [(reference, predicted) for reference, predicted in pairs if len(reference) and len(predicted)]
    if not pairs:
        return None
    end_ratios = [(predicted["frame"].max() + 1) / (truth["frame"].max() + 1) for truth, predicted in pairs]
    end_ratio = np.median(end_ratios)
    if _SAME_END[0] < end_ratio < _SAME_END[1]:
        return None

    compared = pairs[:_FILES_COMPARED]
    overlaps = {rate: _overlap(compared, fps, rate) for rate in (fps, *_USUAL_FPS, 2 * fps, fps / 2)}
    best_fps = max(overlaps, key=lambda rate: overlaps[rate])
    remedy = f"check that both are at {fps} fps"
    if overlaps[best_fps] > max(_GOOD_OVERLAP, _CLEAR_GAIN * overlaps[fps]):
        return f"the predictions' frame rate seems to be {best_fps:g} fps; {remedy}"
    if _PLAUSIBLE_END[0] < end_ratio < _PLAUSIBLE_END[1]:
        return None
    if len(pairs) < _FILES_FOR_ENDS_ALONE and _one_side_is_part_of_the_other(pairs):
        return None
    return f"predictions end at {end_ratio:.1f} times the references' last frames; {remedy}"


def _overlap(pairs: Sequence[Pair], fps: int, predicted_fps: float) -> float:
    """Intersection over union of the active classes, in frames of the slower of the two rates."""
    slower_fps = min(fps, predicted_fps)
    shared = 0
    either = 0
    for reference, predicted in pairs:
        expected = _active(reference, slower_fps / fps)
        found = _active(predicted, slower_fps / predicted_fps)
        both = len(np.intersect1d(expected, found, assume_unique=True))
        shared += both
        either += len(expected) + len(found) - both
    return shared / either


def _one_side_is_part_of_the_other(pairs: Sequence[Pair]) -> bool:
    """As when predictions at the right rate miss the last events, or add some."""
    for reference, predicted in pairs:
        smaller, larger = sorted([_active(reference, 1), _active(predicted, 1)], key=len)
        if np.isin(smaller, larger).mean() < _GOOD_OVERLAP:
            return False
    return True


def _active(labels: Labels, frame_scale: float) -> Ints:
    """One number for each class that is active in each rescaled frame."""
    frames = ((labels["frame"] + 0.5) * frame_scale).astype(np.int64)
    return np.unique(frames << 16 | labels["class"])
