"""Draw docs/speed.png from the tables of ratios in docs/performance.md."""

import re
from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).parent.parent / "docs"
RATIO_COLUMN = "Over the fastest peer"


def ratios() -> dict[str, dict[str, float]]:
    """For each section with such a table, each workload's ratio."""
    found = {}
    for section in re.split(r"^## ", (DOCS / "performance.md").read_text(encoding="utf-8"), flags=re.MULTILINE):
        rows = [[cell.strip() for cell in line.split("|")[1:]] for line in section.splitlines() if line[:2] == "| "]
        if rows and RATIO_COLUMN in rows[0]:
            column = rows[0].index(RATIO_COLUMN)
            found[section.splitlines()[0]] = {row[0]: float(row[column]) for row in rows[1:]}
    return found


def main() -> None:
    sections = ratios()
    figure, axes = plt.subplots(1, len(sections), figsize=(10, 3.6), sharex=True, layout="constrained")
    for axis, (title, values) in zip(axes, sections.items(), strict=True):
        colours = ["tab:blue" if value >= 1 else "tab:red" for value in values.values()]
        axis.bar_label(axis.barh(list(values), list(values.values()), color=colours), fmt="%.2f", padding=3)
        axis.axvline(1, color="black", linewidth=0.8, zorder=0)
        axis.set(title=title, xlabel="speed over the fastest peer")
        axis.invert_yaxis()
        axis.margins(x=0.12)
        axis.spines[["top", "right"]].set_visible(False)
    figure.savefig(DOCS / "speed.png", dpi=110)


if __name__ == "__main__":
    main()
