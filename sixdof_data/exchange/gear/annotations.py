"""An event as another program's file gives it, before its names are matched with a session's."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from sixdof_data.core.errors import SixdofError
from sixdof_schemas.names import folded, suggest


@dataclass(frozen=True, slots=True)
class Annotation:
    onset_s: float
    offset_s: float
    label: str  # a class, `source: class`, or any text
    place: str = field(compare=False)  # in its file, for messages: "line 3", or "tier 'anna' at 1.5 s"
    source: str = ""  # where a column names it
    clip: str = ""  # a path from the file's folder
    tier: str = ""
    speakers: tuple[str, ...] = ()  # what its tier says of who sounds, the likeliest first


def choose_tiers(path: Path, present: Sequence[str], wanted: Sequence[str]) -> list[str]:
    """Those of the file's tiers that are `wanted`, in any letter case; all of them if none is named."""
    present_keys = set(map(folded, present))
    for name in wanted:
        if folded(name) not in present_keys:
            raise SixdofError(f"{path} has no tier {name!r}; {suggest(name, present)}")
    wanted_keys = set(map(folded, wanted)) or present_keys
    return [name for name in present if folded(name) in wanted_keys]
