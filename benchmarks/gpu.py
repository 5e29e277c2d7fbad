"""Times the training steps on a GPU beside PyTorch, and prints a Markdown table.

    python gpu.py --proa BIN/proa --torch BIN/python

With `--device xla:cpu --jax BIN/python` it times the same back end on XLA's CPU client beside plain JAX, which shows
what proa adds to XLA.
"""

import argparse

from compare import measure

WORKLOADS = ["tiny", "mlp", "lenet", "mnist_cnn", "resnet50", "bow", "lstm_lm", "transformer", "resnet50_amp"]


def step_ms(framework, program, row, options):
    variables = {"PROA_DEVICE": options.device, "PROA_STRICT_DEVICE": "1"}
    variables["BENCHMARK_TORCH_DEVICE"] = (
        "cpu" if options.device == "xla:cpu" else options.device.replace("gpu", "cuda")
    )
    workload, mode = row, {"proa": "eager", "torch": "tuned", "jax": "jit"}[framework]
    if row == "resnet50_amp":
        if framework == "jax":
            return None
        workload, mode, variables["BENCHMARK_BATCH"] = "resnet50", "float16", str(options.amp_batch)
    run = measure(framework, program, workload, mode, options.seconds, **variables)
    return run and run["step_ms"]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--proa", metavar="PROGRAM", required=True)
    parser.add_argument("--torch", metavar="PROGRAM")
    parser.add_argument("--jax", metavar="PROGRAM")
    parser.add_argument("--device", default="gpu")
    parser.add_argument("--workloads", nargs="+", default=WORKLOADS, choices=WORKLOADS)
    parser.add_argument("--amp-batch", type=int, default=32, help="of resnet50_amp, which is 224x224 in float16")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=1.5)
    options = parser.parse_args()

    programs = {name: program for name in ("proa", "torch", "jax") if (program := getattr(options, name))}
    print(f"| ms per step on {options.device} | {' | '.join(programs)} |\n{'|---' * (len(programs) + 1)}|")
    for row in options.workloads:
        rounds = [[step_ms(*each, row, options) for each in programs.items()] for _ in range(options.rounds)]
        best = [min(filter(None, times), default=None) for times in zip(*rounds)]
        print(f"| {row} | {' | '.join(f'{ms:.4g}' if ms else '-' for ms in best)} |", flush=True)


if __name__ == "__main__":
    main()
