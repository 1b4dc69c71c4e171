"""The sentences for a take's verdict, and for the faults that its sound has no part in."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from sixdof_data.core.errors import SixdofError, describe_os_error
from sixdof_schemas import raw
from sixdof_schemas.findings import Fault, FaultKind, Findings, UnverifiedReason, Verdict

if TYPE_CHECKING:  # checking a dataset needs none of these, and they are slow to import
    from sixdof_data.takes.cuts import Cut
    from sixdof_data.takes.playback import Event
    from sixdof_data.tracking.posture import Posture

_SHOWN_CUTS = 5

UNVERIFIED = {
    UnverifiedReason.NO_CLIPS: "no event names a clip",
    UnverifiedReason.NO_MICROPHONE_POSITIONS: "session.toml does not place two or more microphones",
    UnverifiedReason.NO_DIRECT_SOUND: "the clips' direct sound cannot be heard",
    UnverifiedReason.ARRAY_MISMATCH: "the sound does not fit the microphones' places",
    UnverifiedReason.INCONCLUSIVE: "the sound shows too little of its timing, or of left and right",
    UnverifiedReason.UNCALIBRATED: "the sound shows an error that `sixdof calibrate` can put right",
    UnverifiedReason.IN_DOUBT: "the sound casts doubt on its labels",
    UnverifiedReason.CONTRADICTED: "the sound contradicts its labels",
    UnverifiedReason.REJECTED: "it is rejected",
    UnverifiedReason.NOT_REQUESTED: "--no-verify was given",
    UnverifiedReason.BUILT_UNVERIFIED: "its build did not confirm its labels by its sound",
}


def unverified(reason: UnverifiedReason | None) -> str | None:
    return None if reason is None else UNVERIFIED[reason]


def contradicted_take(folder: Path, faults: Sequence[Fault]) -> str:
    causes = "; ".join(fault.cause for fault in faults)
    remedies = "; ".join(dict.fromkeys(fault.remedy for fault in faults))
    return (
        f"{folder}: the sound contradicts the labels: {causes}. To put it right, {remedies}. "
        "`sixdof check` shows more."
    )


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


def agreement(verdict: Verdict) -> str:
    """The report's finding for a verdict without faults."""
    return "; ".join(filter(None, [verdict.unverified, verdict.confirmation]))


def _rest_of_take(verdict: Verdict) -> Iterator[str]:
    """What a build makes of a take that has faults."""
    if verdict.unverified_reason is UnverifiedReason.CONTRADICTED:
        yield "  A build leaves this take out."
        return
    for cut in verdict.cuts[:_SHOWN_CUTS]:
        yield f"  A build cuts {cut.start_s:.2f} to {cut.end_s:.2f} s: {cut.reason}."
    if len(verdict.cuts) > _SHOWN_CUTS:
        yield f"  It makes {len(verdict.cuts)} cuts in all; --json lists them."
    if verdict.verified:
        yield f"  Apart from that, {verdict.confirmation}."


def findings_lines(findings: Findings) -> Iterator[str]:
    for verdict in findings.verdicts:
        yield f"{verdict.name}: {'FAULT' if verdict.faults else verdict}"
        for fault in verdict.faults:
            yield f"  {fault}."
        if verdict.faults:
            yield from _rest_of_take(verdict)
    faulty = dict.fromkeys(verdict.name for verdict in findings.verdicts if verdict.faults)
    yield f"Put right, or repeat: {', '.join(faulty)}" if faulty else "Nothing to repeat."
