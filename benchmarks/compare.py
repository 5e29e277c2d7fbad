"""Times proa and its peers on the same training steps, in turn, and prints a Markdown table.

    python compare.py --proa BIN/proa --paddle BIN/python --torch BIN/python --jax BIN/python --mindspore BIN/python

Give each framework its own virtual environment, and leave out those that are not wanted.
Every cell is a fresh process; it shows the median step of the best round. Run it on an idle machine.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

from workloads import WORKLOADS

# framework: (script, modes)
CONTENDERS = {
    "proa": ("steps_paddle.py", ["eager", "step"]),
    "paddle": ("steps_paddle.py", ["eager", "to_static"]),
    "mindspore": ("steps_mindspore.py", ["pynative", "graph"]),
    "torch": ("steps_torch.py", ["eager", "tuned", "compile"]),
    "jax": ("steps_jax.py", ["jit"]),
}


def measure(framework, program, workload, mode, seconds, **variables):
    """The figures of one run, or None where this framework cannot run this workload."""
    env = {k: v for k, v in os.environ.items() if not k.startswith("OPENBLAS_")} | variables
    env["OMP_NUM_THREADS"] = str(os.cpu_count())  # Paddle uses one thread unless told
    script = Path(__file__).with_name(CONTENDERS[framework][0])
    command = [program, *(["run"] if framework == "proa" else []), str(script), workload, mode, str(seconds)]
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    lines = [line for line in done.stdout.splitlines() if line.startswith('{"step_ms"')]
    if not lines:
        print(f"{framework} {mode} {workload} failed: {done.stderr.strip()[-200:]}", file=sys.stderr)
    return json.loads(lines[-1]) if lines else None


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for framework in CONTENDERS:
        parser.add_argument(f"--{framework}", metavar="PROGRAM")
    parser.add_argument("--workloads", nargs="+", default=list(WORKLOADS), choices=list(WORKLOADS))
    parser.add_argument("--skip", nargs="+", default=[], metavar="MODE", help="modes to leave out, such as compile")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=1.5)
    parser.add_argument("--json", type=Path, help="also write every figure here")
    args = parser.parse_args()

    columns = [
        (f, mode) for f, (_, modes) in CONTENDERS.items() if getattr(args, f) for mode in modes if mode not in args.skip
    ]
    print("| ms per step | " + " | ".join(map(" ".join, columns)) + " | fastest peer / proa eager |")
    print("|---" * (len(columns) + 2) + "|")
    figures = {}
    for workload in args.workloads:
        best = figures[workload] = {}
        for _ in range(args.rounds):
            for framework, mode in columns:
                run, key = (
                    measure(framework, getattr(args, framework), workload, mode, args.seconds),
                    f"{framework} {mode}",
                )
                if run and (key not in best or run["step_ms"] < best[key]["step_ms"]):
                    best[key] = run
        peers = [run["step_ms"] for key, run in best.items() if not key.startswith("proa")]
        ratio = f"{min(peers) / best['proa eager']['step_ms']:.2f}" if peers and "proa eager" in best else "-"
        cells = [f"{best[key]['step_ms']:.4g}" if key in best else "-" for key in map(" ".join, columns)]
        print(f"| {workload} | {' | '.join(cells)} | {ratio} |", flush=True)
        if args.json:
            args.json.write_text(json.dumps(figures, indent=1))


if __name__ == "__main__":
    main()
