"""Comparing names that people type."""

import difflib
import unicodedata
from collections.abc import Iterable


def folded(name: str) -> str:
    """For comparing names: letter case makes no difference, nor does a Mac's way of storing accents."""
    return unicodedata.normalize("NFC", name.casefold())


def suggest(word: str, choices: Iterable[str]) -> str:
    """The part of a message that offers the nearest of `choices`, or lists them."""
    known = list(choices)
    near = difflib.get_close_matches(word, known, n=1)
    if near:
        return f"did you mean {near[0]!r}?"
    return f"use one of {', '.join(known[:20])}{', ...' if len(known) > 20 else '.'}"
