"""The tag in a simulated session's name, `sim-<subject>-<tag>`.

Other settings give another tag, so a rerun can never mix two kinds of take in one session. The same
settings give the same tag in every release, so a later release can finish an interrupted run.

The tag is a checksum of the settings' `repr`. A field that is added to any of their models must therefore
be declared with `repr=False`, and its default must mean what happened before it existed. Such a field
enters the checksum only when it has another value.
"""

from collections.abc import Iterator

import xxhash
from pydantic import BaseModel

from sixdof_data.programme.clips import Library
from sixdof_data.simulation.replay import Replay
from sixdof_schemas.lab import Lab
from sixdof_schemas.simulation import Simulation

_TAG_DIGITS = 6


def session_tag(
    lab: Lab, settings: Simulation, take_s: float, replay: Replay | None, library: Library
) -> str:
    """The minutes do not count, so that a longer run adds takes to the same sessions."""
    if not any(lab.rig.head.offset):  # the two points that microphones are measured from are then one
        lab = lab.model_copy(update={"rig": lab.rig.model_copy(update={"microphones_from": None})})
    identity = [
        lab,
        settings.model_copy(update={"minutes": 0}),
        take_s,
        replay.pose.tobytes() if replay else None,
        [(clip.class_name, clip.identity) for clip in library.clips],
        *later_settings(lab, "lab"),
        *later_settings(settings, "simulation"),
    ]
    return xxhash.xxh3_64_hexdigest(repr(identity).encode())[:_TAG_DIGITS]


def later_settings(value: object, key: str) -> Iterator[tuple[str, object]]:
    """The dotted key and the value of each field, at any depth, that `repr` hides and is not its default."""
    if isinstance(value, BaseModel):
        for name, field in type(value).model_fields.items():
            inner = getattr(value, name)
            if not field.repr and inner != field.get_default(call_default_factory=True):
                yield f"{key}.{name}", inner
            yield from later_settings(inner, f"{key}.{name}")
    elif isinstance(value, dict):
        for name, inner in value.items():
            yield from later_settings(inner, f"{key}.{name}")
    elif isinstance(value, list | tuple):
        for position, inner in enumerate(value):
            yield from later_settings(inner, f"{key}.{position}")
