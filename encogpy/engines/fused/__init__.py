"""Engines that compile a network's shape in, and keep a tile of rows on the chip from input to gradient."""
