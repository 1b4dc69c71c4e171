"""SOFA files (AES69) of impulse responses: read as they state themselves, and written as GeneralFIR.

A SOFA file is netCDF-4, which is HDF5. It is read with h5py, which also opens the files that break netCDF's
rules, and written with h5netcdf, so that strict readers open ours.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from sixdof_data.core.arrays import Floats, norm
from sixdof_data.core.atomic import atomic_output
from sixdof_data.core.errors import SixdofError
from sixdof_data.core.geometry import direction, unit
from sixdof_data.core.paths import PathLike

LEARNT_ATTRIBUTE = "SixdofLearntFrom"  # a global attribute of a learnt response, which names its session

# Our choices. The densest public sets have 16,020 directions, and 64 microphones with 512 taps.
MAX_DIRECTIONS = 100_000
MAX_VALUES = 250_000_000  # in Data.IR
_LOWEST_RATE_HZ = 4000
_HIGHEST_RATE_HZ = 768_000
_LARGEST_ARRAY_M = 0.5  # receivers farther out are in another unit, or placeholders
_SMALLEST_ARRAY_M = 0.001  # receivers closer together are placeholders
_NO_DATE = "1970-01-01 00:00:00"  # SOFA demands dates, and equal responses must give equal files


@dataclass(frozen=True, slots=True, eq=False)
class SofaFile:
    """Positions are from the listener, in its axes: x front, y left, z up."""

    directions: Floats  # (directions, 3) unit vectors towards the source
    distances_m: Floats  # (directions,)
    impulse_responses: Floats  # (directions, receivers, taps)
    delays_s: Floats  # (directions, receivers): Data.Delay, which comes before each response
    sample_rate: float
    receivers_m: Floats | None  # (receivers, 3); None if the file has only placeholders
    is_learnt: bool  # from a session's own labels, by `calibrate --save-response`


def read_sofa(path: Path) -> SofaFile:
    """Nothing is corrected here; `sofa_sides` tests what the file states."""
    import h5py  # slow to import, and labelling needs a rig but no response

    if not path.is_file():
        raise SixdofError(f"{path} is not a file; give the path of the array's SOFA file as `response`.")
    try:
        with h5py.File(path, "r") as file:
            return _read(file, path)
    except (OSError, KeyError, ValueError, TypeError, IndexError) as error:
        raise SixdofError(
            f"{path} cannot be read as a SOFA file ({error}); copy or export it again."
        ) from None


def _read(file: Any, path: Path) -> SofaFile:
    for name in "Data.IR", "Data.SamplingRate", "SourcePosition":
        if name not in file:
            raise SixdofError(
                f"{path} has no {name}; export it as impulse responses (GeneralFIR or SimpleFreeFieldHRIR)."
            )
    impulse_responses = _impulse_responses(file["Data.IR"], path)
    count, receivers, _ = impulse_responses.shape
    rates_hz = np.unique(file["Data.SamplingRate"])
    if len(rates_hz) != 1 or not _LOWEST_RATE_HZ <= rates_hz[0] <= _HIGHEST_RATE_HZ:
        raise SixdofError(
            f"{path}: Data.SamplingRate is {rates_hz[:3].tolist()}; "
            f"give one rate, from {_LOWEST_RATE_HZ} to {_HIGHEST_RATE_HZ} Hz."
        )
    sample_rate = float(rates_hz[0])
    delay_samples = np.asarray(file.get("Data.Delay", 0), float)
    sources_m = np.broadcast_to(_sources_from_listener_m(file), (count, 3))
    distances_m = norm(sources_m)
    if not (np.all(distances_m > 0) and np.isfinite(distances_m).all() and np.isfinite(delay_samples).all()):
        raise SixdofError(
            f"{path}: a SourcePosition or a Data.Delay is not a number, or a source is at the listener; "
            "give every measurement its direction, distance and delay."
        )
    return SofaFile(
        directions=unit(sources_m),
        distances_m=distances_m,
        impulse_responses=impulse_responses,
        delays_s=np.broadcast_to(delay_samples / sample_rate, (count, receivers)),
        sample_rate=sample_rate,
        receivers_m=_receivers_m(file, receivers),
        is_learnt=LEARNT_ATTRIBUTE in file.attrs,
    )


def _impulse_responses(variable: Any, path: Path) -> Floats:
    shape = variable.shape
    if len(shape) < 3 or variable.size != np.prod(shape[:3]) or not variable.size:
        raise SixdofError(
            f"{path}: Data.IR has the shape {shape}; export (directions, receivers, taps), for one emitter."
        )
    if shape[0] > MAX_DIRECTIONS or variable.size > MAX_VALUES:
        raise SixdofError(
            f"{path}: Data.IR has the shape {shape}, and the limits are {MAX_DIRECTIONS:,} directions and "
            f"{MAX_VALUES:,} values; export fewer directions or shorter responses."
        )
    responses: Floats = variable.astype(np.float32)[()].reshape(shape[:3])
    usable = np.isfinite(responses).all(axis=-1) & responses.any(axis=-1)
    if not usable.all():
        measurement, receiver = np.argwhere(~usable)[0]
        raise SixdofError(
            f"{path}: measurement {measurement} of receiver {receiver} (counted from 0) is silent or not a "
            "number; export the file without that measurement or that receiver."
        )
    return responses


def _sources_from_listener_m(file: Any) -> Floats:
    """(n, 3). Some files move the source around the listener, and others turn the listener."""
    source_m = _cartesian(file["SourcePosition"], _is_spherical(file["SourcePosition"], default=True))
    if "ListenerPosition" in file:
        source_m = source_m - _cartesian(file["ListenerPosition"], _is_spherical(file["ListenerPosition"]))
    if "ListenerView" not in file:
        return source_m
    spherical_view = _is_spherical(file["ListenerView"])
    view = _cartesian(file["ListenerView"], spherical_view)
    above = np.array([[0.0, 0, 1]])
    if "ListenerUp" in file:
        above = _cartesian(file["ListenerUp"], _is_spherical(file["ListenerUp"], default=spherical_view))
    leftwards = np.cross(above, view)
    if not np.all(norm(leftwards) > 0):
        raise ValueError("ListenerView and ListenerUp are zero or parallel")
    front = unit(view)
    left = unit(leftwards)
    up = np.cross(front, left)
    return np.stack([np.sum(source_m * axis, axis=-1) for axis in (front, left, up)], axis=-1)


def _receivers_m(file: Any, receivers: int) -> Floats | None:
    variable = file.get("ReceiverPosition")
    if variable is None or variable.shape[:2] != (receivers, 3):
        return None
    at_first_measurement = np.asarray(variable).reshape(receivers, 3, -1)[..., 0]
    places_m = _cartesian(at_first_measurement, _is_spherical(variable))
    plausible = (
        norm(places_m).max() <= _LARGEST_ARRAY_M and np.ptp(places_m, axis=0).max() > _SMALLEST_ARRAY_M
    )
    return places_m if plausible else None


def _is_spherical(variable: Any, *, default: bool = False) -> bool:
    if "Type" not in variable.attrs:
        return default
    return "spherical" in str(variable.attrs["Type"]).lower()


def _cartesian(values: Any, is_spherical: bool) -> Floats:
    """(n, 3). SOFA's spherical positions are azimuth and elevation in degrees, and metres."""
    rows = np.asarray(values, float).reshape(-1, 3)
    return direction(rows[:, 0], rows[:, 1]) * rows[:, 2:] if is_spherical else rows


def write_sofa(
    path: PathLike,
    directions: Floats,
    impulse_responses: Floats,
    sample_rate: float,
    microphones_m: Floats,
    distance_m: float | Floats,
) -> None:
    """Write (directions, microphones, taps) responses to sources in (directions, 3) directions.

    Directions and the (microphones, 3) places are from the array's centre, in x front, y left, z up.
    """
    import h5netcdf

    count, receivers, taps = impulse_responses.shape
    x, y, z = np.transpose(directions)
    azimuth_deg = np.degrees(np.arctan2(y, x)) % 360
    elevation_deg = np.degrees(np.arctan2(z, np.hypot(x, y)))
    sources = np.column_stack([azimuth_deg, elevation_deg, np.broadcast_to(distance_m, count)])
    cartesian = {"Type": "cartesian", "Units": "metre"}
    variables = [
        ("ListenerPosition", "IC", [[0, 0, 0]], cartesian),
        ("ListenerView", "IC", [[1, 0, 0]], cartesian),
        ("ListenerUp", "IC", [[0, 0, 1]], {}),
        ("ReceiverPosition", "RC", microphones_m, cartesian),
        ("SourcePosition", "MC", sources, {"Type": "spherical", "Units": "degree, degree, metre"}),
        ("EmitterPosition", "ECI", np.zeros((1, 3, 1)), cartesian),
        ("Data.IR", "MRN", impulse_responses, {}),
        ("Data.SamplingRate", "I", [sample_rate], {"Units": "hertz"}),
        ("Data.Delay", "IR", np.zeros((1, receivers)), {}),
    ]
    description = {
        "Conventions": "SOFA",
        "Version": "1.0",
        "SOFAConventions": "GeneralFIR",
        "SOFAConventionsVersion": "1.0",
        "APIName": "sixdof",
        "APIVersion": "1.0",
        "DataType": "FIR",
        "RoomType": "free field",
        "Title": "The response of a worn microphone array",
        "AuthorContact": "unknown",
        "Organization": "unknown",
        "Comment": "Azimuth runs anticlockwise from the front.",
        "License": "No license provided, ask the author for permission",
        "DateCreated": _NO_DATE,
        "DateModified": _NO_DATE,
    }
    with atomic_output(Path(path)) as partial, h5netcdf.File(partial, "w") as file:
        file.dimensions = {"M": count, "R": receivers, "N": taps, "E": 1, "C": 3, "I": 1}
        file.attrs.update(_as_characters(description))
        for name, dimensions, values, attributes in variables:
            variable = file.create_variable(name, tuple(dimensions), data=np.asarray(values, float))
            variable.attrs.update(_as_characters(attributes))


def _as_characters(attributes: dict[str, str]) -> dict[str, np.bytes_]:
    """SOFA's readers expect netCDF's arrays of characters, not its strings."""
    return {name: np.bytes_(text) for name, text in attributes.items()}
