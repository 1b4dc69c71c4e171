"""The CSV files in splits/, each a selection from a scheme."""

from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

import xxhash

from sixdof_data.core.atomic import write_bytes, write_text
from sixdof_data.dataset.index import clean_filters, select
from sixdof_data.dataset.schemes import splits_of
from sixdof_schemas.built import SPLITS_FOLDER
from sixdof_schemas.splits import Scheme

if TYPE_CHECKING:
    import pandas as pd


def list_path(folder: Path, listed: str) -> Path:
    return folder / SPLITS_FOLDER / f"{Path(listed).name}.csv"


def list_texts(scheme: Scheme, index: "pd.DataFrame") -> dict[str, str]:
    """What belongs in each of the scheme's lists."""
    rows = index.assign(split=splits_of(index, scheme))
    texts = {}
    for listed, filters in scheme.lists.items():
        selected = select(rows, clean_filters(filters))
        texts[listed] = selected[["recording", "split"]].to_csv(index=False, lineterminator="\n")
    return texts


def write_lists(folder: Path, scheme: Scheme, index: "pd.DataFrame") -> tuple[dict[str, str], list[str]]:
    """Return each list's checksum, and a warning for each edited file that had to be set aside."""
    checksums = {}
    warnings = []
    for listed, text in list_texts(scheme, index).items():
        path = list_path(folder, listed)
        checksums[listed] = _checksum(text.encode())
        ours = (checksums[listed], scheme.list_checksums.get(listed))
        if path.is_file() and _checksum(path.read_bytes()) not in ours:
            warnings.append(
                f"{path} was not as sixdof wrote it, so it is kept as {_set_aside(path)} and written again. "
                "Editing a list changes no split; to choose a take's split, set `split` in its take.toml."
            )
        write_text(path, text)
    return checksums, warnings


def _checksum(content: bytes) -> str:
    """Other line ends, as git may give a file, are no edit."""
    return xxhash.xxh3_64_hexdigest(b"\n".join(content.splitlines()))


def _set_aside(path: Path) -> Path:
    candidates = (path.parent / "edited" / f"{path.stem}-{number}.csv" for number in count(1))
    kept = next(candidate for candidate in candidates if not candidate.exists())
    write_bytes(kept, path.read_bytes())
    return kept
