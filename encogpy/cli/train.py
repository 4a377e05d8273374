"""`encogpy train`."""

import argparse
import os
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from encogpy.cli.arguments import (
    Commands,
    Options,
    add_command,
    add_long_run,
    add_model_and_data,
    note,
    require_separate,
    span,
)
from encogpy.cli.fit import resume_fit
from encogpy.cli.flags import add_flags, given_flags
from encogpy.cli.inputs import add_plain_columns, examples_for
from encogpy.cli.keeping import Destination, hdf5_beside, lies_beside, new_name_beside
from encogpy.cli.resuming import note_how_to_go_on, source_for_training
from encogpy.cli.training_options import add_method_settings, chosen_method, chosen_tweedie, given
from encogpy.engines.data.fingerprint import fingerprint_of
from encogpy.errors import DataError, OptionError
from encogpy.formats.hdf5.checkpoint import Checkpoint
from encogpy.formats.models import load_with_checkpoint, predictor_of, require_model_destination, save
from encogpy.methods.options import TrainingOptions
from encogpy.methods.state import Stopping
from encogpy.nn.bundle import networks_of, parts_of
from encogpy.nn.dataset import Dataset
from encogpy.nn.ensemble import Model, weights_of
from encogpy.nn.losses.catalog import as_loss
from encogpy.nn.losses.distributions import Quantile
from encogpy.nn.network import FlatNetwork
from encogpy.nn.predictor import has_weights, stored_calibration
from encogpy.nn.preprocessor import encoded_for
from encogpy.runtime.profile import STATISTICS
from encogpy.support.arrays import Flags
from encogpy.tables.read.reader import STANDARD_INPUT
from encogpy.tabular import retraining
from encogpy.training.ensemble_trainer import EnsembleTrainer
from encogpy.training.fan_out import keywords_for
from encogpy.training.options import Placement
from encogpy.training.results import FitResult
from encogpy.training.resuming import Resumption
from encogpy.training.trainer import Trainer

_DEFAULT_ITERATIONS = 1000
_EARLY_STOPPING = (
    "this model is from fit, so it keeps its training options, and a fifth of the rows is held out to stop it early. "
    "--no-early-stopping trains on all of them, and `encogpy refit` starts anew"
)
_NO_STOPPING = "there are too few rows to hold some out, so nothing stops this model from overfitting them"


def _levels(text: str) -> list[float]:
    try:
        return [float(level) for level in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a list of levels, such as 0.1,0.5,0.9") from None


def add_commands(commands: Commands) -> None:
    """Add `train`."""
    parser = add_command(commands, train)
    add_model_and_data(parser)
    parser.add_argument(
        "-o", "--output", metavar="OUT", help="where to save (default: MODEL, with a copy kept if fit made it)"
    )
    add_long_run(parser)
    parser.add_argument("--restart", action="store_true", help="take only the weights from a checkpoint")
    parser.add_argument("--mpi", action="store_true", help="under mpiexec or srun: share the rows among the ranks")
    parser.add_argument("-q", "--quiet", action="store_true", help="show no progress")

    parser.add_argument(
        "--profile",
        nargs="?",
        const="mean",
        choices=STATISTICS,
        help="print the time by kernel: the mean call (default), the total, or the last call",
    )

    stopping = parser.add_argument_group("stopping", "An unfinished run supplies those that are not given.")
    stopping.add_argument(
        "--iterations",
        type=int,
        metavar="N",
        help=f"default: what an unfinished run lacks, or {_DEFAULT_ITERATIONS}",
    )
    stopping.add_argument("--target-loss", type=float, metavar="LOSS", help="stop at this training loss")
    stopping.add_argument("--validation", metavar="FILE", help="keep the weights that do best on this data")
    stopping.add_argument("--patience", type=int, metavar="N", help="stop after N iterations with no new best")
    stopping.add_argument(
        "--no-early-stopping",
        dest="early_stopping",
        action="store_false",
        help="train a model of fit on all the rows, with none held out to stop it",
    )

    group = parser.add_argument_group("training", "A checkpoint supplies those that are not given.")
    add_flags(group, TrainingOptions)
    add_method_settings(group)
    group.add_argument(
        "--quantiles", type=_levels, metavar="Q[,Q]", help="the levels of the loss quantile (default: 0.05,0.5,0.95)"
    )
    add_plain_columns(parser, with_target=True)


def train(options: Options) -> None:
    """Go on training a saved model, or resume a checkpoint."""
    ranks, named = options.ranks, options.model
    options.model = ranks.first(source_for_training(options))
    net, checkpoint = load_with_checkpoint(options.model)
    destination = replace(ranks.first(_destination(options, named, net, checkpoint)), ranks=ranks)
    if options.restart:
        net = predictor_of(net, checkpoint)
        checkpoint = None
    if checkpoint and checkpoint.attachment:
        resume_fit(options, destination, net, checkpoint)
        return
    if ranks.rank == 0:
        require_separate([destination.output], [options.data, options.validation])
        require_model_destination(destination.output, net)
    data = _rows_of_this_rank(net, options, options.data)
    validation = None if options.validation is None else _rows_of_this_rank(net, options, options.validation)
    stored, patience = _stored_options(net, checkpoint, sum(options.ranks.gathered(len(data))))
    # A run that began on all these rows goes on with them.
    is_begun = patience and checkpoint and Resumption(net, checkpoint, data, options.ranks).has_same_data
    if not options.early_stopping or (is_begun and validation is None):
        patience = None
    if patience and validation is None:
        data, validation = retraining.with_a_fifth_held_out(data, options.ranks)
        if not options.quiet:
            note(_NO_STOPPING if validation is None else _EARLY_STOPPING)

    resumption = Resumption(net, checkpoint, data, options.ranks) if checkpoint else None
    trainer = _trainer(options, net, data, validation, resumption, stored)
    told = replace(trainer.stopping, **given(options, ("target_loss", "patience", "checkpoint_every")))
    if validation is not None and not (told.patience or told.last_iteration):
        told = replace(told, patience=patience)
    if not options.quiet:
        how = ", in slices" if trainer.streaming else ""
        how += f", on each of {options.ranks.size} ranks" if options.mpi else ""
        note(f"training on {trainer.device} with the {trainer.engine} engine, in {trainer.precision}{how}")
    lacking = checkpoint.lacking_iterations if checkpoint and told.last_iteration else _DEFAULT_ITERATIONS
    iterations = lacking if options.iterations is None else options.iterations
    first_weights = weights_of(net).copy()
    is_resumed = bool(told.last_iteration)
    results = _train_and_save(options, trainer, iterations, told, validation, destination)
    _note_if_unimproved(trainer, np.all(weights_of(net) == first_weights, axis=1), results, is_resumed=is_resumed)
    if (calibration := stored_calibration(net)) and not has_weights(net, calibration.digest) and not options.quiet:
        note("the residuals that fit stored no longer apply, so predict --interval now needs --calibration")
    _print_results(results)
    if trainer.profile:
        print(trainer.profile.table(options.profile), file=sys.stderr)


def _destination(options: Options, named: str, net: Model, checkpoint: Checkpoint | None) -> Destination:
    """Checkpoints replace only what this run goes on from, and not even that if it is a finished model of `fit`."""
    source = options.model
    output = named if options.output is None else options.output
    is_unfinished = checkpoint and (checkpoint.attachment or checkpoint.stopping.last_iteration)
    is_precious = retraining.is_fitted(net) and not is_unfinished
    keeps_copy = options.output is None and (is_precious or source != named)
    usual = hdf5_beside(output)
    if lies_beside(source, output) and is_unfinished and not options.restart:
        return Destination(output, source, keeps_copy=keeps_copy)
    if Path(usual).exists() and Path(usual).samefile(source):
        is_free = not is_precious and (usual == output or checkpoint is not None)
    else:
        is_free = not (os.path.lexists(usual) or (checkpoint and checkpoint.attachment))
    return Destination(output, usual if is_free else new_name_beside(output), keeps_copy=keeps_copy)


def _train_and_save(
    options: Options,
    trainer: Any,
    iterations: int,
    stopping: Stopping,
    validation: Dataset | None,
    destination: Destination,
) -> list[FitResult]:
    output, every = destination.output, stopping.checkpoint_every
    # Beside a file of another format, this one keeps the state of a finished run too.
    is_lasting = destination.checkpoint == hdf5_beside(output)
    keeps_state = every is not None or (is_lasting and destination.checkpoint in (output, options.model))
    first_iteration = trainer.iteration
    trainer.prepare_to_save()

    def write(path: str) -> None:
        if path == hdf5_beside(path):
            trainer.save(path)
            return
        with options.ranks.together():
            if options.ranks.rank == 0:
                save(trainer.model, path)

    with destination.kept_if_refused(write):
        try:
            result = trainer.fit(
                iterations,
                stopping.target_loss,
                validation,
                stopping.patience,
                progress=False if options.quiet else None,
                checkpoint=destination.checkpoint if keeps_state else None,
                checkpoint_every=every,
            )
        except KeyboardInterrupt:
            if trainer.stopping.last_iteration is not None:
                trainer.save(destination.checkpoint)
                note_how_to_go_on(options, destination, options.data, trainer.iteration, with_reading=True)
            elif trainer.iteration > first_iteration:  # The run had ended, and was being saved.
                destination.replace_output(write)
            raise
        if destination.checkpoint != output:
            destination.replace_output(write)
    return result if isinstance(result, list) else [result]


def _note_if_unimproved(trainer: Any, is_unchanged: Flags, results: list[FitResult], *, is_resumed: bool) -> None:
    if is_resumed:  # Its best weights may be from before the interruption.
        is_unchanged &= trainer.kept_iterations == 0
    if not (is_unchanged.any() and any(result.iterations for result in results)):
        return
    if is_unchanged.all():
        note("training found nothing better than the weights that it started from, so the saved model still has those")
    else:
        note(f"{is_unchanged.sum()} of {len(results)} networks found nothing better than their weights, and keep them")


def _stored_options(net: Model, checkpoint: Checkpoint | None, rows: int) -> tuple[list[dict[str, Any]], int | None]:
    """For each part of the model, those of the checkpoint or else of `fit`. A model of `fit` has a patience too."""
    unknown: list[dict[str, Any]] = [{} for _ in parts_of(net)]
    options, patience = retraining.further_options(net, rows) if retraining.is_fitted(net) else (unknown, None)
    return [part.config.keywords() for part in checkpoint.of_each_part] if checkpoint else options, patience


def _rows_of_this_rank(net: Model, options: Options, path: str) -> Dataset:
    if path == STANDARD_INPUT and options.ranks.size > 1:
        raise OptionError("Only one rank has the standard input, so --mpi needs a file.")
    return encoded_for(net.encoding, examples_for(net, options, path))


def _print_results(results: list[FitResult]) -> None:
    reasons = Counter(result.reason for result in results)
    counted = (f"{reason} ({count})" if len(results) > 1 else reason for reason, count in reasons.most_common())
    sound = [result for result in results if result.reason != "diverged"]
    print(f"iterations: {span([result.iterations for result in sound])}\nreason: {', '.join(counted)}")
    print(f"loss: {span([result.loss for result in sound], '.6g')}")
    if held_out := [result.validation_loss for result in sound if result.validation_loss is not None]:
        print(f"validation_loss: {span(held_out, '.6g')}")


def _wanted_options(options: Options, part: Model, stored: dict[str, Any], *, is_resumed: bool) -> dict[str, Any]:
    """One part's stored options, changed by the flags."""
    method: Any = stored.get("method")
    if isinstance(method, tuple):
        method = tuple(chosen_method(options, member_method) for member_method in method)
    else:
        method = chosen_method(options, method) or "irprop+"
    wanted = stored | given_flags(options, TrainingOptions) | {"method": method}
    if not is_resumed and stored.get("method"):
        wanted = retraining.suited_to_method(wanted) | given(options, ("batch_size", "dropout", "l1"))
    if not is_resumed and getattr(method, "bayesian", False):
        wanted["l2"] = options.l2 or 0.0
    if is_resumed and stored["loss"].name == options.loss:
        wanted["loss"] = stored["loss"]
    elif options.loss:
        wanted["loss"] = as_loss(options.loss, part.activations[-1])
    if options.quantiles:
        if options.loss not in (None, Quantile.name):
            raise OptionError(f"--quantiles is for --loss quantile, not --loss {options.loss}.")
        wanted["loss"] = Quantile(options.quantiles)
    if tweedie := chosen_tweedie(options):
        wanted["loss"] = tweedie
    return wanted


def _trainer(
    options: Options,
    net: Model,
    data: Dataset,
    validation: Dataset | None,
    resumption: Resumption | None,
    stored: list[dict[str, Any]],
) -> Any:
    """Resume the checkpoint if the options and the data are still its own, and otherwise start a run."""
    kind: Any = Trainer if isinstance(networks_of(net), FlatNetwork) else EnsembleTrainer
    placement = given_flags(options, Placement) | {"profile": options.profile is not None}
    wanted = [
        _wanted_options(options, part, part_options, is_resumed=resumption is not None)
        for part, part_options in zip(parts_of(net), stored, strict=True)
    ]
    keywords = keywords_for(wanted)
    if resumption:
        checkpoint = resumption.checkpoint
        if checkpoint.stopping.last_iteration and not resumption.has_same_data:
            other = "other values" if resumption.rows == checkpoint.rows else resumption.rows
            raise DataError(
                f"{options.model} is an unfinished run on {checkpoint.rows} rows, and {options.data} has "
                f"{other}. Give the same data, or add --restart."
            )
        if wanted == stored and resumption.has_same_data:
            _require_same_validation(options, validation, checkpoint)
            return kind.from_resumption(resumption, **placement)
        note("the options or the data differ from the checkpoint's, so a new run starts from its weights")
        keywords |= resumption.arguments
    return kind(net, data, comm=options.ranks, **placement, **keywords)


def _require_same_validation(options: Options, validation: Dataset | None, checkpoint: Checkpoint) -> None:
    stopping, anew = checkpoint.stopping, "or add --restart to go on from those weights."
    unfinished = f"{options.model} is an unfinished run that keeps its best weights"
    if stopping.validation is None:
        if checkpoint.best and not (validation is not None or options.patience or stopping.patience):
            raise OptionError(f"{unfinished}. Give --validation or --patience as before, {anew}")
    elif validation is None:
        raise OptionError(f"{unfinished}. Give --validation as before, {anew}")
    elif fingerprint_of(validation, options.ranks) != stopping.validation:
        raise DataError(f"{unfinished}, by other validation data than {options.validation}. Give the same, {anew}")
