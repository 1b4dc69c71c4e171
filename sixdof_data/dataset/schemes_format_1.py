"""Reading the split schemes of dataset format 1, which knew a take only as `session/take`."""

from typing import Literal

from pydantic import ConfigDict, ValidationError

from sixdof_data.dataset.identity import take_stem
from sixdof_schemas.built import Stored
from sixdof_schemas.names import folded
from sixdof_schemas.raw import SplitName
from sixdof_schemas.splits import Assignment, Scheme


class _SchemeFormat1(Stored):
    model_config = ConfigDict(extra="forbid")

    format: Literal[1]
    by: Literal["take", "subject", "session"]
    hold_out: list[str] = []
    groups: dict[str, SplitName] = {}
    takes: dict[str, SplitName] = {}
    lists: dict[str, dict[str, list[str | float]]] = {}


def upgrade_scheme(stored: bytes) -> Scheme | None:
    """None unless the file has format 1. The takes' sounds are unknown until `assign` first sees them."""
    try:
        old = _SchemeFormat1.model_validate_json(stored)
    except ValidationError:
        return None
    takes = {}
    for key, split in old.takes.items():
        session, _, take = key.rpartition("/")
        takes[take_stem(session, take)] = Assignment(split=split)
    groups = {folded(name): split for name, split in old.groups.items()}
    return Scheme(by=old.by, hold_out=old.hold_out, groups=groups, takes=takes, lists=old.lists)
