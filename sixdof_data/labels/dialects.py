"""Which dialect of DCASE's labels a file is in.

The number of columns does not identify one, so the header and the values must, or the user.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from sixdof_data.core.arrays import Floats, norm
from sixdof_data.core.errors import SixdofError
from sixdof_data.labels.label_files import LabelFile

DIALECTS = {
    "polar": "frame,class,track,azimuth,elevation",
    "polar-cm": "frame,class,track,azimuth,elevation,distance in cm",
    "polar-m": "frame,class,track,azimuth,elevation,distance in m",
    "xyz": "frame,class,track,x,y,z",
    "xyz-cm": "frame,class,track,x,y,z,distance in cm",
    "xyz-m": "frame,class,track,x,y,z,distance in m",
    "trackless": "frame,class,azimuth,elevation",
    "trackless-cm": "frame,class,azimuth,elevation,distance in cm",
    "events": "class name,start,end,elevation,azimuth,distance in m",
}
MAX_ELEVATION_DEG = 90.5  # with room for rounding
NEAREST_CM = 10  # sources are typically between this and `_FARTHEST_M` away
_FARTHEST_M = 25
_MAX_AZIMUTH_DEG = 360
_MAX_VECTOR_PART = 10  # a network's vectors are not of unit length
_MAX_NEAR_UNIT_PART = 1.5
_MAX_NEAR_UNIT_LENGTH = 1.8  # just over that of (1, 1, 1)
_MAX_STEREO_AZIMUTH_DEG = 90  # DCASE 2025 folds the back onto the front
_MAX_USUAL_TRACK = 20  # a column that never passes this is no azimuth


def choose_dialects(files: Sequence[LabelFile], dialect: str | None, option: str) -> list[str]:
    """Each file's dialect. Files of one width share one; `option` is how the user would state it."""
    if dialect and dialect not in DIALECTS:
        raise SixdofError(f"There is no dialect {dialect!r}; use one of {', '.join(DIALECTS)}.")
    for file in files:
        require_no_stereo_header(file)
    by_width = {0: "polar"}
    for width in sorted({file.width for file in files} - {0}):
        alike = [file for file in files if file.width == width]
        if dialect and width != _width_of(dialect):
            raise SixdofError(
                f"{alike[0].path} has {width} columns, but {dialect} is {DIALECTS[dialect]}; "
                f"correct {option}."
            )
        by_width[width] = dialect or _only_dialect(alike, option)
    return [by_width[file.width] for file in files]


def require_some_dialect(file: LabelFile) -> None:
    """So that one broken file among many is named, and does not decide for the others."""
    if len(file.values) and not _fitting(file):
        _only_dialect([file], "--dialect")


def require_no_stereo_header(file: LabelFile) -> None:
    titles = " ".join(file.header)
    has_azimuth = re.search(r"azi|\baz\b", titles)
    has_elevation = re.search(r"ele|\bel\b", titles)
    if not has_elevation and ("screen" in titles or (has_azimuth and "dist" in titles)):
        raise stereo_error(file.path)


def stereo_error(path: Path, option: str | None = None) -> SixdofError:
    """With an `option`, the evidence leaves room for doubt, and the user may overrule it."""
    verb = "seems to be" if option else "is"
    otherwise = f" If these labels do have elevations, say which dialect with {option}." if option else ""
    return SixdofError(
        f"{path} {verb} in DCASE 2025's stereo format (frame,class,source,azimuth,distance,onscreen), which "
        f"has no elevation and cannot tell front from back; "
        f"use full directions, such as STARSS23's.{otherwise}"
    )


def _width_of(dialect: str) -> int:
    return len(DIALECTS[dialect].split(","))


def _only_dialect(files: Sequence[LabelFile], option: str) -> str:
    """The one that fits these files of one width, taken together."""
    together = replace(files[0], values=np.concatenate([file.values for file in files]))
    fitting = _fitting(together)
    if len(fitting) < 2 and _has_stereo_values(together):
        raise stereo_error(together.path, option)
    if len(fitting) == 1:
        return fitting[0]
    culprit = next((file for file in files if not _fitting(file)), together)
    offered = fitting or [name for name in DIALECTS if _width_of(name) == together.width]
    choices = "; or ".join(f"{name} ({DIALECTS[name]})" for name in offered)
    caution = " DCASE 2025's stereo format is neither, and is not read." if _could_be_stereo(together) else ""
    raise SixdofError(
        f"{culprit.path} fits {'more than one' if fitting else 'no'} label dialect; "
        f"check its values, and say which it is with {option}: {choices}.{caution}"
    )


def _could_be_stereo(file: LabelFile) -> bool:
    """A track, an azimuth in front and a positive distance, under no title that says otherwise."""
    if file.width not in (5, 6) or file.names or not _has_tracks(file):
        return False
    if any(re.search(r"ele|\bel\b|\bz\b", title) for title in file.header):
        return False
    in_front = np.abs(file.values[:, 3]).max() <= _MAX_STEREO_AZIMUTH_DEG
    return bool(in_front and file.values[:, 4].min() > 0)


def _has_stereo_values(file: LabelFile) -> bool:
    if not _could_be_stereo(file):
        return False
    is_no_elevation = file.values[:, 4].max() > MAX_ELEVATION_DEG
    if file.width == 6:
        if not is_no_elevation and not file.values[:, 5].any():
            return False  # predictions without distances; as stereo, all would sound from within 90 cm
        ends_in_onscreen = np.isin(file.values[:, 5], (0, 1)).all()
        return bool(ends_in_onscreen) and "xyz" not in _fitting(file)
    return bool(is_no_elevation and file.values[:, 2].max() <= _MAX_USUAL_TRACK)


def _fitting(file: LabelFile) -> list[str]:
    """The dialects that neither the header nor the values rule out."""
    if file.names or re.search("start|onset", file.title(1)):
        return ["events"] if file.width == _width_of("events") else []
    if file.width == 4:
        return ["trackless"] if _is_trackless(file) else []
    units = _distance_units(file)
    if file.width == 5:
        has_centimetres = "cm" in units and file.values[:, -1].min() > 0
        fits = {"polar": _is_polar(file), "trackless-cm": _is_trackless(file) and has_centimetres}
        return [name for name, fit in fits.items() if fit]
    if file.width == 6:
        return _fitting_six_columns(file, units)
    return [f"xyz-{unit}" for unit in units] if _has_tracks(file) else []


def _fitting_six_columns(file: LabelFile, units: Sequence[str]) -> list[str]:
    angles = file.values[:, 3:5]
    vectors = file.values[:, 3:6]
    titled_azimuth = "az" in file.title(3)
    polar = _is_polar(file)
    cartesian = _has_tracks(file) and not titled_azimuth and np.abs(vectors).max() <= _MAX_VECTOR_PART
    if polar and cartesian:
        # No one writes whole files of fractions of a degree, or long vectors of whole numbers.
        polar = _is_whole(angles) or np.abs(angles).max() > _MAX_NEAR_UNIT_PART
        cartesian = not (_is_whole(angles) and norm(vectors).max() > _MAX_NEAR_UNIT_LENGTH)
    fitting = [f"polar-{unit}" for unit in units] if polar else []
    return [*fitting, "xyz"] if cartesian else fitting


def _is_polar(file: LabelFile) -> bool:
    return _has_tracks(file) and _has_angles(file, 3) and file.title(3).strip("[] ") != "x"


def _is_trackless(file: LabelFile) -> bool:
    return _has_angles(file, 2) and not re.search("track|source", file.title(2))


def _has_tracks(file: LabelFile) -> bool:
    tracks = file.values[:, 2]
    return _is_whole(tracks) and bool(tracks.min() >= 0) and "az" not in file.title(2)


def _has_angles(file: LabelFile, azimuth_column: int) -> bool:
    azimuth_deg = np.abs(file.values[:, azimuth_column]).max()
    elevation_deg = np.abs(file.values[:, azimuth_column + 1]).max()
    return bool(azimuth_deg <= _MAX_AZIMUTH_DEG and elevation_deg <= MAX_ELEVATION_DEG)


def _distance_units(file: LabelFile) -> list[str]:
    """The units in which the last column could be distances. Zeros mean that none is given."""
    stated = re.search(r"(?<![a-z])c?m\b", file.title(file.width - 1))
    if stated:
        return [stated[0]]
    last = file.values[:, -1]
    distances = last[last != 0]
    if not len(distances):
        return ["m"]
    is_system_output = file.width == _width_of("xyz-m")  # a network's distance may dip below 0
    if distances.min() < 0 and not is_system_output:
        return []
    typical = np.median(distances)
    fits = {"cm": typical >= NEAREST_CM, "m": typical <= _FARTHEST_M}
    return [unit for unit, fit in fits.items() if fit]


def _is_whole(values: Floats) -> bool:
    return bool((values == np.rint(values)).all())
