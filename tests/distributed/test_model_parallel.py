"""What language models ask of `fleet` on one rank."""

import importlib
import subprocess
import sys
import types

import numpy as np
import pytest
import support
from proa.amp.auto_cast import amp_state
from proa.distributed.fleet.layers.mpu import mp_ops
from proa.nn.layer.layers import in_declarative_mode

import proa as paddle
from proa.distributed.fleet import meta_parallel
from proa.distributed.fleet.utils import recompute


@pytest.fixture(autouse=True)
def _uncompiled():
    with support.backend("reference"):
        yield
    meta_parallel.get_rng_state_tracker().reset()


def test_parallel_layers_are_the_plain_ones():
    paddle.seed(0)
    table = meta_parallel.VocabParallelEmbedding(7, 3)
    column, row = meta_parallel.ColumnParallelLinear(3, 4), meta_parallel.RowParallelLinear(4, 5)
    assert column.bias is None
    row.bias.set_value(np.arange(5, dtype="float32"))
    logits = mp_ops._c_concat(row(column(table(paddle.to_tensor([[1, 6]])))))
    loss = meta_parallel.ParallelCrossEntropy()(logits, paddle.to_tensor([[2, -100]]))
    first = table.weight.numpy()[1] @ column.weight.numpy() @ row.weight.numpy() + np.arange(5)
    np.testing.assert_allclose(loss.numpy(), [[[np.log(np.exp(first).sum()) - first[2]], [0]]], rtol=1e-5)


def test_a_larger_group_is_refused():
    pair = types.SimpleNamespace(nranks=2)
    with pytest.raises(NotImplementedError, match="2 ranks"):
        meta_parallel.RowParallelLinear(2, 2, mp_group=pair)
    with pytest.raises(NotImplementedError, match="2 ranks"):
        mp_ops._mp_allreduce(paddle.ones([1]), group=pair)


def test_a_tracked_stream_is_apart_from_the_default_one():
    def two_draws(seed):
        paddle.seed(seed)
        return [paddle.rand([3]).tolist() for _ in range(2)]

    tracker, expected = meta_parallel.get_rng_state_tracker(), list(zip(two_draws(5), two_draws(6), strict=True))
    tracker.add("local", 5)
    paddle.seed(6)
    for inner, outer in expected:
        with tracker.rng_state("local"):
            assert paddle.rand([3]).tolist() == inner
        assert paddle.rand([3]).tolist() == outer
    with pytest.raises(ValueError, match="seed 5"):
        tracker.add("other", 5)


def test_recompute_rewinds_tracked_streams():
    def dropped(x):
        with meta_parallel.get_rng_state_tracker().rng_state():
            return paddle.nn.functional.dropout(x)

    meta_parallel.model_parallel_random_seed(3)
    x = paddle.to_tensor(np.ones(64, "float32"), stop_gradient=False)
    y = recompute(dropped, x)
    y.sum().backward()
    assert x.grad.tolist() == y.tolist()
    assert dropped(x).tolist() != y.tolist()


@pytest.mark.parametrize(
    "path",
    [
        "distributed.fleet.meta_parallel.parallel_layers.PipelineLayer",
        "distributed.fleet.meta_optimizers.dygraph_optimizer.HybridParallelOptimizer",
        "distributed.fleet.utils.sequence_parallel_utils.ColumnSequenceParallelLinear",
        "utils.cpp_extension.extension_utils._jit_compile",
    ],
)
def test_names_that_only_import(path):
    module, _, name = path.rpartition(".")
    with pytest.raises(NotImplementedError, match=name):
        getattr(importlib.import_module(f"proa.{module}"), name)()


def test_amp_state():
    assert amp_state() is None
    with paddle.amp.auto_cast(dtype="bfloat16", level="O2"):
        assert (amp_state()["dtype"], amp_state()["level"]) == ("bfloat16", "O2")


def test_the_path_auto_cast_does_not_hide_the_context():
    program = (
        "import proa.compat; proa.compat.install(); import paddle\n"
        "from paddle.amp.auto_cast import amp_state\n"
        "with paddle.amp.auto_cast(): print(amp_state()['level'])"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "O1\n"


def test_declarative_mode_is_on_while_a_layer_is_saved(tmp_path):
    class Asking(paddle.nn.Layer):
        def forward(self, x):
            return x * (2 if in_declarative_mode() else 3)

    paddle.jit.save(Asking(), str(tmp_path / "model"), [paddle.static.InputSpec([1])])
    assert paddle.jit.load(str(tmp_path / "model"))(paddle.ones([1])).item() == 2
    assert Asking()(paddle.ones([1])).item() == 3


def test_an_iterator_tells_its_sampler():
    from proa.io.dataloader.dataloader_iter import _DataLoaderIterBase

    batches = iter(paddle.io.DataLoader(paddle.io.TensorDataset([paddle.ones([4, 1])]), batch_size=2))
    assert isinstance(batches, _DataLoaderIterBase)
    assert batches._batch_sampler.batch_size == 2
