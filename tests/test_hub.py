import pytest

import proa as paddle


def test_hub(tmp_path):
    (tmp_path / "hub_test_models.py").write_text("def tiny(width=1):\n    'Small.'\n    return width")
    (tmp_path / "hubconf.py").write_text("dependencies = ['numpy']\nfrom hub_test_models import tiny\n_own = len")
    assert paddle.hub.list(tmp_path, "local") == ["tiny"]
    assert (paddle.hub.help(tmp_path, "tiny", "local"), paddle.hub.load(tmp_path, "tiny", "local", width=3)) == (
        "Small.",
        3,
    )
    with pytest.raises(RuntimeError, match="no model 'big'"):
        paddle.hub.load(tmp_path, "big", "local")
    with pytest.raises(NotImplementedError, match="source='github'"):
        paddle.hub.list("owner/name")
