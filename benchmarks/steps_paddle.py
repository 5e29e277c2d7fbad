"""The workloads in Paddle's API. Modes: eager, to_static (the model), step (the whole step)."""

import paddle
import paddle.nn.functional as F
import workloads
from paddle import nn, optimizer


def conv_bn(c_in, c_out, size, stride=1):
    return nn.Sequential(nn.Conv2D(c_in, c_out, size, stride, size // 2, bias_attr=False), nn.BatchNorm2D(c_out))


class Bottleneck(nn.Layer):
    def __init__(self, c_in, width, stride):
        super().__init__()
        self.body = nn.Sequential(
            conv_bn(c_in, width, 1),
            nn.ReLU(),
            conv_bn(width, width, 3, stride),
            nn.ReLU(),
            conv_bn(width, 4 * width, 1),
        )
        self.skip = nn.Identity() if c_in == 4 * width else conv_bn(c_in, 4 * width, 1, stride)

    def forward(self, x):
        return F.relu(self.body(x) + self.skip(x))


def resnet50():
    layers, c_in = [conv_bn(3, 64, 7, 2), nn.ReLU(), nn.MaxPool2D(3, 2, 1)], 64
    for width, blocks, stride in workloads.RESNET50_STAGES:
        for i in range(blocks):
            layers.append(Bottleneck(c_in, width, stride if i == 0 else 1))
            c_in = 4 * width
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2D(1), nn.Flatten(), nn.Linear(c_in, 10))


def conv_pool(c_in, c_out):
    return nn.Conv2D(c_in, c_out, 5), nn.ReLU(), nn.MaxPool2D(2, 2)


class Bow(nn.Layer):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(100_000, 128)
        self.head = nn.Sequential(nn.Tanh(), nn.Linear(128, 96), nn.Tanh(), nn.Linear(96, 2))

    def forward(self, x):
        return self.head(self.embed(x).mean(1))


class LstmLm(nn.Layer):
    def __init__(self):
        super().__init__()
        self.embed, self.lstm, self.head = nn.Embedding(10_000, 200), nn.LSTM(200, 200, 2), nn.Linear(200, 10_000)

    def forward(self, x):
        return self.head(self.lstm(self.embed(x))[0].reshape([-1, 200]))


def transformer():
    block = nn.TransformerEncoderLayer(256, 4, 1024, dropout=0.0, activation="gelu")
    return nn.Sequential(
        nn.Embedding(2_000, 256), nn.TransformerEncoder(block, 4), nn.Flatten(0, 1), nn.Linear(256, 2_000)
    )


def momentum(p):
    return optimizer.Momentum(1e-3, 0.9, parameters=p)


def adam(p):
    return optimizer.Adam(1e-4, parameters=p)


SETUPS = {
    "tiny": (lambda: nn.Sequential(nn.Linear(13, 5), nn.Tanh(), nn.Linear(5, 3)), momentum),
    "mlp": (
        lambda: nn.Sequential(nn.Linear(784, 512), nn.ReLU(), nn.Linear(512, 512), nn.ReLU(), nn.Linear(512, 10)),
        adam,
    ),
    "lenet": (
        lambda: nn.Sequential(
            *conv_pool(1, 6),
            *conv_pool(6, 16),
            nn.Flatten(),
            nn.Linear(400, 120),
            nn.ReLU(),
            nn.Linear(120, 84),
            nn.ReLU(),
            nn.Linear(84, 10),
        ),
        momentum,
    ),
    "mnist_cnn": (lambda: nn.Sequential(*conv_pool(1, 20), *conv_pool(20, 50), nn.Flatten(), nn.Linear(800, 10)), adam),
    "resnet50": (resnet50, momentum),
    "bow": (Bow, lambda p: optimizer.Adagrad(1e-3, parameters=p)),
    "lstm_lm": (LstmLm, lambda p: optimizer.SGD(0.1, parameters=p, grad_clip=nn.ClipGradByGlobalNorm(5.0))),
    "transformer": (transformer, lambda p: optimizer.AdamW(1e-4, parameters=p)),
}


def make_step(name, mode):
    paddle.seed(0)
    make_model, make_optimizer = SETUPS[name]
    model = make_model()
    opt = make_optimizer(model.parameters())
    if mode == "to_static":
        model = paddle.jit.to_static(model, full_graph=True)

    def step(x, y):
        loss = F.cross_entropy(model(x), y)
        loss.backward()
        opt.step()
        opt.clear_grad()
        return loss

    if mode == "step":
        step = paddle.jit.to_static(step, full_graph=True)
    return step, [(paddle.to_tensor(x), paddle.to_tensor(y)) for x, y in workloads.batches(name)]


if __name__ == "__main__":
    workloads.main(make_step)
