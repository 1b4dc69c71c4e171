"""trackers.csv, in x front, y left, z up, and in constant memory however long it is."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO

import numpy as np

from sixdof_data.core.arrays import norm
from sixdof_data.core.errors import SixdofError
from sixdof_data.core.tables import Block, read_blocks
from sixdof_data.rig.readings import Readings
from sixdof_data.rig.resolved import ResolvedRig
from sixdof_schemas.names import folded
from sixdof_schemas.raw import TrackerRow

MAX_READINGS_A_SECOND = 10_000  # of one tracker
_QUATERNION = ("qx", "qy", "qz", "qw")
_BUCKET_S = 10.0
_IN_MEMORY_BYTES = 48 << 20


class TrackerLog:
    """The usable readings of some trackers, sorted into buckets of time as they are read."""

    def __init__(self, path: Path, names: Sequence[str], store: IO[bytes]) -> None:
        self.path = path
        self.names_seen: set[str] = set()
        self.count: Counter[str] = Counter()
        self.oriented: Counter[str] = Counter()  # readings with a quaternion; the others' is NaN
        self.first_s, self.last_s = np.inf, -np.inf
        self._names = list(names)
        self._store = store
        self._pieces: dict[tuple[str, int], list[tuple[int, int]]] = defaultdict(list)
        self._bucket_rows: Counter[tuple[str, int]] = Counter()

    def between(self, name: str, start_s: float, end_s: float) -> Readings:
        """Readings stamped in [start_s, end_s), in order; of those with one stamp, the first."""
        parts = []
        for bucket in range(int(start_s // _BUCKET_S), int(end_s // _BUCKET_S) + 1):
            for offset, size in self._pieces.get((name, bucket), ()):
                self._store.seek(offset)
                parts.append(self._store.read(size))
        rows = np.frombuffer(b"".join(parts)).reshape(-1, 8)
        if (rows[1:, 0] <= rows[:-1, 0]).any():
            rows = rows[np.unique(rows[:, 0], return_index=True)[1]]
        return Readings(rows[:, 0].copy(), rows[:, 1:].copy(order="F")).between(start_s, end_s)

    def occupied_s(self, name: str, span_s: float) -> list[float]:
        """The multiples of `span_s` after which the tracker has a reading within `span_s`."""
        return sorted({bucket * _BUCKET_S // span_s * span_s for one, bucket in self._pieces if one == name})

    def require(self, name: str, role: str) -> None:
        if self.count[name]:
            return
        if folded(name) in map(folded, self.names_seen):
            problem = "has no valid reading; check that it was on and in view, and repeat the take"
        else:
            seen = ", ".join(sorted(self.names_seen)[:12]) or "no rows"
            problem = f"is missing (the file has {seen}); correct its name in session.toml"
        raise SixdofError(f"{self.path}: tracker {name!r} ({role}) {problem}.")

    def add(self, block: Block, rig: ResolvedRig) -> None:
        words, word = block.words("tracker")
        self.names_seen.update(words[:100] if len(self.names_seen) < 100 else ())
        wanted = {folded(name): position for position, name in enumerate(self._names)}
        tracker = np.array([wanted.get(folded(name), -1) for name in words], int)[word]
        usable = (tracker >= 0) & (block.truths("valid") if "valid" in block else True)
        raw = read_poses(block.select(usable))
        readings = Readings(raw.time_s, rig.room_poses(raw.pose))
        known = np.isfinite(readings.pose[:, :3]).all(axis=1)
        for position, name in enumerate(self._names):
            self._file(name, readings[known & (tracker[usable] == position)])

    def _file(self, name: str, readings: Readings) -> None:
        if not len(readings):
            return
        rows = np.column_stack([readings.time_s, readings.pose])
        self.count[name] += len(rows)
        self.oriented[name] += int(np.isfinite(rows[:, 7]).sum())
        self.first_s, self.last_s = min(self.first_s, rows[:, 0].min()), max(self.last_s, rows[:, 0].max())
        rows = rows[np.argsort(rows[:, 0], kind="stable")]
        buckets, starts = np.unique(rows[:, 0] // _BUCKET_S, return_index=True)
        for bucket, piece in zip(buckets, np.split(rows, starts[1:]), strict=True):
            key = name, int(bucket)
            self._pieces[key].append((self._store.tell(), piece.nbytes))
            self._store.write(piece.tobytes())
            self._bucket_rows[key] += len(piece)
            if self._bucket_rows[key] > MAX_READINGS_A_SECOND * _BUCKET_S:
                raise SixdofError(
                    f"{self.path}: tracker {name!r} has over {MAX_READINGS_A_SECOND:,} readings a second "
                    f"near time_s {piece[0, 0]:g}; check that time_s is in seconds, or thin the log."
                )


@contextmanager
def open_tracker_log(
    path: Path,
    names: Sequence[str],
    rig: ResolvedRig,
    scratch: Path | None = None,
) -> Iterator[TrackerLog]:
    """Read the named trackers. A long log spills into a temporary file in `scratch`."""
    with SpooledTemporaryFile(_IN_MEMORY_BYTES, dir=str(scratch) if scratch else None) as store:
        log = TrackerLog(path, names, store)
        for block in read_blocks(path, TrackerRow, log=True):
            log.add(block, rig)
        yield log


def read_poses(block: Block) -> Readings:
    """In the file's own axes and order. A row that holds no position has NaN there."""
    missing = [name for name in _QUATERNION if name not in block]
    if 0 < len(missing) < 4:
        raise SixdofError(f"{block.path}: the quaternion lacks {', '.join(missing)}; give all four or none.")
    pose = np.full((len(block), 7), np.nan, order="F")
    for column, name in enumerate(("x", "y", "z", *(() if missing else _QUATERNION))):
        pose[:, column] = block.numbers(name, required=False)
    pose[~np.isfinite(pose) | (np.abs(pose) > 1e9)] = np.nan
    length = norm(pose[:, 3:])
    wrong = (length > 0) & (np.abs(length - 1) > 0.1)
    if wrong.any():
        raise block.error(
            wrong.argmax(),
            f"the quaternion has length {length[wrong.argmax()]:.3g}, not 1; "
            "check the columns qx, qy, qz, qw, or set valid to 0 on this row.",
        )
    pose[:, 3:] /= np.where(length > 0, length, np.nan)[:, None]
    # Loggers write zeros for an untracked device. A made-up rig at the origin says valid = 1.
    at_origin = ~pose[:, :3].any(axis=1)
    vouched = np.isfinite(pose[:, 6]) if "valid" in block else np.abs(pose[:, 6]) < 1
    pose[at_origin & ~vouched, :3] = np.nan
    return Readings(block.numbers("time_s"), pose)
