"""`encogpy predict` and `encogpy evaluate`."""

import argparse
import json
from collections.abc import Sequence

import numpy as np

from encogpy.cli.arguments import Commands, Options, add_command, add_model_and_data, require_separate
from encogpy.cli.inputs import add_plain_columns, examples_for, inputs_and_table, note_rows_outside
from encogpy.cli.outputs import (
    Columns,
    add_results_output,
    is_parquet,
    kept_columns,
    require_results_destination,
    write_results,
)
from encogpy.cli.resuming import require_finished
from encogpy.errors import OptionError
from encogpy.formats.models import load, load_with_checkpoint, predictor_of
from encogpy.nn.bundle import networks_of
from encogpy.nn.calibration import Calibration
from encogpy.nn.ensemble import Model
from encogpy.nn.exposures import at_exposures
from encogpy.nn.intervals import Predicted, interval_ends, quantiles_at
from encogpy.nn.losses.catalog import LOSS_NAMES, as_loss
from encogpy.nn.network import FlatNetwork
from encogpy.nn.predictor import (
    current_calibration,
    decode_outputs,
    decode_spread,
    exposures_of,
    gives_probabilities,
    labels_of,
    positive_output,
    resolve_threshold,
    yes_or_no,
)
from encogpy.support.arrays import Floats
from encogpy.support.text import escaped
from encogpy.tables.encoding import encoding_of
from encogpy.tabular.insight import evaluation, plots
from encogpy.tabular.insight.canvas import require_plottable
from encogpy.tabular.insight.importance import importance
from encogpy.tabular.report import printable
from encogpy.training.prediction import device_for, raw_outputs


def _threshold(text: str) -> float | str:
    try:
        return text if text == "f1" else float(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is neither a probability nor f1") from None


def _levels(text: str) -> list[float]:
    try:
        return [float(level) for level in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is no list of probabilities, such as 0.1,0.5,0.9") from None


def add_commands(commands: Commands) -> None:
    """Add `predict` and `evaluate`."""
    parser = add_command(commands, predict)
    add_model_and_data(parser)
    add_results_output(parser)
    parser.add_argument("--proba", action="store_true", help="add each class's probability")
    parser.add_argument(
        "--threshold", type=_threshold, metavar="P", help="call the positive class from this probability on, or f1"
    )
    parser.add_argument("--spread", action="store_true", help="add the deviation between an ensemble's members")
    parser.add_argument("--interval", type=float, metavar="LEVEL", help="add a prediction interval, such as 0.9")
    parser.add_argument("--quantiles", type=_levels, metavar="LEVELS", help="add quantiles, such as 0.1,0.5,0.9")
    parser.add_argument("--calibration", metavar="DATA", help="base those two on these rows, not on the rows of fit")
    add_plain_columns(parser, with_target=False)
    parser.set_defaults(target=[])

    parser = add_command(commands, evaluate)
    add_model_and_data(parser)
    parser.add_argument("--loss", choices=LOSS_NAMES, help="default: the one that the model was trained with")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument("--importance", action="store_true", help="add the rise of the loss as each column is shuffled")
    parser.add_argument("--plot", metavar="FILE", help="draw the predictions against the truth, and any importance")
    add_plain_columns(parser, with_target=True)


def predict(options: Options) -> None:
    """Write a model's predictions, one row for each row in."""
    require_finished(options.model)
    model = load(options.model)
    if options.spread and isinstance(networks_of(model), FlatNetwork):
        raise OptionError(f"--spread needs an ensemble, and {options.model} holds one network.")
    if options.proba and not gives_probabilities(model):
        raise OptionError(f"--proba needs a classifier, and {options.model} predicts numbers.")
    require_results_destination(options.output)
    require_separate([options.output], [options.data, options.calibration])
    needs_residuals = options.interval is not None or options.quantiles is not None
    if options.calibration is not None:
        if not needs_residuals:
            raise OptionError("--calibration is for --interval and --quantiles. Add one, such as --interval 0.9.")
        model.calibrate(examples_for(model, options, options.calibration))
    calibration = current_calibration(model) if needs_residuals else None
    threshold = resolve_threshold(model, options.threshold)

    x, table = inputs_and_table(model, options)
    note_rows_outside(model, x, table)
    kept = kept_columns(table, options.keep)
    device = device_for(model, len(x), options.device, options.engine)
    with_spread = options.spread or needs_residuals
    mean, spread = raw_outputs(model, x, device, "float32", options.engine, with_spread=with_spread)
    exposures = exposures_of(model, table)
    columns = _predicted_columns(model, mean, spread, exposures, threshold, options)
    if calibration:
        predicted = Predicted(model.encoding, x, mean, spread, exposures)
        columns += _calibrated_columns(calibration, predicted, evaluation.column_names(model), options)
    write_results(options.output, kept, columns, "_predicted")


def _predicted_columns(
    model: Model, mean: Floats, spread: Floats, exposures: Floats | None, threshold: float | None, options: Options
) -> Columns:
    encoding = encoding_of(model)
    names = evaluation.column_names(model)
    columns: Columns = []
    if encoding is not None and encoding.classes is not None:
        labels = np.array(evaluation.output_names(model), dtype=object)
        labels = encoding.classes if is_parquet(options.output) else labels
        columns.append((encoding.targets[0], labels[labels_of(mean, positive_output(model), threshold)]))
    elif encoding is not None and encoding.is_multilabel:
        columns += zip(names, yes_or_no(mean, threshold).T, strict=True)
        names = [f"{name}_probability" for name in names]
    elif threshold is not None:
        columns.append(("label", labels_of(mean, positive_output(model), threshold)))
    if not columns or options.proba or options.spread:
        columns += zip(names, at_exposures(decode_outputs(model, mean), exposures).T, strict=True)
    if options.spread:
        spread = at_exposures(decode_spread(model, mean, spread), exposures)
        columns += zip([f"{name}_spread" for name in names], spread.T, strict=True)
    return columns


def _calibrated_columns(
    calibration: Calibration, predicted: Predicted, names: Sequence[str], options: Options
) -> Columns:
    """Each target's interval, and then each target's quantiles."""
    columns: Columns = []
    if options.interval is not None:
        lows, highs = interval_ends(calibration, predicted, options.interval)
        for name, low, high in zip(names, lows.T, highs.T, strict=True):
            columns += [(f"{name}_low", low), (f"{name}_high", high)]
    if options.quantiles is not None:
        levels = list(dict.fromkeys(options.quantiles))
        headers = [f"{name}_q{level}" for name in names for level in levels]
        columns += zip(headers, quantiles_at(calibration, predicted, levels).reshape(-1, len(headers)).T, strict=True)
    return columns


def evaluate(options: Options) -> None:
    """Print a model's loss and scores on rows that have their targets."""
    require_finished(options.model)
    stored, checkpoint = load_with_checkpoint(options.model)
    model = predictor_of(stored, checkpoint)
    require_plottable(options.plot)
    require_separate([options.plot], [options.data])
    data = examples_for(model, options, options.data)
    loss = as_loss(options.loss or (checkpoint.config.loss if checkpoint else None), model.activations[-1])
    mean_loss, predictions = evaluation.evaluate(model, data, loss, options.device, options.engine)
    shown = {"rows": len(data), "loss_name": loss.name, "loss": mean_loss, **predictions.scores()}
    encoding = encoding_of(model)
    if predictions.has_two_classes:
        shown |= {"threshold": predictions.threshold, "positive": encoding.positive if encoding else 1}
    baseline = predictions.baseline(encoding) if encoding and encoding.matches_by_name else {}
    ranking = importance(model, data, loss, options.device, options.engine) if options.importance else None
    if options.plot is not None:
        plots.draw(options.plot, predictions, f"{len(data):,} rows", importance=ranking)
    if options.json:
        more = {"baseline": baseline}
        if ranking:
            more["importance"] = dict(zip(ranking.names, ranking.rises, strict=True))
            more["importance_spread"] = dict(zip(ranking.names, ranking.spreads, strict=True))
        print(json.dumps(shown | {name: values for name, values in more.items() if values}))
        return
    for name, value in {**shown, **{f"baseline_{name}": value for name, value in baseline.items()}}.items():
        print(escaped(f"{name}: {value:.6g}" if isinstance(value, float) else f"{name}: {value}"))
    for name, rise, spread in zip(ranking.names, ranking.rises, ranking.spreads, strict=True) if ranking else ():
        print(f"importance[{printable(name)}]: {rise:.4g} +- {spread:.2g}")
