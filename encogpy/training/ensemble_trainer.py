"""The trainer of many networks of one shape."""

from collections.abc import Callable, Iterable
from typing import Any

from numpy.typing import ArrayLike

from encogpy.errors import OptionError
from encogpy.methods.rules import Method
from encogpy.nn.dataset import Dataset
from encogpy.nn.ensemble import Ensemble
from encogpy.nn.losses import Loss
from encogpy.nn.network import FlatNetwork
from encogpy.runtime.devices import Device
from encogpy.support.arrays import Flags, Floats
from encogpy.support.paths import PathLike
from encogpy.training.base_trainer import BaseTrainer
from encogpy.training.results import EnsembleProgress, FitResult


class EnsembleTrainer(BaseTrainer):
    """Trains networks of one shape in place, in the same launches and on one copy of the data.

    It takes `Trainer`'s options. `l1`, `l2` and `dropout` may list a value for each network, and `method` a rule of
    one kind with its own settings. `sample_weight` is
    networks by rows and multiplies the data's own weights: zeros and ones make folds, and counts make
    bootstraps. A network that diverges is set aside with a warning, and the others go on.
    docs/ensembles.md has the details.
    """

    _trains_ensembles = True

    def __init__(
        self,
        nets: Iterable[FlatNetwork],
        data: Dataset | None,
        *,
        device: str | Device = "auto",
        method: str | Method | Iterable[str | Method] = "irprop+",
        loss: str | Loss | None = None,
        precision: str = "float32",
        engine: str = "auto",
        batch_size: int | None = None,
        shuffle: bool = True,
        seed: int | None = None,
        l1: float | Iterable[float] = 0.0,
        l2: float | Iterable[float] = 0.0,
        flat_spot: float = 0.0,
        dropout: float | Iterable[float] = 0.0,
        sample_weight: ArrayLike | None = None,
        profile: bool = False,
        memory_limit: int | None = None,
        comm: Any = None,
    ) -> None:
        self._all = Ensemble(nets)._knowing(nets) if isinstance(nets, Ensemble) else Ensemble(nets)
        if len({id(net) for net in self._all}) < len(self._all):
            raise OptionError("The same network is listed twice. Give each its own seed, or use net.copy().")
        super().__init__(self._all, data, locals())

    @property
    def nets(self) -> tuple[FlatNetwork, ...]:
        """All the networks, in the order given."""
        return self._all.members

    @property
    def ensemble(self) -> Ensemble:
        """The networks that have not diverged."""
        return Ensemble(net for net, failed in zip(self._all, self._run.diverged, strict=True) if not failed)

    @property
    def diverged(self) -> Flags:
        """Which networks have been set aside. An edit of its weights brings one back."""
        return self._run.diverged.copy()

    @property
    def l2(self) -> Floats:
        """Each network's L2 penalty: the one given, or the one that Bayesian regularisation has found."""
        return self._run.recovery.optimizer.l2().copy()

    def iterate(self, n: int = 1) -> Floats:
        """Run `n` iterations, and return each network's loss as `Trainer` does, or NaN if it has diverged."""
        return self._iterate(n)

    def evaluate(
        self, start: int = 0, size: int | None = None, *, data: Dataset | None = None
    ) -> tuple[Floats, Floats]:
        """Return each network's loss as `Trainer` does, and the gradients as networks by weights."""
        return self._evaluate(start, size, data)

    def fit(
        self,
        iterations: int = 1000,
        target_loss: float | None = None,
        validation: Dataset | None = None,
        patience: int | None = None,
        progress: bool | None = None,
        callback: Callable[[EnsembleProgress], object] | None = None,
        *,
        validation_weight: ArrayLike | None = None,
        best_by_others: bool = False,
        checkpoint: PathLike | None = None,
        checkpoint_every: int | None = None,
    ) -> list[FitResult]:
        """Run as `Trainer.fit` does. Each network stops by itself, and ends with its own best weights.

        `validation_weight` is networks by rows, and gives each its own share of the validation rows.
        Without `validation`, those are the training data's. With `best_by_others`, a network ends with its weights of
        the iteration at which the others did best, so that its own validation rows can still score it fairly.
        """
        if validation is None and validation_weight is not None:
            validation = self._given_data
        if best_by_others and (validation is None or len(self._all) < 2 or (patience, target_loss) != (None, None)):
            raise OptionError(
                "best_by_others needs validation rows and several networks, and none of them may stop early by "
                "patience or target_loss."
            )
        held_out = validation, validation_weight
        return self._fit(
            iterations,
            target_loss,
            held_out,
            patience,
            progress,
            callback,
            checkpoint,
            checkpoint_every,
            best_by_others,
        )
