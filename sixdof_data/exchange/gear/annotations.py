"""An event as another program's file gives it, before its names are matched with a session's."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from sixdof_data.core.errors import SixdofError
from sixdof_schemas.names import folded, suggest

# The Montreal Forced Aligner names its tiers `anna - words`, or only `words` if there is one speaker.
_ALIGNER_TIER = re.compile(r"(?:(?P<speaker>.+) - )?(?P<level>words|phones|utterances)", re.IGNORECASE)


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


def speaker_in(tier: str) -> str:
    """The speaker in a tier's name such as ELAN's `utt@anna` or an aligner's `anna - words`, if any."""
    if match := _ALIGNER_TIER.fullmatch(tier):
        return match["speaker"] or ""
    _, at, speaker = tier.rpartition("@")
    return speaker.strip() if at else ""


def choose_tiers(path: Path, present: Sequence[str], wanted: Sequence[str]) -> list[str]:
    """Those of the file's tiers that are `wanted`, in any letter case; by default, all but repeats."""
    present_keys = set(map(folded, present))
    for name in wanted:
        if folded(name) not in present_keys:
            raise SixdofError(f"{path} has no tier {name!r}; {suggest(name, present)}")
    if not wanted:
        return [name for name in present if not _repeats_words(name, present_keys)]
    wanted_keys = set(map(folded, wanted))
    return [name for name in present if folded(name) in wanted_keys]


def _repeats_words(tier: str, present_keys: set[str]) -> bool:
    """Whether it is an aligner's tier of phones or utterances, beside the same speaker's words."""
    match = _ALIGNER_TIER.fullmatch(tier)
    if match is None or folded(match["level"]) == "words":
        return False
    words_tier = tier.removesuffix(match["level"]) + "words"
    return folded(words_tier) in present_keys
