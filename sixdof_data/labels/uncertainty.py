"""Each label's `uncertainty_deg`, and the cuts where that is too large.

It is the angle within which the true direction lies 95% of the time. The errors of the head's pose, the
clock and the source are independent, so their bounds add in quadrature.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from sixdof_data.core.arrays import Floats, Ints, norm, running_max, runs
from sixdof_data.rig.sources import Source
from sixdof_data.takes.cuts import Cut
from sixdof_data.tracking.head import HeadTrack
from sixdof_data.tracking.pose_error import PoseError
from sixdof_schemas.cuts import CutCause

DEFAULT_LIMIT_DEG = 5.0  # a quarter of the 20 degrees within which DCASE counts a hit
_UNKNOWN_DEG = 180.0
# A frame with no label is judged for a source in no special direction, at the paper's usual 1.5 m.
_STAND_IN_HEAD_M = np.full(3, 1.5 / np.sqrt(3))
_SPEED_SPAN_S = 0.1  # on each side of a frame, over which the head's fastest motion meets the clock's error


@dataclass(frozen=True, slots=True, eq=False)
class Sightings:
    """One row a label."""

    frame: Ints
    track: Ints
    source_head_m: Floats  # (labels, 3); NaN where the head or the source is unknown
    source_uncertainty_m: Floats


def assess(
    head: HeadTrack,
    clock_uncertainty_s: Floats,
    sightings: Sightings,
    sources: Sequence[Source],
    fps: int,
    limit_deg: float,
) -> tuple[Floats, list[Cut]]:
    """(labels,) uncertainties in degrees, and a cut for each run of frames in which one passes the limit."""
    frames = len(clock_uncertainty_s)
    silent = np.setdiff1d(np.arange(frames), sightings.frame)
    frame = np.concatenate([sightings.frame, silent])
    placed = np.isfinite(sightings.source_head_m[:, :1])
    source_head_m = np.concatenate(
        [
            np.where(placed, sightings.source_head_m, _STAND_IN_HEAD_M),
            np.tile(_STAND_IN_HEAD_M, (len(silent), 1)),
        ]
    )
    errors = head.errors | {CutCause.CLOCK_UNCERTAIN: _clock_error(head, clock_uncertainty_s, fps)}
    parts_rad = [error[frame].direction_rad(source_head_m) for error in errors.values()]
    source_m = np.pad(sightings.source_uncertainty_m, (0, len(silent)))
    parts_rad.append(source_m / np.maximum(norm(source_head_m), np.finfo(np.float32).eps))
    parts_deg = np.nan_to_num(np.degrees(parts_rad), nan=_UNKNOWN_DEG).clip(max=_UNKNOWN_DEG)
    total_deg = np.minimum(norm(parts_deg.T), _UNKNOWN_DEG)

    blames = [Cut(0, 0, cause) for cause in errors]
    for source in sources:
        cause = CutCause.SOURCE_LOST if source.moves else CutCause.LOUDSPEAKER_MOVED
        blames.append(Cut(0, 0, cause, source.name))
    blame = parts_deg.argmax(axis=0)
    blame[: len(sightings.track)] += np.where(
        blame[: len(sightings.track)] == len(errors), sightings.track, 0
    )
    worst = np.lexsort((total_deg, frame))[np.cumsum(np.bincount(frame)) - 1]  # the row of each frame
    cuts = _cuts_past(limit_deg, total_deg[worst], blame[worst], blames, fps)
    return total_deg[: len(sightings.frame)], cuts


def _clock_error(head: HeadTrack, uncertainty_s: Floats, fps: int) -> PoseError:
    """A clock that is off shows the head where it was a moment earlier or later."""
    reach = round(_SPEED_SPAN_S * fps)
    motion = np.nan_to_num(head.motion)
    speed_m_s = running_max(norm(motion[:, :3]), reach, reach)
    turning_rad_s = running_max(norm(motion[:, 3:]), reach, reach)
    return PoseError(np.outer(turning_rad_s * uncertainty_s, np.ones(3)), speed_m_s * uncertainty_s)


def _cuts_past(
    limit_deg: float, worst_deg: Floats, blame: Ints, blames: Sequence[Cut], fps: int
) -> list[Cut]:
    """From each frame's largest uncertainty, and the position in `blames` of its largest part."""
    cuts = []
    for position in np.unique(blame[worst_deg > limit_deg]):
        for first, stop in zip(*runs((worst_deg > limit_deg) & (blame == position)), strict=True):
            times_s = {"start_s": int(first) / fps, "end_s": int(stop) / fps}
            size_deg = float(worst_deg[first:stop].max())
            cuts.append(
                replace(blames[position], **times_s, size_deg=size_deg if size_deg < _UNKNOWN_DEG else None)
            )
    return cuts
