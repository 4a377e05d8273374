"""How `fit` learns a table: recipes, the one runner that trains them, and the efforts that choose among them."""
