"""Estimators for scikit-learn, which train as `encogpy.fit` does."""

import sys
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from dataclasses import KW_ONLY, MISSING, dataclass, field, fields, replace
from functools import partial
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
    from sklearn.utils import check_random_state
    from sklearn.utils.class_weight import compute_class_weight
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_is_fitted, check_X_y, validate_data
except ImportError as error:
    raise ImportError("encogpy.sklearn needs scikit-learn 1.6 or later. Run `pip install -U scikit-learn`.") from error

from encogpy.errors import DataError, OptionError
from encogpy.methods.catalog import as_method
from encogpy.methods.rules import Adam, Method, RateRule, Rule
from encogpy.migrations.estimator_pickles import upgrade_estimator
from encogpy.nn.activations import Activation
from encogpy.nn.bundle import provenance_of
from encogpy.nn.dataset import Dataset, as_row_weights
from encogpy.nn.losses import Loss
from encogpy.nn.predictor import encode_inputs, predict_encoded
from encogpy.runtime.devices import Device
from encogpy.support.arrays import Floats, Integers, is_list_of_text
from encogpy.support.checks import real_number
from encogpy.support.frames import as_pandas
from encogpy.support.options.calling import describes
from encogpy.support.options.declaring import Option, OptionSet, options_of
from encogpy.support.options.kinds import Kind
from encogpy.support.spelling import Keywords, option_name, spelt_as
from encogpy.tables.durations import hours_of
from encogpy.tables.table import Table, as_table, has_names, plain_names
from encogpy.tabular.arguments import FitArguments
from encogpy.tabular.default_effort import settle_settings
from encogpy.tabular.incremental import one_pass, untrained
from encogpy.tabular.learning.commentary import say_nothing
from encogpy.tabular.matrices import fit_matrix, joined, penalty_of
from encogpy.tabular.model import TableModel
from encogpy.tabular.retraining import further_options, suited_to_method, with_a_fifth_held_out
from encogpy.tabular.settings import FitSettings
from encogpy.training.base_trainer import TrainerState
from encogpy.training.ensemble_trainer import EnsembleTrainer
from encogpy.training.fan_out import keywords_for
from encogpy.training.options import Placement
from encogpy.training.results import FitResult

__all__ = ["MLPClassifier", "MLPRegressor"]

Estimator = TypeVar("Estimator", bound="_MLP")

_OUR_NAMES: dict[object, str] = {"identity": "linear", "logistic": "sigmoid", "sgd": "backprop"}
_ACCEPTED = {
    "accept_sparse": ["csr", "csc", "coo"],
    "dtype": [np.float64, np.float32],
    "ensure_all_finite": "allow-nan",
}
# Those of scikit-learn, for training that goes on.
_BATCH_ROWS = 200
_FURTHER_ITERATIONS = 200
_PATIENCE = 10
# The options that make a model what it is, which training that goes on cannot change.
_STRUCTURE = ("hidden", "activation", "effort", "ensemble", "monotonic", "transform", "loss")
_FIT_OPTIONS = options_of(FitArguments)


def _from_fit(keyword: str, *, default: object = MISSING, help: str = "") -> Any:
    """The field of a parameter that stands for an option of `fit`, and by default shares its default and its help."""
    declared = _FIT_OPTIONS[keyword]
    metadata = {"keyword": keyword, "help": help or declared.help}
    return field(default=declared.default if default is MISSING else default, metadata=metadata)


def _parameter(default: object, help: str) -> Any:
    """The field of a parameter that `fit` lacks, or means otherwise."""
    return field(default=default, metadata={"help": help})


def _documented(estimator: type[Estimator]) -> type[Estimator]:
    """Describe the parameters in the docstring."""
    parameters = [
        Option(declared.name, declared.type, declared.default, Kind(), declared.metadata["help"], has_flag=False)
        for declared in fields(estimator)
    ]
    return describes(parameters)(estimator)


class _ParameterNames(Keywords):
    """Messages name an option by the estimator's parameter, and say so if only `encogpy.fit` has it."""

    def mention(self, keyword: str) -> str:
        return super().mention(keyword) + self._whose(keyword)

    def setting(self, keyword: str, value: object) -> str:
        return super().setting(keyword, value) + self._whose(keyword)

    def _whose(self, keyword: str) -> str:
        return " (of encogpy.fit)" if keyword in _FIT_OPTIONS and keyword not in self.renamed else ""


class _Rows(NamedTuple):
    inputs: Table
    y: NDArray[Any]
    weights: Floats | None


def _in_our_words(choice: Any) -> Any:
    """scikit-learn has other names for a few activations and solvers."""
    return _OUR_NAMES.get(choice, choice) if isinstance(choice, str) else choice


def _dense(matrix: Any) -> NDArray[Any]:
    return np.asarray(matrix.toarray() if hasattr(matrix, "toarray") else matrix)


def _are_durations(values: Any) -> bool:
    return isinstance(values, np.ndarray) and values.dtype.kind == "m"


def _has_labels(X: Any) -> bool:
    """Whether it is a DataFrame with more than numbers."""
    return has_names(X) and any(getattr(dtype, "kind", "f") not in "biuf" for dtype in getattr(X, "dtypes", ()))


# As a dataclass, each estimator has all its parameters in its own signature, which is where scikit-learn looks.
@dataclass(eq=False, repr=False)
class _MLP(BaseEstimator):  # type: ignore[misc]
    hidden_layer_sizes: int | Iterable[int] | None = _from_fit(
        "hidden", help="The sizes of the hidden layers. Plain networks have 64 and 32."
    )
    activation: str | Activation | None = _from_fit("activation")
    _: KW_ONLY
    solver: str | Method = _from_fit("method", default="auto", help="adam, sgd or any training method of encogpy.")
    alpha: float | None = _parameter(None, "The L2 penalty, on scikit-learn's scale. The default is chosen for you.")
    batch_size: int | str = _from_fit("batch_size", default="auto")
    learning_rate_init: float | None = _parameter(None, "The solver's learning rate. A rate alone picks adam.")
    max_iter: int | None = _from_fit("iterations")
    n_iter_no_change: int | None = _from_fit("patience")
    shuffle: bool = _from_fit("shuffle")
    random_state: int | np.random.RandomState | None = _from_fit("seed", default=None)
    verbose: bool = _parameter(default=False, help="Show a bar on standard error.")
    warm_start: bool = _parameter(
        default=False,
        help="Let `fit` go on from the last model, with its scaling, and stop early by a fifth of the rows.",
    )
    effort: str | None = _from_fit("effort")
    ensemble: int | None = _from_fit("ensemble")
    monotonic: Mapping[str, int] | None = _from_fit("monotonic")
    device: str | Device = _from_fit("device")
    precision: str = _from_fit("precision")
    engine: str = _from_fit("engine")

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(upgrade_estimator(state))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags

    @property
    def _parameter_names(self) -> dict[str, str]:
        """The parameter that stands for each keyword of `fit`."""
        return {
            declared.metadata["keyword"]: declared.name for declared in fields(self) if "keyword" in declared.metadata
        }

    def _naming_parameters(self) -> AbstractContextManager[None]:
        return spelt_as(_ParameterNames(self._parameter_names))

    def _keywords_for(self, options: type[OptionSet]) -> dict[str, Any]:
        """The parameters that stand for these options, by their keywords."""
        known = options_of(options)
        return {keyword: getattr(self, name) for keyword, name in self._parameter_names.items() if keyword in known}

    def _method(self) -> Method | None:
        method = None if self.solver == "auto" else as_method(_in_our_words(self.solver))
        if self.learning_rate_init is None:
            return method
        if not isinstance(method := method or Adam(), RateRule):
            raise OptionError(f"The solver {method.name} has no learning rate. Leave learning_rate_init out.")
        return replace(method, learning_rate=self.learning_rate_init)

    def _settings(self, task: str) -> FitSettings:
        translated: dict[str, Any] = {
            "method": self._method(),
            "activation": _in_our_words(self.activation),
            "batch_size": None if self.batch_size == "auto" else self.batch_size,
            "seed": int(check_random_state(self.random_state).randint(2**31 - 1)),
        }
        request = self._keywords_for(FitArguments) | translated | {"task": task}
        return settle_settings(request, partial(print, file=sys.stderr) if self.verbose else say_nothing)

    @property
    def _placement(self) -> Placement:
        return Placement(**self._keywords_for(Placement))

    @property
    def _alpha(self) -> float | None:
        return None if self.alpha is None else real_number("alpha", self.alpha, at_least=0)

    def _table_of(self, x: Any) -> Table:
        columns = as_table(x).columns if _has_labels(x) else list(_dense(x).T)
        return Table(list(getattr(self, "feature_names_in_", plain_names("x", len(columns)))), columns, "X")

    def _converted(self, X: Any) -> Any:
        """scikit-learn would take an array of timedeltas by its ticks, whose unit may differ in new rows."""
        return hours_of(X) if self._has_learned_hours and _are_durations(X) else as_pandas(X)

    def _structure_of(self, settings: FitSettings) -> dict[str, Any]:
        """The effort counts as it was given, since a new solver may change the one that it comes to."""
        return {keyword: getattr(settings, keyword) for keyword in _STRUCTURE} | {"effort": self.effort}

    def _require_same_structure(self, settings: FitSettings) -> None:
        structure = self._structure_of(settings)
        for keyword, value in self._structure.items():
            if structure[keyword] != value:
                raise OptionError(
                    f"{option_name(keyword)} cannot change while training goes on. Set it back, or fit with "
                    "warm_start=False."
                )

    def _adopt(self, model: TableModel, settings: FitSettings) -> None:
        """Keep a new model, and the options that it was made with."""
        self.model_ = model
        self._structure = self._structure_of(settings)
        # The method's state, from one call of partial_fit to the next.
        self._state: TrainerState | None = None

    def _validated(self, X: Any, y: Any, sample_weight: Any, *, reset: bool, **checks: bool) -> _Rows:
        if reset:
            self._has_learned_hours = _are_durations(X)
        X, y = self._converted(X), as_pandas(y)
        y = np.array(y, object) if is_list_of_text(y) else y
        if _has_labels(X):
            x = validate_data(self, X, y, reset=reset, skip_check_array=True)[0]
            y = check_X_y(np.zeros((len(x), 1)), y, estimator=self, **checks)[1]
        else:
            x, y = validate_data(self, X, y, reset=reset, **_ACCEPTED, **checks)
        weights = None if sample_weight is None else as_row_weights(sample_weight, x.shape[0])
        return _Rows(self._table_of(x), _dense(y).reshape(x.shape[0], -1), weights)

    @property
    def _goes_on(self) -> bool:
        return bool(self.warm_start) and hasattr(self, "model_")

    def _dataset(self, rows: _Rows) -> Dataset:
        encoding = self.model_.encoding
        assert encoding is not None
        if rows.y.shape[1] != len(encoding.targets):
            raise DataError(f"y has {rows.y.shape[1]} columns, and the model was fitted on {len(encoding.targets)}.")
        table = Table([*rows.inputs.names, *encoding.targets], [*rows.inputs.columns, *rows.y.T], "X")
        data = encoding.dataset(table)
        return encoding.mark_encoded(data.x, data.y, rows.weights)

    def _further_options(self, rows: _Rows, settings: FitSettings) -> tuple[list[dict[str, Any]], int]:
        """For each part of the model, those that it was trained with, but for what the parameters now say."""
        stored, patience = (
            further_options(self.model_, len(rows.y)) if provenance_of(self.model_) else ([{}], _PATIENCE)
        )
        return [self._overridden(options, rows, settings) for options in stored], settings.patience or patience

    def _overridden(self, options: dict[str, Any], rows: _Rows, settings: FitSettings) -> dict[str, Any]:
        if settings.method:
            options = suited_to_method(options | {"method": settings.method})
        if settings.loss is not None:
            options["loss"] = settings.loss
        if settings.batch_size:
            options["batch_size"] = settings.batch_size
        if (alpha := self._alpha) is not None:
            batch_rows = min(options.get("batch_size", len(rows.y)), len(rows.y))
            options["l2"] = penalty_of(alpha, batch_rows, rows.y.shape[1], settings.task)
        return options | {"shuffle": settings.shuffle, "precision": settings.precision, "seed": settings.seed}

    def _trainer_keywords(self, part_options: list[dict[str, Any]]) -> dict[str, Any]:
        return keywords_for(part_options) | self._placement.keywords()

    def _train_further(self, rows: _Rows, settings: FitSettings) -> list[FitResult]:
        self._require_same_structure(settings)
        options, patience = self._further_options(rows, settings)
        data, held_out = with_a_fifth_held_out(self._dataset(rows))
        with EnsembleTrainer(self.model_, data, **self._trainer_keywords(options)) as trainer:
            return trainer.fit(
                _FURTHER_ITERATIONS if settings.iterations is None else settings.iterations,
                validation=held_out,
                patience=patience if held_out else None,
                progress=bool(self.verbose),
            )

    def _fit(self, rows: _Rows, settings: FitSettings) -> Self:
        if self._goes_on:
            results, self._state = self._train_further(rows, settings), None
        else:
            model, results = fit_matrix(*rows, settings, self._alpha, self._placement, progress=bool(self.verbose))
            self._adopt(model, settings)
        self.n_iter_ = max(result.iterations for result in results)
        self.loss_ = float(np.mean([result.loss for result in results]))
        return self

    def _partial_fit(self, rows: _Rows, settings: FitSettings, classes: int) -> Self:
        if not isinstance(settings.method, Rule | None):
            raise OptionError(
                f"partial_fit needs a solver that takes batches, such as adam, not {settings.method.name}."
            )
        if not hasattr(self, "model_"):
            table, targets, _ = joined(rows.inputs, rows.y, None)
            self._adopt(untrained(table, len(rows.inputs.names), classes, replace(settings, target=targets)), settings)
            self.n_iter_ = 0
        self._require_same_structure(settings)
        batch_size = min(settings.batch_size or _BATCH_ROWS, len(rows.y))
        part_options = self._further_options(rows, replace(settings, batch_size=batch_size))[0]
        for options in part_options:
            if not (settings.method or isinstance(options.get("method"), RateRule)):
                options["method"] = Adam()
        options = self._trainer_keywords(part_options)
        self.loss_, self._state = one_pass(self.model_, self._dataset(rows), self._state, **options)
        self.n_iter_ += 1
        return self

    def _outputs(self, X: Any) -> Floats:
        """As is usual in scikit-learn, rows outside the training range get no warning."""
        check_is_fitted(self, "model_")
        X = self._converted(X)
        x = validate_data(self, X, reset=False, **({"skip_check_array": True} if _has_labels(X) else _ACCEPTED))
        return predict_encoded(self.model_, encode_inputs(self.model_, self._table_of(x)))


@_documented
@dataclass(eq=False, repr=False)
class MLPRegressor(RegressorMixin, _MLP):  # type: ignore[misc]
    """The mean of several networks, each stopped early by its own fold. It scales inputs and targets itself.

    What is None or "auto" is set by the size of the data.

    Attributes
    ----------
    model_ : TableModel
        The fitted encogpy model, ready to save or export.
    n_iter_ : int
        The most iterations that a network ran, or the passes of `partial_fit`.
    loss_ : float
        The networks' mean training loss.

    Examples
    --------
    >>> from encogpy.sklearn import MLPRegressor
    >>> x = np.linspace(-1, 1, 60)[:, None]
    >>> regressor = MLPRegressor(8, max_iter=15, ensemble=2, random_state=0, device="numpy").fit(x, 3 * x[:, 0])
    >>> regressor.score(x, 3 * x[:, 0]) > 0.95
    True
    """

    _: KW_ONLY
    loss: str | Loss | None = _from_fit(
        "loss", help="Such as poisson, tweedie or gamma. For an exposure, fit y / exposure with it as sample_weight."
    )
    target_transform: str | None = _from_fit("transform")
    target_outliers: str = _from_fit("outliers")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _problem(self, X: Any, y: ArrayLike, sample_weight: Any, *, reset: bool) -> tuple[_Rows, FitSettings]:
        rows = self._validated(X, y, sample_weight, reset=reset, multi_output=True, y_numeric=True)
        if _are_durations(rows.y) and np.isnat(rows.y).any():
            raise DataError(f"y has NaT at row {np.argwhere(np.isnat(rows.y))[0, 0]} (counting from 0). Drop that row.")
        return rows._replace(y=rows.y.astype(np.float64)), self._settings("regression")

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Train a new model, or with `warm_start` the last one.

        Parameters
        ----------
        X : array_like, sparse matrix or DataFrame
            Rows by features. It may have missing values, and as a DataFrame text and dates.
        y : array_like
            A number for each row, or rows by targets.
        sample_weight : array_like, optional
            The weight of each row.

        Returns
        -------
        self
        """
        with self._naming_parameters():
            return self._fit(*self._problem(X, y, sample_weight, reset=not self._goes_on))

    def partial_fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Make one pass over these rows. The first call of all settles the scaling and the labels.

        Parameters
        ----------
        X : array_like, sparse matrix or DataFrame
            Rows by features. It may have missing values, and as a DataFrame text and dates.
        y : array_like
            A number for each row, or rows by targets.
        sample_weight : array_like, optional
            The weight of each row.

        Returns
        -------
        self
        """
        with self._naming_parameters():
            rows, settings = self._problem(X, y, sample_weight, reset=not hasattr(self, "model_"))
            return self._partial_fit(rows, settings, classes=0)

    def predict(self, X: Any) -> Floats:
        """Predict the targets.

        Parameters
        ----------
        X : array_like, sparse matrix or DataFrame
            Rows with the features of the fit.

        Returns
        -------
        ndarray
            A number for each row, or rows by targets.
        """
        outputs = self._outputs(X)
        return outputs[:, 0] if outputs.shape[1] == 1 else outputs


@_documented
@dataclass(eq=False, repr=False)
class MLPClassifier(ClassifierMixin, _MLP):  # type: ignore[misc]
    """The mean of several softmax networks, each stopped early by its own fold. It scales the inputs itself.

    What is None or "auto" is set by the size of the data. `monotonic` holds for the second of two classes.

    Attributes
    ----------
    model_ : TableModel
        The fitted encogpy model, ready to save or export. Its labels are indices into `classes_`.
    n_iter_ : int
        The most iterations that a network ran, or the passes of `partial_fit`.
    loss_ : float
        The networks' mean training loss.
    classes_ : ndarray
        The labels, sorted.

    Examples
    --------
    >>> from encogpy.sklearn import MLPClassifier
    >>> x = np.linspace(-1, 1, 60)[:, None]
    >>> classifier = MLPClassifier(8, max_iter=15, ensemble=2, random_state=0, device="numpy")
    >>> classifier.fit(x, np.where(x[:, 0] > 0, "high", "low")).predict([[-0.8], [0.8]]).tolist()
    ['low', 'high']
    """

    _: KW_ONLY
    class_weight: Mapping[Any, float] | str | None = _parameter(
        None, "A weight for each class, or 'balanced' to let every class weigh the same."
    )

    def _problem(
        self, X: Any, y: ArrayLike, sample_weight: Any, *, reset: bool, classes: Any
    ) -> tuple[_Rows, FitSettings]:
        inputs, labels, weights = self._validated(X, y, sample_weight, reset=reset)
        check_classification_targets(labels := labels[:, 0])
        if reset:
            self.classes_ = np.unique(labels if classes is None else classes)
        if (unknown := np.setdiff1d(labels, self.classes_)).size:
            raise DataError(f"y has the label {unknown[0]!r}, and the classes are {self.classes_.tolist()}.")
        codes = np.searchsorted(self.classes_, labels)
        if self.class_weight is not None:
            weights = self._class_weights(codes, weights)[codes] * (1.0 if weights is None else weights)
        return _Rows(inputs, codes[:, None], weights), self._settings("classification")

    def _class_weights(self, codes: Integers, weights: Floats | None) -> Floats:
        if self.class_weight != "balanced":
            return np.asarray(
                compute_class_weight(self.class_weight, classes=self.classes_, y=self.classes_), np.float64
            )
        totals = np.bincount(codes, weights, len(self.classes_))
        return np.asarray(totals.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, np.inf))

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Train a new model, or with `warm_start` the last one.

        Parameters
        ----------
        X : array_like, sparse matrix or DataFrame
            Rows by features. It may have missing values, and as a DataFrame text and dates.
        y : array_like
            A label for each row.
        sample_weight : array_like, optional
            The weight of each row.

        Returns
        -------
        self
        """
        with self._naming_parameters():
            rows, settings = self._problem(X, y, sample_weight, reset=not self._goes_on, classes=None)
            counted = rows.y if rows.weights is None else rows.y[rows.weights > 0]
            if len(np.unique(counted)) < 2:
                raise DataError("y has only one class, or only one with any weight, which leaves nothing to learn.")
            return self._fit(rows, settings)

    def partial_fit(
        self, X: Any, y: ArrayLike, classes: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Make one pass over these rows. The first call of all needs the `classes`, and settles the scaling.

        Parameters
        ----------
        X : array_like, sparse matrix or DataFrame
            Rows by features. It may have missing values, and as a DataFrame text and dates.
        y : array_like
            A label for each row.
        classes : array_like, optional
            All the labels that will ever come.
        sample_weight : array_like, optional
            The weight of each row.

        Returns
        -------
        self
        """
        is_first = not hasattr(self, "model_")
        if classes is None and is_first:
            raise OptionError("classes must be passed on the first call to partial_fit.")
        if classes is not None and not is_first and not np.array_equal(np.unique(classes), self.classes_):
            raise OptionError(f"classes must stay {self.classes_.tolist()}, as on the first call.")
        if self.class_weight == "balanced":
            raise OptionError("One piece of the rows cannot show how to balance the classes. Give a dict of weights.")
        with self._naming_parameters():
            rows, settings = self._problem(X, y, sample_weight, reset=is_first, classes=classes)
            return self._partial_fit(rows, settings, classes=len(self.classes_))

    def predict_proba(self, X: Any) -> Floats:
        """Predict the probability of each class.

        Parameters
        ----------
        X : array_like, sparse matrix or DataFrame
            Rows with the features of the fit.

        Returns
        -------
        ndarray
            Rows by `classes_`.
        """
        outputs = self._outputs(X)
        assert self.model_.encoding is not None
        probabilities = np.zeros((len(outputs), len(self.classes_)))
        probabilities[:, self.model_.encoding.classes] = outputs  # A class with no weight has no output.
        return probabilities

    def predict_log_proba(self, X: Any) -> Floats:
        """Predict the logarithm of the probability of each class.

        Parameters
        ----------
        X : array_like, sparse matrix or DataFrame
            Rows with the features of the fit.

        Returns
        -------
        ndarray
            Rows by `classes_`.
        """
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def predict(self, X: Any) -> NDArray[Any]:
        """Predict the most probable class.

        Parameters
        ----------
        X : array_like, sparse matrix or DataFrame
            Rows with the features of the fit.

        Returns
        -------
        ndarray
            A label for each row.
        """
        best = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[best])
