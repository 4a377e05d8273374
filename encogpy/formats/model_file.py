"""Models and checkpoints in HDF5. docs/file-format.md describes the layout."""

import math
from dataclasses import asdict, dataclass, fields
from typing import Any

import numpy as np

from encogpy._version import __version__
from encogpy.errors import ModelFileError
from encogpy.formats import hdf5
from encogpy.formats.atomic import PathLike
from encogpy.formats.hdf5 import Unreadable, get_array, get_attribute, get_group, put_array, text
from encogpy.model.activations import FORMULAS, MAX_PARAMETERS, Activation
from encogpy.model.arrays import Floats
from encogpy.model.losses import as_loss
from encogpy.model.network import FlatNetwork, network_of, topology_of
from encogpy.model.options import one_of, whole_number
from encogpy.model.rules import METHODS
from encogpy.model.run import Position, Recipe, RunState
from encogpy.model.topology import Topology

FORMAT = "encogpy"
VERSION = 1
# The optional features that this release can read, if a file lists them in `requires`.
_KNOWN_FEATURES: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Checkpoint:
    """A trainer's part of a file. With a `best_iteration`, the file's network holds the best weights."""

    recipe: Recipe
    state: RunState
    rows: int
    best_iteration: int | None
    planned_iterations: int | None


def write(path: PathLike, network: FlatNetwork, checkpoint: Checkpoint | None = None) -> None:
    topology = topology_of(network)
    parameters = np.zeros((len(topology.activations), MAX_PARAMETERS))
    for row, activation in zip(parameters, topology.activations, strict=True):
        row[: len(activation.parameters)] = activation.parameters
    with hdf5.writing(path, ModelFileError) as file:
        file.attrs.update(format=text(FORMAT), version=VERSION, requires=text([]))
        file.attrs["written_by"] = text(f"encogpy {__version__}")
        group = file.create_group("network")
        put_array(group, "sizes", np.array(topology.sizes, dtype=np.int64))
        put_array(group, "activations", text([activation.name for activation in topology.activations]))
        put_array(group, "parameters", parameters)
        put_array(group, "weights", network.weights[None])
        if checkpoint is not None:
            _write_checkpoint(file.create_group("trainer"), checkpoint)


def _write_checkpoint(group: Any, checkpoint: Checkpoint) -> None:
    recipe, state = checkpoint.recipe, checkpoint.state
    group.attrs.update(
        precision=text(recipe.precision),
        batch_size=recipe.batch_size or 0,
        shuffle=int(recipe.shuffle),
        seed=recipe.seed,
        l1=recipe.l1,
        l2=recipe.l2,
        rows=checkpoint.rows,
        planned_iterations=checkpoint.planned_iterations or 0,
    )
    for name, choice in (("method", recipe.rule), ("loss", recipe.loss)):
        settings = {key: value for key, value in asdict(choice).items() if not isinstance(value, str)}
        group.create_group(name).attrs.update(name=text(choice.name), **settings)

    put_array(group, "weights", state.weights[None])
    arrays, counters = group.create_group("state"), group.create_group("position")
    for name, values in state.rule_state.items():
        put_array(arrays, name, values[None])
    best_iteration = -1 if checkpoint.best_iteration is None else checkpoint.best_iteration
    for name, value in {**asdict(state.position), "best_iteration": best_iteration}.items():
        put_array(counters, name, np.array([value]))


def read_network(path: PathLike) -> FlatNetwork:
    with hdf5.reading(path, ModelFileError) as file:
        return _read_network(file)


def read(path: PathLike) -> tuple[FlatNetwork, Checkpoint | None]:
    with hdf5.reading(path, ModelFileError) as file:
        network = _read_network(file)
        if "trainer" not in file:
            return network, None
        return network, _read_checkpoint(get_group(file, "trainer"), topology_of(network))


def _read_network(file: Any) -> FlatNetwork:
    named = "format" in file.attrs and file.attrs.get_id("format").dtype.kind == "S"
    if not named or get_attribute(file, "format", "S") != FORMAT:
        hint = ". It looks like a data set" if "x" in file else ""
        raise Unreadable(f"it is an HDF5 file, but not an encogpy model{hint}")
    if (version := get_attribute(file, "version", "iu")) != VERSION:
        raise Unreadable(f"its format version is {version}, and this release reads {VERSION}. Upgrade encogpy")
    if unknown := sorted(set(get_attribute(file, "requires", "S", listed=True)) - _KNOWN_FEATURES):
        raise Unreadable(f"it requires {', '.join(map(repr, unknown))}, which this release lacks. Upgrade encogpy")

    group = get_group(file, "network")
    sizes = [whole_number("A layer's size", size, at_least=1) for size in get_array(group, "sizes", "iu", (None,))]
    if len(sizes) < 2:
        raise Unreadable("its network has fewer than two layers")
    names = get_array(group, "activations", "S", (len(sizes) - 1,))
    parameters = get_array(group, "parameters", "f", (len(names), MAX_PARAMETERS))
    topology = Topology(tuple(sizes), tuple(map(_activation, names, parameters)))
    return network_of(topology, _member_vector(group, "weights", topology))


def _activation(stored_name: bytes, parameters: Floats) -> Activation:
    name = one_of("activation", stored_name.decode(), FORMULAS)
    return Activation(name, **dict(zip(FORMULAS[name].defaults, parameters.tolist(), strict=False)))


def _member_vector(group: Any, name: str, topology: Topology) -> Floats:
    values: Floats = get_array(group, name, "f", (1, topology.weight_count))[0].astype(np.float64)
    if not np.isfinite(values).all():
        raise Unreadable(f"{group.name}/{name} holds numbers that are not finite")
    return values


def _named_settings(parent: Any, name: str) -> tuple[str, dict[str, float]]:
    group = get_group(parent, name)
    settings = {key: get_attribute(group, key, "f") for key in group.attrs if key != "name"}
    return get_attribute(group, "name", "S"), settings


def _read_checkpoint(group: Any, topology: Topology) -> Checkpoint:
    def count(name: str, at_least: int = 0) -> int:
        return whole_number(name, get_attribute(group, name, "iu"), at_least=at_least)

    method, method_settings = _named_settings(group, "method")
    loss, loss_settings = _named_settings(group, "loss")
    recipe = Recipe(
        rule=METHODS[one_of("method", method, METHODS)](**method_settings),
        loss=as_loss(loss, topology.activations[-1], **loss_settings),
        precision=get_attribute(group, "precision", "S"),
        batch_size=count("batch_size") or None,
        shuffle=bool(count("shuffle")),
        seed=count("seed"),
        l1=get_attribute(group, "l1", "f"),
        l2=get_attribute(group, "l2", "f"),
    )

    counters, rows = get_group(group, "position"), count("rows", at_least=1)
    values = {f.name: get_array(counters, f.name, "i" if f.type is int else "f", (1,)).item() for f in fields(Position)}
    position, best_iteration = Position(**values), get_array(counters, "best_iteration", "i", (1,)).item()
    if not (
        0 <= position.batch < recipe.batch_count(rows)
        and position.steps >= 0
        and position.iteration >= max(0, best_iteration)
        and math.isfinite(position.epoch_loss + position.epoch_loss_carry)
    ):
        raise Unreadable(f"its counters contradict each other: {position}")

    arrays = get_group(group, "state")
    rule_state = {name: _member_vector(arrays, name, topology) for name in recipe.rule._start()}
    state = RunState(_member_vector(group, "weights", topology), rule_state, position)
    best = None if best_iteration < 0 else best_iteration
    return Checkpoint(recipe, state, rows, best, count("planned_iterations") or None)
