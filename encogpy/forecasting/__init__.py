"""Forecasts of time series: from a table to windows of its past, and from those to all steps of a horizon."""
