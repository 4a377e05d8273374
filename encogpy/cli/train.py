"""`encogpy train`."""

import sys
from collections import Counter

from encogpy.cli.inputs import add_plain_columns, examples_for
from encogpy.cli.recipe import PLAIN_OPTIONS, add_training_options, chosen_method, given
from encogpy.cli.shared import (
    Commands,
    Options,
    add_command,
    add_model_and_data,
    hdf5_beside,
    kept_if_refused,
    note,
    require_not_an_input,
    span,
)
from encogpy.errors import DataError, OptionError
from encogpy.formats.checkpoint import Checkpoint
from encogpy.formats.models import load, load_with_checkpoint, require_model_destination, save
from encogpy.model.dataset import Dataset
from encogpy.model.ensemble import Ensemble, Model, without
from encogpy.model.losses import as_loss
from encogpy.runtime.profile import STATISTICS
from encogpy.training.ensemble_trainer import EnsembleTrainer
from encogpy.training.results import FitResult
from encogpy.training.trainer import Trainer

_DEFAULT_ITERATIONS = 1000


def add_commands(commands: Commands) -> None:
    parser = add_command(commands, train)
    add_model_and_data(parser)
    parser.add_argument("-o", "--output", metavar="OUT", help="where to save (default: replace MODEL)")
    parser.add_argument("--checkpoint-every", type=int, metavar="N", help="also save after every N iterations")
    parser.add_argument("--restart", action="store_true", help="take only the weights from a checkpoint")
    parser.add_argument("-q", "--quiet", action="store_true", help="show no progress")

    parser.add_argument(
        "--profile",
        nargs="?",
        const="mean",
        choices=STATISTICS,
        help="print the time by kernel: the mean call (default), the total, or the last call",
    )

    stopping = parser.add_argument_group("stopping")
    stopping.add_argument(
        "--iterations",
        type=int,
        metavar="N",
        help=f"default: what an unfinished run lacks, or {_DEFAULT_ITERATIONS}",
    )
    stopping.add_argument("--target-loss", type=float, metavar="LOSS", help="stop at this training loss")
    stopping.add_argument("--validation", metavar="FILE", help="keep the weights that do best on this data")
    stopping.add_argument("--patience", type=int, metavar="N", help="stop after N iterations with no new best")

    group = add_training_options(parser, "A checkpoint supplies those that are not given.", "the order of mini-batches")
    group.add_argument("--flat-spot", type=float, metavar="X", help="added to the slope of sigmoids (Encog adds 0.1)")
    add_plain_columns(parser, with_target=True)


def train(options: Options) -> None:
    """Go on training a saved network or ensemble, or resume a checkpoint."""
    output = options.model if options.output is None else options.output
    net, checkpoint = load_with_checkpoint(options.model)
    data = examples_for(net, options, options.data)
    validation = None if options.validation is None else examples_for(net, options, options.validation)
    require_model_destination(output, net)
    state = hdf5_beside(output)
    for path in (output, state):
        require_not_an_input(path, options.data, options.validation)

    trainer, lacking = _trainer(options, net, data, None if options.restart else checkpoint)
    if not options.quiet:
        note(f"training on {trainer.device} with the {trainer.engine} engine, in {trainer.precision}")
    try:
        result = trainer.fit(
            lacking if options.iterations is None else options.iterations,
            options.target_loss,
            validation,
            options.patience,
            progress=False if options.quiet else None,
            checkpoint=state if state in (output, options.model) or options.checkpoint_every is not None else None,
            checkpoint_every=options.checkpoint_every,
        )
    except KeyboardInterrupt:
        trainer.save(state)
        again = f"{state}" + f" with -o {output}" * (state != output)
        note(f"interrupted after iteration {trainer.iteration}. To go on, run `encogpy train` on {again}.")
        raise
    results = result if isinstance(result, list) else [result]
    if state != output:
        with kept_if_refused(output, trainer.save):
            save(without(trainer._run.model, trainer._run.diverged), output)
    if net._calibration and not options.quiet:
        note("the residuals that fit stored no longer apply, so predict --interval now needs --calibration")
    _print_results(results)
    if trainer.profile:
        print(trainer.profile.table(options.profile), file=sys.stderr)


def _print_results(results: list[FitResult]) -> None:
    reasons = Counter(result.reason for result in results)
    counted = (f"{reason} ({count})" if len(results) > 1 else reason for reason, count in reasons.most_common())
    sound = [result for result in results if result.reason != "diverged"]
    print(f"iterations: {span([result.iterations for result in sound])}\nreason: {', '.join(counted)}")
    print(f"loss: {span([result.loss for result in sound], '.6g')}")
    if held_out := [result.validation_loss for result in sound if result.validation_loss is not None]:
        print(f"validation_loss: {span(held_out, '.6g')}")


def _trainer(
    options: Options, net: Model, data: Dataset, checkpoint: Checkpoint | None
) -> tuple[Trainer | EnsembleTrainer, int]:
    """Return a trainer, and how many iterations it should run unless told."""
    where = {"device": options.device, "engine": options.engine, "profile": options.profile is not None}
    stored = checkpoint.recipe.as_options() if checkpoint else {}
    method = chosen_method(options, stored.get("method")) or "irprop+"
    wanted = {**stored, **given(options, (*PLAIN_OPTIONS, "flat_spot")), "method": method}
    if options.loss and not (checkpoint and checkpoint.recipe.loss.name == options.loss):
        wanted["loss"] = as_loss(options.loss, net.activations[-1])

    if checkpoint:
        planned = checkpoint.planned_iterations
        if planned and len(data) != checkpoint.rows:
            raise DataError(
                f"{options.model} is an unfinished run on {checkpoint.rows} rows, and {options.data} has "
                f"{len(data)}. Give the same data, or add --restart."
            )
        if wanted == stored and len(data) == checkpoint.rows:
            if checkpoint.best and not (options.validation or options.patience):
                raise OptionError(
                    f"{options.model} is an unfinished run that keeps its best weights. "
                    "Give --validation or --patience as before, or add --restart to go on from those weights."
                )
            trainer = (EnsembleTrainer if isinstance(net, Ensemble) else Trainer).resume(options.model, data, **where)
            return trainer, max(0, planned - trainer.iteration) if planned else _DEFAULT_ITERATIONS
        note("the options or the data differ from the checkpoint's, so a new run starts from its weights")
        if checkpoint.member_weights is not None and len(data) == checkpoint.rows:
            wanted["sample_weight"] = checkpoint.member_weights
    elif options.restart:
        net = load(options.model)  # Without the members that diverged.
    if isinstance(net, Ensemble):
        return EnsembleTrainer(net, data, **where, **wanted), _DEFAULT_ITERATIONS
    return Trainer(net, data, **where, **wanted), _DEFAULT_ITERATIONS
