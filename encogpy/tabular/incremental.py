"""A model that learns from a table piece by piece, and whose encoding has only the first piece to go by."""

from typing import Any

import numpy as np

from encogpy.methods.state import TrainState
from encogpy.nn.dataset import Dataset
from encogpy.nn.ensemble import Ensemble, Model, members_of
from encogpy.nn.network import FlatNetwork, made_monotonic
from encogpy.support.arrays import Floats
from encogpy.tables.columns.column import CATEGORY, NUMBER, Column
from encogpy.tables.columns.derived_columns import LogColumn
from encogpy.tables.encoding import Encoding, require_positive
from encogpy.tables.schema import notations_of
from encogpy.tables.table import Table
from encogpy.tabular import columns, roles
from encogpy.tabular.model import TableModel
from encogpy.tabular.settings import HIDDEN, FitSettings
from encogpy.training.ensemble_trainer import EnsembleTrainer


def _number(name: str, values: Floats) -> Column:
    """One that has not varied yet may do so later."""
    if (decision := columns.number_column(name, values, None)).ends:
        return decision.column
    value = float(np.nan_to_num(np.fmax.reduce(values)))
    return Column(name, NUMBER, value, max(abs(value), 1.0))


def _target(table: Table, name: str, classes: int, is_logged: bool) -> Column:
    values = table.numbers(table.find(name))
    if classes:
        return Column(name, CATEGORY, categories=tuple(map(str, range(classes))), shares=(1 / classes,) * classes)
    if not is_logged:
        return _number(name, values)
    require_positive(table, table.find(name))
    return LogColumn(**vars(_number(name, np.log(values))), mean=float(values.mean()))


def untrained(table: Table, inputs: int, classes: int, settings: FitSettings) -> TableModel:
    """The first columns are the inputs. Classes are numbered from 0, and a regression has none."""
    others, decided = list(range(inputs, len(table.names))), {}
    if any(table.kind(index) not in "biuf" for index in range(inputs)):
        numeric = {index: (NUMBER, "") for index in range(inputs) if table.kind(index) in "biuf"}
        decided = dict(enumerate(columns.decide_inputs(table, numeric, others, slice(None), None)))
    used = tuple(
        _number(name, table.numbers(index)) if table.kind(index) in "biuf" else decided[index].column
        for index, name in enumerate(table.names[:inputs])
    )
    targets = tuple(_target(table, name, classes, settings.transform == "log") for name in settings.target)
    notations = notations_of(table, (column.name for column in used if column.kind == NUMBER))
    encoding = Encoding(used, targets, "number" if classes else "text", notations=notations)
    sizes = [encoding.widths[0], *(HIDDEN if settings.hidden is None else settings.hidden), encoding.widths[1]]
    options: dict[str, Any] = {
        "activation": settings.activation or "tanh",
        "output": "softmax" if classes else "linear",
    }
    monotonicity = roles.monotonicity_of(encoding, roles.monotonic_columns(table, settings.monotonic, others))
    seeds = np.random.default_rng([settings.seed, 1]).integers(2**62, size=settings.ensemble or 1).tolist()
    nets = [made_monotonic(FlatNetwork(sizes, seed=seed, encoding=encoding, **options), monotonicity) for seed in seeds]
    return TableModel(nets[0] if len(nets) == 1 else Ensemble(nets))


def one_pass(model: Model, data: Dataset, state: TrainState | None, **options: Any) -> tuple[float, TrainState]:
    """Go on from the state of the last pass, if that had the same kind of rule. Return the loss and the state."""
    with EnsembleTrainer(members_of(model), data, **options) as trainer:
        if state:
            trainer.take_state(state)
        return float(np.nanmean(trainer.iterate())), trainer.state
