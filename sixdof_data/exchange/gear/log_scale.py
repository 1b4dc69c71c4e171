"""A test of a log's unit of length, such as millimetres that were taken for metres.

A room's origin may be anywhere, as on a map grid or at sea level, so no test looks at a position itself.
One looks at the head's speed, and the other at its distance from the loudspeakers.
"""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from sixdof_data.core.arrays import Floats, norm
from sixdof_data.core.errors import SixdofError
from sixdof_data.core.geometry import LENGTHS_M
from sixdof_data.exchange.gear.log_format import LogFormat
from sixdof_data.exchange.gear.log_writing import WrittenTracker
from sixdof_data.rig.readings import Readings
from sixdof_schemas import raw

# These are our choices.
MAX_MEDIAN_SPEED_M_S = 50.0  # faster than a car; a slow walk in millimetres reads as 500
MAX_NEAREST_SOURCE_M = 100.0  # a source 1 m away reads as this in centimetres
ROOM_SIZE_M = 30.0  # a finer unit explains a distance if it brings the source this near
_MIN_STEPS = 5  # the median of fewer may be one jump of the tracker


def check_scale(
    path: Path, form: LogFormat, written: Mapping[str, WrittenTracker], rig: raw.Rig, *, head_is_fixed: bool
) -> None:
    """Refuse positions that only make sense in a finer unit.

    `head_is_fixed` says that the head's place is the user's, in metres, and not the log's.
    """
    unit_m = LENGTHS_M.get(form.units or "", 0.0)
    scales = {unit: length_m / unit_m for unit, length_m in LENGTHS_M.items() if length_m < unit_m}
    if not scales:
        return
    head = max((written[name].thinned for name in rig.head.trackers), key=len)
    remedy = f"Check the unit of its positions: give --units {' or '.join(reversed(scales))}"

    speed_m_s = _median_speed_m_s(head)
    if speed_m_s > MAX_MEDIAN_SPEED_M_S:
        raise SixdofError(f"{path}: read in {form.units}, the head moves at {speed_m_s:,.0f} m/s. {remedy}.")

    def nearest_source_m(scale: float) -> float:
        """The distance if the log's positions are multiplied by `scale`, or 0 if no source is placed."""
        head_m = _median_place_m(head) * (1.0 if head_is_fixed else scale)
        distances_m = [float(norm(place_m - head_m)) for place_m in _source_places_m(written, rig, scale)]
        return min(distances_m, default=0.0)

    distance_m = nearest_source_m(1.0)
    fits_a_room_otherwise = any(nearest_source_m(scale) < ROOM_SIZE_M for scale in scales.values())
    if distance_m > MAX_NEAREST_SOURCE_M and fits_a_room_otherwise:
        raise SixdofError(
            f"{path}: read in {form.units}, the head is {distance_m:,.0f} m from the nearest source. "
            f"{remedy}. If the unit is right, give the loudspeakers' places from the log's own origin."
        )


def _median_speed_m_s(readings: Readings) -> float:
    """The median leaves out a tracker's jumps. It is 0 where there are too few readings to tell."""
    step_s = np.diff(readings.time_s)
    step_m = norm(np.diff(readings.transform.position_m, axis=0))
    apart = step_s > 0
    if apart.sum() < _MIN_STEPS:
        return 0.0
    return float(np.median(step_m[apart] / step_s[apart]))


def _median_place_m(readings: Readings) -> Floats:
    place_m: Floats = np.median(readings.transform.position_m, axis=0)
    return place_m


def _source_places_m(written: Mapping[str, WrittenTracker], rig: raw.Rig, scale: float) -> list[Floats]:
    """In the session's axes. `scale` applies to the tracked ones, since a fixed one is given in metres."""
    places_m: list[Floats] = []
    for loudspeaker in rig.loudspeakers.values():
        if loudspeaker.position is not None:
            places_m.append(np.array(loudspeaker.position))
    for tracker in rig.source_trackers:
        if written[tracker].valid.any():
            places_m.append(scale * _median_place_m(written[tracker].thinned))
    return places_m
