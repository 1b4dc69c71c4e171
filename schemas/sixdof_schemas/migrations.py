"""How data from earlier releases becomes the current format. Readers see only the current one.

Dataset format 1 and run format 1 are releases 0.1.0 and 0.2.0. A file that states its format is migrated by
that. A file that states none is known by the name of a column or key that format 2 added.

These are changes of shape only. What has to be measured from shards is in `sixdof_data.dataset.migration`.
"""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

from sixdof_schemas.built import CLIPS_FILE, INDEX_FILE, LABELS_FILE
from sixdof_schemas.cuts import CutCause
from sixdof_schemas.names import folded

JsonObject = dict[str, Any]
TakeId = Callable[[str, str], str]  # gives a take's id from its session and its name

# Release 0.2.0 added `checksums` without raising the format, so a format-1 index may have it or not.
_FORMAT_1_INDEX_DEFAULTS = {
    "checksums": "",
    "fingerprint": None,
    "ambisonic": False,
    "imu_source": "computed",
    "worst_uncertainty_deg": None,
    "shard_format": 1,
    "verified_timing": False,
    "verified_steadiness": False,
    "verified_sides": False,
    "verified_direction": False,
    "verified_steadiness_deg": None,
    "verified_sides_deg": None,
    "verified_direction_deg": None,
    "dead_channels": "",
    "clipping_channels": "",
    "inverted_channels": "",
}
# Format 1's spot check passed takes with gross faults, so its word is not taken. The takes that it passed are
# those that have a `sound_error_deg`.
_FORMAT_1_INDEX_OVERRIDES = {"verified": False}
_FORMAT_1_LABEL_DEFAULTS = {"uncertainty_deg": math.nan}
_FORMAT_1_CLIP_DEFAULTS = {"fingerprint": None}


def column_defaults(file_name: str, stated_format: int | None) -> dict[str, Any]:
    """The columns that a Parquet table may lack because of its age, and the value that each row then has."""
    if file_name == INDEX_FILE and stated_format == 1:
        return _FORMAT_1_INDEX_DEFAULTS
    if file_name == CLIPS_FILE:  # it states no format
        return _FORMAT_1_CLIP_DEFAULTS
    if file_name == LABELS_FILE:  # nor does this
        return _FORMAT_1_LABEL_DEFAULTS
    return {}


def column_overrides(file_name: str, stated_format: int | None) -> dict[str, Any]:
    """The columns whose stored values no longer hold, and the value that each row has in their place."""
    return _FORMAT_1_INDEX_OVERRIDES if file_name == INDEX_FILE and stated_format == 1 else {}


def migrate_excluded_row(row: JsonObject) -> JsonObject:
    """A row of excluded.csv. Format 1 gives the cause only in words."""
    if "cause" in row:
        return row
    reason = str(row.get("reason"))
    for cause in CutCause:
        opening_words = cause.words.partition("{}")[0]
        if reason.startswith(opening_words):
            return row | {"cause": cause}
    return row | {"cause": CutCause.OTHER}


def migrate_take_record(stored: JsonObject, take_id: TakeId) -> JsonObject:
    """What a build remembers of a take. Format 1 has no id, and names the session's folder, not the audio."""
    if "id" in stored:
        return stored
    return stored | {
        "id": take_id(stored["session"], stored["take"]),
        "audio_path": str(Path(stored["source"], stored["take"], "audio.wav")),
        "recordings": [
            _FORMAT_1_INDEX_DEFAULTS | row | _FORMAT_1_INDEX_OVERRIDES for row in stored.get("recordings", [])
        ],
        "excluded": [migrate_excluded_row(row) for row in stored.get("excluded", [])],
    }


def migrate_scheme(stored: JsonObject, take_id: TakeId) -> JsonObject:
    """A split scheme. Format 1 knows a take only as `session/take`, so its sound is left unknown."""
    if stored.get("format") != 1:
        return stored
    takes = {}
    for key, split in stored.get("takes", {}).items():
        session, _, take = key.rpartition("/")
        takes[take_id(session, take)] = {"split": split}
    groups = {folded(name): split for name, split in stored.get("groups", {}).items()}
    return stored | {"format": 2, "takes": takes, "groups": groups}


def migrate_run(stored: JsonObject) -> JsonObject:
    """A run.json. Format 1 does not list what the model learnt from."""
    if stored.get("format", 1) == 1:
        return stored | {"format": 2, "learnt": None}
    return stored
