"""Fills the cache with the twins of the functions that are marked in the modules named."""

import importlib
import sys

from proa._engine.backends.cpu.python import twins

for module in sys.argv[1:]:
    importlib.import_module(module)

twins.fill_cache()
