"""Every class that the pickles of releases 0.3.0 and 0.4.0 name, at the path by which they name it.

A class may move or be renamed: only its import here changes. One whose attributes change needs a stand-in, and must
then leave its old path, because pickle finds whatever is there.
"""

import sys
from types import ModuleType

from encogpy import errors
from encogpy.cluster.kmeans import KMeans
from encogpy.cluster.patch_kmeans import PatchKMeans
from encogpy.cluster.points import Frame
from encogpy.forecasting.bands import Bands
from encogpy.forecasting.forecaster import Forecaster
from encogpy.forecasting.inputs.layout import Layout
from encogpy.forecasting.models.base import Base
from encogpy.forecasting.models.regression import Regression
from encogpy.forecasting.models.smoothing import Smoothing
from encogpy.forecasting.models.windows import Windowing
from encogpy.linalg import Shifts, Solutions
from encogpy.methods import catalog, rules, schedules, state
from encogpy.migrations import encoder_pickles, forecaster_pickles, model_pickles, table_pickles
from encogpy.nn import activations
from encogpy.nn.encoders.embedding import Embedding
from encogpy.nn.encog import wiring
from encogpy.nn.losses import cross_entropy, distributions, elementwise, image
from encogpy.nn.network import FlatNetwork
from encogpy.runtime.devices import Device
from encogpy.runtime.profile import KernelTimes, Profile, Recorder, Tally
from encogpy.support.portable import UPGRADES
from encogpy.training.results import EnsembleProgress, FitResult, Progress


def _classes_in(module: ModuleType) -> dict[str, type]:
    return {name: value for name, value in vars(module).items() if isinstance(value, type)}


# These have the attributes that they had, or further ones with a default.
_UNCHANGED: dict[str, dict[str, type]] = {
    "encogpy.cluster.kmeans": {"KMeans": KMeans},
    "encogpy.cluster.patch_kmeans": {"PatchKMeans": PatchKMeans},
    "encogpy.cluster.points": {"Frame": Frame},
    "encogpy.errors": _classes_in(errors),
    "encogpy.forecasting.backtest": {"Bands": Bands},
    "encogpy.forecasting.base": {"Base": Base},
    "encogpy.forecasting.clock": {"Clock": forecaster_pickles.OldClock},
    "encogpy.forecasting.forecaster": {"Forecaster": Forecaster},
    "encogpy.forecasting.layout": {"Layout": Layout},
    "encogpy.forecasting.learning": {"WindowModel": Regression},
    "encogpy.forecasting.smoothing": {"Smoothing": Smoothing},
    "encogpy.forecasting.windows": {"Windowing": Windowing},
    "encogpy.linalg.least_squares": {"Solutions": Solutions},
    "encogpy.linalg.shifts": {"Shifts": Shifts},
    "encogpy.model.activations": _classes_in(activations),
    "encogpy.model.image_losses": _classes_in(image),
    "encogpy.model.losses": _classes_in(elementwise) | _classes_in(cross_entropy) | _classes_in(distributions),
    "encogpy.model.methods": _classes_in(catalog),
    "encogpy.model.rules": _classes_in(rules),
    "encogpy.model.schedules": _classes_in(schedules),
    "encogpy.model.train_state": _classes_in(state),
    "encogpy.model.wiring": _classes_in(wiring),
    "encogpy.runtime.devices": {"Device": Device},
    "encogpy.runtime.profile": {"Profile": Profile, "Recorder": Recorder, "_Tally": Tally, "KernelTimes": KernelTimes},
    "encogpy.training.results": {"Progress": Progress, "EnsembleProgress": EnsembleProgress, "FitResult": FitResult},
}


def register_old_modules() -> None:
    """Pickle looks a class up by importing its module, and so finds these. A module that is gone is made up."""
    for path, classes in (_UNCHANGED | table_pickles.CLASSES | encoder_pickles.CLASSES | model_pickles.CLASSES).items():
        module = sys.modules.setdefault(path, ModuleType(path))
        for name, kind in classes.items():
            vars(module).setdefault(name, kind)
    UPGRADES.update({FlatNetwork: model_pickles.upgrade_network, Embedding: encoder_pickles.upgrade_embedding})
    UPGRADES.update({Forecaster: forecaster_pickles.upgrade_forecaster, Layout: forecaster_pickles.upgrade_layout})
