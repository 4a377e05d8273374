"""Fast training of dense neural networks on any OpenCL device.

The names that this package and its modules `cluster`, `linalg` and `sklearn` export are public. Importing it
touches no OpenCL driver.
"""

from encogpy._version import __version__
from encogpy.errors import (
    DataError,
    DeviceNotFoundError,
    DivergenceError,
    EncogError,
    EncogWarning,
    KernelBuildError,
    ModelFileError,
    OpenCLError,
    OptionError,
    OutOfOpenCLResources,
)
from encogpy.files import load, save
from encogpy.forecasting.forecaster import Forecaster, fit_forecaster
from encogpy.formats.data import load_data, save_data
from encogpy.formats.tables.reader import read_table
from encogpy.model import predictor as _predictor
from encogpy.model.activations import Activation
from encogpy.model.dataset import Dataset
from encogpy.model.encoding import Encoding
from encogpy.model.ensemble import Ensemble
from encogpy.model.image_losses import MSSSIM, MixLoss
from encogpy.model.inputs.embedding import Embedding
from encogpy.model.losses import Huber, Quantile
from encogpy.model.methods import LevenbergMarquardt, ScaledConjugateGradient
from encogpy.model.network import FlatNetwork
from encogpy.model.rules import Adam, Backprop, Manhattan, Quickprop, Rprop
from encogpy.model.schedules import Cosine
from encogpy.runtime.devices import Device, devices
from encogpy.runtime.profile import Profile
from encogpy.tabular.fit import fit
from encogpy.tabular.insight import questions as _questions
from encogpy.tabular.retraining import refit as _refit
from encogpy.training.ensemble_trainer import EnsembleTrainer
from encogpy.training.prediction import predict
from encogpy.training.results import EnsembleProgress, FitResult, Progress
from encogpy.training.trainer import Trainer

_predictor.Predictor._table_work = _predictor.TableWork(
    _questions.score, _questions.importance, _questions.partial_dependence, _questions.explain, _refit
)

__all__ = [
    "MSSSIM",
    "Activation",
    "Adam",
    "Backprop",
    "Cosine",
    "DataError",
    "Dataset",
    "Device",
    "DeviceNotFoundError",
    "DivergenceError",
    "Embedding",
    "Encoding",
    "EncogError",
    "EncogWarning",
    "Ensemble",
    "EnsembleProgress",
    "EnsembleTrainer",
    "FitResult",
    "FlatNetwork",
    "Forecaster",
    "Huber",
    "KernelBuildError",
    "LevenbergMarquardt",
    "Manhattan",
    "MixLoss",
    "ModelFileError",
    "OpenCLError",
    "OptionError",
    "OutOfOpenCLResources",
    "Profile",
    "Progress",
    "Quantile",
    "Quickprop",
    "Rprop",
    "ScaledConjugateGradient",
    "Trainer",
    "__version__",
    "devices",
    "fit",
    "fit_forecaster",
    "load",
    "load_data",
    "predict",
    "read_table",
    "save",
    "save_data",
]
