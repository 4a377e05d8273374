"""A function in plain NumPy as a graph: how it is traced, derived, evaluated, stored and printed."""
