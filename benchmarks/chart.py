"""Draws the README's chart from the first table of docs/benchmarks.md."""

from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).parents[1] / "docs"


def main():
    lines = (
        (DOCS / "benchmarks.md").read_text().split("| workload |")[1].split("\n\n")[0].splitlines()
    )
    cells = [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines[2:]]
    ratios = sorted((float(row[3].strip("> x")), row[0], row[3]) for row in cells)
    values, names, labels = zip(*ratios, strict=True)
    figure, ax = plt.subplots(figsize=(7, 5.5), layout="constrained")
    ax.bar_label(ax.barh(names, values, color="#2a6f97"), labels, padding=3)
    ax.axvline(1, color="black", linewidth=0.8)
    ax.set(
        xlabel="times faster than the fastest peer, fitting on two cores", ymargin=0.01, xmargin=0.1
    )
    ax.spines[["top", "right"]].set_visible(False)
    figure.savefig(DOCS / "fit-speed.png", dpi=100)


if __name__ == "__main__":
    main()
