"""Losses on a network's derivatives by its inputs: gradients in the data, and differential equations."""
