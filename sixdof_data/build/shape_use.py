"""What a take's record remembers of the headband's shape: its own, and the one that its session gave it."""

from dataclasses import fields
from typing import Any

import numpy as np
from pydantic import BaseModel

from sixdof_data.core.geometry import Transform
from sixdof_data.tracking.headband import Headband

_SCALAR_FIELDS = [field.name for field in fields(Headband) if field.name not in ("T_body_tracker", "notes")]


class StoredHeadband(BaseModel):
    """A `Headband` as JSON, without loss."""

    position_m: list[list[float]]
    quat_xyzw: list[list[float]]
    scalars: dict[str, bool | float]  # its other fields, by name
    notes: tuple[str, ...]

    @staticmethod
    def of(headband: Headband) -> "StoredHeadband":
        return StoredHeadband(
            position_m=headband.T_body_tracker.position_m.tolist(),
            quat_xyzw=headband.T_body_tracker.quat_xyzw.tolist(),
            scalars={name: np.asarray(getattr(headband, name)).item() for name in _SCALAR_FIELDS},
            notes=headband.notes,
        )

    def restore(self) -> Headband:
        T_body_tracker = Transform(np.array(self.position_m), np.array(self.quat_xyzw))
        known: dict[str, Any] = {name: self.scalars[name] for name in _SCALAR_FIELDS if name in self.scalars}
        return Headband(T_body_tracker, **known, notes=self.notes)


class Reference(BaseModel):
    """The take whose headband is the session's."""

    take: str
    log_digest: str  # by which it is known under another name
    rig: str  # the head's trackers and the axes, with which its log was read
    headband: StoredHeadband


class ShapeUse(BaseModel):
    own: StoredHeadband | None  # None if the take never shows all three trackers
    reference: Reference | None  # None if the take is the reference itself
    borrowed: bool  # whether the reference changed the take's labels or notes
    searched: str  # a signature of the takes that were looked at to find the reference
