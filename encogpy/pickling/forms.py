"""What a pickle holds of each class.

Whatever has a structure is the bytes of an HDF5 file, and so is checked and migrated as files are. Weights and large
arrays travel beside those as NumPy's arrays, which pickle and joblib move without further copies.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, fields, replace
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from encogpy import errors
from encogpy.cluster.estimator import Estimator
from encogpy.cluster.kmeans import KMeans
from encogpy.cluster.patch_kmeans import PatchKMeans
from encogpy.cluster.points import Frame
from encogpy.forecasting import forecaster_file
from encogpy.forecasting.forecaster import Forecaster
from encogpy.forecasting.plot import Tested
from encogpy.formats.hdf5 import images
from encogpy.linalg import Shifts, Solutions
from encogpy.methods.catalog import LevenbergMarquardt, ScaledConjugateGradient
from encogpy.methods.rules import Adam, Backprop, Manhattan, Quickprop, Rprop
from encogpy.methods.schedules import Cosine
from encogpy.methods.state import TrainState
from encogpy.nn.activations import Activation, PerNeuron, TracedActivation, traced_activation, with_parameters
from encogpy.nn.bundle import provenance_of
from encogpy.nn.calibration import Calibration
from encogpy.nn.dataset import Dataset, mark_of, unchecked_dataset
from encogpy.nn.encoders.embedding import Embedding
from encogpy.nn.encoders.encoder import Encoder
from encogpy.nn.encoders.fourier import FourierFeatures
from encogpy.nn.encoders.hash_grid import HashGrid
from encogpy.nn.ensemble import Ensemble, Model
from encogpy.nn.losses.deviances import Tweedie
from encogpy.nn.losses.distributions import Quantile
from encogpy.nn.losses.elementwise import Huber
from encogpy.nn.losses.image import MSSSIM, MixLoss
from encogpy.nn.losses.traced import TracedLoss, TracedRowLoss, stored_loss
from encogpy.nn.mixture import Mixture, Part
from encogpy.nn.network import FlatNetwork, current_weights, file_settings_of, network_of
from encogpy.nn.novelty import Drift, Unknowns
from encogpy.nn.predictor import store_calibration, stored_calibration
from encogpy.nn.preprocessor import Preprocessor
from encogpy.nn.provenance import Provenance
from encogpy.nn.shape import Powers, Shape
from encogpy.nn.spread import Head, Spread
from encogpy.nn.topology import Topology
from encogpy.nn.weight_store import WeightStore
from encogpy.runtime.devices import Device
from encogpy.runtime.profile import KernelTimes, Profile, Recorder, Tally, recorder_of
from encogpy.support.arrays import Floats, as_narrow_as_exact
from encogpy.support.faults import while_reading
from encogpy.tables.encoding import Encoding
from encogpy.tables.scaling import Scaling
from encogpy.tabular.model import TableModel
from encogpy.trace.stored import describe
from encogpy.training.results import EnsembleProgress, FitResult, Progress

Fields: TypeAlias = dict[str, Any]

# From this size on, joblib shares an array between processes, unless it lies inside other bytes.
_LARGE_ARRAY_BYTES = 1 << 20


class Form(NamedTuple):
    """How the objects of one class are taken apart and put together.

    Attributes
    ----------
    kind
        The class. If it is `Portable`, the form serves its subclasses too.
    fields_of
        Returns an object's fields.
    build
        Takes them as keywords. Stored pickles keep their fields, so a new one needs a default.
    covers
        Whether the fields hold an object's attribute of some name. Only a class whose attributes vary needs it.
    """

    kind: type
    fields_of: Callable[[Any], Fields]
    build: Callable[..., Any]
    covers: Callable[[Any, str], bool] | None = None


def _pack_arrays(values: Fields) -> Fields:
    """Move the small arrays of numbers into an HDF5 image."""
    small = {
        name: value
        for name, value in values.items()
        if type(value) is np.ndarray and value.ndim and 0 < value.nbytes < _LARGE_ARRAY_BYTES
        if value.dtype.kind in "biuf" and value.dtype.isnative and value.itemsize <= 8
    }
    others = {name: value for name, value in values.items() if name not in small}
    return {"image": images.arrays_image(small), "others": others}


def _topology_fields(topology: Topology) -> Fields:
    """The encoder goes by itself, since it may be of the user's class."""
    return {"image": images.topology_image(replace(topology, encoder=None)), "encoder": topology.encoder}


def _build_topology(image: bytes, encoder: Encoder | None) -> Topology:
    return replace(images.topology_in(image), encoder=encoder)


def _encoder_fields(encoder: Encoder) -> Fields:
    return {"image": images.encoder_image(encoder), "inputs": encoder.inputs}


def _encoding_fields(encoding: Encoding) -> Fields:
    return {"image": images.encoding_image(encoding)}


def _network_fields(network: FlatNetwork) -> Fields:
    return {
        "topology": network.topology,
        "weights": as_narrow_as_exact(current_weights(network)).copy(),
        "encoding": network.encoding,
        "settings": dict(file_settings_of(network)),
        "calibration": stored_calibration(network),
    }


def _build_network(
    topology: Topology,
    weights: Floats,
    encoding: Preprocessor | None,
    settings: Mapping[str, str],
    calibration: Calibration | None,
) -> Model:
    network = network_of(topology, np.zeros(topology.weight_count), encoding, settings)
    network.weights[:] = weights  # An assignment would refuse those that are not finite.
    return _with_calibration(network, calibration)


def _ensemble_fields(ensemble: Ensemble) -> Fields:
    """Members that no longer go together are refused now, and not when the pickle is opened."""
    return {"members": Ensemble(ensemble.members).members, "calibration": stored_calibration(ensemble)}


def _build_ensemble(members: Sequence[FlatNetwork], calibration: Calibration | None) -> Model:
    return _with_calibration(Ensemble(members), calibration)


def _mixture_fields(mixture: Mixture) -> Fields:
    """Parts that no longer go together are refused now, and not when the pickle is opened."""
    parts = Mixture(mixture.parts).parts
    return {"parts": parts, "proportions": mixture.proportions, "calibration": stored_calibration(mixture)}


def _build_mixture(parts: Sequence[Part], proportions: Sequence[float], calibration: Calibration | None) -> Model:
    return _with_calibration(Mixture(parts, proportions), calibration)


def _with_calibration(model: Model, calibration: Calibration | None) -> Model:
    store_calibration(model, calibration)
    return model


def _table_model_fields(model: TableModel) -> Fields:
    return {"networks": model.networks, "provenance": provenance_of(model)}


def _dataset_fields(data: Dataset) -> Fields:
    arrays = {"x": data.x, "y": data.y, "sample_weight": data.sample_weight}
    arrays |= {} if data.dy_dx is None else {"dy_dx": data.dy_dx}
    return _pack_arrays(arrays | {"allows_gaps": data.allows_gaps, "names": data.column_names, "mark": mark_of(data)})


def _build_dataset(image: bytes, others: Fields) -> Dataset:
    parts: Fields = {**images.arrays_in(image), **others}
    return unchecked_dataset(**parts)


def _forecaster_fields(forecaster: Forecaster) -> Fields:
    image = images.image_of(partial(forecaster_file.write_group, forecaster=forecaster))
    return {"image": image, "tested": forecaster_file.unsaved_backtest_of(forecaster)}


def _build_forecaster(image: bytes, tested: Tested) -> Forecaster:
    with images.opened(image) as (file, _):
        return forecaster_file.read_group(file, tested)


def _estimator_form(kind: type[Estimator]) -> Form:
    """Its fields are its parameters, and what `fit` has found."""
    defaults = {name: parameter.default for name, parameter in inspect.signature(kind).parameters.items()}

    def covers(estimator: Estimator, name: str) -> bool:
        return name in defaults or name.endswith("_") or isinstance(vars(estimator)[name], Frame)

    def fields_of(estimator: Estimator) -> Fields:
        return _pack_arrays({name: value for name, value in vars(estimator).items() if covers(estimator, name)})

    def build(image: bytes, others: Fields) -> Estimator:
        estimator = object.__new__(kind)
        vars(estimator).update(defaults | images.arrays_in(image) | others)
        return estimator

    return Form(kind, fields_of, build, covers)


def _profile_fields(profile: Profile) -> Fields:
    tallies = (recorder_of(profile) or Recorder()).tallies
    return {"tallies": {key: asdict(tally) for key, tally in tallies.items()}, "passed_over": profile.passed_over}


def _build_profile(tallies: Mapping[tuple[str, str], Fields], passed_over: dict[str, str]) -> Profile:
    recorder = Recorder()
    recorder.tallies = {key: Tally(**tally) for key, tally in tallies.items()}
    recorder.passed_over = passed_over
    return Profile(recorder)


def _value_form(kind: Any, build: Callable[..., Any] | None = None, left_out: str = "") -> Form:
    """That of a dataclass or a named tuple, which is made again from its fields."""
    names = kind._fields if issubclass(kind, tuple) else [field.name for field in fields(kind) if field.init]
    return Form(kind, lambda value: {name: getattr(value, name) for name in names if name != left_out}, build or kind)


def _traced_form(kind: type, arrays_of: Callable[[Any], Fields], from_arrays: Callable[[Fields], Any]) -> Form:
    """That of a user's function, whose arrays are checked as a file's are."""

    def build(arrays: Fields) -> Any:
        with while_reading("the pickle", errors.ModelFileError):
            return from_arrays(arrays)

    return Form(kind, lambda function: {"arrays": arrays_of(function)}, build)


def _error_form(kind: type[Exception]) -> Form:
    """Its attributes, such as `code` and the notes, follow as they are."""
    return Form(kind, lambda error: {"args": error.args}, lambda args: kind(*args), lambda _error, _name: False)


FORMS: dict[str, Form] = {
    "FlatNetwork": Form(FlatNetwork, _network_fields, _build_network),
    "Ensemble": Form(Ensemble, _ensemble_fields, _build_ensemble),
    "Mixture": Form(Mixture, _mixture_fields, _build_mixture),
    "TableModel": Form(TableModel, _table_model_fields, TableModel),
    "Forecaster": Form(Forecaster, _forecaster_fields, _build_forecaster),
    "Dataset": Form(Dataset, _dataset_fields, _build_dataset),
    "KMeans": _estimator_form(KMeans),
    "PatchKMeans": _estimator_form(PatchKMeans),
    "Topology": Form(Topology, _topology_fields, _build_topology),
    "Encoder": Form(Encoder, _encoder_fields, images.encoder_in),
    "Embedding": Form(Embedding, _encoder_fields, images.encoder_in),
    "HashGrid": Form(HashGrid, _encoder_fields, images.encoder_in),
    "FourierFeatures": Form(FourierFeatures, _encoder_fields, images.encoder_in),
    "Encoding": Form(Encoding, _encoding_fields, images.encoding_in),
    "Scaling": Form(Scaling, _encoding_fields, images.encoding_in),
    "WeightStore": Form(WeightStore, lambda store: {"values": store.current().copy()}, WeightStore),
    "Profile": Form(Profile, _profile_fields, _build_profile),
    "Activation": _value_form(Activation, with_parameters),
    "PerNeuron": Form(PerNeuron, lambda layer: {"neurons": layer.neurons}, PerNeuron),
    "TracedActivation": _traced_form(
        TracedActivation, lambda activation: describe(activation.graph), traced_activation
    ),
    "TracedLoss": _traced_form(TracedLoss, TracedLoss.describe, stored_loss),
    "TracedRowLoss": _traced_form(TracedRowLoss, TracedLoss.describe, stored_loss),
    "Calibration": _value_form(Calibration),
    **{kind.__name__: _value_form(kind) for kind in (Spread, Head, Shape, Powers, Unknowns, Drift)},
    "Provenance": _value_form(Provenance, left_out="unsaved"),
    "TrainState": _value_form(TrainState),
    "Frame": _value_form(Frame),
    "KernelTimes": _value_form(KernelTimes),
    # The names of public classes do not change.
    **{
        kind.__name__: _value_form(kind)
        for kind in (
            *(Adam, Backprop, Manhattan, Quickprop, Rprop, LevenbergMarquardt, ScaledConjugateGradient, Cosine),
            *(Huber, Quantile, Tweedie, MSSSIM, MixLoss),
            *(Device, Progress, EnsembleProgress, FitResult, Shifts, Solutions),
        )
    },
    **{
        name: _error_form(kind)
        for name, kind in vars(errors).items()
        if isinstance(kind, type) and issubclass(kind, errors.EncogError | errors.EncogWarning)
    },
}
