"""Stored split assignments."""

from typing import Literal

from pydantic import ConfigDict

from sixdof_schemas.built import DATASET_FORMAT, Stored
from sixdof_schemas.raw import SplitName


class Assignment(Stored):
    """A take's split, and what the take was like when it was last seen."""

    model_config = ConfigDict(extra="forbid")

    split: SplitName
    fingerprint: str | None = None
    """Of its sound. Empty for silence, and null if unknown; then only its name identifies it."""
    group: str = ""
    """Its subject or session, in a scheme that keeps those whole."""
    planned: SplitName | None = None
    """Its planned split, in the scheme that honours those."""
    moved_from: SplitName | None = None
    """Its earlier split, until `sixdof split` has reported the move."""
    divided: bool = False
    """Whether a copy is in another split, which only a scheme from format 1 can have brought about."""


class Scheme(Stored):
    """splits/schemes/<name>.json: the assignments from which every list in splits/ is selected."""

    model_config = ConfigDict(extra="forbid")  # a garbled key would lose its assignments

    format: int = DATASET_FORMAT
    by: Literal["take", "subject", "session"]
    hold_out: list[str] = []
    """Subjects or sessions that the user chose for the test split, by the names that they had then."""
    groups: dict[str, SplitName] = {}
    """Where the new takes of each subject or session go, by its latest name."""
    takes: dict[str, Assignment] = {}
    """By take id, which is a recording's name without its last number."""
    departed: list[Assignment] = []
    """Sounds that have left the dataset, in case they return under any name."""
    lists: dict[str, dict[str, list[str | float]]] = {}
    """The filters behind each CSV file, so that it can follow a rebuild."""
    list_checksums: dict[str, str] = {}
    """Of each CSV file as it was written, so that an edit is noticed."""
