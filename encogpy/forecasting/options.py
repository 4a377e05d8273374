"""The arguments of `fit_forecaster`, which are the flags of `encogpy forecast` too."""

from dataclasses import KW_ONLY
from typing import Any

from encogpy.errors import OptionError
from encogpy.runtime.devices import Device
from encogpy.support.options.declaring import OptionSet, declare, declare_as_in, positional_set, required
from encogpy.support.options.kinds import ColumnName, ColumnNames, Kind, WholeNumber
from encogpy.tabular.options import ColumnRoles, Columns
from encogpy.training.options import Placement

MAX_HORIZON = MAX_LAGS = 1000


class _OneTarget(ColumnName):
    def check(self, keyword: str, value: Any) -> str:
        if not isinstance(value, str | int):
            raise OptionError(f"A forecaster has one target, named as a column, not {value!r}.")
        return str(value)


@positional_set
class ForecastArguments(OptionSet):
    """What is not given is found from the values, and printed."""

    table: object = required(Kind(), "The history, with a row for each time of each series: a DataFrame or a file.")
    target: str = required(_OneTarget(), "The column to forecast.", has_flag=True)
    horizon: int = declare(12, WholeNumber(at_least=1, at_most=MAX_HORIZON), "How many steps to forecast.")
    time: str | None = declare(None, ColumnName(), "The column of dates, or of numbers in even steps.")
    lags: int | None = declare(
        None, WholeNumber(at_least=1, at_most=MAX_LAGS), "How many steps back are read one by one."
    )
    known: Columns = declare((), ColumnNames(), "Columns whose future is known. The others count for their past.")
    series: str | None = declare(None, ColumnName(), "The column that tells several series apart.")
    _: KW_ONLY
    ignore: Columns = declare_as_in(ColumnRoles, "ignore")
    seed: int = declare(0, WholeNumber(at_least=0), "Decides the networks' starting weights.")
    device: str | Device = declare_as_in(Placement, "device")
    verbose: bool = declare(True, Kind(), "Write the decisions and the backtest to standard error.", has_flag=False)
