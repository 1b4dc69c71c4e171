"""A release for Zenodo or Hugging Face: archives, tables, checksums, a card and Croissant metadata."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from sixdof_data.core.atomic import atomic_folder, write_text
from sixdof_data.core.errors import SixdofError
from sixdof_data.core.parallel import Progress
from sixdof_data.core.paths import PathLike
from sixdof_data.core.text import read_text
from sixdof_data.dataset.loader import load
from sixdof_data.dataset.schemes import DEFAULT_SCHEME, read_schemes
from sixdof_data.exchange.exporting import ExportReport
from sixdof_data.exchange.release_archives import archive_recordings, archive_splits
from sixdof_data.exchange.release_card import dataset_card
from sixdof_data.exchange.release_croissant import croissant
from sixdof_data.exchange.release_statement import StatedFacts
from sixdof_data.exchange.release_tables import write_split_tables
from sixdof_data.splitting.selection import copy_tables
from sixdof_data.splitting.splits import copy_schemes
from sixdof_schemas.names import folded


def export_release(
    dataset: PathLike,
    destination: PathLike,
    *,
    name: str | None = None,
    license: str | None = None,
    creator: str | Sequence[str] = (),
    organization: str | Sequence[str] = (),
    url: str | None = None,
    credits: PathLike | None = None,
    without_subject: str | Sequence[str] = (),
    max_gb: float = 4,
    workers: int | None = None,
    progress: Progress | None = None,
    **filters: Any,
) -> ExportReport:
    """Write a folder that is ready to upload; nothing is uploaded.

    `creator` and `organization` name the people and the institutions that made the dataset, and `url` is the
    address of its page. Unpacking every archive beside the other files gives a dataset that `load` reads.
    """
    data = load(dataset, scheme=DEFAULT_SCHEME, **filters)
    index = _without_subjects(dataset, data.index, _names(without_subject))
    statement = StatedFacts(
        name=name or data.folder.name,
        license=(license or "").strip(),
        people=[person.strip() for person in _names(creator) if person.strip()],
        organizations=[one.strip() for one in _names(organization) if one.strip()],
        url=(url or "").strip(),
        credits=read_text(Path(credits)).strip() if credits else "",
    )

    with atomic_folder(Path(destination)) as folder:
        sha256_by_file = archive_recordings(data.folder, index, folder, int(max_gb * 1e9), workers, progress)
        copy_tables(data.folder, index, folder)
        copy_schemes(read_schemes(data.folder), folder, index, {})
        sha256_by_file |= archive_splits(folder)
        configurations = write_split_tables(folder)
        for path in sorted(folder.iterdir()):
            if path.is_file() and path.name not in sha256_by_file:
                sha256_by_file[path.name] = hashlib.sha256(path.read_bytes()).hexdigest()

        card = dataset_card(data.folder, folder, index, statement, configurations)
        metadata = croissant(statement, sha256_by_file, index)
        checksum_lines = [f"{sha256}  {file}\n" for file, sha256 in sha256_by_file.items()]
        write_text(folder / "README.md", card)
        write_text(folder / "croissant.json", json.dumps(metadata, indent=1))
        write_text(folder / "SHA256SUMS", "".join(checksum_lines))
    return ExportReport(Path(destination), len(index), float(index["duration_s"].sum()), statement.gaps())


def _names(one_or_more: str | Sequence[str]) -> list[str]:
    return [one_or_more] if isinstance(one_or_more, str) else list(one_or_more)


def _without_subjects(dataset: PathLike, index: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """A name that the dataset lacks is refused, since a typo would publish someone who withdrew."""
    withdrawn = {folded(name) for name in names}
    subjects = set(load(dataset).index["subject"])
    unknown = withdrawn - {folded(subject) for subject in subjects}
    if unknown:
        raise SixdofError(
            f"{dataset} has no subject {min(unknown)!r} to leave out; it has {', '.join(sorted(subjects))}."
        )
    remaining = index[~index["subject"].map(folded).isin(withdrawn)]
    if remaining.empty:
        raise SixdofError(f"Nothing of {dataset} is left to release; `sixdof info` shows what it holds.")
    return remaining
