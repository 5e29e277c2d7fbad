import numpy as np
import pytest

import proa as paddle
from proa import inference, nn, static

X = np.arange(12, dtype="float32").reshape(3, 4)


class Net(nn.Layer):
    def __init__(self):
        super().__init__()
        self.fc, self.drop = nn.Linear(4, 2), nn.Dropout()

    def forward(self, x):
        y = self.drop(self.fc(x))
        return y, y.argmax(1)


@pytest.fixture
def expected(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    net = Net()
    paddle.jit.save(net, "out/net", [static.InputSpec([None, 4], name="x")])
    return X @ net.fc.weight.numpy()


@pytest.mark.parametrize(
    "names",
    [("out/net.pdmodel", "out/net.pdiparams"), ("out/net.json", "./out/net.pdiparams"), ("out",), ("out", "net")],
)
def test_handles(expected, names):
    config = inference.Config(*names)
    config.disable_gpu(), config.enable_mkldnn(), config.switch_ir_optim(True)
    predictor = inference.create_predictor(config)
    x, (y, label) = predictor.get_input_handle("x"), map(predictor.get_output_handle, predictor.get_output_names())
    assert (predictor.get_input_names(), x.shape(), label.type()) == (["x"], [-1, 4], inference.DataType.INT64)
    for rows in (3, 1):
        batch = X[:rows].copy()
        x.reshape(batch.shape), x.copy_from_cpu(batch), batch.fill(0)
        predictor.run()
        np.testing.assert_allclose(y.copy_to_cpu(), expected[:rows], rtol=1e-5, atol=1e-5)
        assert label.copy_to_cpu().tolist() == expected[:rows].argmax(1).tolist() and y.shape() == [rows, 2]


def test_tensors_clones_and_errors(expected):
    config = inference.Config("out")
    predictor = inference.create_predictor(config)
    np.testing.assert_allclose(predictor.run([paddle.to_tensor(X)])[0].numpy(), expected, rtol=1e-5, atol=1e-5)
    for error, words, call in [
        (RuntimeError, r"\['x'\] have no value", predictor.clone().run),
        (ValueError, "no input 'y'", lambda: predictor.get_input_handle("y")),
        (ValueError, "shape", lambda: predictor.run([paddle.ones([3, 4, 1])])),
        (
            FileNotFoundError,
            "b.pdiparams",
            lambda: inference.Predictor(inference.Config("out/net.json", "b.pdiparams")),
        ),
        (FileNotFoundError, "no such file", lambda: inference.Predictor(inference.Config("a.json", "a.pdiparams"))),
        (NotImplementedError, "Half", lambda: config.enable_tensorrt_engine(precision_mode=config.Precision.Half)),
        (NotImplementedError, "bfloat16", config.enable_mkldnn_bfloat16),
    ]:
        with pytest.raises(error, match=words):
            call()


def test_a_static_program_in_both_modes(tmp_path):
    prefix = str(tmp_path / "net")
    with paddle.pir_utils.IrGuard(), static.program_guard(static.Program(), static.Program()):
        x = static.data("x", [None, 4])
        static.save_inference_model(prefix, [x], [x.sum(1)], static.Executor())
        predictor = inference.create_predictor(inference.Config(prefix))
        predictor.get_input_handle("x").copy_from_cpu(X)
        predictor.run()
        assert predictor.get_output_handle(predictor.get_output_names()[0]).copy_to_cpu().tolist() == [6, 22, 38]
    assert paddle.jit.load(prefix)(X).tolist() == [6, 22, 38]  # a lone output is not in a list
