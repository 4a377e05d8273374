"""The trainer of many networks of one shape."""

from collections.abc import Callable

from numpy.typing import ArrayLike

from encogpy.errors import OptionError
from encogpy.nn.bundle import as_committee, networks_of
from encogpy.nn.dataset import Dataset
from encogpy.nn.ensemble import Ensemble
from encogpy.nn.mixture import Mixture
from encogpy.nn.network import FlatNetwork
from encogpy.support.arrays import Flags, Floats
from encogpy.support.options.calling import describes, init_takes
from encogpy.support.options.declaring import options_of
from encogpy.support.paths import PathLike
from encogpy.training.base_trainer import BaseTrainer
from encogpy.training.fan_out import join
from encogpy.training.options import EnsembleTrainerArguments
from encogpy.training.results import EnsembleProgress, FitResult


@describes(options_of(EnsembleTrainerArguments).values())
class EnsembleTrainer(BaseTrainer):
    """Trains networks of one shape in place, in the same launches and on one copy of the data.

    `l1`, `l2` and `dropout` may list a value for each network, and `method` a rule of one kind with its own settings
    for each. A network that diverges is set aside with a warning, and the others go on.

    The parts of a `Mixture` train side by side, each on its own copy of the data, and keep their proportions.

    Raises
    ------
    OptionError
        If the networks differ in shape, or an option does not suit them.
    DataError
        If the data or `sample_weight` does not suit the networks.
    DeviceNotFoundError
        If there is no device of the kind that was asked for.

    Examples
    --------
    >>> x = np.linspace(-1, 1, 50)[:, None]
    >>> nets = [eg.FlatNetwork([1, 8, 1], seed=seed) for seed in range(3)]
    >>> with eg.EnsembleTrainer(nets, eg.Dataset(x, x**2), l2=[0, 1e-4, 1e-2], device="numpy") as trainer:
    ...     trainer.iterate(10).shape
    (3,)
    """

    _trains_ensembles = True

    @init_takes(EnsembleTrainerArguments)
    def __init__(self, arguments: EnsembleTrainerArguments) -> None:
        self._all = as_committee(arguments.nets)
        if len({id(net) for net in self._all}) < len(self._all):
            raise OptionError("The same network is listed twice. Give each its own seed, or use net.copy().")
        super().__init__(self._all, arguments.data, arguments, arguments.sample_weight, arguments.part_options)

    @property
    def nets(self) -> tuple[FlatNetwork, ...]:
        """All the networks, in the order given."""
        return self._all.members

    @property
    def ensemble(self) -> Ensemble | Mixture:
        """The networks that have not diverged: an `Ensemble`, or a `Mixture` if the trainer was given one."""
        networks = networks_of(self.model)
        assert not isinstance(networks, FlatNetwork)
        return networks

    @property
    def diverged(self) -> Flags:
        """Which networks have been set aside. An edit of its weights brings one back."""
        return join(run.diverged for run in self._runs)

    @property
    def l2(self) -> Floats:
        """Each network's L2 penalty: the one given, or the one that Bayesian regularisation has found."""
        return join(run.recovery.optimizer.l2() for run in self._runs)

    def iterate(self, n: int = 1, *, data: Dataset | None = None, sample_weight: ArrayLike | None = None) -> Floats:
        """Take some steps, with no test of when to stop.

        Parameters
        ----------
        n : int, default 1
            The number of iterations: steps on all rows, or with a `batch_size` epochs.
        data : Dataset, optional
            The rows to train on from now on, of any number. The update state and the kernels are kept.
        sample_weight : array, optional
            Networks by those rows. A trainer whose networks have their own row weights needs it with `data`.

        Returns
        -------
        ndarray
            Each network's loss, as `Trainer.iterate` gives it, or NaN if it has diverged.

        Raises
        ------
        DivergenceError
            If all the networks have diverged, or all of one part of a mixture. They keep their last finite weights.
        """
        return self._iterate(n, data, sample_weight)

    def evaluate(
        self, start: int = 0, size: int | None = None, *, data: Dataset | None = None
    ) -> tuple[Floats, Floats]:
        """Measure the losses and their gradients over a slice of rows, and change nothing.

        Parameters
        ----------
        start : int, default 0
            The first row.
        size : int, optional
            The number of rows. The default is all from `start` on.
        data : Dataset, optional
            Other rows than the training data. They are uploaded once, and their loss has no penalty.

        Returns
        -------
        losses : ndarray
            Each network's mean loss, penalty included.
        gradients : ndarray
            Networks by weights. In a mixture, the rows of the smaller networks end in zeros.

        Raises
        ------
        DataError
            If the slice reaches past the data.
        """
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
        """Train as `Trainer.fit` does. Each network stops by itself, and ends with its own best weights.

        Parameters
        ----------
        iterations : int, default 1000
            The most iterations to add.
        target_loss : float, optional
            Stop once the training loss is at most this.
        validation : Dataset, optional
            Rows whose loss is measured after each iteration, and decides which weights are the best.
        patience : int, optional
            Stop after this many iterations without better weights.
        progress : bool, optional
            Show a bar on standard error. The default is to do so only on a terminal.
        callback : callable, optional
            Called after each iteration with an `EnsembleProgress`. It stops the run by returning true.
        validation_weight : array_like, optional
            Networks by rows: each network's weights for the validation rows, or without those for the training rows.
        checkpoint : str or path, optional
            An HDF5 file to save the run to at its end.
        checkpoint_every : int, optional
            Also save after every so many iterations.
        best_by_others : bool, default False
            Keep each network's weights from the iteration at which the others did best. Its own validation rows then
            have no say in them, and can score it fairly.

        Returns
        -------
        list of FitResult
            One for each network.

        Raises
        ------
        DivergenceError
            If all the networks have diverged, or all of one part of a mixture. They keep their last finite weights.
        """
        if validation is None and validation_weight is not None:
            validation = self._given_data
        fewest = min(run.members for run in self._runs)
        if best_by_others and (validation is None or fewest < 2 or (patience, target_loss) != (None, None)):
            raise OptionError(
                "best_by_others needs validation rows and several networks, and none of them may stop early by "
                "patience or target_loss."
            )
        return self._fit(
            iterations,
            target_loss=target_loss,
            validation=validation,
            patience=patience,
            progress=progress,
            callback=callback,
            checkpoint=checkpoint,
            checkpoint_every=checkpoint_every,
            validation_weight=validation_weight,
            by_others=best_by_others,
        )
