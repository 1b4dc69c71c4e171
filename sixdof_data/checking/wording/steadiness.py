"""The sentences for lag, for changes over time, and for a response that is learnt from a session."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from sixdof_data.core.arrays import Floats
from sixdof_schemas.findings import Fault, FaultKind

LEARNT_RESPONSE_CAUTION = (
    "This response was learnt from a session's own labels, so it holds whatever fixed tilt they have. "
    "It suits simulation, but is no proof that the session's headband sat straight."
)


def lag(lag_s: float, wrong_by_deg: float) -> Fault:
    way = "lag" if lag_s > 0 else "lead"
    cause = (
        f"the trackers {way} the sound by {abs(lag_s) * 1000:.0f} ms, "
        f"which puts the labels {wrong_by_deg:.1f} degrees off"
    )
    return Fault(kind=FaultKind.LAG, cause=cause, remedy="run `sixdof calibrate` on the session")


def band_slipped(time_s: float, angle_deg: float, cut_from_s: float) -> Fault:
    cause = f"the headband slipped against the microphones by {angle_deg:.0f} degrees at about {time_s:.1f} s"
    remedy = (
        f"a build keeps the take only up to {cut_from_s:.1f} s, so fasten the band and record the rest again"
    )
    return Fault(kind=FaultKind.BAND_SLIPPED, cause=cause, remedy=remedy)


def band_turned(angle_deg: float, reference: str) -> Fault:
    cause = (
        f"the headband sits {angle_deg:.0f} degrees differently against the microphones than in {reference}"
    )
    remedy = "move the takes since it was put on again to a session of their own, and calibrate each session"
    return Fault(kind=FaultKind.BAND_SLIPPED, cause=cause, remedy=remedy)


def reference_turned(angle_deg: float, reference: str) -> Fault:
    cause = (
        f"the headband sits {angle_deg:.0f} degrees differently against the microphones than in {reference}, "
        "which seems to be the odd take"
    )
    remedy = f"reject {reference} or move it to a session of its own, and calibrate again"
    return Fault(kind=FaultKind.BAND_SLIPPED, cause=cause, remedy=remedy)


def saved_response(path: Path, directions: Floats, measured_to_hz: float) -> str:
    elevation_deg = np.degrees(np.arcsin(directions[:, 2].clip(-1, 1))).round().astype(int)
    return (
        f"{path} holds the {len(directions)} directions that the session covers, at elevations from "
        f"{elevation_deg.min()} to {elevation_deg.max()} degrees. It is measured up to "
        f"{measured_to_hz:.0f} Hz, and above that each microphone goes on with its fitted delay."
    )


def not_learnt_from(folder: Path, reason: str) -> str:
    return f"The response was not learnt from {folder.name}: {reason.rstrip('.')}."


def no_response_to_save(session: Path, notes: Sequence[str]) -> str:
    problem = (
        f"{session} has too little direct sound to learn a response from; "
        "record a minute of known clips while the wearer turns all the way round."
    )
    return "\n".join([problem, *notes])


def response_needs_microphones(session: Path) -> str:
    return f"{session} places no microphones, so no response can be saved; add them to session.toml."


def not_a_sofa_name(path: Path) -> str:
    return f"{path} is no name for a SOFA file; name a file that ends in .sofa."


def response_would_overwrite(path: Path) -> str:
    return f"{path} exists, and is not a response that sixdof learnt; name a new file."
