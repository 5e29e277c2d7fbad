import numpy as np
import pytest
import recorded
from geometric import graph_cases

import proa as paddle
from proa import geometric, jit, nn
from proa.static import InputSpec

RECORDED = recorded.read(graph_cases.__file__)


@pytest.mark.parametrize("name", graph_cases.CASES)
def test_as_paddle(name):
    recorded.check(graph_cases.CASES[name](), RECORDED[name])


def test_an_edge_to_nowhere_is_an_error():
    with pytest.raises(IndexError, match=r"send_u_recv: dst_index 3 is out of range \[0, 3\)"):
        geometric.send_u_recv(paddle.ones([3, 2]), paddle.to_tensor([0]), paddle.to_tensor([3]))


def test_no_edges():
    none = paddle.zeros([0], "int64")
    assert geometric.send_u_recv(paddle.ones([2, 1]), none, none, "max").tolist() == [[0], [0]]
    assert geometric.segment_sum(paddle.ones([0, 3]), none).shape == [0, 3]


def test_neighbours_are_drawn_by_weight_and_without_replacement():
    row, colptr, nodes = paddle.to_tensor([5, 6, 7]), paddle.to_tensor([0, 3]), paddle.zeros([4000], "int64")
    pairs = geometric.sample_neighbors(row, colptr, nodes, 2)[0].numpy().reshape(-1, 2)
    assert (pairs[:, 0] != pairs[:, 1]).all()
    np.testing.assert_allclose(np.bincount(pairs.ravel())[5:] / 4000, 2 / 3, atol=0.03)
    ones, _ = geometric.weighted_sample_neighbors(row, colptr, paddle.to_tensor([1.0, 0, 3]), nodes, 1)
    np.testing.assert_allclose(np.bincount(ones.numpy())[5:] / 4000, [0.25, 0, 0.75], atol=0.03)


@pytest.mark.filterwarnings("ignore:.*only proa")
def test_a_graph_network_is_saved(tmp_path):
    class Net(nn.Layer):
        def forward(self, x, source, target):
            return geometric.send_u_recv(x, source, target, "mean")

    jit.save(Net(), tmp_path / "net", [InputSpec([None, 3]), InputSpec([None], "int64"), InputSpec([None], "int64")])
    inputs = graph_cases.noise(4, 3), graph_cases.SOURCE, graph_cases.TARGET
    recorded.check(jit.load(tmp_path / "net")(*inputs), RECORDED["send_u_recv mean"][0])
