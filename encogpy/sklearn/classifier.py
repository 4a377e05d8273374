"""The estimator for labels."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets

from encogpy.errors import DataError, OptionError
from encogpy.sklearn.base import MLP
from encogpy.sklearn.inputs import Rows
from encogpy.sklearn.parameters import parameter, published
from encogpy.support.arrays import Floats, Integers
from encogpy.tabular.settings import FitSettings


@published
@dataclass(eq=False, repr=False)
class MLPClassifier(ClassifierMixin, MLP):  # type: ignore[misc]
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
    class_weight: Mapping[Any, float] | str | None = parameter(
        None, "A weight for each class, or 'balanced' to let every class weigh the same."
    )

    def _problem(
        self, X: Any, y: ArrayLike, sample_weight: Any, *, reset: bool, classes: Any
    ) -> tuple[Rows, FitSettings]:
        inputs, labels, weights = self._validated(X, y, sample_weight, reset=reset)
        check_classification_targets(labels := labels[:, 0])
        if reset:
            self.classes_ = np.unique(labels if classes is None else classes)
        if (unknown := np.setdiff1d(labels, self.classes_)).size:
            raise DataError(f"y has the label {unknown[0]!r}, and the classes are {self.classes_.tolist()}.")
        codes = np.searchsorted(self.classes_, labels)
        if self.class_weight is not None:
            weights = self._class_weights(codes, weights)[codes] * (1.0 if weights is None else weights)
        return Rows(inputs, codes[:, None], weights), self._settings("classification")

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
