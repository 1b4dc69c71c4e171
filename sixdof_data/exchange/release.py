"""A release for Zenodo or Hugging Face: archives, checksums, a dataset card and Croissant metadata."""

import hashlib
import json
import os
import tarfile
from collections.abc import Sequence
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any

import jinja2
import xxhash

from sixdof_data.dataset import summary
from sixdof_data.dataset.index import inside, take_keys
from sixdof_data.dataset.loader import load
from sixdof_data.dataset.reading import REPAIR
from sixdof_data.dataset.schemes import DEFAULT_SCHEME, read_schemes
from sixdof_data.dataset.selection import copy_tables, label_files
from sixdof_data.dataset.shared_clips import shared_clips
from sixdof_data.dataset.splits import copy_schemes
from sixdof_data.exchange.exporting import ExportReport
from sixdof_data.parallel import Progress, run_jobs, workers_for
from sixdof_schemas import built
from sixdof_schemas.atomic import atomic_folder, write_text
from sixdof_schemas.columns import columns_of
from sixdof_schemas.errors import SixdofError
from sixdof_schemas.paths import PathLike
from sixdof_schemas.text import folded, read_text

_MEMBER_BYTES, _END_BYTES = 3072, 10_240  # the most that tar adds
_BLOCK_BYTES = 1 << 20
_TYPES = {bool: "sc:Boolean", int: "sc:Integer", float: "sc:Float", str: "sc:Text"}
Member = tuple[str, int, str | None]  # the path in the dataset, its size, and its checksum if it is a shard


def export_release(
    dataset: PathLike,
    destination: PathLike,
    *,
    name: str | None = None,
    license: str | None = None,
    credits: PathLike | None = None,
    without_subject: str | Sequence[str] = (),
    max_gb: float = 4,
    workers: int | None = None,
    progress: Progress | None = None,
    **filters: Any,
) -> ExportReport:
    """Nothing is uploaded.

    Unpacking every archive beside the other files gives a dataset that `load` reads.
    """
    data = load(dataset, scheme=DEFAULT_SCHEME, **filters)
    withdrawn = {
        folded(one) for one in ([without_subject] if isinstance(without_subject, str) else without_subject)
    }
    subjects = load(dataset).index["subject"]
    if unknown := withdrawn - set(subjects.map(folded)):
        raise SixdofError(
            f"{dataset} has no subject {min(unknown)!r} to leave out; "
            f"it has {', '.join(sorted(set(subjects)))}."
        )
    index = data.index[~data.index["subject"].map(folded).isin(withdrawn)]
    if index.empty:
        raise SixdofError(f"Nothing of {dataset} is left to release; `sixdof info` shows what it holds.")
    credit_text = read_text(Path(credits)).strip() if credits else None
    checksums = dict(zip(index["shard"], index["shard_xxh128"], strict=True))
    files = label_files(data.folder, index)
    members = [
        (path, inside(data.folder, path).stat().st_size, checksums.get(path)) for path in [*files, *checksums]
    ]
    notes = [] if license else ["No licence is stated; give one with --license before you publish"]
    with atomic_folder(Path(destination)) as folder:
        archives = list(enumerate(_pack(members, int(max_gb * 1e9)), 1))
        size = sum(size for _, size, _ in members)
        sums = dict(
            sorted(
                one
                for _, one in run_jobs(
                    partial(_archive, data.folder, folder), archives, workers or workers_for(size), progress
                )
            )
        )
        copy_tables(data.folder, index, folder)
        copy_schemes(read_schemes(data.folder), folder, index, {})
        sums |= _archive_splits(folder)
        for path in sorted(folder.glob("*.*")):
            if path.name not in sums:
                sums[path.name] = hashlib.sha256(path.read_bytes()).hexdigest()
        facts = {"name": name or data.folder.name, "license": license, "credits": credit_text}
        card = _card(folder, index, facts)
        write_text(folder / "croissant.json", json.dumps(_croissant(facts, sums, index), indent=1))
        write_text(folder / "README.md", card)
        write_text(folder / "SHA256SUMS", "".join(f"{digest}  {path}\n" for path, digest in sums.items()))
    return ExportReport(Path(destination), len(index), float(index["duration_s"].sum()), notes)


def _pack(members: list[Member], most_bytes: int) -> list[list[Member]]:
    archives, room = list[list[Member]](), 0
    for member in members:
        if (size := member[1] + _MEMBER_BYTES) > most_bytes - 2 * _END_BYTES:
            raise SixdofError(f"{member[0]} alone is {size / 1e9:.3f} GB; give a larger --max-gb.")
        if size > room:
            archives.append([])
            room = most_bytes - 2 * _END_BYTES
        archives[-1].append(member)
        room -= size
    return archives


def _archive(dataset: Path, folder: Path, job: tuple[int, list[Member]]) -> tuple[str, str]:
    """Each byte is read once: checked against the index, written, and added to the archive's checksum."""
    path, digest = folder / f"data-{job[0]:03d}.tar", hashlib.sha256()
    with path.open("wb") as archive:

        def write(data: bytes) -> None:
            digest.update(data)
            archive.write(data)

        for name, size, expected in job[1]:
            header, own = tarfile.TarInfo(name), xxhash.xxh3_128()
            header.size = size
            write(header.tobuf())
            with (dataset / name).open("rb") as file:
                while block := file.read(_BLOCK_BYTES):
                    own.update(block)
                    write(block)
                if file.tell() != size or expected not in (None, own.hexdigest()):
                    raise SixdofError(f"{dataset / name} is damaged, or has just changed; {REPAIR}.")
            write(bytes(-size % tarfile.BLOCKSIZE))
        write(bytes(2 * tarfile.BLOCKSIZE + -(archive.tell() + 2 * tarfile.BLOCKSIZE) % tarfile.RECORDSIZE))
        archive.flush()
        os.fsync(archive.fileno())
    return path.name, digest.hexdigest()


def _archive_splits(folder: Path) -> dict[str, str]:
    """Zenodo has no folders, so these travel in an archive too."""
    paths = sorted(path for path in (folder / built.SPLITS_FOLDER).rglob("*") if path.is_file())
    members: list[Member] = [
        (path.relative_to(folder).as_posix(), path.stat().st_size, None) for path in paths
    ]
    return dict([_archive(folder, folder, (0, members))])


def _card(folder: Path, index: Any, facts: dict[str, Any]) -> str:
    environment = jinja2.Environment(trim_blocks=True, lstrip_blocks=True, keep_trailing_newline=True)
    environment.filters["text"] = lambda value: "".join(
        one if one.isalnum() or one in " .,-" else f"&#{ord(one)};" for one in str(value)
    )
    takes = index.groupby(take_keys(index)).first()
    return environment.from_string(Path(__file__).with_name("card.md").read_text("utf-8")).render(
        **facts,
        info=summary.info(folder),
        index=index,
        takes=takes,
        shared=shared_clips(folder, index)[0].get(("train", "test"), []),
    )


def _croissant(facts: dict[str, Any], sums: dict[str, str], index: Any) -> dict[str, Any]:
    kinds = {".tar": "application/x-tar", ".parquet": "application/x-parquet", ".csv": "text/csv"}
    terms = (
        "citeAs column extract field fileObject fileProperty fileSet format includes "
        "isLiveDataset jsonPath key md5"
    )
    terms += (
        " parentField path recordSet references regex repeated replace separator source subField transform"
    )
    context: dict[str, Any] = {
        "@language": "en",
        "@vocab": "https://schema.org/",
        "sc": "https://schema.org/",
        "cr": "http://mlcommons.org/croissant/",
        "rai": "http://mlcommons.org/croissant/RAI/",
        "dct": "http://purl.org/dc/terms/",
        "conformsTo": "dct:conformsTo",
        "data": {"@id": "cr:data", "@type": "@json"},
        "dataType": {"@id": "cr:dataType", "@type": "@vocab"},
        "examples": {"@id": "cr:examples", "@type": "@json"},
    }

    def records(name: str, file: str, row: Any, columns: int) -> dict[str, Any]:
        fields = [
            {
                "@type": "cr:Field",
                "@id": f"{name}/{column.name}",
                "name": column.name,
                "dataType": _TYPES[column.kind],
                "source": {"fileObject": {"@id": file}, "extract": {"column": column.name}},
            }
            for column in columns_of(row)[:columns]
        ]
        return {"@type": "cr:RecordSet", "@id": name, "name": name, "field": fields}

    return {
        "@context": context | {term: f"cr:{term}" for term in terms.split()},
        "@type": "sc:Dataset",
        "conformsTo": "http://mlcommons.org/croissant/1.0",
        "name": facts["name"],
        "description": f"{index['duration_s'].sum() / 3600:.2f} hours of audio with head-relative labels.",
        "version": "1.0.0",
        "datePublished": date.today().isoformat(),
        **({"license": facts["license"]} if facts["license"] else {}),
        "distribution": [
            {
                "@type": "cr:FileObject",
                "@id": file,
                "name": file,
                "contentUrl": file,
                "encodingFormat": kinds[Path(file).suffix],
                "sha256": digest,
            }
            for file, digest in sums.items()
        ],
        "recordSet": [
            records("recordings", built.INDEX_FILE, built.IndexRow, 10),
            records("labels", built.LABELS_FILE, built.LabelRow, 7),
        ],
    }
