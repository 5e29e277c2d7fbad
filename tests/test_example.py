import gzip
import re
from pathlib import Path

import numpy as np
import pytest

EXAMPLE = Path(__file__).parents[1] / "examples" / "digits.py"


def idx(array):
    return bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes() + array.astype(np.uint8).tobytes()


@pytest.fixture
def data(project):
    """Three classes, told apart by which row is bright, under four spellings of the file names."""
    labels = np.arange(256) % 3
    images = np.random.randint(0, 60, (256, 9, 6))
    images[np.arange(256), 3 * labels] = 255
    files = {
        "train-images-idx3-ubyte.gz": gzip.compress(idx(images[:192])),
        "train-labels.idx1-ubyte": idx(labels[:192]),
        "t10k-images-idx3-ubyte/t10k-images-idx3-ubyte": idx(images[192:]),
        "test_labels.gz": gzip.compress(idx(labels[192:])),
    }
    for name, content in files.items():
        project.write(f"data/{name}", "").write_bytes(content)
    return project.folder / "data"


def accuracy(output):
    return float(re.search(r"Test accuracy: ([\d.]+)%", output)[1])


def test_it_learns_the_digits(project):
    output = project.output(project.proa, "run", EXAMPLE, "--epochs", "5")
    assert accuracy(output) > 95
    assert "Epoch 5/5: loss" in output
    assert "\x1b" not in output
    assert (project.folder / "digits.png").read_bytes().startswith(b"\x89PNG")


def test_it_learns_from_idx_files(project, data):
    output = project.output(project.proa, "run", EXAMPLE, "--data", data, "--epochs", "15")
    assert "192 training and 64 test images of 9x6 pixels" in output
    assert accuracy(output) > 95


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("train-images-idx3-ubyte.gz", lambda content: content[:100], "Cannot read"),
        ("train-labels.idx1-ubyte", lambda content: content[:-1], "shape [192], but 191 bytes follow"),
        ("train-labels.idx1-ubyte", lambda content: b"<html>", "not an IDX file of labels"),
        ("train-labels.idx1-ubyte", lambda content: idx(np.zeros(5)), "do not belong together"),
        ("test_labels.gz", None, "has no file like t10k-labels-idx1-ubyte"),
    ],
    ids=["cut-gzip", "cut", "not-idx", "mismatch", "missing"],
)
def test_damaged_data_is_explained(project, data, name, damage, message):
    if damage:
        (data / name).write_bytes(damage((data / name).read_bytes()))
    else:
        (data / name).unlink()
    result = project.run(project.proa, "run", EXAMPLE, "--data", data)
    assert result.returncode == 1
    assert message in result.stderr.splitlines()[-1]
    assert "Traceback" not in result.stderr
