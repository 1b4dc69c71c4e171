"""The index's columns for what a take's sound confirmed, and for its faulty channels."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from sixdof_data.core.arrays import Mask
from sixdof_schemas.findings import Aspect

if TYPE_CHECKING:
    import pandas as pd

FAULTY_CHANNEL_COLUMNS = ("dead_channels", "clipping_channels", "inverted_channels")
_ANGLE_DIGITS = 2


def aspect_columns(verified: Mapping[Aspect, float | None]) -> dict[str, Any]:
    """Every column for an aspect or its angle, with its value for a take of which this was verified."""
    columns: dict[str, Any] = {}
    for aspect in Aspect:
        columns[f"verified_{aspect}"] = aspect in verified
        if aspect is not Aspect.TIMING:
            angle_deg = verified.get(aspect)
            columns[f"verified_{aspect}_deg"] = None if angle_deg is None else round(angle_deg, _ANGLE_DIGITS)
    return columns


def verified_aspects(row: Mapping[Any, Any]) -> dict[Aspect, float | None]:
    """The reverse of `aspect_columns`, from a row of the index."""
    verified = {}
    for aspect in Aspect:
        if row[f"verified_{aspect}"]:
            angle_deg = row.get(f"verified_{aspect}_deg")
            verified[aspect] = None if angle_deg is None or np.isnan(angle_deg) else float(angle_deg)
    return verified


def channel_list(channels: Iterable[int]) -> str:
    """As the index spells it."""
    return " ".join(map(str, sorted(set(channels))))


def listed_channels(text: str) -> set[int]:
    """The reverse of `channel_list`."""
    return {int(word) for word in text.split() if word.isdecimal()}


def has_faulty_channel(index: "pd.DataFrame", channels: Sequence[int] | None) -> Mask:
    """For each row, whether one of these channels is dead, clipping or inverted. None is all channels."""
    faulty = np.zeros(len(index), bool)
    for column in FAULTY_CHANNEL_COLUMNS:
        for text in index[column].dropna().unique():
            listed = listed_channels(text)
            if listed if channels is None else listed.intersection(channels):
                faulty |= (index[column] == text).to_numpy(bool)
    return faulty
