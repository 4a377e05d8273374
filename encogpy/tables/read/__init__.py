"""Reading a table from a file. `reader` chooses by the suffix, and `sniff` finds the layout of delimited text."""
