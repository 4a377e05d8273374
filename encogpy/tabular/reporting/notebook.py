"""The short summary that a notebook shows for a model. It needs no extra."""

from collections.abc import Sequence
from html import escape

from encogpy.nn.bundle import current_provenance
from encogpy.nn.ensemble import Model, members_of
from encogpy.tables.encoding import encoding_of
from encogpy.tabular.reporting.page import Grid
from encogpy.tabular.reporting.wording import headlines_for, in_a_list, score_grids


def as_html(title: str, lines: Sequence[str], grid: Grid | None = None) -> str:
    """A notebook takes what stands between dollar signs for a formula, unless its classes say otherwise."""

    def row_of(tag: str, cells: Sequence[str]) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>"

    paragraphs = "".join(f"<p>{escape(line)}</p>" for line in lines)
    table = (
        f"<table>{row_of('th', grid.header)}{''.join(row_of('td', row) for row in grid.rows)}</table>" if grid else ""
    )
    return f'<div class="tex2jax_ignore mathjax_ignore"><b>{escape(title)}</b>{paragraphs}{table}</div>'


def summary_html(model: Model) -> str:
    """What the model predicts from what, and its scores."""
    encoding, provenance = encoding_of(model), current_provenance(model)
    if encoding is None:
        return as_html(repr(model), [])
    title = f"A model of {in_a_list(encoding.targets, 5)}"
    lines = [f"It averages {len(members_of(model)):,} networks, which read {in_a_list(encoding.inputs)}."]
    if not (scores := provenance and provenance.scores):
        return as_html(title, lines)
    lines += [*headlines_for(scores, encoding.targets), f"On {scores['rows']:,} held-out rows ({scores['split']}):"]
    grid = next(score_grids(scores, encoding.targets))
    return as_html(title, lines, Grid(grid.header[:3], [row[:3] for row in grid.rows]))
