"""The workloads in PyTorch. Modes: eager (defaults), tuned (channels-last; fused or sparse updates), compile."""

import torch
import torch.nn.functional as F
import workloads
from torch import nn, optim


def conv_bn(c_in, c_out, size, stride=1):
    return nn.Sequential(nn.Conv2d(c_in, c_out, size, stride, size // 2, bias=False), nn.BatchNorm2d(c_out))


class Bottleneck(nn.Module):
    def __init__(self, c_in, width, stride):
        super().__init__()
        self.body = nn.Sequential(
            conv_bn(c_in, width, 1),
            nn.ReLU(True),
            conv_bn(width, width, 3, stride),
            nn.ReLU(True),
            conv_bn(width, 4 * width, 1),
        )
        self.skip = nn.Identity() if c_in == 4 * width else conv_bn(c_in, 4 * width, 1, stride)

    def forward(self, x):
        return F.relu(self.body(x) + self.skip(x), True)


def resnet50():
    layers, c_in = [conv_bn(3, 64, 7, 2), nn.ReLU(True), nn.MaxPool2d(3, 2, 1)], 64
    for width, blocks, stride in workloads.RESNET50_STAGES:
        for i in range(blocks):
            layers.append(Bottleneck(c_in, width, stride if i == 0 else 1))
            c_in = 4 * width
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(c_in, 10))


def conv_pool(c_in, c_out):
    return nn.Conv2d(c_in, c_out, 5), nn.ReLU(), nn.MaxPool2d(2, 2)


class Bow(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(100_000, 128)
        self.head = nn.Sequential(nn.Tanh(), nn.Linear(128, 96), nn.Tanh(), nn.Linear(96, 2))

    def forward(self, x):
        return self.head(self.embed(x).mean(1))


class LstmLm(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.head = nn.Embedding(10_000, 200), nn.Linear(200, 10_000)
        self.lstm = nn.LSTM(200, 200, 2, batch_first=True)

    def forward(self, x):
        return self.head(self.lstm(self.embed(x))[0].reshape(-1, 200))


def transformer():
    block = nn.TransformerEncoderLayer(256, 4, 1024, dropout=0.0, activation="gelu", batch_first=True)
    return nn.Sequential(
        nn.Embedding(2_000, 256), nn.TransformerEncoder(block, 4), nn.Flatten(0, 1), nn.Linear(256, 2_000)
    )


MOMENTUM, ADAM = (optim.SGD, {"lr": 1e-3, "momentum": 0.9}), (optim.Adam, {"lr": 1e-4})
SETUPS = {
    "tiny": (lambda: nn.Sequential(nn.Linear(13, 5), nn.Tanh(), nn.Linear(5, 3)), MOMENTUM),
    "mlp": (
        lambda: nn.Sequential(nn.Linear(784, 512), nn.ReLU(), nn.Linear(512, 512), nn.ReLU(), nn.Linear(512, 10)),
        ADAM,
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
        MOMENTUM,
    ),
    "mnist_cnn": (lambda: nn.Sequential(*conv_pool(1, 20), *conv_pool(20, 50), nn.Flatten(), nn.Linear(800, 10)), ADAM),
    "resnet50": (resnet50, MOMENTUM),
    "bow": (Bow, (optim.Adagrad, {"lr": 1e-3})),
    "lstm_lm": (LstmLm, (optim.SGD, {"lr": 0.1})),
    "transformer": (transformer, (optim.AdamW, {"lr": 1e-4})),
}


def make_step(name, mode):
    torch.manual_seed(0)
    make_model, (optimizer, options) = SETUPS[name]
    model = make_model()
    data = [(torch.from_numpy(x), torch.from_numpy(y)) for x, y in workloads.batches(name)]
    if mode != "eager" and data[0][0].ndim == 4:
        model = model.to(memory_format=torch.channels_last)
        data = [(x.contiguous(memory_format=torch.channels_last), y) for x, y in data]
    sparse = name == "bow" and mode == "tuned"
    if sparse:
        model.embed.sparse = True
    opt = optimizer(model.parameters(), fused=mode != "eager" and not sparse, **options)

    def loss_of(x, y):
        return F.cross_entropy(model(x), y)

    if mode == "compile":
        loss_of = torch.compile(loss_of)

    def step(x, y):
        loss = loss_of(x, y)
        loss.backward()
        if name == "lstm_lm":
            nn.utils.clip_grad_norm_(model.parameters(), 5.0)
        opt.step()
        opt.zero_grad()
        return loss.detach()

    return step, data


if __name__ == "__main__":
    workloads.main(make_step)
