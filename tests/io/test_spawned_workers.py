"""Workers of a system without `fork`, which any system can be made into."""

import multiprocessing
import os
import threading

import pytest

from proa import io

SCRIPT = """
    import hashlib, os, random, sys
    import numpy as np, paddle
    from paddle.io.dataloader.collate import default_collate_fn

    if sys.argv[1:] and hasattr(os, "fork"):
        del os.fork
    print("the script runs once")
    paddle.set_default_dtype("float64")
    paddle.vision.set_image_backend("cv2")
    SCALE = paddle.arange(2000) * 3

    class Tag:
        def __init__(self, *facts): self.facts = facts

    class Noisy(paddle.io.Dataset):
        def __len__(self): return 7
        def __getitem__(self, index):
            if index == 6:
                raise Spoilt(index, "labels")
            return SCALE * index, np.random.randint(2**31), random.getrandbits(31), paddle.rand([2])

    class Spoilt(KeyError):
        def __init__(self, index, what): super().__init__(f"{what} of {index}")

    collate = lambda samples: (default_collate_fn(samples), Tag(paddle.vision.get_image_backend()))
    np.random.seed(0)
    bits = hashlib.sha256()
    try:
        for fields, tag in paddle.io.DataLoader(Noisy(), batch_size=2, num_workers=2, collate_fn=collate):
            print(type(tag) is Tag, *tag.facts, fields[3].dtype.name.lower(), int(fields[0][1, 1]))
            bits.update(repr([field.tolist() for field in fields]).encode())
    except Spoilt as error:
        print(error)
    print(bits.hexdigest())
"""


def test_a_script_with_no_guard_gets_the_batches_of_forked_workers(project):
    project.write("main.py", SCRIPT)
    *lines, bits = project.output(project.proa, "run", "main.py", "without fork").splitlines()
    assert lines == ["the script runs once", *(f"True cv2 float64 {n}" for n in (3, 9, 15)), "'labels of 6'"]
    assert project.output(project.proa, "run", "main.py").splitlines() == [*lines, bits]


def test_a_dataset_that_cannot_travel_is_explained(monkeypatch):
    monkeypatch.delattr(os, "fork", raising=False)
    with pytest.raises(TypeError, match=r"cannot fork.*_thread.lock.*num_workers=0"):
        iter(io.DataLoader([threading.Lock()], num_workers=2))
    assert not multiprocessing.active_children()


def test_a_dataset_may_hold_what_multiprocessing_shares(monkeypatch):
    monkeypatch.delattr(os, "fork", raising=False)
    context = multiprocessing.get_context("spawn")
    epoch, seen = context.Value("i", 0), context.SimpleQueue()
    loader = io.DataLoader([5], num_workers=1, persistent_workers=True, collate_fn=lambda _: seen.put(epoch.value))
    for epoch.value in 1, 2:
        assert (list(loader), seen.get()) == ([None], epoch.value)
