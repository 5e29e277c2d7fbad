"""Fills the cache with the twins of the modules that are named, using only time that nothing else wants."""

import importlib
import os
import sys

if hasattr(os, "nice"):
    os.nice(19)

for module in sys.argv[1:]:
    importlib.import_module(module)

importlib.import_module(f"{__package__}.twins").fill_cache()
