"""The sentences for what `check`, `calibrate` and a build's spot check find. Nothing is judged here."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from sixdof_data.core.errors import SixdofError, describe_os_error
from sixdof_schemas import built, raw
from sixdof_schemas.findings import Fault, FaultKind, Findings, UnverifiedReason, Verdict

if TYPE_CHECKING:  # checking a dataset needs none of these, and they are slow to import
    from sixdof_data.acoustics.mix_ups import MixUp
    from sixdof_data.acoustics.wiring import Wiring
    from sixdof_data.checking.calibration import CalibrationReport
    from sixdof_data.checking.calibration_fit import Estimate
    from sixdof_data.core.arrays import Floats
    from sixdof_data.rig.resolved import ResolvedRig
    from sixdof_data.takes.cuts import Cut
    from sixdof_data.takes.playback import Event
    from sixdof_data.tracking.posture import Posture

_CALIBRATE = "run `sixdof calibrate` on the session"
_CHECK_MICROPHONE = "check the microphone and its cable, and repeat the take"
_SHOWN_NOTES = 5
_SHOWN_UNITS = {"s": (1000, "ms"), "m": (1000, "mm"), "deg": (1, "deg")}

_UNVERIFIED = {
    UnverifiedReason.NO_CLIPS: "playback.csv names no clips",
    UnverifiedReason.NO_MICROPHONE_POSITIONS: "session.toml does not place two or more microphones",
    UnverifiedReason.NO_DIRECT_SOUND: "the clips' direct sound cannot be heard",
    UnverifiedReason.ARRAY_MISMATCH: "the sound does not fit the microphones' places",
    UnverifiedReason.REJECTED: "it is rejected",
    UnverifiedReason.NOT_REQUESTED: "--no-verify was given",
    UnverifiedReason.BUILT_UNVERIFIED: "its labels were not compared with its sound",
}


def unverified(reason: UnverifiedReason | None) -> str | None:
    return None if reason is None else _UNVERIFIED[reason]


# Labels that disagree with the sound


def mix_up(found: MixUp, rig: ResolvedRig) -> Fault:
    from sixdof_data.acoustics.mix_ups import HeadTrackerSwap, Mirror, SourceSwap

    if isinstance(found, HeadTrackerSwap):
        return _swapped_head_trackers(found.order, rig)
    if isinstance(found, SourceSwap):
        names = rig.source_names
        cause = f"loudspeakers {names[found.track]} and {names[found.other_track]} are swapped"
        remedy = "exchange their trackers or positions in session.toml"
        return Fault(kind=FaultKind.SWAPPED_LOUDSPEAKERS, cause=cause, remedy=remedy)
    way = "left for right" if found is Mirror.LEFT_RIGHT else "front for back"
    cause = f"the sound is the labels' mirror image, {way}"
    remedy = "check axes in session.toml, and the channels' order"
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


def lag(lag_s: float) -> Fault:
    cause = f"the trackers lag the sound by {lag_s * 1000:.0f} ms"
    return Fault(kind=FaultKind.LAG, cause=cause, remedy=_CALIBRATE)


def tilt(rotation_deg: Floats) -> Fault:
    yaw, pitch, roll = rotation_deg + 0.0  # adding 0 turns -0 into 0
    angles = f"yaw {yaw:.1f}, pitch {pitch:.1f}, roll {roll:.1f}"
    cause = f"the headband is tilted against the microphones ({angles} degrees)"
    return Fault(kind=FaultKind.TILT, cause=cause, remedy=_CALIBRATE)


def offset(offset_m: float) -> Fault:
    cause = f"the microphones are {offset_m * 100:.0f} cm from where the rig has them"
    return Fault(kind=FaultKind.OFFSET, cause=cause, remedy=_CALIBRATE)


def playback_latency(late_s: float) -> Fault:
    cause = f"sounds come {late_s * 1000:+.0f} ms from their logged times"
    return Fault(kind=FaultKind.PLAYBACK_LATENCY, cause=cause, remedy=_CALIBRATE)


def no_event_heard() -> Fault:
    cause = "no clip is heard at its logged time"
    remedy = "check the loudspeakers and playback.csv, and repeat the take"
    return Fault(kind=FaultKind.UNHEARD_EVENT, cause=cause, remedy=remedy)


def unheard_event(event: Event, class_name: str, source_name: str) -> Fault:
    place = f"at {event.onset_s:.2f} s (playback.csv, line {event.line})"
    cause = f"{class_name} on {source_name} {place} never sounded"
    remedy = "check that loudspeaker, then repeat the take, or delete the row and lower `events` in take.toml"
    return Fault(kind=FaultKind.UNHEARD_EVENT, cause=cause, remedy=remedy)


def contradicted_take(folder: Path, faults: Sequence[Fault]) -> str:
    causes = "; ".join(fault.cause for fault in faults)
    remedies = "; ".join(dict.fromkeys(fault.remedy for fault in faults))
    return (
        f"{folder}: the sound contradicts the labels: {causes}. To put it right, {remedies}. "
        "`sixdof check` shows more."
    )


# Channels


def array_mismatch() -> Fault:
    cause = "the sound fits no direction, so the channels are not where session.toml places them"
    remedy = "check rig.microphones and the channels' order"
    return Fault(kind=FaultKind.ARRAY_MISMATCH, cause=cause, remedy=remedy)


def miswired_channels(wiring: Wiring) -> Iterator[Fault]:
    if wiring.swapped:
        remedy = "correct inputs in rig.toml, or the order of rig.microphones"
        yield _of_channels(FaultKind.SWAPPED_CHANNELS, wiring.swapped, "swapped", remedy)
    if wiring.inverted:
        remedy = "reverse the polarity, and repeat the take"
        yield _of_channels(FaultKind.INVERTED_CHANNEL, wiring.inverted, "inverted", remedy)
    if wiring.deaf:
        state = "dead: no clip is heard there"
        yield _of_channels(FaultKind.DEAD_CHANNEL, wiring.deaf, state, _CHECK_MICROPHONE)


def dead_channels(channels: Sequence[int]) -> Fault:
    return _of_channels(FaultKind.DEAD_CHANNEL, channels, "dead", _CHECK_MICROPHONE)


def clipping_channels(channels: Sequence[int]) -> Fault:
    remedy = "lower the gain, and repeat the take"
    return _of_channels(FaultKind.CLIPPING_CHANNEL, channels, "clipping", remedy)


def _of_channels(kind: FaultKind, channels: Sequence[int], state: str, remedy: str) -> Fault:
    numbers = ", ".join(map(str, channels))
    subject = f"channel {numbers} is" if len(channels) == 1 else f"channels {numbers} are"
    return Fault(kind=kind, cause=f"{subject} {state}", remedy=remedy, channels=list(channels))


# The rest of a take


def cut_stretches(kind: FaultKind, cuts: Sequence[Cut]) -> Fault:
    """`cuts` have one cause and one subject."""
    first = cuts[0]
    total_s = sum(cut.end_s - cut.start_s for cut in cuts)
    cause = f"{first.cause.words.format(first.subject)}: {total_s:.2f} s are cut, from {first.start_s:.2f} s"
    return Fault(kind=kind, cause=cause, remedy="repeat the take, or keep the rest of it")


def stopped_early(settings: raw.Take, audio_s: float, unrecorded: Sequence[Event]) -> Fault:
    cause = f"the take was stopped early, after {audio_s:.1f} s"
    if settings.planned_s and settings.planned_s > audio_s:
        cause += f", so {settings.planned_s - audio_s:.1f} s of its {settings.planned_s:g} are missing"
    if unrecorded:
        cause += f" ({_lost_events(audio_s, unrecorded)})"
    remedy = "a build keeps what it holds, and `sixdof record` repeats its step of the plan"
    return Fault(kind=FaultKind.STOPPED_EARLY, cause=cause, remedy=remedy)


def audio_ends_early(audio_s: float, unrecorded: Sequence[Event]) -> Fault:
    last_s = max(event.offset_s for event in unrecorded)
    cause = (
        f"the audio ends at {audio_s:.1f} s, but its events go on to {last_s:.1f} s "
        f"({_lost_events(audio_s, unrecorded)})"
    )
    remedy = (
        f"copy {raw.AUDIO_FILE} again if it was cut short; otherwise repeat the take, or keep the rest of it"
    )
    return Fault(kind=FaultKind.AUDIO_ENDS_EARLY, cause=cause, remedy=remedy)


def _lost_events(audio_s: float, unrecorded: Sequence[Event]) -> str:
    wholly = sum(event.onset_s >= audio_s for event in unrecorded)
    return f"logged events lost: {wholly} wholly, {len(unrecorded) - wholly} in part"


def implausible_posture(found: Posture) -> Fault:
    from sixdof_data.tracking.posture import REMEDY

    return Fault(kind=FaultKind.IMPLAUSIBLE_POSTURE, cause=found.value, remedy=REMEDY)


def wholly_cut_take(folder: Path, cuts: Sequence[Cut]) -> str:
    reasons = "; ".join(dict.fromkeys(cut.reason for cut in cuts))
    return f"{folder}: no part can be trusted ({reasons}); repeat the take, or reject it."


def wrong_snr(measured_db: float, stated_db: float) -> Fault:
    cause = f"the SNR is {measured_db:.1f} dB, not the stated {stated_db:g}"
    remedy = "correct snr_db in take.toml, or repeat the take"
    return Fault(kind=FaultKind.WRONG_SNR, cause=cause, remedy=remedy)


def unreadable(error: SixdofError | OSError) -> Fault:
    cause = describe_os_error(error) if isinstance(error, OSError) else str(error).rstrip(".")
    return Fault(kind=FaultKind.UNREADABLE, cause=cause, remedy="then check again")


# A dataset


def damaged_file(error: SixdofError) -> Fault:
    """A reader's message, laid out as a cause and a remedy."""
    cause, _, remedy = str(error).rstrip(".").partition("; ")
    return _damaged(cause, remedy)


def repeated_recording() -> Fault:
    return _damaged(f"{built.INDEX_FILE} names a recording twice")


def unindexed_recording(recording: str) -> Fault:
    return _damaged(f"the tables name {recording}, which {built.INDEX_FILE} lacks")


def incomplete_scheme(name: str) -> Fault:
    return _damaged(f"the split scheme {name!r} lacks some takes", "copy it again, or run `sixdof split`")


def stale_split_list(path: Path) -> Fault:
    return _damaged(
        f"{path} is missing, or disagrees with its scheme", "run `sixdof split` to write it again"
    )


def table_disagrees(table: str, shard: str, recording: str) -> Fault:
    return _damaged(f"{table} disagrees with {shard} about {recording}")


def label_file_differs(path: Path) -> Fault:
    return _damaged(f"{path} differs from the shard's labels")


def _damaged(cause: str, remedy: str = "") -> Fault:
    from sixdof_data.dataset.reading import REPAIR  # slow to import, and only a dataset needs it

    return Fault(kind=FaultKind.DAMAGED, cause=cause, remedy=remedy or REPAIR)


# What `check` shows


def agreement(verdict: Verdict) -> str:
    """The report's finding for a verdict without faults."""
    if verdict.unverified:
        return verdict.unverified
    if verdict.error_deg is None:
        return ""
    return f"labels and sound agree to {verdict.error_deg:.1f} degrees"


def findings_lines(findings: Findings) -> Iterator[str]:
    for verdict in findings.verdicts:
        yield f"{verdict.name}: {'FAULT' if verdict.faults else verdict}"
        for fault in verdict.faults:
            yield f"  {fault}."
    faulty = dict.fromkeys(verdict.name for verdict in findings.verdicts if verdict.faults)
    yield f"Put right, or repeat: {', '.join(faulty)}" if faulty else "Nothing to repeat."


# What `calibrate` shows


def useless_survey(path: object) -> str:
    return f"{path}: no correction predicts its points better than none"


def unreadable_sweep(folder: Path) -> str:
    return f"{folder} lacks a readable {raw.PLAYED_FILE} and {raw.HEARD_FILE}; record it again"


def sweep_without_decay(folder: Path) -> str:
    return f"{folder}: no decay stands out from the noise; raise the volume, and record the sweep again"


def unused_take(folder: Path, reason: UnverifiedReason | SixdofError | list[Fault]) -> str:
    if isinstance(reason, UnverifiedReason):
        words = _UNVERIFIED[reason]
    elif isinstance(reason, SixdofError):
        words = str(reason).rstrip(".")
    else:
        words = "; ".join(map(str, reason))
    return f"{folder.name} was not used: {words}"


def too_few_events(folder: Path, min_events: int, notes: Sequence[str]) -> str:
    reasons = "".join(f"{note}. " for note in notes[:_SHOWN_NOTES])
    return (
        f"{folder} has fewer than {min_events} events to calibrate from. "
        f"{reasons}Put that right, or record another take."
    )


def calibration_lines(report: CalibrationReport) -> Iterator[str]:
    yield from map(_estimate_line, report.estimates)
    if report.error_deg:
        before_deg, after_deg = report.error_deg
        yield f"Median angle from labels to sound: {before_deg:.1f} degrees before, {after_deg:.1f} after."
    distortion = report.calibration.distortion
    if distortion:
        before_mm = distortion.error_before_m * 1000
        after_mm = distortion.error_after_m * 1000
        yield f"Distortion at left-out points: {before_mm:.1f} mm before, {after_mm:.1f} after."
    for room in report.calibration.rooms:
        octaves = zip(room.octaves_hz, room.t60_s, strict=False)
        yield f"T60 of {room.sweep}: " + ", ".join(f"{hertz} Hz {t60_s:.2f} s" for hertz, t60_s in octaves)
    for note in report.notes:
        yield f"Note: {note}."
    yield f"Wrote {report.path}; the next build applies it." if report.path else "Nothing to change."


def _estimate_line(estimate: Estimate) -> str:
    scale, unit = _SHOWN_UNITS[estimate.unit]
    value = f"{estimate.name:17}{estimate.value * scale:8.2f} {unit:3}"
    if estimate.error is None:
        return f"{value}  left alone: the data cannot determine it"
    state = "fitted" if estimate.changed else "left alone: no change improves held-out events"
    return f"{value}  +/- {estimate.error * scale:.2f}, {state}"
