"""Engines for mini-batches, an embedding and dropout. They run many steps in a launch."""
