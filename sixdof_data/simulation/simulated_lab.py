"""A rig file as a simulation changes it: its conditions, channels, loudspeakers and head."""

from pathlib import Path
from string import ascii_uppercase

import numpy as np

from sixdof_data.core.arrays import norm
from sixdof_data.core.errors import SixdofError
from sixdof_data.rig.resolved import resolve_rig
from sixdof_data.simulation.room import OCTAVES_HZ, relative_t60
from sixdof_data.simulation.sphere_filters import MAX_ARRAY_RADIUS_M
from sixdof_schemas.lab import Lab, Plan
from sixdof_schemas.raw import Loudspeaker, MovingSource, Rig
from sixdof_schemas.simulation import MAX_T60_S, Simulation

_CENTRE_DECIMALS = 6  # session.toml has the head's centre to a micrometre
_ON_SURFACE_M = 0.001  # our choice: a ruler reads no finer, and sound crosses it in 3 microseconds
_SAME_PLACE_M = 1e-5  # ten times that rounding


def adapt_lab(lab: Lab, plan: Plan, settings: Simulation, path: Path) -> Lab:
    """The lab that is simulated, whose rig goes into session.toml. `path` names its file in messages."""
    rig = lab.rig
    audio = lab.audio
    too_wide = not rig.response and resolve_rig(rig).array.radii_m.max() > MAX_ARRAY_RADIUS_M
    if rig.microphones is None or too_wide:
        raise SixdofError(
            f"{path}: to be simulated, list rig.microphones, within {MAX_ARRAY_RADIUS_M} m of their mean."
        )
    if max(plan.t60_s) > MAX_T60_S:
        raise SixdofError(
            f"A T60 of {max(plan.t60_s):g} s cannot be simulated; give seconds, up to {MAX_T60_S}."
        )
    longest_s = max(plan.t60_s) * relative_t60(np.array(OCTAVES_HZ), settings.t60_ratio).max()
    if longest_s > MAX_T60_S:
        raise SixdofError(
            f"A T60 of {max(plan.t60_s):g} s with a ratio of {settings.t60_ratio:g} reaches "
            f"{longest_s:.2f} s in one octave, and the limit is {MAX_T60_S} s; "
            "give a shorter --t60, or a --t60-ratio nearer to 1."
        )
    if settings.channels:
        rig = keep_channels(rig, settings.channels)
        audio = audio.model_copy(update={"inputs": settings.channels})
    if settings.loudspeakers:
        names = ascii_uppercase[: settings.loudspeakers]
        tracked = {name: Loudspeaker(tracker=f"LHR-{name}") for name in names}
        rig = rig.model_copy(update={"loudspeakers": tracked})
    if settings.walking:
        rig = _with_walkers(rig, settings.walking, path)
    if settings.head_radius_m is not None:
        rig = rig.model_copy(update={"head_radius_m": settings.head_radius_m})
    if not rig.response:
        _require_microphones_outside(rig, path)
    return lab.model_copy(update={"plan": plan, "rig": rig, "audio": audio})


def _with_walkers(rig: Rig, share: float, path: Path) -> Rig:
    """The last of the tracked loudspeakers become moving sources: the nearest whole number, or one."""
    trackers = rig.loudspeaker_trackers
    if not trackers and not rig.sources:
        raise SixdofError(
            f"{path}: every loudspeaker has a fixed position, so none can walk. Add a table "
            "[rig.sources.NAME], or replace them with --loudspeakers."
        )
    count = max(int(share * len(trackers) + 0.5), 1)
    walkers = {
        name: MovingSource(tracker=loudspeaker.tracker, offset=loudspeaker.offset)
        for name, loudspeaker in rig.loudspeakers.items()
        if loudspeaker.tracker in trackers[-count:]
    }
    standing = {name: loudspeaker for name, loudspeaker in rig.loudspeakers.items() if name not in walkers}
    return rig.model_copy(update={"loudspeakers": standing, "sources": walkers | rig.sources})


def _require_microphones_outside(rig: Rig, path: Path) -> None:
    """There is no sound inside a rigid sphere, and to move a microphone out would change the array."""
    from_centre_m = norm(np.array(resolve_rig(rig).array.offsets_m))
    radius_m = rig.head_radius_m or 0.0
    if from_centre_m.min() >= radius_m - _ON_SURFACE_M:
        return
    centre = "head_centre_m" if rig.head_centre_m else "the microphones' mean, as head_centre_m is not given"
    raise SixdofError(
        f"{path}: microphone {from_centre_m.argmin()} is inside the head, {from_centre_m.min():.3f} m from "
        f"its centre ({centre}), and head_radius_m is {radius_m:g}. Give the head's true centre as "
        "head_centre_m, or a smaller radius (0 for no head), or a measured response."
    )


def keep_channels(rig: Rig, channels: list[int]) -> Rig:
    """The rig with only these microphones, each where it was, on a head that stays where it was.

    The head's centre is the mean of all microphones unless it is stated, so it is stated here. Like the
    microphones, it is measured from the point that the file measures from.
    """
    microphones = rig.microphones or []
    if max(channels) >= len(microphones):
        raise SixdofError(f"There is no channel {max(channels)}; choose from 0 to {len(microphones) - 1}.")
    measured_centre_m = np.array(rig.head_centre_m or np.mean(microphones, axis=0), float)
    # Adding 0 turns -0 into 0.
    stated_centre_m = tuple(round(metres, _CENTRE_DECIMALS) + 0.0 for metres in measured_centre_m.tolist())
    kept = rig.model_copy(
        update={
            "microphones": [microphones[channel] for channel in channels],
            "head_centre_m": stated_centre_m,
        }
    )
    if rig.response:
        receivers = rig.response_channels or range(len(microphones))
        kept = kept.model_copy(update={"response_channels": [receivers[channel] for channel in channels]})
    centre_head_m = resolve_rig(rig).array.centre_head_m
    if np.allclose(resolve_rig(kept).array.centre_head_m, centre_head_m, atol=_SAME_PLACE_M):
        return kept
    # The centre is as near to the trackers as to the head's origin, and rounding tipped the default choice.
    from_head = np.allclose(measured_centre_m, centre_head_m, atol=_SAME_PLACE_M)
    return kept.model_copy(update={"microphones_from": "head" if from_head else "trackers"})
