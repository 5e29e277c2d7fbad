"""Train a small convolutional network to read handwritten digits. This is plain Paddle 3 code.

proa run examples/digits.py                  # scikit-learn's 1,797 digits; nothing is downloaded
proa run examples/digits.py --data FOLDER    # MNIST, Fashion-MNIST or any other set of IDX files
"""

import argparse
import gzip
import math
import re
import sys
import time
import zlib
from pathlib import Path

import numpy as np
import paddle
import paddle.nn.functional as F
from matplotlib.figure import Figure
from paddle import nn
from rich.console import Console
from rich.progress import track

BATCH = 64


def bundled_digits():
    from sklearn.datasets import load_digits

    digits = load_digits()
    order = np.random.permutation(len(digits.target))
    return [(digits.images[part], digits.target[part]) for part in (order[360:], order[:360])]


def read_idx(folder, split, kind, ndim):
    """The array in a file such as train-images-idx3-ubyte.gz or t10k-labels.idx1-ubyte."""
    name = re.compile(rf"(.*[-_])?({split})[-_]{kind}([-._]idx\d?)?([-._]ubyte)?(\.gz)?", re.IGNORECASE)
    found = sorted(path for path in folder.glob("*") if name.fullmatch(path.name))
    paths = [path / path.name if path.is_dir() else path for path in found]  # Some tools unpack into a folder.
    if not paths:
        sys.exit(f"{folder} has no file like {split.split('|')[0]}-{kind}-idx{ndim}-ubyte, gzipped or not.")
    if len({name.fullmatch(path.name)[1] for path in paths}) > 1:
        sys.exit(f"{folder} holds several data sets; give each a folder of its own.")
    path = min(paths, key=lambda path: not path.is_file())
    try:
        data = path.read_bytes()
        data = gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data
        if data[:4] != bytes([0, 0, 8, ndim]):
            raise ValueError(f"it is not an IDX file of {kind} in unsigned bytes")
        shape, body = np.frombuffer(data, ">u4", ndim, offset=4).tolist(), data[4 + 4 * ndim :]
        if not body or len(body) != math.prod(shape):
            raise ValueError(f"its header gives the shape {shape}, but {len(body)} bytes follow")
    except (OSError, EOFError, ValueError, zlib.error) as error:
        sys.exit(f"Cannot read {path}: {error}")
    return np.frombuffer(body, np.uint8).reshape(shape)


def idx_folder(folder):
    splits = [(read_idx(folder, s, "images", 3), read_idx(folder, s, "labels", 1)) for s in ("train", "t10k|test")]
    for images, labels in splits:
        if len(images) != len(labels) or images.shape[1:] != splits[0][0].shape[1:]:
            shapes = ", ".join(str(list(array.shape)) for split in splits for array in split)
            sys.exit(f"The images and labels in {folder} do not belong together: their shapes are {shapes}.")
    return splits


def network(height, width, classes):
    def block(inputs, outputs):
        conv = nn.Conv2D(inputs, outputs, 3, padding=1, bias_attr=False)
        return nn.Sequential(conv, nn.BatchNorm2D(outputs), nn.ReLU(), nn.MaxPool2D(2, ceil_mode=True))

    features = 32 * math.ceil(height / 4) * math.ceil(width / 4)
    return nn.Sequential(
        block(1, 16), block(16, 32), nn.Flatten(), nn.Linear(features, 128), nn.ReLU(), nn.Linear(128, classes)
    )


def train(model, images, labels, epochs):
    """Returns the loss at each step."""
    optimizer = paddle.optimizer.Adam(parameters=model.parameters())
    console, losses, starts = Console(), [], range(0, len(images), BATCH)
    model.train()
    for epoch in range(1, epochs + 1):
        order, began, title = np.random.permutation(len(images)), time.perf_counter(), f"Epoch {epoch}/{epochs}"
        for start in track(starts, title, console=console, transient=True) if console.is_terminal else starts:
            batch = order[start : start + BATCH]
            optimizer.set_lr(0.003 * (1 - len(losses) / (epochs * len(starts))))
            loss = F.cross_entropy(model(paddle.to_tensor(images[batch])), paddle.to_tensor(labels[batch]))
            loss.backward()
            optimizer.step()
            optimizer.clear_grad()
            losses.append(float(loss))
        print(f"{title}: loss {np.mean(losses[-len(starts) :]):.4f}, {time.perf_counter() - began:.2f} s", flush=True)
    return losses


@paddle.no_grad()
def predict(model, images):
    model.eval()
    batches = (paddle.to_tensor(images[start : start + 500]) for start in range(0, len(images), 500))
    return np.concatenate([model(batch).argmax(axis=1).numpy() for batch in batches])


def draw(path, losses, images, labels, guesses):
    figure = Figure(figsize=(11, 4.5), layout="constrained")
    left, right = figure.subfigures(1, 2)
    left.suptitle("Training loss")
    curve = left.subplots()
    curve.semilogy(losses, linewidth=0.8)
    curve.set(xlabel="step", ylabel="cross-entropy")
    right.suptitle(f"Predictions on test images: {np.mean(guesses == labels):.1%} are right")
    shown = [*np.flatnonzero(guesses == labels)[:18], *np.flatnonzero(guesses != labels)[:6]]
    for cell, index in enumerate(shown, 1):
        axes, guess, label = right.add_subplot(4, 6, cell, xticks=[], yticks=[]), guesses[index], labels[index]
        axes.imshow(images[index, 0], cmap="gray_r")
        axes.set_title(guess if guess == label else f"{guess}, not {label}", color="k" if guess == label else "r")
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description="Train a small convolutional network to read handwritten digits.")
    parser.add_argument("--data", type=Path, metavar="FOLDER", help="IDX files to use instead of scikit-learn's digits")
    parser.add_argument("--epochs", type=int, help="passes over the training set (default: 15, or 2 with --data)")
    args = parser.parse_args()
    if args.epochs is not None and args.epochs < 1:
        parser.error("--epochs must be at least 1")
    np.random.seed(0)
    paddle.seed(0)

    splits = idx_folder(args.data.expanduser()) if args.data else bundled_digits()
    brightest = max(splits[0][0].max(), 1)
    (images, labels), (test_images, test_labels) = [
        (x[:, None].astype("float32") / float(brightest), y.astype("int64")) for x, y in splits
    ]
    height, width = images.shape[2:]
    print(f"{len(images):,} training and {len(test_images):,} test images of {height}x{width} pixels")

    model = network(height, width, classes=int(labels.max()) + 1)
    losses = train(model, images, labels, args.epochs or (2 if args.data else 15))
    guesses = predict(model, test_images)
    print(f"Test accuracy: {np.mean(guesses == test_labels):.2%}")
    draw("digits.png", losses, test_images, test_labels, guesses)
    print("Saved the loss curve and some predictions in digits.png")


if __name__ == "__main__":
    main()
