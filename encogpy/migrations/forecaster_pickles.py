"""The forecasters that release 0.4.0 pickled."""

from typing import Any

from encogpy.forecasting.inputs.layout_record import layout_from
from encogpy.forecasting.models.model import SeriesModel
from encogpy.forecasting.models.regression import Regression
from encogpy.formats.hdf5.migrate.forecaster_times import layout_record


class OldClock:
    """Holds the unit, the step and the order of a layout's time, until `upgrade_layout` reads them."""


def upgrade_layout(attributes: dict[str, Any]) -> dict[str, Any]:
    """It had one column of time, one of series, and a clock."""
    if not isinstance(clock := attributes.get("clock"), OldClock):
        return attributes
    return vars(layout_from(layout_record(attributes | vars(clock)), attributes["encoding"]))


def upgrade_forecaster(attributes: dict[str, Any]) -> dict[str, Any]:
    """Its model was the regression alone, and it had no tables of its backtest."""
    if isinstance(model := attributes.get("_model"), Regression):
        return attributes | {"_model": SeriesModel.of_regression(model), "_tables": None}
    return attributes
