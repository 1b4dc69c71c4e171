"""trackers.csv, in x front, y left, z up, and in constant memory however long it is.

Only a log whose stamps need repair is read again, with every stamp and position in memory.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO

import numpy as np

from sixdof_data.core.arrays import Floats, norm
from sixdof_data.core.errors import SixdofError
from sixdof_data.core.tables import Block, read_blocks
from sixdof_data.rig.readings import Readings
from sixdof_data.rig.resolved import ResolvedRig
from sixdof_data.takes.clock import Clock
from sixdof_data.takes.stamp_repair import find_skips, looks_faulty, repair_stamps
from sixdof_schemas.names import folded
from sixdof_schemas.raw import TrackerRow

MAX_READINGS_A_SECOND = 10_000  # of one tracker
_QUATERNION = ("qx", "qy", "qz", "qw")
_BUCKET_S = 10.0
_IN_MEMORY_BYTES = 48 << 20


class TrackerLog:
    """The usable readings of some trackers, sorted into buckets of time as they are read."""

    def __init__(self, path: Path, store: IO[bytes], clock: Clock) -> None:
        self.path = path
        self.clock = clock  # maps the audio to the time of these readings
        self.names_seen: set[str] = set()
        self.count: Counter[str] = Counter()
        self.oriented: Counter[str] = Counter()  # readings with a quaternion; the others' is NaN
        self.first_s, self.last_s = np.inf, -np.inf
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

    def add(self, name: str, readings: Readings) -> None:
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
    clock: Clock | None = None,
) -> Iterator[TrackerLog]:
    """Read the named trackers onto an unbroken time. A long log spills into a temporary file in `scratch`.

    Given the take's clock, the log's own `clock` is that one, with what the log shows of its steps.
    """
    clock = clock or Clock.shared()
    names = list(dict.fromkeys(names))
    with SpooledTemporaryFile(_IN_MEMORY_BYTES, dir=str(scratch) if scratch else None) as store:
        log = TrackerLog(path, store, clock)
        faulty = bool(clock.steps or clock.unproven_grid_s)
        last_s: dict[str, Floats] = {name: np.empty(0) for name in names}
        for name, readings in _read_trackers(log, names, rig):
            faulty = faulty or looks_faulty(np.concatenate([last_s[name], readings.time_s]))
            if not faulty and name in rig.head_trackers:
                faulty = bool(len(find_skips(readings.time_s, readings.pose[:, :3])))
            last_s[name] = readings.time_s[-1:]
            log.add(name, readings)
        if faulty and log.count:
            log = _repaired(log, store, names, rig)
        yield log


def _repaired(log: TrackerLog, store: IO[bytes], names: Sequence[str], rig: ResolvedRig) -> TrackerLog:
    """Read the log again for its stamps in the order of the rows, and once more if any must change."""
    parts = defaultdict(list)
    for name, readings in _read_trackers(log, names, rig):
        parts[name].append(np.column_stack([readings.time_s, readings.pose[:, :3]]))
    rows = {name: np.concatenate(parts.pop(name)) for name in list(parts)}
    stamps_s, log.clock = repair_stamps(rows, rig.head_trackers, log.clock)
    if all(np.array_equal(stamps_s[name], rows[name][:, 0]) for name in rows):
        return log
    store.seek(0)
    repaired = TrackerLog(log.path, store, log.clock)
    for name, readings in _read_trackers(repaired, names, rig):
        first = repaired.count[name]
        repaired.add(name, Readings(stamps_s[name][first : first + len(readings)], readings.pose))
    return repaired


def _read_trackers(log: TrackerLog, names: Sequence[str], rig: ResolvedRig) -> Iterator[tuple[str, Readings]]:
    """Each named tracker's usable readings, a block at a time in the file's order. Fills `log.names_seen`."""
    wanted = {folded(name): position for position, name in enumerate(names)}
    for block in read_blocks(log.path, TrackerRow, log=True):
        words, word = block.words("tracker")
        log.names_seen.update(words[:100] if len(log.names_seen) < 100 else ())
        tracker = np.array([wanted.get(folded(name), -1) for name in words], int)[word]
        usable = (tracker >= 0) & (block.truths("valid") if "valid" in block else True)
        raw = read_poses(block.select(usable))
        readings = Readings(raw.time_s, rig.room_poses(raw.pose))
        known = np.isfinite(readings.pose[:, :3]).all(axis=1)
        for position, name in enumerate(names):
            own = known & (tracker[usable] == position)
            if own.any():
                yield name, readings[own]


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
