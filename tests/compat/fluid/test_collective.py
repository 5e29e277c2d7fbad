"""Two ranks of a fluid program train as one process does on the doubled batch."""

import numpy as np
import pytest
import support
from distributed import jobs

SCRIPT = """
import sys
import numpy as np
from proa.compat import fluid
from proa.compat.fluid import dygraph, layers
from proa.compat.fluid.incubate.fleet.base import role_maker
from proa.compat.fluid.incubate.fleet.collective import DistributedStrategy, fleet

def weights():
    env = dygraph.parallel.Env()
    rng = np.random.RandomState(0)
    batches = rng.rand(3, 8, 4).astype("float32")[:, env.local_rank :: env.nranks]
    first = fluid.initializer.NumpyArrayInitializer(rng.rand(4, 2).astype("float32") + env.local_rank)
    with dygraph.guard():
        strategy = dygraph.parallel.prepare_context()
        net = dygraph.parallel.DataParallel(dygraph.Linear(4, 2, first, act="tanh"), strategy)
        optimizer = fluid.optimizer.Momentum(0.5, 0.9, net.parameters())
        for x in batches:
            loss = net.scale_loss(layers.mean(layers.square(net(dygraph.to_variable(x)))))
            loss.backward()
            net.apply_collective_grads()
            optimizer.minimize(loss)
        eager = net.state_dict()["weight"].numpy()
    fleet.init(role_maker.PaddleCloudRoleMaker(is_collective=True))
    loss = layers.mean(layers.square(layers.fc(fluid.data("x", [None, 4]), 2, param_attr=first, act="tanh")))
    fleet.distributed_optimizer(fluid.optimizer.Momentum(0.5, 0.9), DistributedStrategy()).minimize(loss)
    executor = fluid.Executor(fluid.CPUPlace())
    executor.run(fleet.startup_program)
    for x in batches:
        executor.run(fleet.main_program, {"x": x})
    return np.stack([eager, np.array(fluid.global_scope().find_var("fc_0.w_0").get_tensor())])

if __name__ == "__main__":
    np.save(f"{sys.argv[1]}/{dygraph.ParallelEnv().local_rank}.npy", weights())
"""


def test_two_ranks_equal_one_process(tmp_path):
    pytest.importorskip("mpi4py")
    (tmp_path / "main.py").write_text(SCRIPT)
    support.output_of(jobs.launch("-n", 2, tmp_path / "main.py", tmp_path, PROA_BACKEND="cpu"))
    exec(SCRIPT, script := {"__name__": "alone"})
    alone = script["weights"]()
    first, second = (np.load(tmp_path / f"{rank}.npy") for rank in (0, 1))
    assert np.array_equal(first, second)
    np.testing.assert_allclose(first, alone, rtol=1e-5, atol=1e-6)


def test_parameter_servers_are_refused():
    from proa.compat.fluid.incubate.fleet.parameter_server.distribute_transpiler import fleet

    import proa.compat.fluid.incubate  # noqa: F401

    with pytest.raises(NotImplementedError, match=r"fleet\.init_server .* no parameter servers"):
        fleet.init_server()
