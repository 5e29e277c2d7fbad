"""Times saving and loading a 1 GiB state dict, and measures the memory that each takes. Linux only.

    python benchmarks/checkpoint.py --paddle /path/to/python-with-paddle

Each measurement is a process of its own, and the contenders take turns. Loading reads from the page cache. "disk" is
a plain write and fsync of as many bytes, which no save that survives a power cut can beat; Paddle does not fsync.
"""

import argparse
import importlib
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

TENSORS, SHAPE = 64, (2048, 2048)
MIB = TENSORS * SHAPE[0] * SHAPE[1] * 4 // 2**20


def memory(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def measured(action):
    """Seconds, and how far the resident memory rose at its peak, in MiB."""
    before, start = memory("VmRSS"), time.perf_counter()
    result = action()
    return time.perf_counter() - start, memory("VmHWM") - before, result


def write_plainly(path, block):
    with open(path, "wb") as file:
        for _ in range(TENSORS):
            file.write(block)
        file.flush()
        os.fsync(file.fileno())


def work(framework, task, path):
    block = np.random.default_rng(0).random(SHAPE, "float32")
    if framework == "disk":
        return measured(lambda: write_plainly(path, block))[:2]
    module = importlib.import_module(framework)
    save, load = module.save, module.load
    if task == "save":
        state = {f"w{n}": module.to_tensor(block + n) for n in range(TENSORS)}
        return measured(lambda: save(state, path))[:2]
    seconds, peak, state = measured(lambda: load(path))
    assert np.array_equal(state["w7"].numpy(), block + 7)
    return seconds, peak - MIB


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--paddle", metavar="PYTHON", help="an interpreter that has Paddle")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--folder", help="where to write (default: the temporary folder)")
    parser.add_argument("--work", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.work:
        return print(json.dumps(work(*options.work)))
    contenders = [(sys.executable, "proa", ".pdparams"), (sys.executable, "proa", ".safetensors")]
    contenders += [(options.paddle, "paddle", ".pdparams")] * bool(options.paddle) + [(sys.executable, "disk", "")]
    results = {}
    for _ in range(options.rounds):
        for python, framework, suffix in contenders:
            with tempfile.TemporaryDirectory(dir=options.folder) as folder:
                for task in ["save"] if framework == "disk" else ["save", "load"]:
                    command = [python, __file__, "--work", framework, task, f"{folder}/state{suffix}"]
                    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
                    results.setdefault(f"{task} {framework} {suffix}", []).append(json.loads(output.splitlines()[-1]))
    print(f"{'':26}{'median s':>9}{'range':>14}{'MiB beyond the tensors':>25}")
    for name, rounds in sorted(results.items()):
        seconds, extra = zip(*rounds)
        print(f"{name:26}{statistics.median(seconds):9.2f}{min(seconds):9.2f}-{max(seconds):.2f}{max(extra):25.0f}")


if __name__ == "__main__":
    main()
