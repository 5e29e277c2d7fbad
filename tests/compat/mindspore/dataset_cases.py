"""Changes of columns, and resized images, which `dataset_cases.json` holds. MindSpore 2.10 writes that."""

import numpy as np
import recorded

CHANGES = [
    "d.map(lambda a: a * 2)",
    "d.map(lambda b: 9, 'b', 'z')",
    "d.map(lambda b: (b, -b), 'b', ['y', 'z'])",
    "d.map(lambda c, a: (c, a), ['c', 'a'], ['y', 'z'])",
    "d.rename('a', 'z').project(['c', 'z'])",
    "ds.zip((ds.NumpySlicesDataset([7, 8, 9], ['n'], shuffle=False), d.project('b')))",
    "d.batch(2, per_batch_map=lambda c, a, _: (c[::-1],), input_columns=['c', 'a'], output_columns='z')",
]
SIZES = [8, (30, 31), (5, 100), (64, 5)]


def resized(ds, size):
    return ds.vision.Resize(size)(np.random.RandomState(0).randint(0, 256, (37, 53, 3), dtype=np.uint8))


def rows(ds, change):
    dataset = ds.NumpySlicesDataset({"a": [1, 2], "b": [3, 4], "c": [5, 6]}, shuffle=False)
    changed = eval(change, {"ds": ds, "d": dataset})
    return [list(row.items()) for row in changed.create_dict_iterator(output_numpy=True)]


if __name__ == "__main__":
    from mindspore import dataset

    images = {f"Resize({size})": resized(dataset, size) for size in SIZES}
    recorded.write(__file__, {change: rows(dataset, change) for change in CHANGES} | images)
