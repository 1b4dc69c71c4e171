"""The sentences that `calibrate` shows."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from sixdof_data.checking.wording.verdicts import UNVERIFIED
from sixdof_data.core.errors import SixdofError
from sixdof_schemas import raw
from sixdof_schemas.findings import Fault, UnverifiedReason

if TYPE_CHECKING:  # checking a dataset needs none of these, and they are slow to import
    from sixdof_data.checking.calibration import CalibrationReport
    from sixdof_data.checking.calibration_fit import Estimate

_SHOWN_NOTES = 5
_SHOWN_UNITS = {"s": (1000, "ms"), "m": (1000, "mm"), "deg": (1, "deg")}
# What would let the sound determine each kind of value.
_RESPONSE = "a measured `response` in session.toml"
_SETTLED_BY = {
    "tracker latency": "a take in which the wearer turns the head",
    "yaw": f"loudspeakers all round the wearer, or {_RESPONSE}",
    "pitch": f"loudspeakers above and below the ears with microphones in front and behind, or {_RESPONSE}",
    "roll": f"loudspeakers above and below the ears, or {_RESPONSE}",
    "offset": f"a take that passes close to the loudspeakers, with {_RESPONSE}",
}


def useless_survey(path: object) -> str:
    return f"{path}: no correction predicts its points better than none"


def unreadable_sweep(folder: Path) -> str:
    return f"{folder} lacks a readable {raw.PLAYED_FILE} and {raw.HEARD_FILE}; record it again"


def sweep_without_decay(folder: Path) -> str:
    return f"{folder}: no decay stands out from the noise; raise the volume, and record the sweep again"


def unused_take(folder: Path, reason: UnverifiedReason | SixdofError | list[Fault]) -> str:
    if isinstance(reason, UnverifiedReason):
        words = UNVERIFIED[reason]
    elif isinstance(reason, SixdofError):
        words = str(reason).rstrip(".")
    else:
        words = "; ".join(map(str, reason))
    return f"{folder.name} was not used: {words}"


def fit_discarded() -> str:
    return "the stored fit did not allow for the shape of a real head, so this one starts from no fit"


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
    if report.response:
        yield from report.response.notes


def _estimate_line(estimate: Estimate) -> str:
    scale, unit = _SHOWN_UNITS[estimate.unit]
    value = f"{estimate.name:17}{estimate.value * scale:8.2f} {unit:3}"
    settled_by = _SETTLED_BY.get("offset" if estimate.unit == "m" else estimate.name)
    if estimate.error is None:
        return f"{value}  left alone: the data cannot determine it; that needs {settled_by}"
    value += f"  +/- {estimate.error * scale:.2f}"
    if estimate.bound:
        value += f" and up to {estimate.bound * scale:.1f} from the model of the head"
    if estimate.changed:
        return f"{value}, fitted"
    if estimate.bound > estimate.error:
        return f"{value}, left alone: not surely wrong; a closer test needs {settled_by}"
    return f"{value}, left alone: not surely wrong; more takes would test it more closely"
