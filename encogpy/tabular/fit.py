"""`fit`: from a table to a model, with scores on rows that it did not train on."""

import os
import sys
from collections.abc import Iterable, Sequence
from dataclasses import fields, replace
from functools import partial
from typing import Any

import numpy as np

from encogpy.errors import OptionError, warn
from encogpy.formats.atomic import PathLike
from encogpy.formats.data import WEIGHT_COLUMN, is_data_file, load_data, table_of
from encogpy.formats.tables.options import TableOptions
from encogpy.formats.tables.reader import load_table, with_options
from encogpy.model.activations import Activation
from encogpy.model.calibration import Calibration
from encogpy.model.data.schema import Schema
from encogpy.model.data.table import Table, as_table, listed
from encogpy.model.ensemble import Ensemble, Model, members_of, weights_of
from encogpy.model.losses import Loss
from encogpy.model.network import in_own_units
from encogpy.model.rules import Method
from encogpy.runtime.devices import Device
from encogpy.support.arrays import Flags, Integers
from encogpy.tabular import report
from encogpy.tabular.columns import FAR_OUTLIERS
from encogpy.tabular.insight import plots
from encogpy.tabular.insight.evaluation import output_names
from encogpy.tabular.insight.scores import Predictions
from encogpy.tabular.learning.quick import QuickTraining
from encogpy.tabular.learning.search import Search
from encogpy.tabular.learning.table_training import Checkpoints, TableTraining
from encogpy.tabular.problem import Problem
from encogpy.tabular.settings import FitSettings, Names
from encogpy.training.prediction import device_for, raw_outputs


def fit(
    table: Any,
    target: Names = (),
    *,
    effort: str = "quick",
    task: str | None = None,
    ignore: Names = (),
    categorical: Names = (),
    numeric: Names = (),
    weight: str | None = None,
    balanced: bool = False,
    validation: Any = None,
    split: str | None = None,
    group: str | None = None,
    time: str | None = None,
    hidden: int | Iterable[int] | None = None,
    activation: str | Activation | Iterable[str | Activation] | None = None,
    ensemble: int | None = None,
    restarts: int = 1,
    seed: int = 0,
    iterations: int | None = None,
    patience: int | None = None,
    target_loss: float | None = None,
    method: str | Method | None = None,
    loss: str | Loss | None = None,
    batch_size: int | None = None,
    shuffle: bool = True,
    l1: float = 0.0,
    l2: float | None = None,
    precision: str = "float32",
    device: str | Device = "auto",
    engine: str = "auto",
    memory_limit: int | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    skip_rows: int = 0,
    header: bool = True,
    sheet: str | None = None,
    gaps: str | Iterable[str | float] | None = None,
    as_written: bool = False,
    plot: PathLike | None = None,
    verbose: bool = True,
    progress: bool | None = None,
) -> Model:
    """Return a model that predicts the `target` column, or columns, of a file or a DataFrame from the others.

    The `effort` "quick" trains plain networks. "good" gives them an input stage, uses dates and labels with many
    levels, and keeps the best of a few recipes. "best" tries more and larger ones.

    It is an `Ensemble`, or with `ensemble=1` a `FlatNetwork`. It carries its encoding, so it predicts from
    a DataFrame in the table's own units and labels. Its `scores` are those on held-out rows. With `verbose`,
    what was decided for each column goes to standard error. docs/tables.md explains the options.
    """
    given = locals()
    settings = FitSettings.of(**{field.name: given[field.name] for field in fields(FitSettings)})
    reading = TableOptions(separator, decimal, encoding, skip_rows, header, sheet, gaps, as_written)
    placement = {"device": device, "engine": engine, "memory_limit": memory_limit}
    return fit_table(table, validation, settings, reading, placement, plot, verbose, progress)


def fit_table(
    table: Any,
    validation: Any,
    settings: FitSettings,
    reading: TableOptions,
    placement: dict[str, Any],
    plot: PathLike | None,
    verbose: bool,
    progress: bool | None = None,
    checkpoints: Checkpoints | None = None,
) -> Model:
    if validation is not None and (settings.split or settings.group or settings.time):
        raise OptionError("A validation table takes the place of a split. Give one or the other.")
    if isinstance(table, str | os.PathLike) and is_data_file(table, reading != TableOptions()):
        table = _table(table, "the table", reading, ())
        target = settings.target or tuple(name for name in table.names if name.startswith("y"))
        weight = settings.weight or (WEIGHT_COLUMN if WEIGHT_COLUMN in table.names else None)
        settings = replace(settings, target=target, weight=weight)
    if plot is not None:
        plots.require_plottable(plot)

    def say(text: str) -> None:
        if verbose:
            print(text, file=sys.stderr, flush=True)

    labelled = [*settings.categorical, *(settings.target if settings.task == "classification" else ())]
    held_out = None if validation is None else partial(_table, validation, "the validation table", reading, labelled)
    problem = Problem(_table(table, "the table", reading, labelled), held_out, settings)
    if settings.effort == "quick" and (
        outlying := [own.column.name for own in problem.inputs if own.needs_effort == FAR_OUTLIERS]
    ):
        warn(
            f"Far outliers in {listed(outlying, 5)} squeeze the other values together. Mend them, or use effort 'good'."
        )
    training = training_for(problem, checkpoints, **placement)
    say("\n".join([*problem.notes, report.decisions_text(problem.inputs, problem.targets), training.describe()]))

    with training.kept_on_interruption():
        trained = training.run(progress if verbose or progress else False, say)
        model: Model = trained.nets[0] if settings.ensemble == 1 else Ensemble(trained.nets)
        predictions, parts = _held_out_predictions(
            problem,
            trained.scored,
            model,
            training.trainer.device if training.trainer else placement["device"],
            placement.get("memory_limit"),
        )
    model.scores = {
        "rows": len(parts),
        "split": problem.split.description,
        **predictions.scores(),
        "spread": predictions.spread(parts),
        "baseline": predictions.baseline(problem.encoding),
    }
    if not predictions.classifies:
        residuals = predictions.truth - predictions.outputs
        model._calibration = Calibration.of(residuals, predictions.weights, weights_of(model))
    say(trained.summary)
    if settings.effort == "quick":
        say(report.effort_advice(problem.inputs, len(problem)))
    if plot is not None:
        plots.draw(plot, predictions, "held out", trained.results)
    return model


def training_for(problem: Problem, checkpoints: Checkpoints | None = None, **placement: Any) -> TableTraining:
    return (QuickTraining if problem.settings.effort == "quick" else Search)(problem, checkpoints, **placement)


def _table(
    table: Any, role: str, options: TableOptions, verbatim: Sequence[str], schema: Schema | None = None
) -> Table:
    if isinstance(table, str | os.PathLike):
        if is_data_file(table, options != TableOptions()):
            return table_of(load_data(table), table)
        return load_table(table, options, verbatim, schema)
    return table if isinstance(table, Table) else with_options(replace(as_table(table), source=role), options)


def _held_out_predictions(
    problem: Problem,
    scored: Sequence[tuple[Model, Flags]],
    model: Model,
    device: str | Device,
    memory_limit: int | None,
) -> tuple[Predictions, Integers]:
    """Predict each row by the networks that did not train on it. Return those rows' parts too."""
    sums, counts = np.zeros((len(problem.data), model.sizes[-1])), np.zeros(len(problem.data))
    for net, rows in scored:
        x = problem.data.x[rows]
        where = device if device_for(net, len(x), "auto", "auto") == "auto" else "numpy"
        outputs = raw_outputs(net, x, where, "float32", "auto", memory_limit=memory_limit)[0]
        sums[rows] += in_own_units(members_of(net)[0], outputs)
        counts += rows
    everything = Predictions(sums / np.maximum(counts, 1)[:, None], problem.truth, problem.weights, output_names(model))
    return everything.of(counts > 0), problem.split.parts[counts > 0]
