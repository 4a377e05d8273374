"""Engines for mini-batches, an input stage and dropout. They run many steps in a launch."""
