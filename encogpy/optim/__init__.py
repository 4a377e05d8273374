"""Optimizers: what moves the weights, from any engine's sums."""
