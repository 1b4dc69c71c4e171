"""Built files that somebody changed by hand. A build keeps a copy before it writes such a file again."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as parquet
import xxhash

from sixdof_data.build.records import TakeRecord
from sixdof_data.core.atomic import write_bytes
from sixdof_data.core.errors import SixdofError
from sixdof_data.dataset.reading import text_digest
from sixdof_schemas import built

EDITED_FOLDER = "edited"


def edited_label_files(dataset: Path, record: TakeRecord, replacements: Path) -> Iterator[str]:
    """Paths in the dataset. `replacements` is the folder, if there is one, that has the take's new files."""
    for location in record.locations:
        for labels_folder in built.LABELS_FOLDER, built.ROOM_LABELS_FOLDER:
            name = f"{labels_folder}/{location.recording}.csv"
            path = dataset / name
            if not path.is_file():
                continue
            text = path.read_bytes()
            if (replacements / name).is_file() and (replacements / name).read_bytes() == text:
                continue
            try:
                location.verify(path, f"{labels_folder}/", text_digest(text))
            except SixdofError:
                yield name
            if not location.checksums and record.files.get(name) != (len(text), path.stat().st_mtime_ns):
                yield name


def is_edited_table(path: Path) -> bool:
    """Of a table that has changed. People edit two of them, and labels that no longer open were damaged."""
    if path.name != built.LABELS_FILE:
        return path.name == built.EXCLUDED_FILE
    try:
        with path.open("rb") as file:
            parquet.ParquetFile(file, page_checksum_verification=True).read()
    except (pa.ArrowException, OSError, ValueError):
        return False
    return True


def set_aside(dataset: Path, name: str) -> str:
    """Copy a file into `edited/`, under a name that no other version of it has. Gives a note that says so."""
    text = (dataset / name).read_bytes()
    copy = dataset / EDITED_FOLDER / name
    copy = copy.with_stem(f"{copy.stem}-{xxhash.xxh3_64_hexdigest(text)[:8]}")
    write_bytes(copy, text)
    return (
        f"{dataset / name} was edited after it was built; that version is now {copy}. Training does not read "
        "edits made there: correct the raw take's playback.csv or take.toml, or an import's own label file, "
        "and build again"
    )
