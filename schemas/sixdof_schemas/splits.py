"""Stored split assignments."""

from typing import Literal

from pydantic import ConfigDict

from sixdof_schemas.built import DATASET_FORMAT, Stored
from sixdof_schemas.raw import SplitName


class Scheme(Stored):
    """splits/schemes/<name>.json: the assignments from which every list in splits/ is selected."""

    model_config = ConfigDict(extra="forbid")  # a garbled key would lose its assignments

    format: int = DATASET_FORMAT
    by: Literal["take", "subject", "session"]
    hold_out: list[str] = []
    """Subjects or sessions that the user chose for the test split."""
    groups: dict[str, SplitName] = {}
    """The split of each whole subject or session."""
    takes: dict[str, SplitName] = {}
    """By `session/take`. Takes that have left the dataset stay here, in case they return."""
    lists: dict[str, dict[str, list[str | float]]] = {}
    """The filters behind each CSV file, so that it can follow a rebuild."""
