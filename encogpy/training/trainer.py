"""The trainer of one network."""

from collections.abc import Callable
from typing import Any

from encogpy.errors import OptionError
from encogpy.methods.catalog import as_method
from encogpy.methods.rules import Method
from encogpy.nn.dataset import Dataset
from encogpy.nn.ensemble import Ensemble
from encogpy.nn.losses import Loss
from encogpy.nn.network import FlatNetwork
from encogpy.runtime.devices import Device
from encogpy.support.arrays import Floats
from encogpy.support.checks import real_number
from encogpy.support.paths import PathLike
from encogpy.training.base_trainer import BaseTrainer
from encogpy.training.results import EnsembleProgress, FitResult, Progress


class Trainer(BaseTrainer):
    """Trains a network in place, on data that is copied to the device once.

    `device` is "auto", "gpu", "cpu", "numpy", an id such as "gpu:1", or an item of `devices()`. Only
    "auto" falls back to another. `method` and `loss` are names or objects; the default loss is
    cross-entropy for a softmax output and otherwise mse. With a `batch_size`, an iteration is one
    epoch, in an order that depends only on `seed` and the epoch. Training minimises
    loss + l1·Σ abs(w) + l2/2·Σ w², biases excluded. `flat_spot` is added to the derivative of hidden
    sigmoid layers, as Encog adds 0.1. `dropout` is the share of the hidden units that each training step
    leaves out of each row. `memory_limit` caps the bytes taken on the device, and data that does
    not fit is streamed. With `comm`, an mpi4py communicator, each rank gives its own rows.
    docs/training.md has the details.
    """

    _trains_ensembles = False

    def __init__(
        self,
        net: FlatNetwork,
        data: Dataset | None,
        *,
        device: str | Device = "auto",
        method: str | Method = "irprop+",
        loss: str | Loss | None = None,
        precision: str = "float32",
        engine: str = "auto",
        batch_size: int | None = None,
        shuffle: bool = True,
        seed: int | None = None,
        l1: float = 0.0,
        l2: float = 0.0,
        flat_spot: float = 0.0,
        dropout: float = 0.0,
        profile: bool = False,
        memory_limit: int | None = None,
        comm: Any = None,
    ) -> None:
        if not isinstance(net, FlatNetwork):
            hint = " Train an ensemble with EnsembleTrainer." if isinstance(net, Ensemble | list | tuple) else ""
            raise OptionError(f"Expected a FlatNetwork, not a {type(net).__name__}.{hint}")
        self._net, l1, l2 = net, real_number("l1", l1), real_number("l2", l2)
        method, dropout = method if isinstance(method, str) else as_method(method), real_number("dropout", dropout)
        super().__init__(net, data, locals())

    @property
    def net(self) -> FlatNetwork:
        return self._net

    @property
    def l2(self) -> float:
        """The L2 penalty in force: the one given, or the one that Bayesian regularisation has found."""
        return float(self._run.recovery.optimizer.l2()[0])

    def iterate(self, n: int = 1) -> float:
        """Run `n` iterations, and return the last one's loss: before its update, or for SCG and LM after it."""
        return float(self._iterate(n)[0])

    def evaluate(self, start: int = 0, size: int | None = None, *, data: Dataset | None = None) -> tuple[float, Floats]:
        """Return the loss over a slice of rows, penalty included, and its gradient in weight order.

        Other `data` is uploaded once, and its loss has no penalty.
        """
        losses, gradients = self._evaluate(start, size, data)
        return float(losses[0]), gradients[0]

    def fit(
        self,
        iterations: int = 1000,
        target_loss: float | None = None,
        validation: Dataset | None = None,
        patience: int | None = None,
        progress: bool | None = None,
        callback: Callable[[Progress], object] | None = None,
        *,
        checkpoint: PathLike | None = None,
        checkpoint_every: int | None = None,
    ) -> FitResult:
        """Run up to `iterations` more, or until the training loss is at most `target_loss`.

        With `validation` or `patience`, the network ends with the best weights seen, judged by the
        validation loss if there is one. `patience` stops the run after that many iterations without
        a better one. `progress` shows a bar on standard error; None does so only on a terminal.
        `callback` stops the run by returning true. `checkpoint` is a file to save the run to, at the
        end and after every `checkpoint_every` iterations.
        """

        def report(progress: EnsembleProgress) -> object:
            held_out = None if progress.validation_loss is None else float(progress.validation_loss[0])
            return callback is not None and callback(Progress(progress.iteration, float(progress.loss[0]), held_out))

        reporter, saving = report if callable(callback) else callback, (checkpoint, checkpoint_every)
        return self._fit(iterations, target_loss, (validation, None), patience, progress, reporter, *saving)[0]
