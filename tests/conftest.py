"""Keeps the tests off the user's kernel cache, and independent of the order they run in."""

import os
import shutil
import tempfile

import numpy as np
import pytest


def pytest_configure(config):
    # xdist workers and subprocesses inherit the variable, so they all share one cache.
    if "PROA_CACHE_DIR" not in os.environ:
        folder = os.environ["PROA_CACHE_DIR"] = tempfile.mkdtemp(prefix="proa-test-cache-")
        config.add_cleanup(lambda: shutil.rmtree(folder, ignore_errors=True))


@pytest.fixture(autouse=True)
def _seeded():
    import proa  # only once the cache is chosen

    np.random.seed(0)
    proa.seed(0)
