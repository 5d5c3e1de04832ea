"""Draws docs/images/errors.png from the accuracy table in docs/benchmarks.md. Needs matplotlib."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

DOCS = Path(__file__).resolve().parent.parent / "docs"
STYLES = [("#d9581e", "o"), ("#2b6cb0", "s"), ("#2f855a", "^"), ("#6b46c1", "D"), ("#999999", "x")]


def main() -> None:
    table = (DOCS / "benchmarks.md").read_text().split("| Tier | fit-mesh |")[1].split("\n\n")[0]
    header, _, *rows = ([cell.strip(" *`") for cell in line.strip("|").split("|")] for line in table.splitlines())
    figure, axes = plt.subplots(figsize=(8, 3.6), layout="constrained")
    for column, (name, (colour, marker)) in enumerate(zip(["fit-mesh", *header], STYLES), 1):
        errors = [np.nan if row[column] == "-" else float(row[column].split("/")[0].strip(" *")) for row in rows]
        axes.plot(
            errors, [row[0] for row in rows], marker, color=colour, label=name, markersize=9 if column == 1 else 6
        )
    axes.set(xscale="log", xlabel="Mean distance from the true position, % of the diagonal (less is better)")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.invert_yaxis()
    axes.grid(color="#e5e5e5")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=len(STYLES), frameon=False)
    figure.savefig(DOCS / "images" / "errors.png", dpi=110)


if __name__ == "__main__":
    main()
