"""trackers.csv, in x front, y left, z up, and in constant memory however long it is."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, Any

import numpy as np

from sixdof_data.core.arrays import Floats, norm
from sixdof_data.core.errors import SixdofError
from sixdof_data.core.geometry import BUILT_FROM_RAW, Transform, change_axes
from sixdof_data.core.tables import Block, read_blocks
from sixdof_data.rig.distortion import undistort
from sixdof_schemas.names import folded
from sixdof_schemas.raw import AxesName, Distortion, TrackerRow

MAX_READINGS_A_SECOND = 10_000  # of one tracker
_QUATERNION = ("qx", "qy", "qz", "qw")
_BUCKET_S = 10.0
_IN_MEMORY_BYTES = 48 << 20


@dataclass(frozen=True, slots=True, eq=False)
class Readings:
    """Poses in time order: (n,) seconds on the tracker clock, and (n, 7) position and xyzw quaternion."""

    time_s: Floats
    pose: Floats

    def __len__(self) -> int:
        return len(self.time_s)

    def __getitem__(self, index: Any) -> "Readings":
        return Readings(self.time_s[index], self.pose[index])

    def between(self, start_s: float, end_s: float) -> "Readings":
        return self[slice(*np.searchsorted(self.time_s, [start_s, end_s]))]

    @property
    def transform(self) -> Transform:
        return Transform(self.pose[:, :3], self.pose[:, 3:])

    @staticmethod
    def merge(parts: Sequence["Readings"]) -> "Readings":
        time_s = np.concatenate([part.time_s for part in parts])
        order = np.argsort(time_s, kind="stable")
        return Readings(time_s[order], np.concatenate([part.pose for part in parts])[order])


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

    def add(self, block: Block, axes: AxesName, distortion: Distortion | None) -> None:
        words, word = block.words("tracker")
        self.names_seen.update(words[:100] if len(self.names_seen) < 100 else ())
        wanted = {folded(name): position for position, name in enumerate(self._names)}
        tracker = np.array([wanted.get(folded(name), -1) for name in words], int)[word]
        usable = (tracker >= 0) & (block.truths("valid") if "valid" in block else True)
        rows, tracker = read_poses(block.select(usable), axes), tracker[usable]
        if distortion:
            rows[:, 1:4] = undistort(rows[:, 1:4], distortion)
        known = np.isfinite(rows[:, 1:4]).all(axis=1)
        for position, name in enumerate(self._names):
            self._file(name, rows[known & (tracker == position)])

    def _file(self, name: str, rows: Floats) -> None:
        if not len(rows):
            return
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
    axes: AxesName,
    distortion: Distortion | None,
    scratch: Path | None = None,
) -> Iterator[TrackerLog]:
    """Read the named trackers. A long log spills into a temporary file in `scratch`."""
    with SpooledTemporaryFile(_IN_MEMORY_BYTES, dir=str(scratch) if scratch else None) as store:
        log = TrackerLog(path, names, store)
        for block in read_blocks(path, TrackerRow, log=True):
            log.add(block, axes, distortion)
        yield log


def read_poses(block: Block, axes: AxesName) -> Floats:
    """(n, 8): time and pose. A row that holds no position has NaN there."""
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
    return np.column_stack([block.numbers("time_s"), change_axes(pose, BUILT_FROM_RAW[axes])])
