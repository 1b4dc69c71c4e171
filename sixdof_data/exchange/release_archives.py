"""A release's tar archives. Each byte is read once: checked, written and added to the archive's SHA-256."""

import hashlib
import os
import tarfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pandas as pd
import xxhash

from sixdof_data.core.errors import SixdofError
from sixdof_data.core.parallel import Progress, run_jobs, workers_for
from sixdof_data.dataset.index import inside
from sixdof_data.dataset.reading import REPAIR
from sixdof_data.splitting.selection import label_files
from sixdof_schemas.built import SPLITS_FOLDER

# The most that tar adds to a file: its header, an extended header for a long name, and padding.
_MEMBER_OVERHEAD_BYTES = 3072
# The most that tar adds to an archive: the end marker, and padding to a whole record.
_ARCHIVE_OVERHEAD_BYTES = 2 * tarfile.RECORDSIZE
_READ_BYTES = 1 << 20


@dataclass(frozen=True, slots=True)
class _Member:
    path: str  # relative to the dataset
    size_bytes: int
    xxh128: str | None = None  # the index has one for each shard


@dataclass(frozen=True, slots=True)
class _Archive:
    number: int
    members: list[_Member]

    @property
    def name(self) -> str:
        return f"data-{self.number:03d}.tar"


def archive_recordings(
    dataset: Path,
    index: pd.DataFrame,
    release: Path,
    max_bytes: int,
    workers: int | None,
    progress: Progress | None,
) -> dict[str, str]:
    """Write the label files and shards as data-001.tar and so on. Returns each archive's SHA-256 by name."""
    shard_checksums = dict(zip(index["shard"], index["shard_xxh128"], strict=True))
    members = [
        _Member(path, inside(dataset, path).stat().st_size, shard_checksums.get(path))
        for path in [*label_files(dataset, index), *shard_checksums]
    ]
    archives = _pack(members, max_bytes)
    workers = workers or workers_for(sum(member.size_bytes for member in members))
    written = run_jobs(partial(_write, dataset, release), archives, workers, progress)
    return dict(sorted((archive.name, sha256) for archive, sha256 in written))


def archive_splits(release: Path) -> dict[str, str]:
    """Zenodo has no folders, so splits/ also travels as data-000.tar. Returns its SHA-256 by name."""
    members = [
        _Member(path.relative_to(release).as_posix(), path.stat().st_size)
        for path in sorted((release / SPLITS_FOLDER).rglob("*"))
        if path.is_file()
    ]
    archive = _Archive(0, members)
    return {archive.name: _write(release, release, archive)}


def _pack(members: list[_Member], max_bytes: int) -> list[_Archive]:
    """Keep the members in order, and begin a new archive whenever the next one does not fit."""
    capacity_bytes = max_bytes - _ARCHIVE_OVERHEAD_BYTES
    archives: list[_Archive] = []
    free_bytes = 0
    for member in members:
        needed_bytes = member.size_bytes + _MEMBER_OVERHEAD_BYTES
        if needed_bytes > capacity_bytes:
            raise SixdofError(f"{member.path} alone is {needed_bytes / 1e9:.3f} GB; give a larger --max-gb.")
        if needed_bytes > free_bytes:
            archives.append(_Archive(len(archives) + 1, []))
            free_bytes = capacity_bytes
        archives[-1].members.append(member)
        free_bytes -= needed_bytes
    return archives


def _write(source: Path, release: Path, archive: _Archive) -> str:
    sha256 = hashlib.sha256()
    with (release / archive.name).open("wb") as file:

        def write(data: bytes) -> None:
            sha256.update(data)
            file.write(data)

        for member in archive.members:
            header = tarfile.TarInfo(member.path)
            header.size = member.size_bytes
            write(header.tobuf())
            for block in _read_verified(source, member):
                write(block)
            write(bytes(-member.size_bytes % tarfile.BLOCKSIZE))
        write(bytes(2 * tarfile.BLOCKSIZE))  # tar's end marker
        write(bytes(-file.tell() % tarfile.RECORDSIZE))
        file.flush()
        os.fsync(file.fileno())
    return sha256.hexdigest()


def _read_verified(source: Path, member: _Member) -> Iterator[bytes]:
    path = source / member.path
    checksum = xxhash.xxh3_128()
    with path.open("rb") as file:
        while block := file.read(_READ_BYTES):
            checksum.update(block)
            yield block
        if file.tell() != member.size_bytes or member.xxh128 not in (None, checksum.hexdigest()):
            raise SixdofError(f"{path} is damaged, or has just changed; {REPAIR}.")
