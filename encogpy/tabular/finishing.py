"""From the networks that an effort has picked to a model, with its scores, its threshold and its intervals."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from encogpy.nn.bundle import Bundle
from encogpy.nn.calibration import digest_of
from encogpy.nn.ensemble import Model, weights_of
from encogpy.nn.exposures import at_exposures
from encogpy.nn.predictor import decode_outputs, gives_probabilities, positive_output, store_calibration
from encogpy.nn.provenance import Provenance
from encogpy.tabular.insight.background import Background, background_of
from encogpy.tabular.insight.evaluation import output_names
from encogpy.tabular.insight.scores import Predictions
from encogpy.tabular.learning.commentary import Say
from encogpy.tabular.learning.drift import forecast_later_rows
from encogpy.tabular.learning.intervals import calibration_of
from encogpy.tabular.learning.log_mean import predicting_means
from encogpy.tabular.learning.runner import Runner
from encogpy.tabular.learning.trained import Trained
from encogpy.tabular.privacy import round_calibration
from encogpy.tabular.problem import Problem
from encogpy.tabular.records import recorded
from encogpy.tabular.remembered import RememberedRows, remembered_rows


def finish_model(trained: Trained, runner: Runner, say: Say, reading: Mapping[str, Any]) -> tuple[Model, Predictions]:
    """Score an effort's networks, and make the model that keeps what the fit has learnt.

    After a split by time, the model is of networks that were trained again, on the newest rows too.

    Parameters
    ----------
    trained : Trained
        What the effort has picked.
    runner : Runner
        Trains the side networks.
    say : callable
        Gets each line of the report.
    reading : mapping
        The keywords for reading a table that the model is to remember.

    Returns
    -------
    model : Model
        With its provenance and, for a regression, its calibration.
    predictions : Predictions
        The held-out ones, which the scores rest on.
    """
    trained = predicting_means(trained, runner, say)
    problem, net = trained.problem, trained.nets[0]
    outputs, rows = trained.held_out_outputs()
    is_by_time, later = problem.settings.split_kind == "time", None
    if is_by_time:
        say("Training again, on the newest rows too.")
        earlier, trained = trained, predicting_means(trained.again(problem.on_all_rows()), runner, say)
        if not gives_probabilities(net):
            outputs, later = forecast_later_rows(earlier, trained.problem, runner)
    weights = None if problem.weights is None else problem.weights[rows]
    parts = problem.split.parts[rows]
    exposures = None if problem.exposures is None else problem.exposures[rows]
    outputs = at_exposures(outputs, exposures)
    predictions = Predictions(
        decode_outputs(net, outputs),
        problem.truth[rows],
        weights,
        output_names(net),
        positive_output(net),
        exposures=exposures,
        is_multilabel=problem.encoding.is_multilabel,
    )
    trained.warn_of_baselines()

    threshold = None
    if predictions.has_two_classes:
        threshold = predictions.curve().best_threshold()
        predictions = predictions.with_thresholds_by_others(parts)
    scores = predictions.summary(problem.split.description, parts, problem.encoding, threshold)
    scores |= {
        name: found for name, found in (("split_reason", problem.split_reason), ("leaks", problem.leaks)) if found
    }
    if is_by_time and predictions.are_amounts:
        scores["baseline"] |= _score_last_value(problem, predictions)
    model = bundle_model(trained, threshold, scores, reading, remembered_rows(problem, rows, predictions))
    if predictions.are_amounts:
        calibration = calibration_of(model, trained, runner, later)
        store_calibration(model, round_calibration(calibration, len(problem)))
    return model, predictions


def bundle_model(
    trained: Trained,
    threshold: float | None = None,
    scores: dict[str, Any] | None = None,
    reading: Mapping[str, Any] | None = None,
    remembered: RememberedRows | None = None,
) -> Model:
    """Return the networks with their provenance. `fit` makes a `TableModel` of it, whose `refit` comes back here."""
    problem = trained.problem
    networks = trained.assemble_networks()
    background = _summarise_rows(networks, problem)
    provenance = Provenance(
        digest_of(weights_of(networks)),
        recorded(problem.given) | dict(reading or {}),
        recorded(trained.further_options()),
        background.rows,
        threshold,
        scores,
        trained.recipe_names(),
        background_weights=background.weights,
        mean_prediction=background.mean_prediction,
        unsaved=remembered,
    )
    return Bundle(networks, provenance)


def _summarise_rows(networks: Model, problem: Problem) -> Background:
    """The background of a table's own rows, without those of a validation table."""
    rows = slice(len(problem))
    weights = None if problem.weights is None else problem.weights[rows]
    first_target = problem.truth[rows].reshape(len(problem), -1)[:, 0]
    return background_of(networks, problem.data.x[rows], weights, problem.encoding.input_places, first_target)


def _score_last_value(problem: Problem, predictions: Predictions) -> dict[str, float]:
    """The errors of repeating the latest target before each of the last rows."""
    rows = np.arange(len(problem.truth))[:, None]
    latest = np.maximum.accumulate(np.where(np.isnan(problem.truth), 0, rows))[-len(predictions.truth) - 1 : -1]
    scores = replace(predictions, outputs=np.take_along_axis(problem.truth, latest, axis=0)).scores()
    return {f"last_value_{name}": value for name, value in scores.items() if name.startswith(("rmse", "mae"))}
