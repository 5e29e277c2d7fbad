"""Times several forms of one workload on proa in one process, so that a machine's drift affects them alike.

    proa run benchmarks/in_turn.py WORKLOAD SECONDS FORM ...

A form is a script and its mode, such as paddle:eager, paddle:bfloat16 or mindspore:graph. Each is printed with its
median step, and the median of its ratio to the first form's in the same round.
"""

import importlib
import statistics
import sys
import time

BURST = 0.02  # seconds that a form runs before the next has its turn


def seconds_a_step(step, data):
    start, count = time.perf_counter(), 0
    while not count or time.perf_counter() - start < BURST:
        float(step(*data[count % len(data)]))
        count += 1
    return (time.perf_counter() - start) / count


def main(workload, seconds, *forms):
    steps = []
    for script, mode in (form.split(":") for form in forms):
        step, data = importlib.import_module(f"steps_{script}").make_step(workload, mode)
        for batch in data[:3]:
            float(step(*batch))
        steps.append((step, data))
    rounds, deadline = [], time.perf_counter() + float(seconds)
    while time.perf_counter() < deadline:
        rounds.append([seconds_a_step(*each) for each in steps])
    for index, form in enumerate(forms):
        step = statistics.median(row[index] for row in rounds) * 1e3
        ratio = statistics.median(row[index] / row[0] for row in rounds)
        print(f"{workload} {form}: {step:.4g} ms, {ratio:.2f}, {len(rounds)} rounds")


if __name__ == "__main__":
    main(*sys.argv[1:])
