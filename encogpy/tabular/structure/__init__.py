"""What a table shows of how its rows came about: their subjects, their order in time, and columns that leak."""
