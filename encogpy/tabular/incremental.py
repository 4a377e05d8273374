"""A model that learns from a table piece by piece, and whose encoding has only the first piece to go by."""

from dataclasses import replace
from typing import Any

import numpy as np

from encogpy.nn.dataset import Dataset
from encogpy.nn.ensemble import Ensemble
from encogpy.nn.network import FlatNetwork, made_monotonic
from encogpy.support.arrays import Floats
from encogpy.tables.columns.category import CategoryColumn
from encogpy.tables.columns.column import IGNORED, Column, Decision
from encogpy.tables.columns.number import AmountColumn, LogColumn, NumberColumn, require_positive
from encogpy.tables.columns.raw import RawColumn
from encogpy.tables.encoding import Encoding
from encogpy.tables.fitting import Roles, fit_encoding
from encogpy.tables.table import Table
from encogpy.tabular.model import TableModel
from encogpy.tabular.roles import monotonic_columns, monotonicity_of
from encogpy.tabular.settings import HIDDEN, FitSettings
from encogpy.tabular.task import require_in_range
from encogpy.training.base_trainer import TrainerState
from encogpy.training.ensemble_trainer import EnsembleTrainer


def _fit_number(name: str, values: Floats) -> NumberColumn:
    """Standardise numbers that may not have varied yet, and may do so later."""
    column = NumberColumn.fit(RawColumn(Table([name], [values]), 0)).column
    if isinstance(column, NumberColumn):
        return column
    value = float(np.nan_to_num(np.fmax.reduce(values)))
    return NumberColumn(name, value, max(abs(value), 1.0))


def _fit_target(table: Table, index: int, classes: int, settings: FitSettings) -> Column:
    """A target of which the first piece may show few values, or few of the classes."""
    name = table.names[index]
    values = table.numbers(index)
    if classes:
        return CategoryColumn(name, categories=tuple(map(str, range(classes))), proportions=(1 / classes,) * classes)
    if settings.has_log_link:
        require_in_range(table, [index], settings)
        return AmountColumn(name, 0.0, float(values.mean()) or 1.0)
    if settings.transform != "log":
        return _fit_number(name, values)
    require_positive(table, index)
    logarithms = _fit_number(name, np.log(values))
    return LogColumn(name, logarithms.center, logarithms.scale, mean=float(values.mean()))


def _first_encoding(table: Table, inputs: int, classes: int, settings: FitSettings) -> Encoding:
    """The encoding for all pieces. It has no ranges, since later pieces will leave those of the first."""
    targets = [table.find(name) for name in settings.target]
    columns = {index: _fit_target(table, index, classes, settings) for index in targets}
    for index in range(inputs):
        if table.kind(index) in "biuf":
            columns[index] = _fit_number(table.names[index], table.numbers(index))
    roles = Roles(
        targets,
        given=dict.fromkeys(range(inputs, len(table.names)), (IGNORED, "")),
        decided={index: Decision(column, "") for index, column in columns.items()},
    )
    fitted = fit_encoding(table, roles)
    fitted.require_an_input()
    return replace(fitted.encoding, all_columns=fitted.encoding.all_columns[:inputs], ranges=())


def untrained(table: Table, inputs: int, classes: int, settings: FitSettings) -> TableModel:
    """A model with random weights, for a table's first piece.

    Parameters
    ----------
    table
        The inputs, then the targets, and then perhaps the row weights.
    inputs
        How many of its columns are inputs.
    classes
        How many classes there are, numbered from 0. A regression has none.
    settings
        The targets' names, and the networks' shape.
    """
    encoding = _first_encoding(table, inputs, classes, settings)
    others = list(range(inputs, len(table.names)))
    sizes = [encoding.widths[0], *(HIDDEN if settings.hidden is None else settings.hidden), encoding.widths[1]]
    options: dict[str, Any] = {
        "activation": settings.activation or "tanh",
        "output": encoding.output_activation,
    }
    monotonicity = monotonicity_of(encoding, monotonic_columns(table, settings.monotonic, others))
    seeds = np.random.default_rng([settings.seed, 1]).integers(2**62, size=settings.ensemble or 1).tolist()
    nets = [made_monotonic(FlatNetwork(sizes, seed=seed, encoding=encoding, **options), monotonicity) for seed in seeds]
    return TableModel(nets[0] if len(nets) == 1 else Ensemble(nets))


def one_pass(
    model: TableModel, data: Dataset, state: TrainerState | None, **options: Any
) -> tuple[float, TrainerState]:
    """Go on from the state of the last pass, if that had the same kind of rule. Return the loss and the state."""
    with EnsembleTrainer(model, data, **options) as trainer:
        if state:
            trainer.take_state(state)
        return float(np.nanmean(trainer.iterate())), trainer.state
