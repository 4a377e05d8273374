"""Networks together with their provenance, which is how trainers and files see a model of a table."""

from collections.abc import Iterable
from copy import deepcopy
from dataclasses import replace
from typing import Self, TypeAlias

from encogpy.nn.calibration import Calibration
from encogpy.nn.ensemble import Committee, Ensemble, Model, members_of, without
from encogpy.nn.mixture import Mixture, Part
from encogpy.nn.network import FlatNetwork
from encogpy.nn.predictor import has_weights
from encogpy.nn.provenance import Provenance
from encogpy.nn.stacked import Stack
from encogpy.nn.summary import part_lines
from encogpy.nn.topology import Topology
from encogpy.support.arrays import Flags

Networks: TypeAlias = FlatNetwork | Ensemble | Mixture


class Bundle(Committee):
    """It predicts as its networks do. Made of another bundle, it has the same networks and provenance."""

    def __init__(self, networks: Model, provenance: Provenance | None = None) -> None:
        members_of(networks)  # It refuses what is no model.
        self._networks = networks_of(networks)
        self._provenance = provenance or provenance_of(networks)

    @property
    def networks(self) -> Networks:
        """The `FlatNetwork`, `Ensemble` or `Mixture` that does the predicting."""
        return self._networks

    @property
    def members(self) -> tuple[FlatNetwork, ...]:
        """The networks themselves, not copies. Each predicts from a table as the model does."""
        return members_of(self._networks)

    @property
    def _leader(self) -> FlatNetwork:
        return self._networks if isinstance(self._networks, FlatNetwork) else self._networks._leader

    @property
    def _calibration(self) -> Calibration | None:
        return self._networks._calibration

    @_calibration.setter
    def _calibration(self, calibration: Calibration | None) -> None:
        self._networks._calibration = calibration

    def copy(self) -> Self:
        """Return a model with copies of the networks, and with all else that this one knows."""
        provenance = self._provenance and replace(self._provenance, scores=deepcopy(self._provenance.scores))
        return type(self)(self._networks.copy(), provenance)

    def _without(self, left_out: Flags) -> Self:
        return type(self)(without(self._networks, left_out), self._provenance)

    def _topologies(self) -> list[Topology]:
        return self._networks._topologies()

    def _stacks(self) -> list[Stack]:
        return self._networks._stacks()

    def _chosen_threshold(self) -> float | None:
        provenance = current_provenance(self)
        return provenance.threshold if provenance else None


def networks_of(model: Model) -> Networks:
    """The model without its provenance."""
    networks = model.networks if isinstance(model, Bundle) else model
    assert isinstance(networks, FlatNetwork | Ensemble | Mixture)
    return networks


def parts_of(model: Model) -> tuple[Part, ...]:
    """The model's networks by topology. Only a mixture has several parts."""
    networks = networks_of(model)
    return networks.parts if isinstance(networks, Mixture) else (networks,)


def recipes_of(model: Model) -> tuple[str, ...]:
    """The name of each part's recipe. Empty if they are not known, as when a whole part has been left out since."""
    provenance = provenance_of(model)
    return provenance.recipes if provenance and len(provenance.recipes) == len(parts_of(model)) else ()


def describe_parts(model: Model) -> list[str]:
    """A line for each part of the model, with its weight, its recipe, its networks and their layers."""
    networks = networks_of(model)
    proportions = networks.proportions if isinstance(networks, Mixture) else (1.0,)
    counts = [len(members_of(part)) for part in parts_of(model)]
    return part_lines(proportions, counts, networks._topologies(), recipes_of(model))


def as_committee(nets: Iterable[FlatNetwork]) -> Committee:
    """What an `EnsembleTrainer` was given, as an ensemble or a mixture, with any provenance that it had."""
    if isinstance(nets, Bundle) and isinstance(nets.networks, FlatNetwork):
        return Bundle(Ensemble(nets)._with_calibration_of(nets), provenance_of(nets))
    return nets if isinstance(nets, Committee) else Ensemble(nets)


def provenance_of(model: Model) -> Provenance | None:
    """What the model's maker keeps with it, if anything. Its scores may be those of earlier weights."""
    return model._provenance if isinstance(model, Bundle) else None


def current_provenance(model: Model) -> Provenance | None:
    """The provenance, unless the weights have changed since its scores were measured."""
    provenance = provenance_of(model)
    return provenance if provenance and has_weights(model, provenance.digest) else None
