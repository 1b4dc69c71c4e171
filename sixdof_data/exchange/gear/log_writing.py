"""A log's rows, as a take's trackers.csv."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.csv as arrow_csv

from sixdof_data.core.arrays import Floats, Mask
from sixdof_data.core.atomic import flush_to_disk
from sixdof_data.core.errors import SixdofError
from sixdof_data.exchange.gear.log_values import LogRows
from sixdof_data.rig.axes import AXES, Axes
from sixdof_data.rig.readings import Readings
from sixdof_schemas import raw
from sixdof_schemas.columns import column_names
from sixdof_schemas.names import folded

# Our choice, for judging a log's scale: over this time a head's movement outweighs a tracker's jitter.
THINNED_STEP_S = 0.2


@dataclass(slots=True, eq=False)
class WrittenTracker:
    """What was written of one tracker. Times are seconds from the audio's start, in the file's order."""

    time_parts_s: list[Floats] = field(default_factory=list)
    valid_parts: list[Mask] = field(default_factory=list)
    thinned_parts: list[Readings] = field(default_factory=list)
    has_position: bool = False  # it was somewhere other than the origin
    has_turned: bool = False
    last_pose: Floats = field(default_factory=lambda: np.full(7, np.inf))
    first_quat_xyzw: Floats | None = None

    @property
    def time_s(self) -> Floats:
        return np.concatenate(self.time_parts_s)

    @property
    def valid(self) -> Mask:
        return np.concatenate(self.valid_parts)

    @property
    def thinned(self) -> Readings:
        """The valid readings, one every THINNED_STEP_S, in the session's axes."""
        return Readings.merge(self.thinned_parts)

    def add(self, time_s: Floats, pose: Floats, valid: Mask) -> None:
        """Take note of rows that were written."""
        self.time_parts_s.append(time_s)
        self.valid_parts.append(valid)
        valid_rows = np.flatnonzero(valid)
        _, first_in_step = np.unique(np.floor(time_s[valid_rows] / THINNED_STEP_S), return_index=True)
        rows = valid_rows[first_in_step]
        self.thinned_parts.append(Readings(time_s[rows], pose[rows]))

    def notice_movement(self, pose: Floats) -> None:
        """Take note of (n, 7) poses that the logger vouches for."""
        if not len(pose) or self.has_position:
            return
        if self.first_quat_xyzw is None:
            self.first_quat_xyzw = pose[0, 3:]
        self.has_position = bool(np.nan_to_num(pose[:, :3]).any())
        self.has_turned |= bool(np.nan_to_num(pose[:, 3:] - self.first_quat_xyzw).any())

    def is_fresh(self, pose: Floats) -> Mask:
        """Which of the next (n, 7) poses differ from the one before."""
        values = np.nan_to_num(pose)
        fresh = np.asarray(np.diff(values, axis=0, prepend=[self.last_pose]).any(axis=1))
        self.last_pose = values[-1]
        return fresh


def write_trackers(
    log: Path,
    blocks: Iterable[LogRows],
    destination: Path,
    rig: raw.Rig,
    log_axes: Axes,
    offset_s: float,
    fixed_head_m: Sequence[float] | None = None,
) -> dict[str, WrittenTracker]:
    """Write the rig's trackers, with time 0 at `offset_s` after the log's first reading.

    `fixed_head_m`, in the session's axes, stands in for the positions of a head that has only rotations.
    """
    written = {name: WrittenTracker() for name in [*rig.head.trackers, *rig.source_trackers]}
    our_names = {folded(name): name for name in written}
    names_seen: set[str] = set()
    session_axes = AXES[rig.axes]
    origin_s = None
    with destination.open("wb") as file:
        for rows in blocks:
            stamped = np.isfinite(rows.time_s)
            if not stamped.any():
                continue
            if origin_s is None:
                origin_s = rows.time_s[stamped].min()
            for their_name in sorted(set(rows.tracker[stamped])):
                names_seen.add(str(their_name))
                name = our_names.get(folded(their_name))
                if name is None:
                    continue
                tracker = written[name]
                own = stamped & (rows.tracker == their_name)
                time_s = rows.time_s[own] - origin_s - offset_s
                pose = session_axes.raw_poses(log_axes.built_poses(rows.pose[own]))
                valid = rows.valid[own]
                tracker.notice_movement(pose[valid])
                if name not in rig.head.trackers:
                    valid &= rows.located[own]
                elif fixed_head_m is None:
                    # Real gear on a real head never repeats all seven numbers.
                    valid &= rows.located[own] & tracker.is_fresh(pose)
                else:
                    pose[:, :3] = fixed_head_m
                _append(file, name, time_s, pose, valid)
                tracker.add(time_s, pose, valid)
    flush_to_disk(destination)
    _require_trackers(log, written, sorted(names_seen))
    return written


def _append(file: BinaryIO, name: str, time_s: Floats, pose: Floats, valid: Mask) -> None:
    columns = [time_s.round(6), [name] * len(pose), *pose.round(7).T, valid.astype(int)]
    table = pa.table([pa.array(column, from_pandas=True) for column in columns], column_names(raw.TrackerRow))
    arrow_csv.write_csv(table, file, arrow_csv.WriteOptions(include_header=file.tell() == 0))


def _require_trackers(log: Path, written: dict[str, WrittenTracker], names_seen: Sequence[str]) -> None:
    if not names_seen:
        raise SixdofError(f"{log} has no readings with a time; export the log again.")
    for name, tracker in written.items():
        if not tracker.time_parts_s:
            raise SixdofError(
                f"{log} has no tracker {name!r}. Its bodies are {', '.join(names_seen[:20])}; name them "
                f"with --head, --loudspeaker and --source, such as --head {names_seen[0]!r}."
            )
