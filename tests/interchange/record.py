"""Run with a real Paddle, this exports the cases and keeps what its predictor gives: `python record.py FILE.zip`.

With a folder instead, its predictor runs the models that are there, and they are compared with the cases run eagerly.
"""

import io
import sys
import tempfile
import zipfile
from pathlib import Path

import cases
import numpy as np
import paddle

EAGER = ["attention", "indexing"]  # which Paddle's predictor fails on


def eager(name, sizes):
    return [y.numpy() for y in cases.built(paddle, name)[0](list(map(paddle.to_tensor, cases.inputs(name, sizes))))]


def predicted(graph, arrays):
    config = paddle.inference.Config(str(graph), str(graph.with_suffix(".pdiparams")))
    config.disable_mkldnn(), config.disable_glog_info(), config.switch_ir_optim(False)
    predictor = paddle.inference.create_predictor(config)
    for name in predictor.get_input_names():
        predictor.get_input_handle(name).copy_from_cpu(arrays[int(name[1:])])
    predictor.run()
    return [predictor.get_output_handle(name).copy_to_cpu() for name in predictor.get_output_names()]


def record(name, archive, folder):
    layer, specs = cases.built(paddle, name)
    paddle.jit.save(paddle.jit.to_static(layer, specs, full_graph=True), str(folder / name))
    graph = next(path for path in folder.glob(f"{name}.*") if path.suffix in (".json", ".pdmodel"))
    runs = [
        predicted(graph, cases.inputs(name, sizes)) if name not in EAGER else eager(name, sizes)
        for sizes in cases.SIZES
    ]
    np.savez(
        outputs := io.BytesIO(), **{f"{run} {place}": y for run, ys in enumerate(runs) for place, y in enumerate(ys)}
    )
    archive.writestr(f"{name}.npz", outputs.getvalue())
    for path in graph, graph.with_suffix(".pdiparams"):
        archive.writestr(path.name, path.read_bytes())


def compare(name, folder):
    for sizes in cases.SIZES:
        found = predicted(folder / f"{name}.json", cases.inputs(name, sizes))
        for place, (a, b) in enumerate(zip(found, eager(name, sizes), strict=True)):
            np.testing.assert_allclose(a, b, 1e-4, 1e-5, err_msg=f"result {place}")


if __name__ == "__main__":
    target = Path(sys.argv[1])
    with (
        tempfile.TemporaryDirectory() as scratch,
        zipfile.ZipFile(io.BytesIO() if target.is_dir() else target, "w", zipfile.ZIP_LZMA) as kept,
    ):
        for each in sys.argv[2:] or (cases.WRITTEN if target.is_dir() else cases.CASES):
            try:
                compare(each, target) if target.is_dir() else record(each, kept, Path(scratch))
            except Exception as error:
                print(f"{each}: {' '.join(str(error).split())[-400:]}")
