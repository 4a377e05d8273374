"""The kinds of column. Each is one class on `column.Column`, and has an entry in `kinds.KINDS`."""
