"""Draw docs/speed.png and docs/suite.png from the tables in docs/performance.md."""

import re
from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).parent.parent / "docs"


def ratios(column: str) -> dict[str, dict[str, float]]:
    """For each section whose first table has this column, each row's figure there."""
    found = {}
    for section in re.split(r"^## ", (DOCS / "performance.md").read_text(encoding="utf-8"), flags=re.MULTILINE):
        first_table = next((block for block in section.split("\n\n") if block[:2] == "| "), "")
        rows = [[cell.strip() for cell in line.split("|")[1:]] for line in first_table.splitlines() if line[:2] == "| "]
        if rows and column in rows[0]:
            found[section.splitlines()[0]] = {row[0]: float(row[rows[0].index(column)]) for row in rows[1:]}
    return found


def draw(name: str, panels: dict[str, dict[str, float]], label: str, higher_wins: bool) -> None:
    rows = max(map(len, panels.values()))
    height = 0.8 + 0.28 * rows
    figure, axes = plt.subplots(1, len(panels), figsize=(10, height), sharex=True, layout="constrained")
    for axis, (title, values) in zip(axes, panels.items(), strict=True):
        colours = ["tab:blue" if (value >= 1) == higher_wins else "tab:red" for value in values.values()]
        bars = axis.barh(list(values), [value - 1 for value in values.values()], left=1, color=colours)
        axis.bar_label(bars, [f"{value:.2f}" for value in values.values()], padding=3)
        axis.axvline(1, color="black", linewidth=0.8)
        axis.set(title=title, xlabel=label, ylim=(rows, -1))
        axis.use_sticky_edges = False
        axis.margins(x=0.25)
        axis.spines[["top", "right"]].set_visible(False)
    figure.savefig(DOCS / name, dpi=110)


def main() -> None:
    draw("speed.png", ratios("Over the fastest peer"), "speed over the fastest peer", higher_wins=True)
    efforts = {effort: ratios(effort)["Real tables"] for effort in ("good", "best")}
    draw("suite.png", efforts, "error over CatBoost's", higher_wins=False)


if __name__ == "__main__":
    main()
