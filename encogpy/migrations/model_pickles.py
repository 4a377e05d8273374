"""The networks, and what `fit` left with them, in the pickles of releases 0.3.0 and 0.4.0."""

from dataclasses import replace

import numpy as np

from encogpy.migrations.stand_ins import State, stand_in
from encogpy.nn.bundle import Bundle
from encogpy.nn.calibration import Calibration, digest_of
from encogpy.nn.dataset import Dataset, unchecked_dataset
from encogpy.nn.ensemble import Ensemble, Model, weights_of
from encogpy.nn.network import FlatNetwork
from encogpy.nn.predictor import store_calibration
from encogpy.nn.provenance import Provenance
from encogpy.nn.spread import Spread
from encogpy.nn.weight_store import WeightStore
from encogpy.tabular.model import as_table_model

_NETWORK_ATTRIBUTES = ("_topology", "_store", "_encoding", "_settings")


def _with_what_fit_left(networks: Model, state: State) -> Model:
    """Networks were their own table models. Release 0.3.0 left scores with them, but no provenance."""
    store_calibration(networks, state.get("_calibration"))
    provenance, scores = state.get("_provenance"), state.get("scores")
    if scores:
        provenance = replace(provenance or Provenance(digest_of(weights_of(networks))), scores=scores)
    return as_table_model(Bundle(networks, provenance) if provenance else networks)


def upgrade_network(state: State) -> State:
    """Release 0.3.0 kept the weights as a plain array."""
    if "_weights" not in state:
        return state
    others = {name: value for name, value in state.items() if name != "_weights"}
    return others | {"_store": WeightStore(np.array(state["_weights"]))}


def _network(state: State) -> Model:
    network, state = FlatNetwork.__new__(FlatNetwork), upgrade_network(state)
    vars(network).update({name: state[name] for name in _NETWORK_ATTRIBUTES if name in state})
    return _with_what_fit_left(network, state)


def _ensemble(state: State) -> Model:
    return _with_what_fit_left(Ensemble(state["_members"]), state)


def _dataset(state: State) -> Dataset:
    """Release 0.3.0 kept fewer facts about the rows."""
    allows_gaps, names = state.get("_allows_gaps", False), state.get("_names", ((), ()))
    arrays = state["_x"], state["_y"], state["_sample_weight"]
    return unchecked_dataset(*arrays, allows_gaps=allows_gaps, names=names, mark=state.get("_mark"))


CLASSES: dict[str, dict[str, type]] = {
    "encogpy.model.dataset": {"Dataset": stand_in(Dataset, _dataset)},
    "encogpy.model.network": {"FlatNetwork": stand_in(FlatNetwork, _network)},
    "encogpy.model.ensemble": {"Ensemble": stand_in(Ensemble, _ensemble)},
    "encogpy.model.weight_store": {"WeightStore": WeightStore},
    "encogpy.model.calibration": {"Calibration": Calibration},
    "encogpy.model.fitted.provenance": {"Provenance": Provenance},
    "encogpy.model.fitted.spread": {"Spread": Spread},
}
