"""`Model.fit` follows the ranks."""

import runpy

import numpy as np
import pytest
import support
from distributed import jobs

import proa as paddle

pytest.importorskip("mpi4py")

SCRIPT = """
import os, signal, sys
import numpy as np
import proa as paddle
from proa import distributed as dist, nn

def fit(noisy=False, stop_at=None, **options):
    class Stop(paddle.callbacks.Callback):
        def on_train_batch_end(self, step, logs=None):
            if (step, dist.get_rank()) == (stop_at, 1):
                os.kill(os.getpid(), signal.SIGINT)

    paddle.seed(dist.get_rank())
    rng = np.random.default_rng(0)
    data = paddle.io.TensorDataset([paddle.to_tensor(rng.standard_normal((24, n), np.float32)) for n in (5, 2)])
    model = paddle.Model(nn.Sequential(nn.Linear(5, 2), *[nn.BatchNorm1D(2), nn.Dropout()] * noisy))
    model.prepare(paddle.optimizer.Momentum(0.1, parameters=model.parameters()), nn.MSELoss())
    size = 8 // dist.get_world_size()
    model.fit(data, data, size, epochs=2, callbacks=Stop(), accumulate_grad_batches=2, **options)
    return model

if __name__ == "__main__":
    folder = sys.argv[1]
    fit().save(f"{folder}/plain")
    try:
        fit(True, stop_at=0, checkpoint=f"{folder}/state")
    except KeyboardInterrupt:
        resumed, unbroken = fit(True, checkpoint=f"{folder}/state"), fit(True)
    assert [p.tolist() for p in resumed.parameters()] == [p.tolist() for p in unbroken.parameters()]
"""


def test_fit_equals_one_process_and_resumes_exactly(tmp_path):
    (tmp_path / "main.py").write_text(SCRIPT)
    printed = support.output_of(jobs.launch("-n", 2, tmp_path / "main.py", tmp_path))
    assert printed.count("Resuming from") == 1 and "after 1 batches" in printed
    with support.backend("reference"):
        alone = runpy.run_path(str(tmp_path / "main.py"))["fit"](verbose=0).network.state_dict()
        for key, value in paddle.load(str(tmp_path / "plain.pdparams")).items():
            np.testing.assert_allclose(value.numpy(), alone[key].numpy(), atol=1e-6)
