"""Run with MindSpore 2.10 or 2.0, this writes that release's files to `samples`, with the arrays they must load as."""

from pathlib import Path

import numpy as np

if __name__ == "__main__":
    import mindspore as ms
else:
    import proa.compat.mindspore as ms

Tensor, nn = ms.Tensor, ms.nn
SAMPLES = Path(__file__).parent / "samples"
APPENDED = {"epoch_num": np.int64(3), "lr": np.float32(0.01), "done": np.True_, "note": np.str_("tiny net")}


class Net(nn.Cell):
    def __init__(self):
        super().__init__()
        self.conv, self.bn, self.fc = nn.Conv2d(1, 2, 2, pad_mode="valid"), nn.BatchNorm2d(2), nn.Dense(8, 3)

    def construct(self, x):
        return self.fc(nn.ReLU()(self.bn(self.conv(x))).reshape(-1, 8))


def arrays(cell, prefix=""):
    return {prefix + each.name: each.asnumpy().copy() for each in cell.get_parameters()}


def trained(stem):
    rng, net, loss = np.random.RandomState(0), Net(), nn.SoftmaxCrossEntropyWithLogits(True, "mean")
    for weight in net.conv.weight, net.fc.weight, net.fc.bias:
        weight.set_data(Tensor(rng.uniform(-1, 1, weight.shape), ms.float32))
    x, label = Tensor(rng.randn(4, 1, 3, 3), ms.float32), Tensor([0, 1, 2, 1], ms.int32)
    step = nn.TrainOneStepCell(nn.WithLossCell(net, loss), nn.Adam(net.trainable_params(), 0.01)).set_train()
    for _ in range(3):
        step(x, label)
    path = str(SAMPLES / f"{stem}_adam.ckpt")
    ms.save_checkpoint(step, path, append_dict={key: value.item() for key, value in APPENDED.items()})
    saved, checks = arrays(step), {"x": x, "label": label, "eval_logits": net.set_train(False)(x)}
    checks = {f"check/{key}": each.asnumpy() for key, each in checks.items()}
    step.set_train()(x, label)
    np.savez(f"{path}.npz", **saved, **APPENDED, **checks, **arrays(net, "check/step4/"))
    return net


def with_checksums(net):
    path = str(SAMPLES / "mindspore210_crc")
    ms.save_checkpoint(net, f"{path}.ckpt", crc_check=True)
    np.savez(f"{path}.ckpt.npz", **arrays(net))
    tensors = {"w": Tensor([[0.0, 1, 2], [3, 4, 5]], ms.float32), "é": Tensor([True, False])}
    entries = [{"name": name, "data": data} for name, data in tensors.items()]
    appended = {"epoch": 3, "lr": 0.5, "done": True}
    ms.save_checkpoint(entries, f"{path}.safetensors", append_dict=appended, crc_check=True, format="safetensors")


if __name__ == "__main__":
    ms.set_context(mode=ms.PYNATIVE_MODE)
    if ms.__version__.startswith("2.0."):
        trained("mindspore200")
    else:
        with_checksums(trained("mindspore210"))
