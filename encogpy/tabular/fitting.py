"""The steps of `fit`: from a table to a model, with scores on rows that it did not train on."""

import os
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

from encogpy.engines.tuned import pinned
from encogpy.errors import DataError, OptionError, warn
from encogpy.formats.data import WEIGHT_COLUMN, is_data_file, load_data, table_of
from encogpy.nn.ensemble import Model
from encogpy.support.spelling import option_name
from encogpy.tables.columns.number import RobustColumn
from encogpy.tables.in_memory import as_table
from encogpy.tables.read.options import TableOptions
from encogpy.tables.read.reader import load_table, with_options
from encogpy.tables.schema import Schema
from encogpy.tables.table import Table, listed
from encogpy.tabular import report
from encogpy.tabular.arguments import FitArguments
from encogpy.tabular.default_effort import settle_settings
from encogpy.tabular.finishing import finish_model
from encogpy.tabular.insight import plots
from encogpy.tabular.insight.canvas import require_plottable
from encogpy.tabular.learning.checkpoints import Checkpoints, Journal
from encogpy.tabular.learning.efforts import EFFORTS
from encogpy.tabular.learning.runner import Runner
from encogpy.tabular.learning.transform import settle_transform
from encogpy.tabular.problem import Problem
from encogpy.tabular.reporting.page import require_reportable
from encogpy.tabular.reporting.table_report import write_table_report
from encogpy.tabular.settings import FitSettings
from encogpy.training.options import Placement


# A checkpoint holds one of its trainers, and those that follow must not depend on when the device was tuned.
@pinned("")
def fit_table(arguments: FitArguments, checkpoints: Checkpoints | None = None) -> Model:
    """Make a model of a table. Python's `fit`, the command and `refit` all come here.

    Parameters
    ----------
    arguments : FitArguments
        All that `fit` takes.
    checkpoints : Checkpoints, optional
        Where the work is kept if it is interrupted, and what to go on from.

    Returns
    -------
    Model
        The networks with their provenance and their calibration.

    Raises
    ------
    DataError, OptionError
        As `fit` does.
    """

    def say(text: str) -> None:
        if arguments.verbose:
            print(text, file=sys.stderr, flush=True)

    settings = settle_settings(arguments.keywords(), say)
    reading = arguments.part(TableOptions)
    plot = arguments.plot
    require_plottable(plot)
    require_reportable(arguments.report)
    problem = _read_problem(arguments.table, arguments.validation, settings, reading)
    journal = Journal(checkpoints) if checkpoints else None
    progress = arguments.progress if arguments.verbose or arguments.progress else False
    runner = Runner(arguments.part(Placement), progress=progress, journal=journal)
    problem = settle_transform(problem, runner)
    decisions = report.decisions_text(problem.inputs, problem.targets, dict(settings.monotonic), problem.leaks)
    say("\n".join([*problem.notes, decisions]))
    if settings.split_kind == "auto" and arguments.validation is None:
        say(report.split_note(problem.split.description, problem.split_reason))
    for name, how in problem.leaks.items():
        warn(report.leak_note(name, how))

    with journal.saving_on_interruption() if journal else nullcontext():
        trained = EFFORTS[settings.effort].train(problem, runner, say)
        model, predictions = finish_model(trained, runner.aside(), say, {"as_written": reading.as_written})
        if plot is not None:
            try:
                plots.draw(plot, predictions, "held out", trained.results)
            except DataError as error:  # A picture is not worth the model.
                warn(str(error))
        if arguments.report is not None:
            try:
                write_table_report(model, arguments.report, None, arguments.device)
            except DataError as error:
                warn(str(error))
    if settings.balanced:
        say(report.balance_note(predictions))
    if settings.effort == "quick":
        say(report.effort_advice(problem.inputs, len(problem)))
    return model


def _read_problem(table: Any, validation: Any, settings: FitSettings, reading: TableOptions) -> Problem:
    """Read the tables and make them ready to learn from. A file of arrays names its own targets and weights."""
    if validation is not None and settings.split_kind != "auto":
        raise OptionError("A validation table takes the place of a split. Give one or the other.")
    if isinstance(table, str | os.PathLike) and is_data_file(table, reading != TableOptions()):
        table = read_any(table, "the table", reading, ())
        target = settings.target or tuple(name for name in table.names if name.startswith("y"))
        weight = settings.weight or (WEIGHT_COLUMN if WEIGHT_COLUMN in table.names else None)
        settings = replace(settings, target=target, weight=weight)

    labelled = [*settings.categorical, *settings.text, *(settings.target if settings.task == "classification" else ())]
    held_out = None if validation is None else partial(read_any, validation, "the validation table", reading, labelled)
    problem = Problem(read_any(table, "the table", reading, labelled), held_out, settings)
    outlying = [decision.column.name for decision in problem.inputs if decision.better_kind is RobustColumn]
    if outlying and settings.effort == "quick":
        warn(
            f"Far outliers in {listed(outlying, 5)} squeeze the other values together. "
            f"Mend them. The default {option_name('effort')} copes with them."
        )
    return problem


def read_any(
    table: Any, role: str, options: TableOptions, verbatim: Sequence[str], schema: Schema | None = None
) -> Table:
    """Return a table from a file of any kind, or from memory.

    Parameters
    ----------
    table
        A path, a `Table`, or anything that `as_table` takes.
    role : str
        What messages call a table that has no file.
    options : TableOptions
        How it is read.
    verbatim : sequence of str
        The columns whose cells are labels, however much they look like numbers.
    schema : Schema, optional
        That of a model, whose way of reading the columns is kept.
    """
    if isinstance(table, str | os.PathLike):
        if is_data_file(table, options != TableOptions()):
            return table_of(load_data(table), table)
        return load_table(table, options, verbatim, schema)
    return table if isinstance(table, Table) else with_options(replace(as_table(table), source=role), options)
