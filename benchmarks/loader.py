"""Time the DataLoader. Run it with real Paddle's Python, or with `proa run`.

proa run benchmarks/loader.py FOLDER    # with Fashion-MNIST's t10k-*.gz files
"""

import sys
import time

import numpy as np
import paddle
from paddle.io import DataLoader, Dataset, TensorDataset
from paddle.vision import transforms


class Large(Dataset):
    image = np.ones((3, 224, 224), "float32")

    def __len__(self):
        return 1280

    def __getitem__(self, index):
        return self.image, index


def milliseconds(loader):
    began = time.perf_counter()
    batches = sum(1 for _ in loader)
    return (time.perf_counter() - began) / batches * 1000


def main(folder):
    tensors = TensorDataset([paddle.to_tensor(np.ones((6400, 1, 28, 28), "float32")), paddle.arange(6400)])
    fashion = paddle.vision.datasets.FashionMNIST(
        f"{folder}/t10k-images-idx3-ubyte.gz",
        f"{folder}/t10k-labels-idx1-ubyte.gz",
        transform=transforms.Compose([transforms.ToTensor(), transforms.Normalize([0.5], [0.5])]),
        download=False,
    )
    cases = [("tensors", tensors, 64, [0]), ("fashion", fashion, 64, [0, 2]), ("large", Large(), 32, [0, 2])]
    for name, dataset, batch_size, worker_counts in cases:
        for workers in worker_counts:
            loader = DataLoader(dataset, batch_size=batch_size, shuffle=True, num_workers=workers)
            print(f"{name}, {workers} workers: {min(milliseconds(loader) for _ in range(3)):.2f} ms a batch")


if __name__ == "__main__":
    main(sys.argv[1])
