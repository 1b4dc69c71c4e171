"""Sound event localization and detection on a moving person."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from sixdof_schemas.errors import SixdofError

if TYPE_CHECKING:
    from sixdof_data.checking.calibration import calibrate
    from sixdof_data.checking.check import check
    from sixdof_data.dataset.build import build_labels
    from sixdof_data.dataset.loader import load
    from sixdof_data.dataset.splits import split
    from sixdof_data.dataset.summary import info
    from sixdof_data.simulation.sessions import simulate

__all__ = ["SixdofError", "build_labels", "calibrate", "check", "info", "load", "simulate", "split"]

# Imported on first use, so that `sixdof --help` and DataLoader workers start quickly.
_HOMES = {
    "build_labels": "dataset.build",
    "calibrate": "checking.calibration",
    "check": "checking.check",
    "info": "dataset.summary",
    "load": "dataset.loader",
    "simulate": "simulation.sessions",
    "split": "dataset.splits",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
