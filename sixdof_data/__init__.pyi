# The public names. lazy_loader reads this file when sixdof_data is imported, and so do type checkers.

from .build.raw_sessions import build_labels as build_labels
from .checking.calibration import calibrate as calibrate
from .checking.check import check as check
from .core.errors import SixdofError as SixdofError
from .dataset.loader import load as load
from .exchange.dcase_export import export_dcase as export_dcase
from .exchange.dcase_import import import_dcase as import_dcase
from .exchange.events_import import import_events as import_events
from .exchange.published_export import export_6dof as export_6dof
from .exchange.published_import import import_6dof as import_6dof
from .exchange.release import export_release as export_release
from .exchange.take_import import import_take as import_take
from .labels.dcase import read_dcase as read_dcase
from .models.prediction import predict as predict
from .models.training import train as train
from .scores.evaluation import evaluate as evaluate
from .simulation.simulate import simulate as simulate
from .splitting.splits import split as split
from .viewing.summary import info as info
