"""The arguments of `fit_forecaster`, which are the flags of `encogpy forecast` too."""

from dataclasses import KW_ONLY
from typing import Any

from encogpy.errors import OptionError
from encogpy.forecasting.inputs.absence import MEANINGS
from encogpy.runtime.devices import Device
from encogpy.support.options.declaring import OptionSet, declare, declare_as_in, positional_set, required
from encogpy.support.options.kinds import Choice, ColumnName, ColumnNames, Kind, WholeNumber
from encogpy.support.spelling import option_name
from encogpy.tabular.options import ColumnRoles, Columns
from encogpy.training.options import Placement

MAX_HORIZON = MAX_LAGS = 1000


class _OneTarget(ColumnName):
    def check(self, keyword: str, value: Any) -> str:
        if not isinstance(value, str | int):
            raise OptionError(f"A forecaster has one target, named as a column, not {value!r}.")
        return str(value)


class _Place(Kind):
    def check(self, keyword: str, value: Any) -> str:
        if not isinstance(value, str):
            raise OptionError(f"{option_name(keyword)} takes a country's code, such as 'ES' or 'US-CA', not {value!r}.")
        return value


@positional_set
class ForecastArguments(OptionSet):
    """What is not given is found from the values, and printed."""

    table: object = required(Kind(), "The history, with a row for each time of each series: a DataFrame or a file.")
    target: str = required(
        _OneTarget(), "The column to forecast, or a name for the values of a wide sheet.", has_flag=True
    )
    horizon: int = declare(12, WholeNumber(at_least=1, at_most=MAX_HORIZON), "How many steps to forecast.")
    time: Columns = declare((), ColumnNames(), "The column of the time, or several such as year and month.")
    lags: int | None = declare(
        None, WholeNumber(at_least=1, at_most=MAX_LAGS), "How many steps back are read one by one."
    )
    known: Columns = declare((), ColumnNames(), "Columns whose future is known. The others count for their past.")
    series: Columns = declare((), ColumnNames(), "The column or columns that tell several series apart.")
    _: KW_ONLY
    absent: str | None = declare(
        None, Choice(choices=MEANINGS), "What a period with no row means. If that matters, it must be given."
    )
    holidays: str | None = declare(
        None, _Place(metavar="PLACE"), "Learn the public holidays of a country or a region, such as ES or US-CA."
    )
    ignore: Columns = declare_as_in(ColumnRoles, "ignore")
    seed: int = declare(0, WholeNumber(at_least=0), "Decides the networks' starting weights.")
    device: str | Device = declare_as_in(Placement, "device")
    verbose: bool = declare(True, Kind(), "Write the decisions and the backtest to standard error.", has_flag=False)
