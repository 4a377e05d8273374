"""The time axis of a table of series: which columns hold it, how they write it, and in what steps it runs."""
