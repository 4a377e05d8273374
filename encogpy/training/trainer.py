"""The trainer of one network."""

from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any

from numpy.typing import ArrayLike

from encogpy.errors import OptionError
from encogpy.methods.options import TrainingOptions
from encogpy.nn.bundle import Bundle
from encogpy.nn.dataset import Dataset
from encogpy.nn.ensemble import Committee
from encogpy.nn.equations.equation import Equation, as_points, with_points
from encogpy.nn.equations.terms import Terms
from encogpy.nn.network import FlatNetwork
from encogpy.support.arrays import Floats
from encogpy.support.options.calling import describes, init_takes
from encogpy.support.options.declaring import options_of
from encogpy.support.paths import PathLike
from encogpy.training import equations
from encogpy.training.base_trainer import BaseTrainer
from encogpy.training.options import TrainerArguments
from encogpy.training.results import EnsembleProgress, FitResult, Progress


@describes(options_of(TrainerArguments).values())
class Trainer(BaseTrainer):
    """Trains a network in place, on data that is copied to the device once.

    Training minimises loss + l1·Σ abs(w) + l2/2·Σ w². The network has the latest weights after every call, and edits
    to its weights or to the data's arrays are honoured. As a context manager, a trainer closes itself.

    Raises
    ------
    OptionError
        If an option is out of range, or does not suit the method or the network.
    DataError
        If the data does not suit the network or the loss.
    DeviceNotFoundError
        If there is no device of the kind that was asked for.

    Examples
    --------
    >>> x = np.linspace(-1, 1, 50)[:, None]
    >>> net = eg.FlatNetwork([1, 8, 1], seed=0)
    >>> with eg.Trainer(net, eg.Dataset(x, x**2), device="numpy") as trainer:
    ...     result = trainer.fit(200, target_loss=0.01)
    >>> result.reason
    'target_loss'
    """

    _trains_ensembles = False

    @init_takes(TrainerArguments)
    def __init__(self, arguments: TrainerArguments) -> None:
        net = arguments.net.networks if isinstance(arguments.net, Bundle) else arguments.net
        if not isinstance(net, FlatNetwork):
            hint = " Train an ensemble with EnsembleTrainer." if isinstance(net, Committee | list | tuple) else ""
            raise OptionError(f"Expected a FlatNetwork, not a {type(net).__name__}.{hint}")
        for keyword, value in arguments.part(TrainingOptions).keywords().items():
            if isinstance(value, tuple):
                raise OptionError(f"{keyword} must be one value, not {value!r}. An EnsembleTrainer takes several.")
        self._net, self._equations = net, arguments.equations
        super().__init__(arguments.net, arguments.data, arguments, equations=arguments.equations)

    @property
    def net(self) -> FlatNetwork:
        """The network that is trained."""
        return self._net

    @property
    def l2(self) -> float:
        """The L2 penalty in force: the one given, or the one that Bayesian regularisation has found."""
        return float(self._runs[0].recovery.optimizer.l2()[0])

    @property
    def parameters(self) -> Mapping[str, float]:
        """The present value of each of the equations' unknown parameters."""
        with self._turn:
            return MappingProxyType(equations.parameters_of(self._parts[0].terms, self._runs[0]))

    @property
    def losses(self) -> dict[str, float]:
        """The loss of each term at the present weights, before any weight or penalty.

        The keys are "data", "dy_dx" and the equations' names, as far as there are such terms.
        """
        with self._turn:
            self._follow_data()
            return equations.losses_of(self._parts[0].terms, self._runs[0])

    def residuals(self, equation: Equation | int | str, points: ArrayLike | None = None) -> Floats:
        """Compute an equation's residuals on the trainer's device.

        Parameters
        ----------
        equation : Equation, int or str
            One of the trainer's, or its place among them, or its name.
        points : array_like, optional
            Rows by inputs. The default is those that it is trained at.

        Returns
        -------
        ndarray
            Rows by residuals.

        Raises
        ------
        OptionError
            If the trainer has no such equation.
        """
        with self._turn:
            terms, place = self._find(equation)
            at = terms.equations[place].points if points is None else as_points(points)
            return equations.residuals_at(terms, self._runs[0], place, at)

    def set_points(self, equation: Equation | int | str, points: ArrayLike) -> None:
        """Train an equation at other points from now on, with the update state kept as for `iterate(data=)`.

        Parameters
        ----------
        equation : Equation, int or str
            As for `residuals`.
        points : array_like
            Rows by inputs, of any number.

        Raises
        ------
        DataError
            If the points do not suit the network.
        """
        with self._turn:
            self._require_no_fit("give its trainer new points")
            terms, place = self._find(equation)
            self._parts[0].take_equation(place, with_points(terms.equations[place], points))

    def redraw(self, equation: Equation | int | str, candidates: ArrayLike) -> Floats:
        """Give an equation as many new points as it has, with more of them where its residuals are large.

        A candidate's chance is in proportion to 1 + its residuals' size over their mean (Wu et al., 2023). The
        draw follows from the trainer's seed and its iteration.

        Parameters
        ----------
        equation : Equation, int or str
            As for `residuals`.
        candidates : array_like
            Rows by inputs, spread over the domain. Give about 30 times as many as it has points.

        Returns
        -------
        ndarray
            The points that were drawn.

        Raises
        ------
        DataError
            If there are fewer candidates than points.
        """
        with self._turn:
            terms, place = self._find(equation)
            drawn = equations.drawn_points(terms, self._runs[0], place, as_points(candidates))
            self.set_points(place, drawn)
            return drawn

    def _find(self, equation: Equation | int | str) -> tuple[Terms, int]:
        terms = self._parts[0].terms
        if terms and isinstance(equation, Equation | int | str):
            for place, (given, name) in enumerate(zip(self._equations, terms.names, strict=True)):
                if equation in (given, place, name):
                    return terms, place
        raise OptionError(f"This trainer has no such equation as {equation!r:.60}. Give one of its own, or its place.")

    def iterate(self, n: int = 1, *, data: Dataset | None = None) -> float:
        """Take some steps, with no test of when to stop.

        Parameters
        ----------
        n : int, default 1
            The number of iterations: steps on all rows, or with a `batch_size` epochs.
        data : Dataset, optional
            The rows to train on from now on, of any number. The update state and the kernels are kept.

        Returns
        -------
        float
            The last iteration's loss: before its update, or for SCG and LM after it.

        Raises
        ------
        DivergenceError
            If the loss or a weight stops being finite. The last finite weights are kept.
        """
        return float(self._iterate(n, data)[0])

    def step(self, x: Any, cotangent: ArrayLike) -> None:
        """Take one step of the method on a loss that you have computed yourself, such as one that couples rows.

        The gradient is that of `net.vjp(x, cotangent)`, plus the penalties'. It counts as an iteration, and leaves
        the trainer's own rows and loss as they are.

        Parameters
        ----------
        x : array or DataFrame
            The rows, as `net.predict` takes them.
        cotangent : array
            The derivatives of your loss by `net.predict(x)`, in its shape.

        Raises
        ------
        OptionError
            With dropout, and for SCG and LM, which need the loss itself.
        DataError
            If the arrays do not suit the network.

        Examples
        --------
        >>> net = eg.FlatNetwork([1, 1], weights=[2, 0])
        >>> trainer = eg.Trainer(net, eg.Dataset([[1]], [0]), method=eg.Backprop(0.1, momentum=0), device="numpy")
        >>> trainer.step([[3]], cotangent=[[1]])
        >>> net.weights.round(2).tolist()
        [1.7, -0.1]
        """
        self._step(x, cotangent)

    def evaluate(self, start: int = 0, size: int | None = None, *, data: Dataset | None = None) -> tuple[float, Floats]:
        """Measure the loss and its gradient over a slice of rows, and change nothing.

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
        loss : float
            The mean loss, penalty included.
        gradient : ndarray
            Its gradient, in the order of `net.weights`. Those by any `parameters` of equations follow.

        Raises
        ------
        DataError
            If the slice reaches past the data.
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
        """Train until a rule says to stop.

        With `validation` or `patience`, the network ends with the best weights seen.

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
            Called after each iteration with a `Progress`. It stops the run by returning true.
        checkpoint : str or path, optional
            An HDF5 file to save the run to at its end.
        checkpoint_every : int, optional
            Also save after every so many iterations.

        Returns
        -------
        FitResult
            The losses of the weights that the network now has, why the run stopped, and its history.

        Raises
        ------
        DivergenceError
            If the loss or a weight stops being finite. The last finite weights are kept.
        """

        def report(progress: EnsembleProgress) -> object:
            held_out = None if progress.validation_loss is None else float(progress.validation_loss[0])
            return callback is not None and callback(Progress(progress.iteration, float(progress.loss[0]), held_out))

        return self._fit(
            iterations,
            target_loss=target_loss,
            validation=validation,
            patience=patience,
            progress=progress,
            callback=report if callable(callback) else callback,
            checkpoint=checkpoint,
            checkpoint_every=checkpoint_every,
        )[0]
