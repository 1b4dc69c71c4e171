"""Vive trackers as a Unity script logs them: `Time,Idx,PosX,PosY,PosZ,RotX,RotY,RotZ`."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from sixdof_data.core.arrays import Floats, Mask
from sixdof_data.core.tables import Block, Top, column_key
from sixdof_data.exchange.gear.log_format import LogFormat
from sixdof_data.exchange.gear.log_table import find_log_table
from sixdof_data.exchange.gear.log_values import LogRows

DEFAULTS = LogFormat(
    columns={
        "time": "time",
        "tracker": "idx",
        **{axis: f"pos{axis}" for axis in "xyz"},
        **{f"r{axis}": f"rot{axis}" for axis in "xyz"},
    },
    units="m",
    axes="unity",
    rotation="euler:zxy",
    angle_unit="deg",
)
# A tick of the wall clock is seen up to one row late, and these logs have ten rows a second or more.
_MAX_TICK_JITTER_S = 0.12


def recognises(top: Top) -> bool:
    return any({"idx", "posx"} <= set(map(column_key, cells)) for cells in top.rows)


def read(path: Path, form: LogFormat) -> Iterator[LogRows]:
    table = find_log_table(path, form, time_is_text=True)
    for block in table.layout.blocks(log=True):
        if not len(block):
            continue
        time_s, is_steady = _time_s(block)
        rows = table.rows(block, table.bodies[0], time_s)
        yield replace(rows, valid=rows.valid & is_steady)


def _time_s(block: Block) -> tuple[Floats, Mask]:
    """Seconds from stamps of the form "date time:running", and which rows are sure of their time.

    Unity's running clock stands still while Unity does. So in each stretch between stalls, its lag is
    measured where the wall clock's whole seconds tick, and added back.
    """
    stamps, stamp_of_row = block.words("time")
    parts = pd.Series(stamps).str.rpartition(":")
    try:
        wall_s = np.array(parts[0].to_numpy(), "datetime64[s]").astype(float)
        running_s = parts[2].str.replace(",", ".").to_numpy().astype(float)
    except ValueError as error:
        raise block.error(
            0, f"from here on, a time is not like 2024-05-06 10:00:05:29.87 ({error}); give --format table."
        ) from None
    ticks = np.flatnonzero(np.diff(wall_s)) + 1
    lag_s = (wall_s - running_s)[ticks if len(ticks) else [0]]
    lag_change_s = np.diff(lag_s, prepend=lag_s[0], append=lag_s[-1])
    is_steady = np.abs(lag_change_s) < _MAX_TICK_JITTER_S  # of each second between ticks
    stretch = np.cumsum(~is_steady[:-1])
    stretch_lag_s = pd.Series(lag_s).groupby(stretch).transform("max").to_numpy()
    ticks_passed = np.searchsorted(ticks, np.arange(len(stamps)), side="right")
    time_s = running_s + stretch_lag_s[np.maximum(ticks_passed - 1, 0)]
    return time_s[stamp_of_row], is_steady[ticks_passed][stamp_of_row]
