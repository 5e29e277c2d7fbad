"""The programs of docs/guide.md, as they stand in the page."""

import re
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from PIL import Image
from support import output_of, start_python

import proa as paddle

GUIDE = (Path(__file__).parents[1] / "docs" / "guide.md").read_text("utf-8")
PROGRAMS = dict(re.findall(r"^```python\n# (.*?)\n(.*?)^```", GUIDE, re.MULTILINE | re.DOTALL))

# Runs a script in a folder, and presses Ctrl-C at the given batch, if that is not 0.
RUN = """
import itertools, os, runpy, signal, sys
from proa.metric import Accuracy

_, folder, stop, *sys.argv = sys.argv
os.chdir(folder)
sys.path.insert(0, folder)
signal.signal(signal.SIGINT, signal.default_int_handler)
update, batches = Accuracy.update, itertools.count(1)

def interrupting(*arguments):
    if next(batches) == int(stop):
        signal.raise_signal(signal.SIGINT)
    return update(*arguments)

Accuracy.update = interrupting
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def images(folder, rng):
    """Write the data, and return new files to classify, the same as a batch, and their classes."""

    def photo(path, channel, size):
        pixels = rng.integers(0, 128, (*size, 3), np.uint8)
        pixels[..., channel] += 127
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(path)
        return pixels.transpose(2, 0, 1) / 255

    for number in range(20):
        photo(folder / "photos" / "red" / f"{number}.jpg", 0, (20 + number, 30))
        photo(folder / "photos" / "blue" / f"{number}.png", 2, (30, 20 + number))
    batch = [photo(folder / "a.png", 0, (64, 64)), photo(folder / "b.png", 2, (64, 64))]
    return ["a.png", "b.png"], batch, ["red", "blue"]


def table(folder, rng):
    rows = [f"{'wide' if w > h else 'tall'},{h},{w}" for w, h in rng.uniform(100, 900, (100, 2))]
    (folder / "table.csv").write_text("\n".join(["kind,height,width", *rows]))
    (folder / "new.csv").write_text("width,height\n800,200\n200,800\n")
    return ["new.csv"], [[800, 200], [200, 800]], ["wide", "tall"]


@pytest.mark.parametrize(("task", "make"), [("task.py, for images", images), ("task.py, for a table", table)])
def test_own_data_to_a_resumed_and_exported_model(task, make, tmp_path):
    files, batch, classes = make(tmp_path, np.random.default_rng(0))
    for name in task, "train.py", "predict.py":
        (tmp_path / name.partition(",")[0]).write_text(PROGRAMS[name])
    out, unbroken = tmp_path / "out", tmp_path / "unbroken"
    assert "Epoch 1/10" in output_of(start_python(RUN, tmp_path, 0, "train.py"))
    out.rename(unbroken)

    assert "KeyboardInterrupt" in start_python(RUN, tmp_path, 10, "train.py").communicate(timeout=600)[1]
    assert [path.name for path in out.iterdir()] == ["run.ckpt"]
    assert "Epoch 1/10" not in output_of(start_python(RUN, tmp_path, 0, "train.py"))
    for name in "net.json", "net.pdiparams":
        assert (out / name).read_bytes() == (unbroken / name).read_bytes()

    printed = output_of(start_python(RUN, tmp_path, 0, "predict.py", *files))
    assert [line.split()[1] for line in printed.splitlines()] == classes
    (scores,) = onnxruntime.InferenceSession(out / "net.onnx").run(None, {"x": np.float32(batch)})
    assert [paddle.load(out / "classes.pdparams")[best] for best in scores.argmax(1)] == classes
