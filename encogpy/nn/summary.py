"""What a model is made of, in a line for each part."""

from collections.abc import Sequence

from encogpy.nn.encoders.embedding import Embedding
from encogpy.nn.topology import Topology
from encogpy.support.text import escaped

_MOST_PARTS = 16


def count_of_networks(count: int) -> str:
    """The count with its noun."""
    return "1 network" if count == 1 else f"{count:,} networks"


def part_lines(
    proportions: Sequence[float], counts: Sequence[int], topologies: Sequence[Topology], recipes: Sequence[str] = ()
) -> list[str]:
    """An indented table with the heaviest part first. `recipes` names all the parts, or none."""
    order = sorted(range(len(proportions)), key=lambda part: -proportions[part])
    shown, rest = (order, []) if len(order) <= _MOST_PARTS else (order[: _MOST_PARTS - 1], order[_MOST_PARTS - 1 :])
    names = [f"{escaped(recipes[part])}  " if recipes else "" for part in shown]
    name_width, count_width = max(map(len, names)), max(len(count_of_networks(counts[part])) for part in shown)
    lines = [
        f"{proportions[part]:8.1%}  {name:{name_width}}{count_of_networks(counts[part]):{count_width}}  "
        + _describe_layers(topologies[part])
        for part, name in zip(shown, names, strict=True)
    ]
    if rest:
        proportion, count = sum(proportions[part] for part in rest), sum(counts[part] for part in rest)
        lines.append(f"{proportion:8.1%}  {count_of_networks(count)} in {len(rest):,} more parts")
    return lines


def _describe_layers(topology: Topology) -> str:
    """The sizes, the hidden layers' activations, and what an embedding adds."""
    details = list(dict.fromkeys(map(str, topology.activations[:-1])))
    if isinstance(embedding := topology.encoder, Embedding):
        periodic = embedding.parts.periodic
        counts = {"bins": embedding.parts.piecewise.width, "cosines": len(periodic.columns) * periodic.frequencies}
        details += [f"{count:,} {name}" for name, count in counts.items() if count]
    return ", ".join([str(topology), *details])
