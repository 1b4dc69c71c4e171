"""The order of the classes, which gives each name its index."""

from collections.abc import Sequence
from pathlib import Path

from sixdof_data.core.errors import SixdofError
from sixdof_data.core.text import read_text
from sixdof_schemas.names import folded

CLASSES_FILE = "classes.txt"


def read_class_names(folder: Path) -> list[str]:
    """Those in a folder's classes.txt, one a line; none if it has no such file."""
    path = folder / CLASSES_FILE
    if not path.is_file():
        return []
    names = [line.strip() for line in read_text(path).splitlines() if line.strip()]
    return distinct_class_names(names, str(path))


def distinct_class_names(names: Sequence[str], place: str) -> list[str]:
    if isinstance(names, str):
        raise SixdofError(f"{place} is the text {names!r}; give a list of names.")
    seen = set()
    for name in names:
        if not name or folded(name) in seen:
            raise SixdofError(f"{place} has an empty or repeated class {name!r}; name each class once.")
        seen.add(folded(name))
    return list(names)


def unknown_order_error(place: Path) -> SixdofError:
    return SixdofError(
        f"{place} names its classes, but nothing says which index each has; list them in order with "
        f"--classes NAME,NAME,... (classes= in Python), or one a line in a {CLASSES_FILE} beside the "
        "named reference labels."
    )
