"""Project Aria's closed_loop_trajectory.csv."""

from sixdof_data.core.tables import Top, column_key
from sixdof_data.exchange.gear.formats import table
from sixdof_data.exchange.gear.log_format import CAMERA_AXES, LogFormat

DEFAULTS = LogFormat(
    columns={
        "time": "tracking_timestamp_us",
        **{axis: f"t{axis}_world_device" for axis in "xyz"},
        **{f"q{axis}": f"q{axis}_world_device" for axis in "xyzw"},
    },
    units="m",
    time_unit="us",
    axes="z-up",
    rotation="quaternion",
    starts_at_origin=True,
    needs_head_front=CAMERA_AXES,
    needs_head_up=True,
)


def recognises(top: Top) -> bool:
    return any("tx_world_device" in map(column_key, cells) for cells in top.rows)


read = table.read
