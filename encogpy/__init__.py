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
from encogpy.methods.catalog import LevenbergMarquardt, ScaledConjugateGradient
from encogpy.methods.rules import Adam, Backprop, Manhattan, Quickprop, Rprop
from encogpy.methods.schedules import Cosine
from encogpy.migrations.class_paths import register_old_modules as _register_old_modules
from encogpy.nn.activations import Activation
from encogpy.nn.dataset import Dataset
from encogpy.nn.doors.pytorch import from_torch
from encogpy.nn.doors.scikit_learn import from_sklearn
from encogpy.nn.encoders.embedding import Embedding
from encogpy.nn.encoders.fourier import FourierFeatures
from encogpy.nn.encoders.hash_grid import HashGrid
from encogpy.nn.ensemble import Ensemble
from encogpy.nn.equations.equation import Equation
from encogpy.nn.losses.deviances import Tweedie
from encogpy.nn.losses.distributions import Quantile
from encogpy.nn.losses.elementwise import Huber
from encogpy.nn.losses.image import MSSSIM, MixLoss
from encogpy.nn.mixture import Mixture
from encogpy.nn.network import FlatNetwork
from encogpy.pickling import register_forms as _register_forms
from encogpy.runtime.devices import Device, devices
from encogpy.runtime.profile import Profile
from encogpy.tables.encoding import Encoding
from encogpy.tables.read.reader import read_table
from encogpy.tabular.fit import fit
from encogpy.tabular.model import TableModel
from encogpy.training.ensemble_trainer import EnsembleTrainer
from encogpy.training.prediction import predict
from encogpy.training.results import EnsembleProgress, FitResult, Progress
from encogpy.training.trainer import Trainer

_register_forms()
_register_old_modules()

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
    "Equation",
    "FitResult",
    "FlatNetwork",
    "Forecaster",
    "FourierFeatures",
    "HashGrid",
    "Huber",
    "KernelBuildError",
    "LevenbergMarquardt",
    "Manhattan",
    "MixLoss",
    "Mixture",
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
    "TableModel",
    "Trainer",
    "Tweedie",
    "__version__",
    "devices",
    "fit",
    "fit_forecaster",
    "from_sklearn",
    "from_torch",
    "load",
    "load_data",
    "predict",
    "read_table",
    "save",
    "save_data",
]
