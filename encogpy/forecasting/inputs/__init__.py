"""From a user's table to the series that a model reads: their keys, their times, their absent rows and holidays."""
