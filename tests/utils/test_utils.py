from collections import OrderedDict, namedtuple

import pytest

from proa import utils


def test_nests():
    pair = namedtuple("pair", "x y")
    nest = OrderedDict(b=pair(1, "text"), a=[2, (3,)])
    assert utils.flatten(nest) == [2, 3, 1, "text"]
    assert utils.map_structure(lambda x, y: x + y, nest, nest) == OrderedDict(b=pair(2, "texttext"), a=[4, (6,)])
    for other in ([1], {"a": [2, 3], "b": (1, 2)}, {"a": [2, (3,)], "c": (1, 2)}):
        with pytest.raises(ValueError, match="These"):
            utils.map_structure(max, nest, other)
    with pytest.raises(ValueError, match="4 leaves, but 1"):
        utils.pack_sequence_as(nest, [1])


@pytest.mark.parametrize(
    ("limits", "error"),
    [(["3.10"], RuntimeError), (["2.0", "2.6.2"], RuntimeError), (["v2"], ValueError), ([2], TypeError)],
)
def test_require_version(limits, error):
    with pytest.raises(error, match=r"--as|min_version"):
        utils.require_version(*limits)


def test_deprecated_and_run_check(capsys):
    with pytest.warns(DeprecationWarning, match=r"since 2\.0\. Use new\."):
        assert utils.deprecated("new", "2.0", level=1)(lambda x: x + 1)(1) == 2
    with pytest.raises(RuntimeError, match="is deprecated"):
        utils.deprecated(level=2)(lambda: 0)()
    utils.run_check()
    assert "works" in capsys.readouterr().out
