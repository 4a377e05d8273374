"""Which networks `fit` trains on a table, and which of them it keeps."""
