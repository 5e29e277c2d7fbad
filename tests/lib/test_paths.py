import importlib
import json
import pickle
import sys
import types

import pytest

from proa._lib import paths


def test_views():
    package = types.ModuleType("made_up")
    package.__path__, package.taken = [], len
    with pytest.MonkeyPatch.context() as patch:
        for name in ("made_up", "made_up.a", "made_up.a.b", "made_up.taken"):
            patch.setitem(sys.modules, name, package)
        paths.provide("made_up", {"a a.b taken": "json pickle"})
        view = importlib.import_module("made_up.a.b")
        assert view is package.a.b and package.taken is len
        assert (view.dumps, view.Pickler) == (json.dumps, pickle.Pickler)
        assert {"JSONEncoder", "Pickler"} <= set(view.__all__) <= set(dir(view))
        assert not hasattr(view, "__file__")
        with pytest.raises(AttributeError, match=r"'made_up\.a\.b' has no attribute 'absent'"):
            _ = view.absent
        with pytest.raises(ModuleNotFoundError):
            importlib.import_module("made_up.a.absent")
