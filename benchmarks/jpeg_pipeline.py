"""Images a second of MindSpore's JPEG pipelines: `python benchmarks/jpeg_pipeline.py PYTHON_OF_MINDSPORE`."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

IMAGES = 512


def rates(folder):
    import mindspore.dataset as ds
    from mindspore.dataset import vision as v

    last, found = [v.Normalize([123.0, 116.0, 103.0], [58.0, 57.0, 57.0]), v.HWC2CHW()], {}
    for name, steps in {
        "decode, resize, crop": [v.Decode(), v.Resize(256), v.CenterCrop(224)],
        "decode, random crop, colour": [v.Decode(), v.RandomResizedCrop(224), v.RandomColorAdjust(0.4, 0.4, 0.4)],
        "RandomCropDecodeResize, flip": [v.RandomCropDecodeResize(224), v.RandomHorizontalFlip()],
    }.items():
        source = ds.ImageFolderDataset(folder, num_parallel_workers=2)
        batches = source.map(steps + last, "image", num_parallel_workers=2).batch(32)
        for _ in range(3):
            start = time.perf_counter()
            assert sum(len(row[0]) for row in batches.create_tuple_iterator(num_epochs=1)) == IMAGES
            found[name] = max(found.get(name, 0), IMAGES / (time.perf_counter() - start))
    return found


def main(peer):
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "class").mkdir()
        for number in range(IMAGES):
            smooth = Image.fromarray(rng.integers(0, 235, (24, 32, 3), "uint8")).resize((500, 375))
            pixels = (np.asarray(smooth) + rng.integers(0, 20, (375, 500, 3))).astype("uint8")
            Image.fromarray(pixels).save(f"{folder}/class/{number}.jpg", quality=90)
        theirs, ours = (
            json.loads(subprocess.check_output([*python, __file__, "--side", folder]))
            for python in ([peer], [sys.executable, "-m", "proa", "run"])
        )
    for name, rate in ours.items():
        print(f"{name:30} proa {rate:5.0f}  MindSpore {theirs[name]:5.0f}  ratio {rate / theirs[name]:.2f}")


if __name__ == "__main__":
    print(json.dumps(rates(sys.argv[2]))) if sys.argv[1] == "--side" else main(sys.argv[1])
