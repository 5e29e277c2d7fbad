"""Whole results of real releases. `NAME_cases.py` writes `NAME_cases.json` when a real release runs it.

Those scripts import this module, so it must run on Python 3.7 and without proa.
"""

import json
import math
from pathlib import Path

import numpy as np


def described(result, digits=None):
    """A nest as JSON, with each array or tensor as `{"float32[2,3]": its elements}`, and floats cut to `digits`."""
    if isinstance(result, dict):
        return {key: described(part, digits) for key, part in result.items()}
    if isinstance(result, (list, tuple)):
        return [described(part, digits) for part in result]
    if isinstance(result, float) and digits and math.isfinite(result):
        return json.loads(f"{result:.{digits}g}")
    if result is None or isinstance(result, (str, int, float)):
        return float(result) if isinstance(result, float) else result
    convert = getattr(result, "asnumpy", None) or getattr(result, "numpy", None)
    array = np.asarray(convert() if convert else result)
    form = f"{array.dtype.name}[{','.join(map(str, array.shape))}]"
    return {form: described(array.ravel().tolist(), digits)}


def read(script):
    return json.loads(Path(script).with_suffix(".json").read_text(encoding="utf-8"))


def write(script, results, digits=6):
    """One line for each case."""
    lines = [
        f"{json.dumps(name)}: {json.dumps(described(result, digits), separators=(',', ':'))}"
        for name, result in results.items()
    ]
    Path(script).with_suffix(".json").write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")


def _differences(found, expected, rtol, atol, at):
    if isinstance(found, dict) and isinstance(expected, dict) and found.keys() == expected.keys():
        for key in found:
            yield from _differences(found[key], expected[key], rtol, atol, f"{at}[{key!r}]")
    elif isinstance(found, list) and isinstance(expected, list) and len(found) == len(expected):
        for index, pair in enumerate(zip(found, expected)):
            yield from _differences(*pair, rtol, atol, f"{at}[{index}]")
    elif found != expected:
        are_numbers = isinstance(found, float) and isinstance(expected, (int, float))
        is_near = are_numbers and math.isclose(found, expected, rel_tol=rtol, abs_tol=atol)
        if not is_near and not (are_numbers and math.isnan(found) and math.isnan(expected)):
            yield f"result{at} is {found!r:.200}, not {expected!r:.200}"


def check(result, expected, rtol=1e-4, atol=1e-5):
    """The nesting, each dtype and shape, and every element. Only floats may differ, within the tolerance."""
    differences = list(_differences(described(result), expected, rtol, atol, ""))
    assert not differences, "\n".join([f"{len(differences)} differences:", *differences[:5]])
