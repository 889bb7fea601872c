"""Draws docs/leads.svg from the rows of docs/benchmarks.md that have a target over a peer."""

from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).parents[1] / "docs"


def main():
    rows = [line.split("|")[1:-1] for line in (DOCS / "benchmarks.md").read_text().splitlines()]
    leads = {
        row[0].strip(): float(row[4].strip(" ×"))
        for row in rows
        if len(row) == 9 and "×" in row[5] and "lmfast" not in row[2]
    }
    names = sorted(leads, key=leads.get)
    plt.rcParams.update({"font.size": 9, "svg.fonttype": "none", "svg.hashsalt": "lmfast"})
    figure, ax = plt.subplots(figsize=(8.5, 0.6 + 0.17 * len(names)), layout="constrained")
    colours = ["tab:blue" if leads[name] >= 1 else "tab:red" for name in names]
    bars = ax.barh(names, [leads[name] - 1 for name in names], left=1, color=colours)
    ax.bar_label(bars, [f"{leads[name]:g}×" for name in names], padding=3)
    ax.set(xscale="log", xlim=(0.4, 2 * max(leads.values())), ylim=(-0.7, len(names) - 0.3))
    ax.set_xticks(ticks := [1, 2, 5, 10, 20, 50, 100], [f"{tick}×" for tick in ticks])
    ax.set_xlabel("the fastest peer's time over lmfast's")
    ax.minorticks_off()
    ax.spines[["top", "right"]].set_visible(False)
    figure.savefig(DOCS / "leads.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
