"""The sentences for labels that point elsewhere than the sound."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from sixdof_schemas.findings import Fault, FaultKind

if TYPE_CHECKING:  # checking a dataset needs none of these, and they are slow to import
    from sixdof_data.acoustics.mix_ups import MixUp
    from sixdof_data.core.arrays import Floats
    from sixdof_data.rig.resolved import ResolvedRig
    from sixdof_data.takes.cuts import Cut

_CALIBRATE = "run `sixdof calibrate` on the session"


def mix_up(alike: Sequence[MixUp], rig: ResolvedRig) -> Fault:
    """The first of some mix-ups that the sound cannot tell apart, with the others as alternatives."""
    first, *others = (_one_mix_up(found, rig) for found in alike)
    if not others:
        return first
    alternatives = ", or ".join(other.cause for other in others)
    cause = f"{first.cause} (or else {alternatives}; this array cannot tell which)"
    return first.model_copy(
        update={"cause": cause, "remedy": f"see which is so, and if the first, {first.remedy}"}
    )


def _one_mix_up(found: MixUp, rig: ResolvedRig) -> Fault:
    from sixdof_data.acoustics.mix_ups import HeadTrackerSwap, Mirror, SourceSwap

    if isinstance(found, HeadTrackerSwap):
        return _swapped_head_trackers(found.order, rig)
    if isinstance(found, SourceSwap):
        one, other = rig.sources[found.track], rig.sources[found.other_track]
        kind = "sources" if one.moves or other.moves else "loudspeakers"
        cause = f"{kind} {one.name} and {other.name} are swapped"
        remedy = "exchange their trackers or positions in session.toml"
        return Fault(kind=FaultKind.SWAPPED_LOUDSPEAKERS, cause=cause, remedy=remedy)
    way = "left for right" if found is Mirror.LEFT_RIGHT else "front for back"
    cause = f"the sound is the labels' mirror image, {way}"
    remedy = "check axes and the left and right trackers in session.toml, and the channels' order"
    return Fault(kind=FaultKind.MIRRORED, cause=cause, remedy=remedy)


def _swapped_head_trackers(order: Sequence[int], rig: ResolvedRig) -> Fault:
    roles = list(rig.head_roles.values())
    moved = [role for place, role in enumerate(roles) if order[place] != place]
    lines = [f'{role} = "{rig.head_trackers[order[place]]}"' for place, role in enumerate(roles)]
    cause = f"the {' and '.join(moved)} head trackers are swapped"
    remedy = f"write {', '.join(lines)} in session.toml"
    return Fault(kind=FaultKind.SWAPPED_HEAD_TRACKERS, cause=cause, remedy=remedy)


def wrong_directions(miss_deg: float) -> Fault:
    cause = f"the sound comes from {miss_deg:.0f} degrees off the labels"
    remedy = "check the trackers' roles, axes and the loudspeakers' offsets in session.toml"
    return Fault(kind=FaultKind.WRONG_DIRECTIONS, cause=cause, remedy=remedy)


def misplaced_loudspeaker(name: str, miss_deg: float) -> Fault:
    cause = f"the sound of {name} comes from {miss_deg:.0f} degrees off its labels"
    remedy = "check its tracker, offset or position in session.toml"
    return Fault(kind=FaultKind.WRONG_DIRECTIONS, cause=cause, remedy=remedy)


def sound_elsewhere(cuts: Sequence[Cut]) -> Fault:
    total_s = sum(cut.end_s - cut.start_s for cut in cuts)
    cause = (
        f"for a while the sound does not come from where the labels point: {total_s:.2f} s are cut, "
        f"from {cuts[0].start_s:.2f} s"
    )
    remedy = "repeat the take, or keep the rest of it"
    return Fault(kind=FaultKind.WRONG_DIRECTIONS, cause=cause, remedy=remedy)


def contradicted_calibration() -> Fault:
    cause = "the sound contradicts the rotation or offset in calibration.toml"
    return Fault(kind=FaultKind.CONTRADICTED_CALIBRATION, cause=cause, remedy=f"{_CALIBRATE} again")


def unconfirmed_calibration(moved_deg: float) -> Fault:
    cause = (
        f"calibration.toml moves the labels by {moved_deg:.1f} degrees, which the sound does not confirm; "
        "it was fitted without allowing for the shape of a real head"
    )
    return Fault(kind=FaultKind.CONTRADICTED_CALIBRATION, cause=cause, remedy=f"{_CALIBRATE} again")


def tilt(rotation_deg: Floats) -> Fault:
    yaw, pitch, roll = rotation_deg + 0.0  # adding 0 turns -0 into 0
    angles = f"yaw {yaw:.1f}, pitch {pitch:.1f}, roll {roll:.1f}"
    cause = f"the headband is tilted against the microphones ({angles} degrees)"
    return Fault(kind=FaultKind.TILT, cause=cause, remedy=_CALIBRATE)


def offset(offset_m: float) -> Fault:
    cause = f"the microphones are {offset_m * 100:.0f} cm from where the rig has them"
    return Fault(kind=FaultKind.OFFSET, cause=cause, remedy=_CALIBRATE)


def array_mismatch() -> Fault:
    cause = "the sound fits no direction, so the channels are not where session.toml places them"
    remedy = "check rig.microphones and the channels' order"
    return Fault(kind=FaultKind.ARRAY_MISMATCH, cause=cause, remedy=remedy)
