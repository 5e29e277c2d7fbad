"""The workloads in Paddle's API. Modes: eager, to_static (the model), step (the whole step),
and float16 or bfloat16 (mixed precision at O2).
"""

import paddle
import paddle.nn.functional as F
import workloads
from paddle import nn, optimizer


def conv_bn(c_in, c_out, size, stride=1, groups=1):
    return nn.Sequential(
        nn.Conv2D(c_in, c_out, size, stride, size // 2, groups=groups, bias_attr=False), nn.BatchNorm2D(c_out)
    )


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


class InvertedResidual(nn.Layer):
    def __init__(self, c_in, c_out, expansion, stride):
        super().__init__()
        wide = c_in * expansion
        expand = [conv_bn(c_in, wide, 1), nn.ReLU6()] if expansion > 1 else []
        self.body = nn.Sequential(*expand, conv_bn(wide, wide, 3, stride, wide), nn.ReLU6(), conv_bn(wide, c_out, 1))
        self.has_skip = c_in == c_out and stride == 1

    def forward(self, x):
        return x + self.body(x) if self.has_skip else self.body(x)


def mobilenet_v2():
    layers, c_in = [conv_bn(3, 32, 3, 2), nn.ReLU6()], 32
    for expansion, width, blocks, stride in workloads.MOBILENET_STAGES:
        for i in range(blocks):
            layers.append(InvertedResidual(c_in, width, expansion, stride if i == 0 else 1))
            c_in = width
    head = conv_bn(c_in, 1280, 1), nn.ReLU6(), nn.AdaptiveAvgPool2D(1), nn.Flatten(), nn.Linear(1280, 10)
    return nn.Sequential(*layers, *head)


def double_conv(c_in, c_out):
    return nn.Sequential(conv_bn(c_in, c_out, 3), nn.ReLU(), conv_bn(c_out, c_out, 3), nn.ReLU())


class UNet(nn.Layer):
    def __init__(self):
        super().__init__()
        widths = workloads.UNET_WIDTHS
        self.down = nn.LayerList(double_conv(a, b) for a, b in zip([3, *widths], widths))
        self.grow = nn.LayerList(nn.Conv2DTranspose(2 * n, n, 2, 2) for n in widths[-2::-1])
        self.up = nn.LayerList(double_conv(2 * n, n) for n in widths[-2::-1])
        self.head = nn.Conv2D(widths[0], 4, 1)

    def forward(self, x):
        skips = []
        for block in self.down:
            skips.append(block(F.max_pool2d(skips[-1], 2) if skips else x))
        x = skips.pop()
        for grow, block in zip(self.grow, self.up):
            x = block(paddle.concat([skips.pop(), grow(x)], 1))
        return self.head(x).transpose([0, 2, 3, 1]).reshape([-1, 4])


class GruLoop(nn.Layer):
    def __init__(self):
        super().__init__()
        self.from_input, self.from_state, self.head = nn.Linear(64, 768), nn.Linear(256, 768), nn.Linear(256, 10)

    def forward(self, x):
        h = paddle.zeros([x.shape[0], 256])
        for t in range(x.shape[1]):
            (xr, xz, xn), (hr, hz, hn) = self.from_input(x[:, t]).chunk(3, 1), self.from_state(h).chunk(3, 1)
            z = F.sigmoid(xz + hz)
            h = (1 - z) * paddle.tanh(xn + F.sigmoid(xr + hr) * hn) + z * h
        return self.head(h)


class Classifier(nn.Layer):
    def __init__(self, width, layers):
        super().__init__()
        block = nn.TransformerEncoderLayer(width, 4, 4 * width, dropout=0.0, activation="gelu")
        self.embed, self.encoder, self.head = (
            nn.Embedding(2_000, width),
            nn.TransformerEncoder(block, layers),
            nn.Linear(width, 10),
        )

    def forward(self, x):
        return self.head(self.encoder(self.embed(x)).mean(1))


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
    "mobilenet_v2": (mobilenet_v2, momentum),
    "unet": (UNet, adam),
    "gru_loop": (GruLoop, adam),
    "changing_length": (lambda: Classifier(256, 4), adam),
    "changing_length_small": (lambda: Classifier(128, 2), adam),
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

    def mixed_step(x, y):
        with paddle.amp.auto_cast(level="O2", dtype=mode):
            loss = F.cross_entropy(model(x), y)
        scaler.scale(loss).backward()
        scaler.step(opt)
        scaler.update()
        opt.clear_grad()
        return loss

    if mode in ("float16", "bfloat16"):
        model, opt = paddle.amp.decorate(model, opt, "O2", mode)
        scaler, step = paddle.amp.GradScaler(init_loss_scaling=128), mixed_step
    if mode == "step":
        step = paddle.jit.to_static(step, full_graph=True)
    return step, [(paddle.to_tensor(x), paddle.to_tensor(y)) for x, y in workloads.batches(name)]


if __name__ == "__main__":
    workloads.main(make_step)
