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
    from sixdof_data.exchange.dcase_export import export_dcase
    from sixdof_data.exchange.dcase_import import import_dcase
    from sixdof_data.exchange.published_export import export_6dof
    from sixdof_data.exchange.published_import import import_6dof
    from sixdof_data.exchange.release import export_release
    from sixdof_data.exchange.take_import import import_take
    from sixdof_data.labels.dcase import read_dcase
    from sixdof_data.models.prediction import predict
    from sixdof_data.models.training import train
    from sixdof_data.scores.evaluation import evaluate
    from sixdof_data.simulation.sessions import simulate

# Imported on first use, so that `sixdof --help` and DataLoader workers start quickly.
_HOMES = {
    "build_labels": "dataset.build",
    "calibrate": "checking.calibration",
    "check": "checking.check",
    "evaluate": "scores.evaluation",
    "export_6dof": "exchange.published_export",
    "export_dcase": "exchange.dcase_export",
    "export_release": "exchange.release",
    "import_6dof": "exchange.published_import",
    "import_dcase": "exchange.dcase_import",
    "import_take": "exchange.take_import",
    "info": "dataset.summary",
    "load": "dataset.loader",
    "predict": "models.prediction",
    "train": "models.training",
    "read_dcase": "labels.dcase",
    "simulate": "simulation.sessions",
    "split": "dataset.splits",
}
__all__ = [
    "SixdofError",
    "build_labels",
    "calibrate",
    "check",
    "evaluate",
    "export_6dof",
    "export_dcase",
    "export_release",
    "import_6dof",
    "import_dcase",
    "import_take",
    "info",
    "load",
    "predict",
    "read_dcase",
    "simulate",
    "split",
    "train",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
