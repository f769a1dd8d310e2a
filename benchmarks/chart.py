"""Draws the charts of docs/benchmarks.md from its tables."""

from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).parents[1] / "docs"
WORKERS = 2, 4, 8, 16


def table(corner):
    lines = (DOCS / "benchmarks.md").read_text().split(f"| {corner} |")[1].split("\n\n")[0]
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines.splitlines()[2:]]


def speed(ax):
    rows = table("workload") + table("shape")
    ratios = sorted((float(row[4].strip("> x")), row[0], row[4]) for row in rows)
    values, names, labels = zip(*ratios, strict=True)
    ax.bar_label(ax.barh(names, values, color="#2a6f97"), labels, padding=3)
    ax.set(xlabel="times faster than the fastest peer, fitting on two cores", ymargin=0.01)
    ax.set(xscale="log", xlim=(1, 2 * max(values)))
    ax.xaxis.set_major_formatter("{x:g}")


def scaling(ax):
    for name, seconds, *gains, _ in table("long fit"):
        known = [(k, float(gain[:-1])) for k, gain in zip(WORKERS, gains, strict=True) if gain]
        ax.plot(*zip((1, 1), *known, strict=True), "o-", label=f"{name} ({seconds} s)")
    ax.plot((1, 8), (1, 8), ":", color="grey", label="ideal")
    ax.set(xlabel="workers", ylabel="gain over one thread", xticks=(1, *WORKERS))
    ax.set(title="A model: the critical path, from CPU times on two cores")
    ax.legend(frameon=False, loc="lower right")


def main():
    for draw, name, height in (speed, "fit-speed", 5.5), (scaling, "scaling", 4):
        figure, ax = plt.subplots(figsize=(7, height), layout="constrained")
        draw(ax)
        ax.spines[["top", "right"]].set_visible(False)
        figure.savefig(DOCS / f"{name}.png", dpi=100)


if __name__ == "__main__":
    main()
