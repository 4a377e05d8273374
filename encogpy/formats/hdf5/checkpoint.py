"""The `trainer` group of a model file. docs/file-format.md describes the layout."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from encogpy.formats.hdf5 import equation_group
from encogpy.formats.hdf5.attachment import FEATURE as ATTACHMENT
from encogpy.formats.hdf5.attachment import Attachment, read_attachment, write_attachment
from encogpy.formats.hdf5.graph_group import read_graph, write_graph
from encogpy.formats.hdf5.io import get_array, get_attribute, get_finite, get_group, put_array, text
from encogpy.formats.hdf5.migrate import unfinished_fits
from encogpy.methods.catalog import METHODS, as_methods
from encogpy.methods.rules import Method
from encogpy.methods.schedules import Cosine
from encogpy.methods.state import (
    COUNTERS,
    Best,
    Counters,
    Stop,
    Stopping,
    TrainingConfig,
    TrainState,
    clock_of,
)
from encogpy.nn.equations.equation import Equation
from encogpy.nn.losses.catalog import as_loss
from encogpy.nn.losses.deviances import Deviance
from encogpy.nn.losses.image import IMAGE_LOSSES
from encogpy.nn.losses.loss import Loss
from encogpy.nn.losses.traced import TracedLoss, stored_loss
from encogpy.nn.topology import EMBEDDING, Topology
from encogpy.support.arrays import Flags, Floats
from encogpy.support.checks import one_of, whole_number
from encogpy.support.faults import Unreadable

TRAINER_FEATURES = (
    *("flat_spot", "image_loss", "deviance", ATTACHMENT),
    *(
        "hashed_order",
        "dropout",
        "member_methods",
        "decay",
        "traced_loss",
        "freeze",
        "geodesic",
        equation_group.FEATURE,
    ),
)
_SCHEDULE = "cosine_"
# The value of `shuffle` that stands for the hashed order of rows.
_SHUFFLED = 2
# Among the indices of the frozen layers.
_FROZEN_ENCODER = -1
_COUNTERS = [name for name in COUNTERS.names or () if name != "stop"]


@dataclass(frozen=True)
class Checkpoint:
    """A trainer's part of a file. If there is a `best`, its weights are those of the file's network."""

    config: TrainingConfig
    state: TrainState
    rows: int
    member_weights: Floats | None
    best: Best | None
    stopping: Stopping
    # What the trainer's caller needs to go on, if this run is one step of a larger job.
    attachment: Attachment | None
    fingerprint: int | None
    # The engine and tiling that `encogpy tune` had chosen, if it had.
    setting: str
    # They are traced. Their points count among the `rows`, and their parameters follow the network's weights.
    equations: tuple[Equation, ...] = ()
    # Those of a mixture's parts, which the fields above only sum up. See mixture_checkpoint.py.
    parts: tuple["Checkpoint", ...] = ()

    @property
    def of_each_part(self) -> tuple["Checkpoint", ...]:
        """A network or an ensemble is its own only part."""
        return self.parts or (self,)

    @property
    def points(self) -> int:
        """How many of the rows are the points of equations."""
        return sum(len(equation.points) for equation in self.equations)

    @property
    def iteration(self) -> int:
        """The iterations that the run had done."""
        return clock_of(self.state.counters)[0]

    @property
    def lacking_iterations(self) -> int:
        """The iterations that an unfinished run has yet to do."""
        return max(0, (self.stopping.last_iteration or 0) - self.iteration)


def _settings_of(method: Method) -> dict[str, Any]:
    """A setting that needs a feature of the file is left out unless it is used."""
    settings = {name: value for name, value in asdict(method).items() if not isinstance(value, str)}
    schedule = settings.pop("schedule", None) or {}
    settings = {name: value for name, value in settings.items() if value or name not in ("weight_decay", "geodesic")}
    return settings | {_SCHEDULE + name: value for name, value in schedule.items()}


def _method_of(name: str, settings: dict[str, Any]) -> Method:
    """The inverse of `_settings_of`."""
    schedule = {key.removeprefix(_SCHEDULE): settings.pop(key) for key in list(settings) if key.startswith(_SCHEDULE)}
    if schedule.get("iterations"):
        settings["schedule"] = Cosine(int(schedule.pop("iterations")), **schedule)
    return METHODS[one_of("method", name, METHODS)](**settings)


def write_checkpoint(group: Any, checkpoint: Checkpoint, is_ensemble: bool) -> list[str]:
    """Fill an empty `trainer` group, and return the features that a reader needs."""
    config, stopping = checkpoint.config, checkpoint.stopping
    method_features = _write_config(group, config)
    group.attrs.update(rows=checkpoint.rows, planned_iterations=stopping.last_iteration or 0)
    optional = {
        "target_loss": stopping.target_loss,
        "patience": stopping.patience,
        "validation": stopping.validation,
        "checkpoint_every": stopping.checkpoint_every,
        "fingerprint": checkpoint.fingerprint,
        "setting": text(checkpoint.setting) if checkpoint.setting else None,
    }
    group.attrs.update({name: value for name, value in optional.items() if value is not None})
    if checkpoint.attachment:
        write_attachment(group.create_group(ATTACHMENT), checkpoint.attachment)
    if checkpoint.member_weights is not None:
        put_array(group, "sample_weight", checkpoint.member_weights)
    _write_state(group, checkpoint.state, checkpoint.best, with_stops=is_ensemble)

    if checkpoint.equations:
        method_features += equation_group.write_equations(group.create_group("equations"), checkpoint.equations)
        if checkpoint.best and (unknowns := len(checkpoint.equations[0].parameters)):
            put_array(group["equations"], "best_parameters", checkpoint.best.weights[:, -unknowns:])

    uses = {
        "flat_spot": config.flat_spot,
        "image_loss": config.loss.name in IMAGE_LOSSES,
        "deviance": isinstance(config.loss, Deviance),
        ATTACHMENT: checkpoint.attachment,
        "hashed_order": config.shuffles(checkpoint.rows),
        "dropout": np.any(config.dropout),
        "traced_loss": isinstance(config.loss, TracedLoss),
        "freeze": config.freeze,
        "geodesic": getattr(config.first_method, "geodesic", False),
    }
    return [name for name, is_used in uses.items() if is_used] + method_features


def _write_config(group: Any, config: TrainingConfig) -> list[str]:
    """Write the trainer's options, and return the features that its method needs."""
    group.attrs.update(
        precision=text(config.precision),
        batch_size=config.batch_size or 0,
        shuffle=_SHUFFLED if config.shuffle else 0,
        seed=config.seed,
    )
    if config.flat_spot:
        group.attrs["flat_spot"] = config.flat_spot
    _write_settings(group, {"l1": config.l1, "l2": config.l2, "dropout": config.dropout})

    each = [_settings_of(method) for method in config.methods]
    method_settings, features = each[0], []
    if isinstance(config.method, tuple):
        names = dict.fromkeys(name for settings in each for name in settings)
        method_settings = {name: tuple(settings.get(name, 0.0) for settings in each) for name in names}
        features.append("member_methods")
    if any(name.startswith(("weight_decay", _SCHEDULE)) for name in method_settings):
        features.append("decay")
    _write_named_settings(group.create_group("method"), config.first_method.name, method_settings)
    loss = config.loss
    _write_named_settings(group.create_group("loss"), loss.name, {} if isinstance(loss, TracedLoss) else asdict(loss))
    if isinstance(loss, TracedLoss):
        write_graph(group["loss"], loss.describe())
    if config.freeze:
        put_array(
            group, "freeze", np.sort([_FROZEN_ENCODER if layer == EMBEDDING else layer for layer in config.freeze])
        )
    return features


def _write_named_settings(group: Any, name: str, settings: dict[str, Any]) -> None:
    """Write a method or a loss."""
    group.attrs["name"] = text(name)
    _write_settings(group, settings)


def _write_settings(group: Any, settings: dict[str, Any]) -> None:
    """Write each number as an attribute, and each tuple as an array."""
    for name, value in settings.items():
        if isinstance(value, tuple):
            put_array(group, name, np.array(value))
        else:
            group.attrs[name] = float(value)


def _write_state(group: Any, state: TrainState, best: Best | None, *, with_stops: bool) -> None:
    """Write the current weights, the method's memory and the counters."""
    put_array(group, "weights", state.weights)
    arrays, position = group.create_group("state"), group.create_group("position")
    for name, values in state.rule_state.items():
        put_array(arrays, name, values)
    for name in [*_COUNTERS, "stop"] if with_stops else _COUNTERS:
        put_array(position, name, state.counters[name])
    put_array(position, "best_iteration", best.iteration if best else np.full(len(state.weights), -1))
    if best and best.least_loss is not None:
        put_array(position, "least_loss", best.least_loss)


def read_diverged(group: Any, members: int) -> Flags:
    """Return which members of an ensemble's checkpoint have diverged."""
    diverged: Flags = get_array(get_group(group, "position"), "stop", "i", (members,)) == Stop.DIVERGED
    if diverged.all():
        raise Unreadable("all its networks are marked as diverged")
    return diverged


def _named_settings(parent: Any, name: str) -> tuple[str, dict[str, float]]:
    """The name of a method or a loss, and those of its settings that are single numbers."""
    group = get_group(parent, name)
    settings = {key: get_attribute(group, key, "f") for key in group.attrs if key != "name"}
    return get_attribute(group, "name", "S"), settings


def _count(group: Any, name: str, at_least: int = 0) -> int:
    """An attribute that must be a whole number."""
    return whole_number(name, get_attribute(group, name, "iu"), at_least=at_least)


def _read_loss(parent: Any, topology: Topology) -> Loss:
    name, settings = _named_settings(parent, "loss")
    if name == TracedLoss.name:
        return stored_loss(read_graph(parent["loss"]))
    lists = {key: get_array(parent["loss"], key, "if", (None,)).tolist() for key in parent["loss"]}
    arguments: dict[str, Any] = settings | lists
    if name not in IMAGE_LOSSES:
        return as_loss(name, topology.activations[-1], **arguments)
    return IMAGE_LOSSES[name](**arguments)


def _read_config(group: Any, topology: Topology, members: int) -> TrainingConfig:
    def for_members(name: str) -> Any:
        return get_array(group, name, "f", (members,)) if name in group else get_attribute(group, name, "f")

    name, settings = _named_settings(group, "method")
    each = {key: get_array(group["method"], key, "fi", (members,)).tolist() for key in group["method"]}
    methods = [_method_of(name, dict(zip(each, values, strict=True))) for values in zip(*each.values(), strict=True)]
    frozen = get_array(group, "freeze", "i", (None,)).tolist() if "freeze" in group else []
    return TrainingConfig(
        freeze=frozenset(EMBEDDING if layer == _FROZEN_ENCODER else layer for layer in frozen),
        method=as_methods(methods) if methods else _method_of(name, settings),
        loss=_read_loss(group, topology),
        precision=get_attribute(group, "precision", "S"),
        batch_size=_count(group, "batch_size") or None,
        shuffle=_count(group, "shuffle") > 0,
        seed=_count(group, "seed"),
        l1=for_members("l1"),
        l2=for_members("l2"),
        dropout=for_members("dropout") if "dropout" in group or "dropout" in group.attrs else 0.0,
        flat_spot=get_attribute(group, "flat_spot", "f") if "flat_spot" in group.attrs else 0.0,
    )


def _is_consistent(counters: Counters, best_iteration: Any, batches: int) -> bool:
    """Whether a run could have come to these counters."""
    running = counters[counters["stop"] == Stop.RUNNING]
    iteration, batch = clock_of(counters)
    return bool(
        np.all((counters["batch"] >= 0) & (counters["batch"] < batches) & (counters["steps"] >= 0))
        and np.all(counters["iteration"] >= np.maximum(0, best_iteration))
        and np.isfinite([counters["epoch_loss"], counters["epoch_loss_carry"]]).all()
        and np.isin(counters["stop"], list(Stop)).all()
        and np.any(counters["stop"] != Stop.DIVERGED)
        and np.all((running["iteration"] == iteration) & (running["batch"] == batch))
    )


def read_checkpoint(group: Any, topology: Topology, network_weights: Floats) -> Checkpoint:
    """Read and check a `trainer` group, beside the topology and the weights of the file's networks."""
    members = len(network_weights)
    rows = _count(group, "rows", at_least=1)
    config = _read_config(group, topology, members)

    stored = get_group(group, "position")
    counters = np.zeros(members, COUNTERS)
    for name in [*_COUNTERS, "stop"] if "stop" in stored else _COUNTERS:
        counters[name] = get_array(stored, name, COUNTERS[name].kind, (members,))
    best_iteration = get_array(stored, "best_iteration", "i", (members,))
    if not _is_consistent(counters, best_iteration, config.batch_count(rows)):
        raise Unreadable("its counters contradict each other")

    arrays = get_group(group, "state")
    equations = equation_group.read_equations(get_group(group, "equations"), topology) if "equations" in group else ()
    unknowns = sum(len(equation.parameters) for equation in equations)
    shape = members, topology.weight_count + unknowns
    if unknowns and best_iteration.min() >= 0:
        best_parameters = get_finite(group["equations"], "best_parameters", (members, unknowns))
        network_weights = np.hstack([network_weights, best_parameters])
    rule_state = {name: get_finite(arrays, name, shape) for name in config.first_method.initial_arrays()}
    for name in config.first_method.initial_scalars():
        rule_state[name] = get_finite(arrays, name, (members,))
    if np.any(rule_state.get("damping", 1) <= 0) or np.any(rule_state.get("l2", 0) < 0):
        raise Unreadable("its damping or penalty is out of range")
    state = TrainState(get_finite(group, "weights", shape), rule_state, counters)
    member_weights = get_array(group, "sample_weight", "biuf", (members, rows)) if "sample_weight" in group else None
    least_loss = get_array(stored, "least_loss", "f", (members,)) if "least_loss" in stored else None
    best = None if best_iteration.min() < 0 else Best(network_weights, best_iteration, least_loss)
    planned = _count(group, "planned_iterations") or None
    patience, validation, every, fingerprint = (
        _count(group, name) if name in group.attrs else None
        for name in ("patience", "validation", "checkpoint_every", "fingerprint")
    )
    target_loss = get_attribute(group, "target_loss", "f") if "target_loss" in group.attrs else None
    stopping = Stopping(planned, target_loss, patience, validation, every)
    setting = get_attribute(group, "setting", "S") if "setting" in group.attrs else ""
    attachment = _attachment_in(group)
    return Checkpoint(config, state, rows, member_weights, best, stopping, attachment, fingerprint, setting, equations)


def has_attachment(group: Any) -> bool:
    """Return whether a `trainer` group holds one step of its caller's larger job, without reading it."""
    return ATTACHMENT in group or unfinished_fits.has_old_fit(group)


def _attachment_in(group: Any) -> Attachment | None:
    if unfinished_fits.has_old_fit(group):
        return unfinished_fits.attachment_of_old_fit(group)
    return read_attachment(get_group(group, ATTACHMENT)) if ATTACHMENT in group else None
