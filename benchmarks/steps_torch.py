"""The workloads in PyTorch. Modes: eager (defaults), tuned (channels-last; fused or sparse updates), compile,
and float16 (tuned, with mixed precision).
"""

import os

import torch
import torch.nn.functional as F
import workloads
from torch import nn, optim


def conv_bn(c_in, c_out, size, stride=1, groups=1):
    return nn.Sequential(
        nn.Conv2d(c_in, c_out, size, stride, size // 2, groups=groups, bias=False), nn.BatchNorm2d(c_out)
    )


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


class InvertedResidual(nn.Module):
    def __init__(self, c_in, c_out, expansion, stride):
        super().__init__()
        wide = c_in * expansion
        expand = [conv_bn(c_in, wide, 1), nn.ReLU6(True)] if expansion > 1 else []
        self.body = nn.Sequential(
            *expand, conv_bn(wide, wide, 3, stride, wide), nn.ReLU6(True), conv_bn(wide, c_out, 1)
        )
        self.has_skip = c_in == c_out and stride == 1

    def forward(self, x):
        return x + self.body(x) if self.has_skip else self.body(x)


def mobilenet_v2():
    layers, c_in = [conv_bn(3, 32, 3, 2), nn.ReLU6(True)], 32
    for expansion, width, blocks, stride in workloads.MOBILENET_STAGES:
        for i in range(blocks):
            layers.append(InvertedResidual(c_in, width, expansion, stride if i == 0 else 1))
            c_in = width
    head = conv_bn(c_in, 1280, 1), nn.ReLU6(True), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(1280, 10)
    return nn.Sequential(*layers, *head)


def double_conv(c_in, c_out):
    return nn.Sequential(conv_bn(c_in, c_out, 3), nn.ReLU(True), conv_bn(c_out, c_out, 3), nn.ReLU(True))


class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        widths = workloads.UNET_WIDTHS
        self.down = nn.ModuleList(double_conv(a, b) for a, b in zip([3, *widths], widths))
        self.grow = nn.ModuleList(nn.ConvTranspose2d(2 * n, n, 2, 2) for n in widths[-2::-1])
        self.up = nn.ModuleList(double_conv(2 * n, n) for n in widths[-2::-1])
        self.head = nn.Conv2d(widths[0], 4, 1)

    def forward(self, x):
        skips = []
        for block in self.down:
            skips.append(block(F.max_pool2d(skips[-1], 2) if skips else x))
        x = skips.pop()
        for grow, block in zip(self.grow, self.up):
            x = block(torch.concat([skips.pop(), grow(x)], 1))
        return self.head(x).permute(0, 2, 3, 1).reshape([-1, 4])


class GruLoop(nn.Module):
    def __init__(self):
        super().__init__()
        self.from_input, self.from_state, self.head = nn.Linear(64, 768), nn.Linear(256, 768), nn.Linear(256, 10)

    def forward(self, x):
        h = x.new_zeros([x.shape[0], 256])
        for t in range(x.shape[1]):
            (xr, xz, xn), (hr, hz, hn) = self.from_input(x[:, t]).chunk(3, 1), self.from_state(h).chunk(3, 1)
            z = F.sigmoid(xz + hz)
            h = (1 - z) * torch.tanh(xn + F.sigmoid(xr + hr) * hn) + z * h
        return self.head(h)


class Classifier(nn.Module):
    def __init__(self, width, layers):
        super().__init__()
        block = nn.TransformerEncoderLayer(width, 4, 4 * width, dropout=0.0, activation="gelu", batch_first=True)
        self.embed, self.encoder, self.head = (
            nn.Embedding(2_000, width),
            nn.TransformerEncoder(block, layers),
            nn.Linear(width, 10),
        )

    def forward(self, x):
        return self.head(self.encoder(self.embed(x)).mean(1))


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
    "mobilenet_v2": (mobilenet_v2, MOMENTUM),
    "unet": (UNet, ADAM),
    "gru_loop": (GruLoop, ADAM),
    "changing_length": (lambda: Classifier(256, 4), ADAM),
    "changing_length_small": (lambda: Classifier(128, 2), ADAM),
}


def make_step(name, mode):
    torch.manual_seed(0)
    make_model, (optimizer, options) = SETUPS[name]
    device = os.environ.get("BENCHMARK_TORCH_DEVICE", "cpu")
    model = make_model().to(device)
    data = [(torch.from_numpy(x).to(device), torch.from_numpy(y).to(device)) for x, y in workloads.batches(name)]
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

    def mixed_step(x, y):
        with torch.autocast(device, torch.float16):
            loss = loss_of(x, y)
        scaler.scale(loss).backward()
        scaler.step(opt)
        scaler.update()
        opt.zero_grad()
        return loss.detach()

    if mode == "float16":
        scaler, step = torch.amp.GradScaler(device, init_scale=128), mixed_step
    return step, data


if __name__ == "__main__":
    workloads.main(make_step)
