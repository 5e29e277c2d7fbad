"""Run with real Paddle 2.6.2, this writes two exported models, with inputs and outputs, to `samples`."""

import os
import traceback

import numpy as np
import paddle
from paddle import nn
from paddle.nn import functional as F


class Text(nn.Layer):
    def __init__(self):
        super().__init__()
        self.words, self.places = nn.Embedding(10, 4, padding_idx=0), nn.Embedding(6, 4)
        self.encoder = nn.TransformerEncoderLayer(4, 2, 6, activation="gelu")
        self.lstm, self.gru, self.head = nn.LSTM(4, 2, 2, direction="bidirect"), nn.GRU(4, 3), nn.Linear(3, 3)

    def forward(self, ids):
        mask = ((ids == 0).astype("float32") * -1e4).unsqueeze([1, 2])
        places = self.places(paddle.cumsum(paddle.ones_like(ids), 1) - 1) + self.places(
            paddle.arange(paddle.shape(ids)[1])
        )
        h, _ = self.lstm(self.encoder(self.words(ids) + places, mask), sequence_length=(ids != 0).sum(1))
        h, last = self.gru(h)
        z = self.head(h[:, 0] + last[0])
        clipped = paddle.where(z > 0, z, z * 2).clip(-0.1, 0.1)
        return F.softmax(z), z.argmax(-1), z.mean(), paddle.topk(z, 2)[0], F.normalize(z), clipped, (ids - 5) % 3


class Images(nn.Layer):
    def __init__(self):
        super().__init__()
        self.down = nn.Sequential(nn.Conv2D(3, 4, 3, 2, 1), nn.BatchNorm2D(4), nn.GroupNorm(2, 4), nn.PReLU(4))
        self.up = nn.Sequential(nn.InstanceNorm2D(4), nn.Mish(), nn.Conv2DTranspose(4, 2, 3, 2, 1, 1))

    def forward(self, x):
        h = F.silu(self.down(F.pad(x, [1, 1, 1, 1], mode="reflect")))
        pooled = F.interpolate(F.adaptive_avg_pool2d(h, 3), scale_factor=2.0)
        return (
            F.interpolate(h, paddle.shape(x)[2:], mode="bilinear").argmax(1),
            F.interpolate(h, scale_factor=1.5, mode="bilinear", align_corners=True),
            F.interpolate(h, scale_factor=1.3, mode="bilinear"),
            self.up(h)[:, ::2, 1:].flip([2]),
            paddle.tile(F.leaky_relu(pooled), [1, 2, 1, 1]).max(1, keepdim=True).expand([-1, 2, -1, -1]),
            paddle.gather(F.softplus(h).pow(2), paddle.to_tensor([2, 0]), axis=1).transpose([0, 2, 3, 1]).flatten(1, 2),
        )


if __name__ == "__main__":
    traceback.extract_stack = list  # Each operator would store the paths of this machine.
    paddle.seed(0)
    image = np.random.default_rng(0).normal(size=(2, 3, 6, 8)).astype("float32")
    for net, shape, x in (
        (Text(), [None, None], np.array([[3, 4, 5, 0], [1, 2, 9, 7]])),
        (Images(), [None, 3, None, None], image),
    ):
        prefix = os.path.join(os.path.dirname(__file__), "samples", f"paddle262_{type(net).__name__.lower()}")
        net.eval()
        paddle.jit.save(net, prefix, [paddle.static.InputSpec(shape, x.dtype)])
        os.remove(prefix + ".pdiparams.info")
        np.savez(prefix + ".npz", x, *net(paddle.to_tensor(x)))
