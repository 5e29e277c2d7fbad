"""Runs each program here unchanged on MindSpore and on proa, and compares their losses over ten steps.

    python benchmarks/mindspore/agreement.py PYTHON_WITH_MINDSPORE [PROGRAM ...]

It prints a Markdown table, and fails if a loss differs by more than the tolerance.
"""

import argparse
import subprocess
import sys
from pathlib import Path

import numpy as np

PROGRAMS = ["lenet", "resnet50", "lstm", "transformer", "gan"]


def losses(*command):
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stderr}")
    return np.array([line.split()[1:] for line in done.stdout.splitlines() if line.startswith("loss ")], float)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("python", help="an interpreter that has the real MindSpore")
    parser.add_argument("programs", nargs="*", default=PROGRAMS)
    parser.add_argument("--tolerance", type=float, default=1e-2, help="of the relative difference")
    arguments, agrees = parser.parse_args(), True
    print(
        "| Program | First loss | Tenth, MindSpore | Tenth, proa | Largest relative difference |\n" + "|---" * 5 + "|"
    )
    for name in arguments.programs:
        script = Path(__file__).with_name(f"{name}.py")
        real, ours = losses(arguments.python, script), losses(sys.executable, "-m", "proa", "run", script)
        if not len(real) == len(ours) == 10:
            sys.exit(f"{name} printed {len(real)} losses on MindSpore and {len(ours)} on proa.")
        gap = np.abs(ours / real - 1).max()
        agrees &= bool(gap <= arguments.tolerance)
        print(f"| {name} | {real[0, 0]:.5f} | {real[-1, 0]:.5f} | {ours[-1, 0]:.5f} | {gap:.0e} |", flush=True)
    sys.exit(not agrees)


if __name__ == "__main__":
    main()
