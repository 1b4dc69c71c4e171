"""Paths that users give, and file names made from their text."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from sixdof_data.core.errors import SixdofError

PathLike = str | os.PathLike[str]


def plain_name(text: str) -> str:
    """ASCII letters, digits and hyphens only: safe on every file system, and for DCASE's tools."""
    return re.sub(r"[^A-Za-z0-9-]+", "-", text).strip("-")[:40] or "x"


def files_under(folder: Path, suffix: str) -> list[Path]:
    """At any depth, in any letter case, and without hidden ones."""
    if not folder.is_dir():
        raise SixdofError(f"{folder} is not a folder; name one that holds {suffix} files.")
    return sorted(path for path in folder.rglob("[!.]*") if path.suffix.lower() == suffix)


def by_stem(paths: Iterable[Path], remedy: str) -> dict[str, Path]:
    """The files by their names without the suffix, which must all differ."""
    found: dict[str, Path] = {}
    for path in paths:
        other = found.setdefault(path.stem, path)
        if other != path:
            raise SixdofError(f"{other} and {path} have one name; {remedy}.")
    return found


def require_utf8(path: Path) -> None:
    """Names go into tables and settings, which are text."""
    if any("\ud800" <= letter <= "\udfff" for letter in str(path)):
        raise SixdofError(f"The name {os.fsencode(path)!r} is not UTF-8; rename it.")
