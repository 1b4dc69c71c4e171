"""The sentences for sound that does not swing against the head's turns."""

from sixdof_schemas.findings import Fault, FaultKind

_CHECK_AXES = "check axes and the head trackers' roles in session.toml, and the channels' order"
_CHECK_LOG = (
    "check that trackers.csv and clock.csv belong to this audio.wav, "
    "and that session.toml names the right trackers"
)


def mirrored_left_for_right() -> Fault:
    cause = "the sound is the labels' mirror image, left for right"
    return Fault(kind=FaultKind.MIRRORED, cause=cause, remedy=_CHECK_AXES)


def mirrored_front_for_back() -> Fault:
    cause = "the sound is the labels' mirror image, front for back"
    return Fault(kind=FaultKind.MIRRORED, cause=cause, remedy=_CHECK_AXES)


def reversed_turns() -> Fault:
    cause = "the sound swings with the head's turns, not against them, as in a mirror image"
    return Fault(kind=FaultKind.MIRRORED, cause=cause, remedy=_CHECK_AXES)


def half_turn() -> Fault:
    cause = "the sound comes from the side opposite to the labels, as if the head faced backwards"
    return Fault(kind=FaultKind.WRONG_DIRECTIONS, cause=cause, remedy=_CHECK_AXES)


def swapped_sources(name: str, other_name: str) -> Fault:
    cause = f"the sounds of {name} and {other_name} come from each other's places"
    remedy = "exchange their trackers or positions in session.toml"
    return Fault(kind=FaultKind.SWAPPED_LOUDSPEAKERS, cause=cause, remedy=remedy)


def lag(lag_s: float, moved_deg: float) -> Fault:
    way = "lag" if lag_s > 0 else "lead"
    cause = (
        f"the trackers {way} the sound by about {abs(lag_s):.2f} s, "
        f"which puts the labels {moved_deg:.0f} degrees off"
    )
    remedy = (
        f"add {lag_s:.2f} to tracker_latency_s in calibration.toml if every take is so, "
        "or else correct this take's clock.csv"
    )
    return Fault(kind=FaultKind.LAG, cause=cause, remedy=remedy)


def unrelated_turns() -> Fault:
    cause = "the sound's direction swings, but not with the turns that the trackers show"
    return Fault(kind=FaultKind.WRONG_TRACKERS, cause=cause, remedy=_CHECK_LOG)


def sound_stands_still() -> Fault:
    cause = "the sound keeps its direction while the trackers show the head turning"
    return Fault(kind=FaultKind.WRONG_TRACKERS, cause=cause, remedy=_CHECK_LOG)
