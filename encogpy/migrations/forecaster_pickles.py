"""The forecasters that release 0.4.0 pickled."""

from typing import Any

from encogpy.forecasting.models.model import SeriesModel
from encogpy.forecasting.models.regression import Regression


def upgrade_forecaster(attributes: dict[str, Any]) -> dict[str, Any]:
    """Its model was the regression alone, and it had no tables of its backtest."""
    if isinstance(model := attributes.get("_model"), Regression):
        return attributes | {"_model": SeriesModel.of_regression(model), "_tables": None}
    return attributes
