"""Reading a table of series as a forecaster does, with no model, which is where the time would go."""

from encogpy.forecasting.inputs.reading import read_for_forecast, read_series_table
from encogpy.forecasting.inputs.roles import in_long_form, layout_of
from encogpy.forecasting.options import ForecastArguments
from encogpy.tables.frames import data_frame
from encogpy.tables.read.options import TableOptions


def fit_layout(table, target="y", **options):
    arguments = ForecastArguments(table, target, **options)
    series = arguments.series
    table = read_series_table(table, "the table", arguments.time, series, TableOptions())
    table, series = in_long_form(table, target, series, arguments.ignore)
    return layout_of(table, arguments, series)[0]


class LaidOut:
    """The `rows` of a history, its `values` up to the origins, and the series and times that come `next`."""

    def __init__(self, table, horizon=3, future=None, layout=None, **options):
        self.layout = layout or fit_layout(table, **options)
        self.rows, ahead = read_for_forecast(self.layout, table, future, horizon, TableOptions())
        self.cells = self.rows.last_cells[ahead.series] + ahead.steps
        self.next = data_frame(self.layout.identify(self.rows, self.cells, ahead.instants))
        history = self.rows.history
        self.values = history.values[history.ages <= history.ages[self.rows.last_cells][history.series]]
        self.known = history.known[self.cells]

    @property
    def texts(self):
        return [" ".join(row) for row in zip(*(self.next[name].astype(str) for name in self.next), strict=True)]
