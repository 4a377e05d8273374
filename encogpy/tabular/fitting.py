"""The steps of `fit`: from a table to a model, with scores on rows that it did not train on."""

import os
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from encogpy.engines.tuned import pinned
from encogpy.errors import DataError, OptionError, warn
from encogpy.formats.data import WEIGHT_COLUMN, is_data_file, load_data, table_of
from encogpy.nn.bundle import Bundle
from encogpy.nn.calibration import digest_of
from encogpy.nn.ensemble import Model, weights_of
from encogpy.nn.predictor import decode_outputs, positive_output, store_calibration
from encogpy.nn.provenance import Provenance
from encogpy.tables.columns.number import RobustColumn
from encogpy.tables.encoding import encoding_of
from encogpy.tables.read.options import TableOptions
from encogpy.tables.read.reader import load_table, with_options
from encogpy.tables.schema import Schema
from encogpy.tables.table import Table, as_table, listed
from encogpy.tabular import report
from encogpy.tabular.arguments import FitArguments
from encogpy.tabular.insight import plots
from encogpy.tabular.insight.background import background_of
from encogpy.tabular.insight.evaluation import output_names
from encogpy.tabular.insight.scores import Predictions
from encogpy.tabular.learning.checkpoints import Checkpoints, Journal
from encogpy.tabular.learning.commentary import Say
from encogpy.tabular.learning.efforts import EFFORTS
from encogpy.tabular.learning.intervals import calibration_of
from encogpy.tabular.learning.log_mean import predicting_means
from encogpy.tabular.learning.runner import Runner
from encogpy.tabular.learning.trained import Trained
from encogpy.tabular.learning.transform import better_as_logarithms
from encogpy.tabular.problem import Problem
from encogpy.tabular.records import recorded
from encogpy.tabular.settings import FitSettings
from encogpy.training.options import Placement


# A checkpoint holds one of its trainers, and those that follow must not depend on when the device was tuned.
@pinned("")
def fit_table(arguments: FitArguments, checkpoints: Checkpoints | None = None) -> Model:
    """Read the table, decide on its columns, train the recipes of the effort, and score the result."""
    table, validation, plot = arguments.table, arguments.validation, arguments.plot
    settings, reading = arguments.part(FitSettings), arguments.part(TableOptions)
    if validation is not None and (settings.split or settings.group or settings.time):
        raise OptionError("A validation table takes the place of a split. Give one or the other.")
    if isinstance(table, str | os.PathLike) and is_data_file(table, reading != TableOptions()):
        table = read_any(table, "the table", reading, ())
        target = settings.target or tuple(name for name in table.names if name.startswith("y"))
        weight = settings.weight or (WEIGHT_COLUMN if WEIGHT_COLUMN in table.names else None)
        settings = replace(settings, target=target, weight=weight)
    plots.require_plottable(plot)

    def say(text: str) -> None:
        if arguments.verbose:
            print(text, file=sys.stderr, flush=True)

    labelled = [*settings.categorical, *(settings.target if settings.task == "classification" else ())]
    held_out = None if validation is None else partial(read_any, validation, "the validation table", reading, labelled)
    problem = Problem(read_any(table, "the table", reading, labelled), held_out, settings)
    if settings.effort == "quick" and (
        outlying := [own.column.name for own in problem.inputs if own.better_kind is RobustColumn]
    ):
        warn(
            f"Far outliers in {listed(outlying, 5)} squeeze the other values together. Mend them, or use effort 'good'."
        )
    journal = Journal(checkpoints) if checkpoints else None
    progress = arguments.progress if arguments.verbose or arguments.progress else False
    runner = Runner(arguments.part(Placement), progress=progress, journal=journal)
    problem = transformed(problem, runner)
    decisions = report.decisions_text(problem.inputs, problem.targets, dict(settings.monotonic))
    say("\n".join([*problem.notes, decisions]))

    with journal.saving_on_interruption() if journal else nullcontext():
        trained = EFFORTS[settings.effort].train(problem, runner, say)
        model, predictions = _finished(trained, runner.aside(), reading, say)
        if plot is not None:
            try:
                plots.draw(plot, predictions, "held out", trained.results)
            except DataError as error:  # A picture is not worth the model.
                warn(str(error))
    if settings.balanced:
        say(report.balance_note(predictions))
    if settings.effort == "quick":
        say(report.effort_advice(problem.inputs, len(problem)))
    return model


def transformed(problem: Problem, runner: Runner) -> Problem:
    """Settle the transform "auto". A run that is resumed has done so already."""
    if problem.settings.transform_kind != "auto":
        return problem
    checkpoints = runner.journal.checkpoints if runner.journal else None
    if checkpoints and checkpoints.resumed and (encoding := encoding_of(checkpoints.resumed[0])):
        logged = [own.name for own in encoding.target_columns if own.is_logarithmic]
    else:
        logged = better_as_logarithms(problem, runner.aside())
    return problem.with_logarithms(logged) if logged else problem


def _finished(scored: Trained, runner: Runner, reading: TableOptions, say: Say) -> tuple[Model, Predictions]:
    """Return the model with all that it keeps of its fit, and the held-out predictions that this rests on."""
    scored = predicting_means(scored, runner, say)
    problem, trained, threshold, first = scored.problem, scored, None, scored.nets[0]
    outputs, rows = scored.held_out_outputs()
    weights = None if problem.weights is None else problem.weights[rows]
    predictions = Predictions(
        decode_outputs(first, outputs), problem.truth[rows], weights, output_names(first), positive_output(first)
    )
    parts = problem.split.parts[rows]
    if problem.settings.split_kind == "time":
        say("Training again, on the newest rows too.")
        trained = predicting_means(scored.again(problem.on_all_rows()), runner, say)
        rows = np.argsort(trained.problem.split.order)[problem.split.order[rows]]
    if predictions.has_two_classes:
        threshold, predictions = predictions.curve().best_threshold(), predictions.with_thresholds_by_others(parts)
    trained.warn_of_baselines()
    scores = predictions.summary(problem.split.description, parts, problem.encoding, threshold)
    if problem.settings.split_kind == "time" and not predictions.classifies:
        scores["baseline"] |= _last_value_scores(problem, predictions)
    model = model_of(trained, threshold, scores, as_written=reading.as_written)
    if not predictions.classifies:
        # Intervals lie around the networks' outputs, which the factors of the mean do not move.
        centers = replace(predictions, outputs=problem.encoding.unscale_targets(outputs))
        store_calibration(model, calibration_of(model, trained, rows, centers, parts, runner))
    return model, predictions


def _last_value_scores(problem: Problem, predictions: Predictions) -> dict[str, float]:
    """Those of repeating the latest target before each of the last rows."""
    rows = np.arange(len(problem.truth))[:, None]
    latest = np.maximum.accumulate(np.where(np.isnan(problem.truth), 0, rows))[-len(predictions.truth) - 1 : -1]
    scores = replace(predictions, outputs=np.take_along_axis(problem.truth, latest, axis=0)).scores()
    return {f"last_value_{name}": value for name, value in scores.items() if name.startswith(("rmse", "mae"))}


def model_of(trained: Trained, threshold: float | None, scores: dict[str, Any] | None = None, **reading: Any) -> Model:
    """The networks with their provenance. `fit` makes a `TableModel` of it, whose `refit` comes back here."""
    problem = trained.problem
    model: Model = trained.assemble_networks()
    background = background_of(problem.data.x, problem.weights, problem.encoding.input_places)
    keywords, digest = recorded(problem.given) | reading, digest_of(weights_of(model))
    return Bundle(
        model, Provenance(digest, keywords, recorded(trained.recipe.further_options()), background, threshold, scores)
    )


def read_any(
    table: Any, role: str, options: TableOptions, verbatim: Sequence[str], schema: Schema | None = None
) -> Table:
    if isinstance(table, str | os.PathLike):
        if is_data_file(table, options != TableOptions()):
            return table_of(load_data(table), table)
        return load_table(table, options, verbatim, schema)
    return table if isinstance(table, Table) else with_options(replace(as_table(table), source=role), options)
