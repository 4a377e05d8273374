"""Estimators for scikit-learn, which train as `encogpy.fit` does."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
    from sklearn.utils import check_random_state
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    raise ImportError("encogpy.sklearn needs scikit-learn 1.6 or later. Run `pip install -U scikit-learn`.") from error

from encogpy.errors import DataError, OptionError
from encogpy.model.activations import Activation
from encogpy.model.data.table import plain_names
from encogpy.model.dataset import as_row_weights
from encogpy.model.ensemble import Ensemble
from encogpy.model.methods import as_method
from encogpy.model.rules import Method
from encogpy.runtime.devices import Device
from encogpy.support.arrays import Floats
from encogpy.support.checks import real_number
from encogpy.tabular.matrices import fit_matrix
from encogpy.tabular.settings import HIDDEN, FitSettings

__all__ = ["MLPClassifier", "MLPRegressor"]

_OUR_NAMES: dict[object, str] = {"identity": "linear", "logistic": "sigmoid", "sgd": "backprop"}
_ACCEPTED = {"accept_sparse": ["csr", "csc", "coo"], "dtype": [np.float64, np.float32]}


def _ours(choice: Any) -> Any:
    return _OUR_NAMES.get(choice, choice) if isinstance(choice, str) else choice


def _dense(matrix: Any) -> NDArray[Any]:
    return np.asarray(matrix.toarray() if hasattr(matrix, "toarray") else matrix)


class _MLP(BaseEstimator):  # type: ignore[misc]
    effort = "quick"  # for pickles that have none

    def __init__(
        self,
        hidden_layer_sizes: int | Iterable[int] = HIDDEN,
        activation: str | Activation = "tanh",
        *,
        solver: str | Method = "auto",
        alpha: float | None = None,
        batch_size: int | str = "auto",
        learning_rate_init: float | None = None,
        max_iter: int | None = None,
        n_iter_no_change: int | None = None,
        shuffle: bool = True,
        random_state: Any = None,
        verbose: bool = False,
        effort: str = "quick",
        ensemble: int | None = None,
        device: str | Device = "auto",
        precision: str = "float32",
        engine: str = "auto",
    ) -> None:
        self.hidden_layer_sizes = hidden_layer_sizes
        self.activation = activation
        self.solver = solver
        self.alpha = alpha
        self.batch_size = batch_size
        self.learning_rate_init = learning_rate_init
        self.max_iter = max_iter
        self.n_iter_no_change = n_iter_no_change
        self.shuffle = shuffle
        self.random_state = random_state
        self.verbose = verbose
        self.effort = effort
        self.ensemble = ensemble
        self.device = device
        self.precision = precision
        self.engine = engine

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _settings(self, task: str) -> FitSettings:
        method = None if self.solver == "auto" else as_method(_ours(self.solver))
        if self.learning_rate_init is not None:
            method = method or as_method("adam")
            if not hasattr(method, "learning_rate"):
                raise OptionError(f"The solver {method.name} has no learning rate. Leave learning_rate_init out.")
            method = replace(method, learning_rate=self.learning_rate_init)  # type: ignore[call-arg]
        # Left at their defaults, these are for the effort to choose.
        hidden = None if np.array_equal(self.hidden_layer_sizes, HIDDEN) else self.hidden_layer_sizes  # type: ignore[arg-type]
        activation = None if self.activation == "tanh" else _ours(self.activation)
        return FitSettings.of(
            **{name: getattr(self, name) for name in ("effort", "ensemble", "shuffle", "precision")},
            **{"task": task, "method": method, "hidden": hidden, "activation": activation},
            batch_size=None if self.batch_size == "auto" else self.batch_size,
            iterations=self.max_iter,
            patience=self.n_iter_no_change,
            seed=int(check_random_state(self.random_state).randint(2**31 - 1)),
        )

    def _fit(self, x: Any, y: NDArray[Any], weights: Floats | None, task: str) -> Self:
        alpha = None if self.alpha is None else real_number("alpha", self.alpha, at_least=0)
        names = list(getattr(self, "feature_names_in_", plain_names("x", x.shape[1])))
        problem = (_dense(x), y.reshape(len(y), -1), weights, names, self._settings(task), alpha)
        trained = fit_matrix(*problem, bool(self.verbose), device=self.device, engine=self.engine)
        self.model_ = trained.nets[0] if self.ensemble == 1 else Ensemble(trained.nets)
        self.n_iter_ = max(result.iterations for result in trained.results)
        self.loss_ = float(np.mean([result.loss for result in trained.results]))
        return self

    def _outputs(self, X: Any) -> Floats:
        check_is_fitted(self, "model_")
        return self.model_.predict(_dense(validate_data(self, X, reset=False, **_ACCEPTED)))


class MLPRegressor(RegressorMixin, _MLP):  # type: ignore[misc]
    """The mean of several networks, each stopped early by its own fold. It scales inputs and targets itself.

    What is None or "auto" is set by the size of the data. `model_` is the fitted encogpy model.
    docs/using-a-model.md compares the parameters with scikit-learn's.
    """

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        x, targets = validate_data(self, X, y, multi_output=True, y_numeric=True, **_ACCEPTED)
        weights = None if sample_weight is None else as_row_weights(sample_weight, x.shape[0])
        return self._fit(x, _dense(targets).astype(np.float64), weights, "regression")

    def predict(self, X: Any) -> Floats:
        outputs = self._outputs(X)
        return outputs[:, 0] if outputs.shape[1] == 1 else outputs


class MLPClassifier(ClassifierMixin, _MLP):  # type: ignore[misc]
    """The mean of several softmax networks, each stopped early by its own fold. It scales the inputs itself.

    What is None or "auto" is set by the size of the data. `model_` is the fitted encogpy model, whose labels are
    indices into `classes_`. docs/using-a-model.md compares the parameters with scikit-learn's.
    """

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        x, labels = validate_data(self, X, y, **_ACCEPTED)
        check_classification_targets(labels)
        weights = None if sample_weight is None else as_row_weights(sample_weight, x.shape[0])
        self.classes_, codes = np.unique(labels, return_inverse=True)
        if not np.ptp(codes if weights is None else codes[weights > 0]):
            raise DataError("y has only one class, or only one with any weight, which leaves nothing to learn.")
        return self._fit(x, codes, weights, "classification")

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
