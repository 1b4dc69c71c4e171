"""A rig file with a measured response, as a simulation uses it."""

from pathlib import Path

import numpy as np

from sixdof_data.core.arrays import norm
from sixdof_data.rig.resolved import resolve_rig
from sixdof_data.rig.response_copy import with_absolute_response
from sixdof_data.rig.response_file import array_in_file, read_response
from sixdof_data.simulation.coverage import coverage_notes
from sixdof_schemas.lab import Lab
from sixdof_schemas.raw import Rig

_DECIMALS = 6  # session.toml has places to a micrometre


def with_response(lab: Lab, rig_file: Path | None, response: Path | None) -> tuple[Lab, list[str]]:
    """The lab with its response's absolute path and tested sides, and what to tell the user of that file.

    `response` replaces the rig file's. With no rig file, the microphones are the response's own.
    """
    notes: list[str] = []
    rig = with_absolute_response(lab.rig, rig_file.parent) if rig_file else lab.rig
    if response and not (rig.response and Path(rig.response).resolve() == response.resolve()):
        named = {"response": str(response.absolute()), "response_azimuth": None, "response_channels": None}
        rig = rig.model_copy(update=named)
    if response and not rig_file:
        rig, notes = _with_microphones_of(response.absolute(), rig)
        inputs = list(range(1, len(rig.microphones or []) + 1))
        lab = lab.model_copy(update={"audio": lab.audio.model_copy(update={"inputs": inputs})})

    resolved = resolve_rig(rig)
    microphones_m = rig.microphones
    if resolved.stated_response and microphones_m:
        measured = read_response(resolved.stated_response)
        notes += measured.notes + coverage_notes(measured)
        if measured.is_clockwise:
            rig = rig.model_copy(update={"response_azimuth": "clockwise"})
        if rig.head_centre_m is None:  # it must not move if only some channels are kept
            from_mean_m = measured.centre_head_m - resolved.microphones_mean_m
            centre_m = (np.mean(microphones_m, axis=0) + from_mean_m).round(_DECIMALS) + 0.0
            rig = rig.model_copy(update={"head_centre_m": tuple(centre_m.tolist())})
    return lab.model_copy(update={"rig": rig}), [note.rstrip(".") for note in notes]


def _with_microphones_of(response: Path, rig: Rig) -> tuple[Rig, list[str]]:
    """The file's listener is put at the centre of the rig's head."""
    array = array_in_file(response)
    centre_m = np.mean(rig.microphones or [(0, 0, 0)], axis=0).round(_DECIMALS) + 0.0  # turns -0 into 0
    microphones_m = (array.microphones_m + centre_m).round(_DECIMALS) + 0.0
    innermost_m = round(float(norm(array.microphones_m).min()), _DECIMALS)
    stated = {
        "microphones": [tuple(place_m) for place_m in microphones_m.tolist()],
        "head_centre_m": tuple(centre_m.tolist()),
        "head_radius_m": min(rig.head_radius_m or 0.0, innermost_m),
    }
    return rig.model_copy(update=stated), array.notes
