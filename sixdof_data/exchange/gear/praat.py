"""Praat's TextGrid files, in the long or the short text form, read with praatio."""

import codecs
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from praatio.utilities.errors import PraatioException
from praatio.utilities.textgrid_io import parseTextgridStr

from sixdof_data.core.errors import SixdofError
from sixdof_data.exchange.gear.annotations import Annotation, choose_tiers, speaker_in

_SAVE_AGAIN = "open it in Praat, and choose Save as text file"
_TIER_COUNT = re.compile(r"<exists>\D*(\d+)")
# A tier begins with five lines: its kind, name, start, end, and number of entries.
_ENTRY_COUNT = re.compile(r'"(?:IntervalTier|TextTier)"(?:.*\n){4}\D*(\d+)')
_NEGATIVE_TIME = re.compile(r"^[ \t]*xmin ?= ?-[0.]*[1-9]", re.MULTILINE)


def read_textgrid(path: Path, tiers: Sequence[str]) -> list[Annotation]:
    """The intervals and points that have a text. An empty interval is a pause."""
    all_tiers = _parse(path)
    chosen = set(choose_tiers(path, [tier["name"] for tier in all_tiers], tiers))
    annotations = []
    for tier in all_tiers:
        name = tier["name"]
        if name not in chosen:
            continue
        speakers = (name, speaker_in(name))
        for *times, label in tier["entries"]:  # a point has one time, and an interval has two
            if not label:
                continue
            try:
                onset_s = float(times[0])
                offset_s = float(times[-1])
            except ValueError:
                raise SixdofError(f"{path}, tier {name!r}: {times} are not times; {_SAVE_AGAIN}.") from None
            place = f"tier {name!r} at {onset_s:g} s"
            annotations.append(Annotation(onset_s, offset_s, label, place, tier=name, speakers=speakers))
    return annotations


def _parse(path: Path) -> list[dict[str, Any]]:
    """praatio's tiers. It drops minus signs, and reads a file that was cut short, so both are refused."""
    content = path.read_bytes()
    is_utf16 = content.startswith((codecs.BOM_UTF16_BE, codecs.BOM_UTF16_LE))  # Praat's default past ASCII
    try:
        lines = content.decode("utf-16" if is_utf16 else "utf-8-sig").strip().splitlines()
        text = "\n".join(lines) + "\n"
        tiers: list[dict[str, Any]] = parseTextgridStr(text, includeEmptyIntervals=True)["tiers"]
    except UnicodeDecodeError:
        raise SixdofError(f"{path} is neither UTF-8 nor UTF-16 text; {_SAVE_AGAIN}.") from None
    except (PraatioException, ValueError, LookupError, AttributeError, TypeError):
        raise SixdofError(f"{path} is not a whole TextGrid in text form; {_SAVE_AGAIN}.") from None

    if _NEGATIVE_TIME.search(text):
        raise SixdofError(f"{path} has times before 0; in Praat, shift its times to those of the audio.")
    stated_counts = [int(count) for count in _TIER_COUNT.findall(text) + _ENTRY_COUNT.findall(text)]
    if stated_counts != [len(tiers), *(len(tier["entries"]) for tier in tiers)]:
        raise SixdofError(
            f"{path} does not hold as many tiers and intervals as it states, so it was cut short or edited; "
            f"copy it again, or {_SAVE_AGAIN}."
        )
    return tiers
