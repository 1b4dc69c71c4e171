"""Label arrays, and DCASE's CSV form of them."""

from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv as arrow_csv
from numpy.typing import NDArray

from sixdof_schemas.built import LabelRow
from sixdof_schemas.columns import columns_of

Labels = NDArray[np.void]  # of LABEL_TYPE, sorted by frame, class and track
_FIELDS: list[tuple[str, Any]] = [
    (column.name, "<i4" if column.kind is int else "<f8") for column in columns_of(LabelRow)[1:]
]
LABEL_TYPE = np.dtype(_FIELDS)


@cache
def stored_label_type(name_length: int) -> np.dtype[np.void]:
    """The rows of a shard's `labels` table, which start with the recording's name."""
    return np.dtype([("recording", f"S{name_length}"), *_FIELDS])


def dcase_csv(labels: Labels) -> bytes:
    """No header; integer frame, class, track, azimuth, elevation, and distance in centimetres."""
    columns = [labels[name] for name in ("frame", "class", "track")]
    columns += [labels["azimuth_deg"], labels["elevation_deg"], labels["distance_m"] * 100]
    table = pa.table([np.rint(column).astype(np.int64) for column in columns], names=list("abcdef"))
    sink = pa.BufferOutputStream()
    arrow_csv.write_csv(table, sink, arrow_csv.WriteOptions(include_header=False))
    return bytes(sink.getvalue())
