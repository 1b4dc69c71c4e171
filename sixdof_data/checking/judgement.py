"""What one judge concludes from a take's sound."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from sixdof_data.takes.cuts import Cut
from sixdof_schemas.findings import Aspect, Fault, UnverifiedReason

__all__ = ["Aspect", "Judgement"]


@dataclass(frozen=True, slots=True, eq=False)
class Judgement:
    """An empty one neither confirms nor contradicts anything."""

    faults: Sequence[Fault] = ()
    cuts: Sequence[Cut] = ()  # stretches that the sound contradicts; a build keeps the rest
    refuses: bool = False  # the sound contradicts the whole take, so a build leaves it out
    # What the sound confirms outside the cuts, and to what angle in degrees where that applies.
    verified: Mapping[Aspect, float | None] = field(default_factory=dict)
    unverified: UnverifiedReason | None = None  # why the sound could not show what this judge asks of it
    suspicious: bool = False  # the sound hints at a fault, which a thorough hearing might make sure of
