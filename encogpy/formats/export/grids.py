"""A `GridMap` in C and in ONNX. A NaN reads the first cell, and stays in the features."""

from functools import partial, reduce
from itertools import product

import numpy as np

from encogpy.formats.export.onnx_nodes import Graph
from encogpy.nn.encoders.export_form import SCALED, GridMap
from encogpy.support.arrays import as_narrow_as_exact


def c_tables(grid: GridMap) -> dict[str, np.ndarray]:
    """What `c_statements` reads. The entries are flat, for each member."""
    entries = grid.tables["entries"]
    return {
        "cells": grid.cells,
        "multipliers": grid.multipliers,
        "is_hashed": grid.is_hashed.astype(np.int64),
        "starts": grid.starts,
        "entries": as_narrow_as_exact(entries.reshape(*entries.shape[:-2], -1)),
    }


def c_statements(grid: GridMap, real: str, member: str) -> list[str]:
    """Fill the array of the grid's name. `member` is the subscript of its entries, if each member has its own."""
    name, (levels, inputs), features = grid.name, grid.cells.shape, grid.features
    return f"""\
for (long j = 0; j < {grid.width}; j++) {name}[j] = 0;
for (long level = 0; level < {levels}; level++) {{
    long cell[{inputs}];
    {real} fraction[{inputs}];
    for (long i = 0; i < {inputs}; i++) {{
        const long cells = {name}_cells[level][i];
        const {real} place = ({SCALED}[i] < 0 ? 0 : {SCALED}[i] > 1 ? 1 : {SCALED}[i]) * ({real})cells;
        cell[i] = place >= ({real})cells ? cells - 1 : place > 0 ? (long)place : 0;
        fraction[i] = place - ({real})cell[i];
    }}
    for (long corner = 0; corner < {2**inputs}; corner++) {{
        unsigned long entry = 0;
        {real} share = 1;
        for (long i = 0; i < {inputs}; i++) {{
            const long is_high = corner >> i & 1;
            const unsigned long term = (unsigned long)(cell[i] + is_high) * (unsigned long){name}_multipliers[level][i];
            entry = {name}_is_hashed[level] ? entry ^ term : entry + term;
            share *= is_high ? fraction[i] : 1 - fraction[i];
        }}
        const long first = {features} * ({name}_starts[level] + (long)(entry % {grid.hashed_size}));
        for (long k = 0; k < {features}; k++)
            {name}[{features} * level + k] += share * ({real}){name}_entries{member}[first + k];
    }}
}}""".splitlines()


def add_grid(graph: Graph, grid: GridMap, scaled: str, members: int) -> str:
    """Add its nodes, whose values are rows by levels. `members` is 0 if all members share the entries."""
    whole = partial(graph.constant, dtype=np.int64)
    sides = []
    for column, (cells, multipliers) in enumerate(zip(grid.cells.T, grid.multipliers.T, strict=True)):
        place = graph.node("Mul", graph.clipped(graph.columns(scaled, [column]), 0, 1), cells)
        cell = graph.node("Floor", graph.node("Where", graph.node("Greater", place, 0), place, 0))
        cell = graph.node("Where", graph.node("Less", cell, cells), cell, cells - 1)
        fraction = graph.node("Sub", place, cell)
        low = graph.node("Mul", graph.cast(cell, np.int64), whole(multipliers))
        sides.append([(low, graph.node("Sub", 1, fraction)), (graph.node("Add", low, whole(multipliers)), fraction)])

    corners = []
    for corner in product(*sides):
        terms, shares = zip(*corner, strict=True)
        entry = reduce(partial(graph.node, "Add"), terms)
        if grid.is_hashed.any():
            hashed = graph.node("Mod", reduce(partial(graph.node, "BitwiseXor"), terms), whole(grid.hashed_size))
            entry = graph.node("Where", graph.constant(grid.is_hashed, np.bool_), hashed, entry)
        values = graph.node("Gather", grid.tables["entries"], graph.node("Add", entry, whole(grid.starts)), axis=-2)
        share = graph.node("Unsqueeze", reduce(partial(graph.node, "Mul"), shares), whole([-1]))
        corners.append(graph.node("Mul", values, share))
    shape = [members, -1, grid.width] if members else [-1, grid.width]
    return graph.node("Reshape", graph.node("Sum", *corners), whole(shape))
