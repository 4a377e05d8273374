"""Estimators for scikit-learn, which train as `encogpy.fit` does."""

try:
    from sklearn.utils.validation import validate_data  # noqa: F401  (It came with release 1.6.)
except ImportError as error:
    raise ImportError("encogpy.sklearn needs scikit-learn 1.6 or later. Run `pip install -U scikit-learn`.") from error

from encogpy.sklearn.classifier import MLPClassifier
from encogpy.sklearn.regressor import MLPRegressor

__all__ = ["MLPClassifier", "MLPRegressor"]
