"""Draws the figures that `compare.py --json` wrote: `python benchmarks/chart.py OUT.png FIGURES.json ...`."""

import json
import sys
from pathlib import Path

import matplotlib.pyplot as plt


def main(target, *sources):
    figures = {name: runs for source in sources for name, runs in json.loads(Path(source).read_text()).items()}
    ratios, labels = [], []
    for runs in figures.values():
        time, peer = min((run["step_ms"], key) for key, run in runs.items() if not key.startswith("proa"))
        ratios.append(time / runs["proa eager"]["step_ms"])
        labels.append(f"{ratios[-1]:.2f} against {peer}")
    figure, axes = plt.subplots(figsize=(7.5, 0.9 + 0.32 * len(ratios)), layout="constrained")
    bars = axes.barh(list(figures), ratios, 0.65, color=["#2a78b5" if ratio >= 1 else "#c4652d" for ratio in ratios])
    axes.bar_label(bars, labels, padding=4, fontsize=9)
    axes.axvline(1, color="#444444", linewidth=0.8, zorder=0)
    axes.set(xlabel="The fastest peer's step time divided by proa's", xlim=(0, max(ratios) * 1.4))
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(target, dpi=110)


if __name__ == "__main__":
    main(*sys.argv[1:])
