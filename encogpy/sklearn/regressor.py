"""The estimator for numbers."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin

from encogpy.errors import DataError
from encogpy.nn.losses.loss import Loss
from encogpy.sklearn.base import MLP
from encogpy.sklearn.inputs import Rows, are_durations
from encogpy.sklearn.parameters import from_fit, published
from encogpy.support.arrays import Floats
from encogpy.tabular.settings import FitSettings


@published
@dataclass(eq=False, repr=False)
class MLPRegressor(RegressorMixin, MLP):  # type: ignore[misc]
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
    loss: str | Loss | None = from_fit(
        "loss", help="Such as poisson, tweedie or gamma. For an exposure, fit y / exposure with it as sample_weight."
    )
    target_transform: str | None = from_fit("transform")
    target_outliers: str = from_fit("outliers")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _problem(self, X: Any, y: ArrayLike, sample_weight: Any, *, reset: bool) -> tuple[Rows, FitSettings]:
        rows = self._validated(X, y, sample_weight, reset=reset, multi_output=True, y_numeric=True)
        if are_durations(rows.y) and np.isnat(rows.y).any():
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
