"""A verdict in words and as a picture."""

from __future__ import annotations

import re
from typing import Any

# The calls or layers, what differs, and what docs/compatibility.md says of it.
DELIBERATE = [
    ("cross_entropy|CrossEntropyLoss", "output", "ignored labels, which Paddle 3.3 counts in a mean"),
    ("sort|argsort|topk", "output", "equal elements, which proa keeps in their order"),
    ("relu|ReLU|max|min|max_pool.d|MaxPool.D", "output", "a NaN, which proa passes on and Paddle may drop"),
    ("masked_fill|__setitem__|scatter|diagonal_scatter", "gradient", "a write, whose true gradient proa gives"),
    ("roi_align|RoIAlign|yolo_loss|gaussian_nll_loss|SpectralNorm", "gradient", "a corner where Paddle's is not true"),
]  # fmt: skip
_GROUPS = "inputs", "outputs", "gradients", "rates", "updates"


def completed(verdict: dict[str, Any]) -> dict[str, Any]:
    if (first := verdict["difference"]) is not None and verdict["against"].startswith("Paddle"):
        has_nan = "nan" in (first["ours"], first["theirs"])
        for kinds, what, reason in DELIBERATE:
            is_due = has_nan or "NaN" not in reason
            if re.fullmatch(kinds, first["kind"]) and first["what"].removeprefix("the ").startswith(what) and is_due:
                first["deliberate"] = reason
        if str(first["theirs"]).startswith("float32[") and str(first["ours"]).startswith(("float16[", "bfloat16[")):
            first["deliberate"] = "mixed precision on a CPU, which Paddle leaves off"
        if verdict["against"].startswith("Paddle 1.") and first["what"].startswith("the gradient of lstm"):
            first["deliberate"] = "a dynamic_lstm whose width is a multiple of 8, where Paddle's gradient is wrong"
        if first.get("is_sparse"):
            first["deliberate"] = "Adam on a sparse gradient, whose bias correction is a step ahead in Paddle"
    return {"status": int(first is not None), **verdict}


def _plain(text: str) -> str:
    return text if text.isprintable() else repr(text)


def _difference(first: dict[str, Any], against: str) -> list[str]:
    name = first["name"] if first["name"] == first["kind"] else f"{first['name']} ({first['kind']})"
    element = f" at {first['index']}" if first.get("index") else ""
    rows = [("where", name), ("line", first["site"]), ("what", first["what"] + element)]
    rows += [(against, first["theirs"]), ("this run" if against == "proa" else "proa", first["ours"])]
    if first.get("error"):
        rows.append(("error", f"{first['error']:.1e} of its size, where rounding allows {first['allowed']:.0e}"))
    rows += [("still equal", ", ".join(first.get("equal", []))), ("or else in", "; ".join(first.get("others", [])))]
    if "deliberate" in first:
        page = "fluid" if against.startswith("Paddle 1.") else "compatibility"
        rows.append(("deliberate", f"if the cause is {first['deliberate']} (docs/{page}.md)"))
    width = max(len(label) for label, _ in rows)
    lines = [f"  {label:<{width}}  {value}" for label, value in rows if value]
    return [f"The first difference from {against} is in step {first['step']}.", "", *lines]


def text(verdict: dict[str, Any]) -> str:
    against, compared = verdict["against"], verdict["compared"]
    if verdict["difference"] is not None:
        lines = _difference(verdict["difference"], against)
    else:
        steps = f"{verdict['steps']} step{'s' * (verdict['steps'] != 1)}" if verdict["steps"] else "a run without steps"
        lines = [f"All agreed with {against} over {steps}.", "", f"  {'':<10}{'compared':>9}  largest error"]
        for group, row in ((group, compared[group]) for group in _GROUPS if group in compared):
            worst = f"{row['error']:.1e} in {row['name']}" if row["error"] else "none"
            lines.append(f"  {group:<10}{row['count']:>9,}  {worst}")
    return "\n".join(map(_plain, [*lines, *[""] * bool(verdict["notes"]), *verdict["notes"]]))


def draw(verdict: dict[str, Any], path: str) -> None:
    from matplotlib.figure import Figure

    names = list(dict.fromkeys(name for errors in verdict["errors"].values() for name in errors))
    figure = Figure(figsize=(12, 5), layout="constrained")
    left, right = figure.subplots(1, 2, width_ratios=[1, 2])
    steps = [row[0] for row in verdict["losses"]]
    for column, label, style in (1, verdict["against"], "o-"), (2, "proa", "x--"):
        left.plot(steps, [row[column] for row in verdict["losses"]], style, label=label)
    left.set(xlabel="step", ylabel="loss")
    left.xaxis.get_major_locator().set_params(integer=True)
    left.legend()
    for kind, errors in verdict["errors"].items():
        right.semilogy([names.index(name) for name in errors], [max(e, 1e-9) for e in errors.values()], "o", label=kind)
    shown = range(0, len(names), -(-len(names) // 50) or 1)
    right.set_xticks(shown, [names[place][-30:] for place in shown], rotation=90, fontsize=7, parse_math=False)
    right.set(ylabel="largest error, as a share of the size")
    right.legend()
    figure.savefig(path, dpi=110)
