"""From a table to a model: what to make of each column, the default recipe, splits, scores and pictures."""
