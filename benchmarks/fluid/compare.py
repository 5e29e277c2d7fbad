"""Runs `programs.py` on Paddle 1.8.5 and on proa, and prints a table of their agreement and step times.

python benchmarks/fluid/compare.py PYTHON_OF_PADDLE_1_8 [PROGRAM ...]

It fails if a loss differs by more than the tolerance.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

import numpy as np

NAMES = ["resnet", "word2vec", "sentiment", "tagger", "recommender", "gan"]
TOLERANCE = 2e-3


def results(command, options):
    arguments = [str(options.seconds), "process_time" if options.cpu_time else "perf_counter", *options.programs]
    script = str(Path(__file__).with_name("programs.py"))
    output = subprocess.run([*command, script, *arguments], stdout=subprocess.PIPE, text=True, check=True).stdout
    return [json.loads(line) for line in output.splitlines() if line.startswith("{")]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", help="an interpreter that has paddlepaddle 1.8.5")
    parser.add_argument("programs", nargs="*", default=NAMES)
    parser.add_argument("--seconds", type=float, default=5, help="for which each program is timed on each side")
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine; use it with one thread")
    options = parser.parse_args()
    sides = [results(command, options) for command in ([options.python], [sys.executable, "-m", "proa", "run"])]
    print("| Program | Worst relative difference in ten losses | 1.8.5, median (mean) ms | proa | Ratio of medians |")
    print("|---|---|---|---|---|")
    errors = []
    for name, old, new in zip(options.programs, *sides):
        errors.append(np.abs(np.divide(new["losses"], old["losses"]) - 1).max())
        times = " | ".join(f"{side['median'] * 1e3:.1f} ({side['mean'] * 1e3:.1f})" for side in (old, new))
        print(f"| {name} | {errors[-1]:.0e} | {times} | {old['median'] / new['median']:.1f} |")
    return 0 if np.max(errors) <= TOLERANCE else 1


if __name__ == "__main__":
    sys.exit(main())
