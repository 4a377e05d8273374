"""Estimators for scikit-learn, which train as `encogpy.fit` does."""

from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, NamedTuple, Self, cast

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
from encogpy.methods.state import TrainState
from encogpy.nn.activations import Activation
from encogpy.nn.bundle import provenance_of
from encogpy.nn.dataset import Dataset, as_row_weights
from encogpy.nn.ensemble import members_of
from encogpy.nn.predictor import encode_inputs, predict_encoded
from encogpy.runtime.devices import Device
from encogpy.support.arrays import Floats, Integers, is_list_of_text
from encogpy.support.checks import real_number
from encogpy.support.frames import as_pandas
from encogpy.tables.durations import hours_of
from encogpy.tables.table import Table, as_table, has_names, plain_names
from encogpy.tabular.incremental import one_pass, untrained
from encogpy.tabular.matrices import fit_matrix, joined, penalty_of
from encogpy.tabular.model import TableModel
from encogpy.tabular.retraining import further_options, suited_to_method, with_a_fifth_held_out
from encogpy.tabular.settings import FitSettings
from encogpy.training.ensemble_trainer import EnsembleTrainer

__all__ = ["MLPClassifier", "MLPRegressor"]

_OUR_NAMES: dict[object, str] = {"identity": "linear", "logistic": "sigmoid", "sgd": "backprop"}
_ACCEPTED = {
    "accept_sparse": ["csr", "csc", "coo"],
    "dtype": [np.float64, np.float32],
    "ensure_all_finite": "allow-nan",
}
# Those of scikit-learn, for training that goes on.
_BATCH_ROWS, _FURTHER_ITERATIONS, _PATIENCE = 200, 200, 10
# The settings that make a model what it is, which training that goes on cannot change, by the parameters' names.
_STRUCTURE = {
    "hidden_layer_sizes": "hidden",
    "activation": "activation",
    "effort": "effort",
    "ensemble": "ensemble",
    "monotonic": "monotonic",
    "target_transform": "transform",
}


class _Rows(NamedTuple):
    inputs: Table
    y: NDArray[Any]
    weights: Floats | None


def _ours(choice: Any) -> Any:
    return _OUR_NAMES.get(choice, choice) if isinstance(choice, str) else choice


def _dense(matrix: Any) -> NDArray[Any]:
    return np.asarray(matrix.toarray() if hasattr(matrix, "toarray") else matrix)


def _are_durations(values: Any) -> bool:
    return isinstance(values, np.ndarray) and values.dtype.kind == "m"


def _has_labels(X: Any) -> bool:
    """Whether it is a DataFrame with more than numbers."""
    return has_names(X) and hasattr(X, "dtypes") and any(getattr(own, "kind", "f") not in "biuf" for own in X.dtypes)


# As a dataclass, each estimator has all its parameters in its own signature, which is where scikit-learn looks.
@dataclass(eq=False, repr=False)
class _MLP(BaseEstimator):  # type: ignore[misc]
    hidden_layer_sizes: int | Iterable[int] | None = None
    activation: str | Activation | None = None
    _: KW_ONLY
    solver: str | Method = "auto"
    alpha: float | None = None
    batch_size: int | str = "auto"
    learning_rate_init: float | None = None
    max_iter: int | None = None
    n_iter_no_change: int | None = None
    shuffle: bool = True
    random_state: Any = None
    verbose: bool = False
    warm_start: bool = False
    effort: str = "quick"
    ensemble: int | None = None
    monotonic: Mapping[str, int] | None = None
    device: str | Device = "auto"
    precision: str = "float32"
    engine: str = "auto"

    # What the present model was made with. Estimators from 0.4.0 and before have neither.
    _made_with = cast(FitSettings | None, None)
    _has_learned_hours = False

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags

    def _settings(self, **own: Any) -> FitSettings:
        method = None if self.solver == "auto" else as_method(_ours(self.solver))
        if self.learning_rate_init is not None:
            method = method or as_method("adam")
            if not hasattr(method, "learning_rate"):
                raise OptionError(f"The solver {method.name} has no learning rate. Leave learning_rate_init out.")
            method = replace(method, learning_rate=self.learning_rate_init)  # type: ignore[call-arg]
        return FitSettings(
            **{name: getattr(self, name) for name in ("effort", "ensemble", "shuffle", "precision", "monotonic")},
            **{"method": method, "hidden": self.hidden_layer_sizes, "activation": _ours(self.activation), **own},
            batch_size=None if self.batch_size == "auto" else self.batch_size,
            iterations=self.max_iter,
            patience=self.n_iter_no_change,
            seed=int(check_random_state(self.random_state).randint(2**31 - 1)),
        )

    @property
    def _alpha(self) -> float | None:
        return None if self.alpha is None else real_number("alpha", self.alpha, at_least=0)

    def _table_of(self, x: Any) -> Table:
        columns = as_table(x).columns if _has_labels(x) else list(_dense(x).T)
        return Table(list(getattr(self, "feature_names_in_", plain_names("x", len(columns)))), columns, "X")

    def _converted(self, X: Any) -> Any:
        """scikit-learn would take an array of timedeltas by its ticks, whose unit may differ in new rows."""
        return hours_of(X) if self._has_learned_hours and _are_durations(X) else as_pandas(X)

    def _require_same_structure(self, settings: FitSettings) -> None:
        for parameter, name in _STRUCTURE.items():
            if self._made_with and getattr(settings, name) != getattr(self._made_with, name):
                raise OptionError(
                    f"{parameter} cannot change while training goes on. Set it back, or fit with warm_start=False."
                )

    def _validated(self, X: Any, y: Any, sample_weight: Any, reset: bool, **checks: bool) -> _Rows:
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

    def _further_options(self, rows: _Rows, settings: FitSettings) -> tuple[dict[str, Any], int]:
        """Those that the model was trained with, but for what the parameters now say."""
        options, patience = further_options(self.model_, len(rows.y)) if provenance_of(self.model_) else ({}, _PATIENCE)
        if settings.method:
            options = suited_to_method(options | {"method": settings.method})
        if settings.batch_size:
            options["batch_size"] = settings.batch_size
        if (alpha := self._alpha) is not None:
            batch_rows = min(options.get("batch_size", len(rows.y)), len(rows.y))
            options["l2"] = penalty_of(alpha, batch_rows, rows.y.shape[1], settings.task)
        options |= {name: getattr(self, name) for name in ("shuffle", "precision", "device", "engine")}
        return options | {"seed": settings.seed}, settings.patience or patience

    def _fit(self, rows: _Rows, settings: FitSettings) -> Self:
        if self._goes_on:
            self._require_same_structure(settings)
            (options, patience), (data, held_out) = (
                self._further_options(rows, settings),
                with_a_fifth_held_out(self._dataset(rows)),
            )
            iterations = _FURTHER_ITERATIONS if settings.iterations is None else settings.iterations
            with EnsembleTrainer(members_of(self.model_), data, **options) as trainer:
                results = trainer.fit(iterations, None, held_out, patience if held_out else None, bool(self.verbose))
        else:
            problem = (rows.inputs, rows.y, rows.weights, settings, self._alpha)
            self.model_: TableModel
            self.model_, results = fit_matrix(*problem, bool(self.verbose), device=self.device, engine=self.engine)
            self._made_with = settings
        self.n_iter_ = max(result.iterations for result in results)
        self.loss_ = float(np.mean([result.loss for result in results]))
        self._state: TrainState | None = None
        return self

    def _partial_fit(self, rows: _Rows, settings: FitSettings, classes: int) -> Self:
        if not isinstance(settings.method, Rule | None):
            raise OptionError(
                f"partial_fit needs a solver that takes batches, such as adam, not {settings.method.name}."
            )
        if not hasattr(self, "model_"):
            table, targets, _ = joined(rows.inputs, rows.y, None)
            self.model_ = untrained(table, len(rows.inputs.names), classes, replace(settings, target=tuple(targets)))
            self.n_iter_, self._made_with = 0, settings
        self._require_same_structure(settings)
        batch_size = min(settings.batch_size or _BATCH_ROWS, len(rows.y))
        options = self._further_options(rows, replace(settings, batch_size=batch_size))[0]
        if not (settings.method or isinstance(options.get("method"), RateRule)):
            options["method"] = Adam()
        self.loss_, self._state = one_pass(self.model_, self._dataset(rows), getattr(self, "_state", None), **options)
        self.n_iter_ += 1
        return self

    def _outputs(self, X: Any) -> Floats:
        """As is usual in scikit-learn, rows outside the training range get no warning."""
        check_is_fitted(self, "model_")
        X = self._converted(X)
        x = validate_data(self, X, reset=False, **({"skip_check_array": True} if _has_labels(X) else _ACCEPTED))
        return predict_encoded(self.model_, encode_inputs(self.model_, self._table_of(x)))


@dataclass(eq=False, repr=False)
class MLPRegressor(RegressorMixin, _MLP):  # type: ignore[misc]
    """The mean of several networks, each stopped early by its own fold. It scales inputs and targets itself.

    X may have gaps, and as a DataFrame text and dates too. What is None or "auto" is set by the size of the data.
    `target_transform` is the `transform` of `encogpy.fit`, and `model_` the fitted encogpy model.
    docs/using-a-model.md compares the parameters with scikit-learn's.
    """

    _: KW_ONLY
    target_transform: str | None = None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _problem(self, X: Any, y: ArrayLike, sample_weight: Any, reset: bool) -> tuple[_Rows, FitSettings]:
        rows = self._validated(X, y, sample_weight, reset, multi_output=True, y_numeric=True)
        if _are_durations(rows.y) and np.isnat(rows.y).any():
            raise DataError(f"y has NaT at row {np.argwhere(np.isnat(rows.y))[0, 0]} (counting from 0). Drop that row.")
        return rows._replace(y=rows.y.astype(np.float64)), self._settings(
            task="regression", transform=self.target_transform
        )

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        return self._fit(*self._problem(X, y, sample_weight, not self._goes_on))

    def partial_fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Make one pass over these rows. The first call of all settles the scaling and the labels."""
        return self._partial_fit(*self._problem(X, y, sample_weight, not hasattr(self, "model_")), 0)

    def predict(self, X: Any) -> Floats:
        outputs = self._outputs(X)
        return outputs[:, 0] if outputs.shape[1] == 1 else outputs


@dataclass(eq=False, repr=False)
class MLPClassifier(ClassifierMixin, _MLP):  # type: ignore[misc]
    """The mean of several softmax networks, each stopped early by its own fold. It scales the inputs itself.

    X may have gaps, and as a DataFrame text and dates too. What is None or "auto" is set by the size of the data.
    `monotonic` holds for the second of two classes. `model_` is the fitted encogpy model, whose labels are indices
    into `classes_`. docs/using-a-model.md compares the parameters with scikit-learn's.
    """

    _: KW_ONLY
    class_weight: Mapping[Any, float] | str | None = None

    def _problem(
        self, X: Any, y: ArrayLike, sample_weight: Any, reset: bool, classes: Any
    ) -> tuple[_Rows, FitSettings]:
        inputs, labels, weights = self._validated(X, y, sample_weight, reset)
        check_classification_targets(labels := labels[:, 0])
        if reset:
            self.classes_ = np.unique(labels if classes is None else classes)
        if (unknown := np.setdiff1d(labels, self.classes_)).size:
            raise DataError(f"y has the label {unknown[0]!r}, and the classes are {self.classes_.tolist()}.")
        codes = np.searchsorted(self.classes_, labels)
        if self.class_weight is not None:
            weights = self._class_weights(codes, weights)[codes] * (1.0 if weights is None else weights)
        return _Rows(inputs, codes[:, None], weights), self._settings(task="classification")

    def _class_weights(self, codes: Integers, weights: Floats | None) -> Floats:
        if self.class_weight != "balanced":
            return np.asarray(
                compute_class_weight(self.class_weight, classes=self.classes_, y=self.classes_), np.float64
            )
        totals = np.bincount(codes, weights, len(self.classes_))
        return np.asarray(totals.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, np.inf))

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        rows, settings = self._problem(X, y, sample_weight, not self._goes_on, None)
        counted = rows.y if rows.weights is None else rows.y[rows.weights > 0]
        if len(np.unique(counted)) < 2:
            raise DataError("y has only one class, or only one with any weight, which leaves nothing to learn.")
        return self._fit(rows, settings)

    def partial_fit(
        self, X: Any, y: ArrayLike, classes: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Make one pass over these rows. The first call of all needs the `classes`, and settles the scaling."""
        is_first = not hasattr(self, "model_")
        if classes is None and is_first:
            raise OptionError("classes must be passed on the first call to partial_fit.")
        if classes is not None and not is_first and not np.array_equal(np.unique(classes), self.classes_):
            raise OptionError(f"classes must stay {self.classes_.tolist()}, as on the first call.")
        if self.class_weight == "balanced":
            raise OptionError("One piece of the rows cannot show how to balance the classes. Give a dict of weights.")
        return self._partial_fit(*self._problem(X, y, sample_weight, is_first, classes), len(self.classes_))

    def predict_proba(self, X: Any) -> Floats:
        outputs = self._outputs(X)
        assert self.model_.encoding is not None
        probabilities = np.zeros((len(outputs), len(self.classes_)))
        probabilities[:, self.model_.encoding.classes] = outputs  # A class with no weight has no output.
        return probabilities

    def predict_log_proba(self, X: Any) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def predict(self, X: Any) -> NDArray[Any]:
        best = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[best])
