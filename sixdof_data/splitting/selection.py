"""Copying some recordings into a dataset of their own."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc

from sixdof_data.core.atomic import atomic_folder, flush_to_disk
from sixdof_data.core.errors import SixdofError
from sixdof_data.core.parallel import Progress
from sixdof_data.dataset.excluded import read_excluded, write_excluded
from sixdof_data.dataset.index import (
    inside,
    read_index_table,
    read_table,
    take_keys,
    write_index,
    write_table,
)
from sixdof_data.dataset.reading import REPAIR, locations_of, read_label_file
from sixdof_data.dataset.shards import checksum
from sixdof_schemas import built

if TYPE_CHECKING:
    import pandas as pd


@contextmanager
def copy_selection(
    folder: Path, selected: "pd.DataFrame", destination: Path, progress: Progress | None
) -> Iterator[Path]:
    """Yield the finished copy, under a temporary name, for the caller to add its splits to."""
    checksums = dict(zip(selected["shard"], selected["shard_xxh128"], strict=True))
    files = [*label_files(folder, selected), *checksums]
    done = 0
    total = sum(inside(folder, name).stat().st_size for name in files)
    with atomic_folder(destination) as copy:
        for name in files:
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            flush_to_disk(shutil.copyfile(folder / name, copy / name))
            if name in checksums and checksum(copy / name) != checksums[name]:
                raise SixdofError(f"{folder / name} is damaged; {REPAIR}.")
            done += (copy / name).stat().st_size
            if progress:
                progress(done, total)
        copy_tables(folder, selected, copy)
        yield copy


def label_files(folder: Path, selected: "pd.DataFrame") -> Iterator[str]:
    """Their paths in the dataset, each verified."""
    locations = locations_of(folder, selected)
    for labels_folder in built.LABELS_FOLDER, built.ROOM_LABELS_FOLDER:
        for location in locations:
            read_label_file(folder, location, labels_folder)
            yield f"{labels_folder}/{location.recording}.csv"


def copy_tables(folder: Path, selected: "pd.DataFrame", copy: Path) -> None:
    names = pa.array(selected["recording"].tolist(), pa.string())

    def only_selected(table: Any) -> Any:
        return table.filter(pc.is_in(table["recording"], names))

    for name, row in (built.LABELS_FILE, built.LabelRow), (built.CLIPS_FILE, built.ClipRow):
        write_table(copy / name, only_selected(read_table(folder / name, row)))
    takes = set(take_keys(selected))
    write_excluded(copy, (row for row in read_excluded(folder) if f"{row.session}/{row.take}" in takes))
    index, description = read_index_table(folder)
    write_index(copy, only_selected(index), description)
