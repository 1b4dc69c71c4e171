"""Stored split assignments."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

from sixdof_data.core.atomic import write_text
from sixdof_data.core.errors import SixdofError
from sixdof_data.dataset.identity import take_ids, take_stem
from sixdof_schemas.built import DATASET_FORMAT, SPLITS_FOLDER
from sixdof_schemas.migrations import migrate_scheme
from sixdof_schemas.splits import Scheme

if TYPE_CHECKING:
    import pandas as pd

DEFAULT_SCHEME = "take"


def read_schemes(folder: Path) -> dict[str, Scheme]:
    schemes = {}
    for path in sorted((folder / SPLITS_FOLDER / "schemes").glob("[!.]*.json")):
        try:
            stored = json.loads(path.read_bytes())
            schemes[path.stem] = Scheme.model_validate(migrate_scheme(stored, take_stem))
        except (ValueError, AttributeError):  # not JSON, or not the shape of a scheme
            raise SixdofError(
                f"{path} is damaged, or from a later sixdof; restore it from a copy, "
                "or delete it and run `sixdof split`, "
                "which may then assign takes differently."
            ) from None
        if schemes[path.stem].format > DATASET_FORMAT:
            raise SixdofError(f"{path} is from a later sixdof; upgrade sixdof.")
    return schemes


def write_scheme(folder: Path, name: str, scheme: Scheme) -> None:
    write_text(folder / SPLITS_FOLDER / "schemes" / f"{name}.json", scheme.model_dump_json(indent=1))


def splits_of(index: "pd.DataFrame", scheme: Scheme) -> "pd.Series[str]":
    """Each recording's split; missing for a take that has none yet.

    A build that was interrupted may have given a take's name to another sound, which then has none yet.
    """
    ids = take_ids(index)
    splits = ids.map({take_id: str(one.split) for take_id, one in scheme.takes.items()})
    assigned_sound = ids.map({take_id: one.fingerprint for take_id, one in scheme.takes.items()})
    comparable = assigned_sound.notna() & index["fingerprint"].notna()
    replaced = comparable & (assigned_sound.astype(object) != index["fingerprint"].astype(object))
    return splits.mask(replaced)
