"""imu.csv, in order of time and on the audio's timeline.

The six values stay in a temporary file. Only each reading's stamp and row number are held in memory.
"""

from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np

from sixdof_data.core.arrays import Floats, Ints, Mask
from sixdof_data.core.errors import SixdofError
from sixdof_data.core.table_block import Block
from sixdof_data.core.tables import read_blocks
from sixdof_data.takes.clock import Clock
from sixdof_data.takes.cuts import Cut
from sixdof_data.takes.stamp_repair import looks_faulty, repair_stamps
from sixdof_schemas.raw import ImuRow

VALUE_COLUMNS = ("ax", "ay", "az", "gx", "gy", "gz")
MAX_READINGS = 50_000_000  # over 12 hours at 1 kHz
MAX_RATE_HZ = 20_000  # worn sensors reach 8 kHz
MIN_RATE_HZ = 15  # our choice: slower readings cannot follow a head
_MIN_READINGS = 10
_MAX_VALUE = 1e9  # a larger one stands for "no reading"
_MAX_STAMP_S = 1e20  # nanoseconds since 1970 are less, and get a message of their own
_MIN_NOISY_SHARE = 0.2  # of the readings, those at which a value turns round; white noise gives two thirds
_MAX_JITTER_S = 0.02  # our choice: a smaller step back would not show in a tracker log either
_READINGS_AT_ONCE = 1 << 18


@dataclass(frozen=True, slots=True, eq=False)
class ImuLog:
    """A sensor's usable readings, in its own axes. Its delay is still in their times."""

    path: Path
    time_s: Floats  # (readings,): in order, in seconds into the audio
    untrusted: tuple[Cut, ...]  # where faulty stamps leave the times in doubt
    _rows: Ints  # (readings,): of `_values`
    _values: Floats  # mapped from the temporary file

    def values(self, readings: slice) -> Floats:
        """(n, 6): specific force, then angular velocity."""
        return np.asarray(self._values[self._rows[readings]], float)


def read_imu_log(path: Path, clock: Clock, scratch: Path | None = None) -> ImuLog:
    """`clock` is the take's, as clock.csv gives it. Steps of that clock are undone as in a tracker log."""
    stamps_s, values = _read_rows(path, scratch)
    _require_seconds(path, stamps_s)
    rows = np.argsort(stamps_s, kind="stable") if _only_jitters(stamps_s, clock) else np.arange(len(stamps_s))
    stamps_s = stamps_s[rows]
    repaired_clock = clock
    if clock.steps or looks_faulty(stamps_s):
        # The angular velocity stands in for a tracker's path, which shows the rows' true order.
        rows_of_path = np.column_stack([stamps_s, values[rows, 3:]])
        repaired_s, repaired_clock = repair_stamps({"imu": rows_of_path}, ["imu"], clock)
        arrival_s = _regroup_packets(stamps_s, repaired_s["imu"])
        order = np.argsort(arrival_s, kind="stable")
        stamps_s = arrival_s[order]
        rows = rows[order]
    is_fresh = ~_is_repeat(stamps_s, values, rows)
    time_s = np.interp(_spread_packets(stamps_s[is_fresh]), repaired_clock.tracker_s, repaired_clock.audio_s)
    untrusted = tuple(cut for cut in repaired_clock.untrusted if cut not in clock.untrusted)
    return ImuLog(path, time_s, untrusted, rows[is_fresh], values)


def _read_rows(path: Path, scratch: Path | None) -> tuple[Floats, Floats]:
    """The (n,) stamps and (n, 6) values of the rows that hold a reading, in the file's order."""
    stamps_s = []
    count = 0
    with TemporaryFile(dir=scratch) as store:
        for block in read_blocks(path, ImuRow, log=True):
            time_s, values = _usable_readings(block)
            count += len(time_s)
            if count > MAX_READINGS:
                raise SixdofError(f"{path} has over {MAX_READINGS:,} readings; thin it, or divide the take.")
            stamps_s.append(time_s)
            store.write(values.astype(np.float32).tobytes())
        if count < _MIN_READINGS:
            raise SixdofError(
                f"{path} has only {count} rows with all six values; restore it, or if the accelerometer and "
                "the gyroscope have rows of their own, interpolate one to the other's times."
            )
        store.flush()
        mapped = np.memmap(store, np.float32, "r", shape=(count, len(VALUE_COLUMNS)))  # outlives the handle
    return np.concatenate(stamps_s), mapped


def _usable_readings(block: Block) -> tuple[Floats, Floats]:
    """Loggers write empty cells or zeros for a sensor that did not answer."""
    time_s = block.numbers("time_s")
    absurd = np.abs(time_s) > _MAX_STAMP_S
    if absurd.any():
        raise block.error(absurd.argmax(), f"time_s is {time_s[absurd.argmax()]:g}; give it in seconds.")
    values = np.column_stack([block.numbers(name, required=False) for name in VALUE_COLUMNS])
    usable = (np.abs(values) < _MAX_VALUE).all(axis=1) & values.any(axis=1)
    return time_s[usable], values[usable]


def _require_seconds(path: Path, stamps_s: Floats) -> None:
    """Judge the rate by the middle half of the stamps, which a stray stamp cannot move."""
    first_s, last_s = np.quantile(stamps_s, [0.25, 0.75])
    spacing_s = (last_s - first_s) / (len(stamps_s) / 2)
    if not 1 / MAX_RATE_HZ <= spacing_s <= 1 / MIN_RATE_HZ:
        raise SixdofError(
            f"{path}: its readings are {spacing_s:.3g} apart in time_s; give time_s in seconds, not in "
            f"milliseconds or another unit, with {MIN_RATE_HZ} to {MAX_RATE_HZ:,} readings a second."
        )


def _only_jitters(stamps_s: Floats, clock: Clock) -> bool:
    """Whether stamps that go back do so by so little that they must not be taken for steps of the clock."""
    if any(step.size_s < 0 for step in clock.steps):
        return False
    return bool(np.diff(stamps_s).min() > -_MAX_JITTER_S)


def _regroup_packets(stamps_s: Floats, repaired_s: Floats) -> Floats:
    """The repaired stamps, shared again by the readings that shared a stamp before.

    The repair centres such readings on their stamp, which would put half of them before their arrival.
    """
    firsts = np.flatnonzero(np.append(True, stamps_s[1:] != stamps_s[:-1]))
    counts = np.diff(firsts, append=len(stamps_s))
    centre_s = (repaired_s[firsts] + repaired_s[firsts + counts - 1]) / 2
    return np.repeat(centre_s, counts)


def _is_repeat(stamps_s: Floats, values: Floats, rows: Ints) -> Mask:
    """The readings that repeat the one before: under its stamp, or from a noisy sensor, which has stuck."""
    repeats = np.zeros(len(rows), bool)
    turns = 0
    for start in range(0, len(rows), _READINGS_AT_ONCE):
        changes = np.diff(values[rows[start : start + _READINGS_AT_ONCE + 1]], axis=0)
        repeats[start + 1 : start + 1 + len(changes)] = ~changes.any(axis=1)
        turns += int((changes[1:, 0] * changes[:-1, 0] < 0).sum())
    is_noisy = turns > max(_MIN_NOISY_SHARE * np.count_nonzero(~repeats), _MIN_READINGS)
    shares_a_stamp = np.append(False, stamps_s[1:] == stamps_s[:-1])
    result: Mask = repeats & (shares_a_stamp | is_noisy)
    return result


def _spread_packets(stamps_s: Floats) -> Floats:
    """Readings that share a stamp follow it at the usual spacing, so none is earlier than its arrival."""
    is_first = np.append(True, stamps_s[1:] > stamps_s[:-1])
    if is_first.all() or not is_first[1:].any():
        return stamps_s
    firsts = np.flatnonzero(is_first)
    counts = np.diff(firsts, append=len(stamps_s))
    room_s = np.diff(stamps_s[firsts], append=np.inf) / counts
    spacing_s = np.minimum(room_s, np.median(room_s[:-1]))
    place = np.arange(len(stamps_s)) - np.repeat(firsts, counts)
    spread_s: Floats = stamps_s + place * np.repeat(spacing_s, counts)
    return spread_s
