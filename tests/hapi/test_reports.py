import re

import pytest
import recorded
from hapi import report_cases
from hapi.report_cases import network

import proa
from proa import nn
from proa.static import InputSpec

RECORDED = recorded.read(report_cases.__file__)


class Twice(nn.Layer):
    def __init__(self):
        super().__init__()
        self.embed, self.shared, self.gain = nn.Embedding(7, 3), nn.Linear(3, 3), self.create_parameter([3])

    def forward(self, ids, x):
        return self.shared(self.shared(self.embed(ids) + x)) * self.gain


@pytest.mark.parametrize(
    ("report", "counts", "row"),
    [
        (report_cases.convolutions, RECORDED["convolutions"], "Conv2D [[1, 4, 14, 14]] [1, 8, 12, 12] 152"),
        (report_cases.lstm, RECORDED["lstm"], "[[2, 7, 5], [[2, 2, 5], [2, 2, 5]]] 440"),
        (lambda: proa.summary(nn.Linear(99, 10), input=proa.ones([2, 99])), (1000, 1000), "[2, 10] 1,000"),
        (lambda: proa.summary(Twice(), [(2,), (2, 3)], ["int64", "float32"]), (36, 36), "Twice [[2], [2, 3]] [2, 3] 3"),
        (lambda: proa.Model(Twice(), [InputSpec([None], "int64"), InputSpec([3])]).summary(), (36, 36), "[1, 3] 21"),
    ],
)
def test_summary(capsys, report, counts, row):
    assert report() == dict(zip(["total_params", "trainable_params"], counts))
    assert row + "\n" in re.sub(r"(-\d+)? +", " ", capsys.readouterr().out)


def test_flops(capsys):
    assert proa.flops(network(), [2, 4, 14, 14], print_detail=True) == RECORDED["flops"]
    text = capsys.readouterr().out
    assert "221,184" in text and "custom_ops: Flatten, MaxPool2D\n" in text and "Total Params: 501" in text

    def count(layer, inputs, output):
        layer.total_ops += inputs[0].size

    net = network()
    assert proa.flops(net, [2, 4, 14, 14], {nn.MaxPool2D: count}) == RECORDED["flops"] + 2 * 6 * 24 * 24
    assert not net.buffers() and not hasattr(net[4], "total_ops")


@pytest.mark.parametrize("report", [proa.summary, proa.flops])
def test_the_network_is_left_as_it_was(report):
    net = network()
    net[2].eval()
    report(net, (1, 4, 14, 14))
    with pytest.raises(ValueError, match="conv2d"):
        report(net, (1, 5, 14, 14))
    with pytest.raises(ValueError, match="sizes must be positive"):
        report(net, (0, 4, 14, 14))
    assert [layer.training for layer in net] == [index != 2 for index in range(9)]
    assert not any(layer._forward_post_hooks for layer in net) and float(net[1]._variance.min()) == 1
