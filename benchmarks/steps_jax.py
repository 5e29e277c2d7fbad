"""The workloads in JAX with optax, channels-last, the whole step under jit with donated state. Mode: jit."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
import workloads
from jax import lax
from jax.nn import gelu, relu, relu6, sigmoid


class Parameters:
    """Hands out parameters in call order, creating them on the first pass."""

    def __init__(self, values):
        self.values, self.used = values, 0

    def __call__(self, *shape, fill=None):
        if self.used == len(self.values):
            noise = np.random.default_rng(self.used).standard_normal(shape) / np.sqrt(np.prod(shape[:-1]))
            self.values.append(np.float32(noise if fill is None else np.full(shape, fill)))
        self.used += 1
        return jnp.asarray(self.values[self.used - 1])


def dense(p, x, n):
    return x @ p(x.shape[-1], n) + p(n, fill=0)


def conv(p, x, n, size, stride=1, pad=0, groups=1):
    return lax.conv_general_dilated(
        x,
        p(size, size, x.shape[-1] // groups, n),
        (stride, stride),
        [(pad, pad)] * 2,
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
        feature_group_count=groups,
    )


def pool(x, size, pad=0):
    return lax.reduce_window(
        x, -jnp.inf, lax.max, (1, size, size, 1), (1, 2, 2, 1), [(0, 0), (pad, pad), (pad, pad), (0, 0)]
    )


def norm(p, x, axes):
    x = (x - x.mean(axes, keepdims=True)) * lax.rsqrt(x.var(axes, keepdims=True) + 1e-5)
    return x * p(x.shape[-1], fill=1) + p(x.shape[-1], fill=0)


def conv_bn(p, x, n, size, stride=1, groups=1):
    return norm(p, conv(p, x, n, size, stride, size // 2, groups), (0, 1, 2))


def head(p, x, *widths, act=relu):
    for n in widths[:-1]:
        x = act(dense(p, x, n))
    return dense(p, x, widths[-1])


def conv_pools(p, x, *widths):
    for n in widths:
        x = pool(relu(conv(p, x, n, 5) + p(n, fill=0)), 2)
    return x.reshape(len(x), -1)


def resnet50(p, x):
    x = pool(relu(conv_bn(p, x, 64, 7, 2)), 3, 1)
    for width, blocks, first_stride in workloads.RESNET50_STAGES:
        for stride in [first_stride] + [1] * (blocks - 1):
            y = conv_bn(p, relu(conv_bn(p, relu(conv_bn(p, x, width, 1)), width, 3, stride)), 4 * width, 1)
            x = relu(y + (x if x.shape[-1] == 4 * width else conv_bn(p, x, 4 * width, 1, stride)))
    return dense(p, x.mean((1, 2)), 10)


def lstm_cell(w, state, gates):
    i, f, g, o = jnp.split(gates + state[0] @ w, 4, -1)
    c = sigmoid(f) * state[1] + sigmoid(i) * jnp.tanh(g)
    h = sigmoid(o) * jnp.tanh(c)
    return (h, c), h


def lstm_lm(p, x):
    x = p(10_000, 200)[x.T]
    for _ in range(2):
        x = lax.scan(partial(lstm_cell, p(200, 800)), (jnp.zeros((20, 200)),) * 2, dense(p, x, 800))[1]
    return dense(p, x.swapaxes(0, 1).reshape(-1, 200), 10_000)


def encoder(p, x, width, layers):
    x = p(2_000, width)[x]
    for _ in range(layers):
        q, k, v = (dense(p, x, width).reshape(*x.shape[:2], 4, -1) for _ in range(3))
        x = norm(p, x + dense(p, jax.nn.dot_product_attention(q, k, v).reshape(x.shape), width), -1)
        x = norm(p, x + head(p, x, 4 * width, width, act=partial(gelu, approximate=False)), -1)
    return x


def mobilenet_v2(p, x):
    x = relu6(conv_bn(p, x, 32, 3, 2))
    for expansion, width, blocks, first_stride in workloads.MOBILENET_STAGES:
        for stride in [first_stride] + [1] * (blocks - 1):
            wide = x.shape[-1] * expansion
            y = relu6(conv_bn(p, x, wide, 1)) if expansion > 1 else x
            y = conv_bn(p, relu6(conv_bn(p, y, wide, 3, stride, wide)), width, 1)
            x = x + y if x.shape == y.shape else y
    return dense(p, relu6(conv_bn(p, x, 1280, 1)).mean((1, 2)), 10)


def unet(p, x):
    def double_conv(x, n):
        return relu(conv_bn(p, relu(conv_bn(p, x, n, 3)), n, 3))

    skips = []
    for n in workloads.UNET_WIDTHS:
        skips.append(double_conv(pool(skips[-1], 2) if skips else x, n))
    x = skips.pop()
    for n in workloads.UNET_WIDTHS[-2::-1]:
        x = lax.conv_transpose(x, p(2, 2, 2 * n, n), (2, 2), "VALID") + p(n, fill=0)
        x = double_conv(jnp.concatenate([skips.pop(), x], -1), n)
    return dense(p, x, 4).reshape(-1, 4)


def gru_loop(p, x):
    wx, bx, wh, bh, h = p(64, 768), p(768, fill=0), p(256, 768), p(768, fill=0), jnp.zeros((len(x), 256))
    for t in range(x.shape[1]):
        (xr, xz, xn), (hr, hz, hn) = jnp.split(x[:, t] @ wx + bx, 3, 1), jnp.split(h @ wh + bh, 3, 1)
        z = sigmoid(xz + hz)
        h = (1 - z) * jnp.tanh(xn + sigmoid(xr + hr) * hn) + z * h
    return dense(p, h, 10)


MOMENTUM, ADAM = optax.sgd(1e-3, 0.9), optax.adam(1e-4)
SETUPS = {
    "tiny": (lambda p, x: head(p, x, 5, 3, act=jnp.tanh), MOMENTUM),
    "mlp": (lambda p, x: head(p, x, 512, 512, 10), ADAM),
    "lenet": (lambda p, x: head(p, conv_pools(p, x, 6, 16), 120, 84, 10), MOMENTUM),
    "mnist_cnn": (lambda p, x: head(p, conv_pools(p, x, 20, 50), 10), ADAM),
    "resnet50": (resnet50, MOMENTUM),
    "bow": (lambda p, x: head(p, jnp.tanh(p(100_000, 128)[x].mean(1)), 96, 2, act=jnp.tanh), optax.adagrad(1e-3)),
    "lstm_lm": (lstm_lm, optax.chain(optax.clip_by_global_norm(5.0), optax.sgd(0.1))),
    "transformer": (lambda p, x: dense(p, encoder(p, x, 256, 4).reshape(-1, 256), 2_000), optax.adamw(1e-4)),
    "mobilenet_v2": (mobilenet_v2, MOMENTUM),
    "unet": (unet, ADAM),
    "gru_loop": (gru_loop, ADAM),
    "changing_length": (lambda p, x: dense(p, encoder(p, x, 256, 4).mean(1), 10), ADAM),
    "changing_length_small": (lambda p, x: dense(p, encoder(p, x, 128, 2).mean(1), 10), ADAM),
}


def make_step(name, mode):
    model, opt = SETUPS[name]
    data = [
        (jnp.asarray(x.transpose(0, 2, 3, 1) if x.ndim == 4 else x), jnp.asarray(y)) for x, y in workloads.batches(name)
    ]
    values = []
    jax.eval_shape(lambda x: model(Parameters(values), x), data[0][0])
    values = [jnp.asarray(v) for v in values]
    state = values, opt.init(values)

    def loss_of(values, x, y):
        return optax.softmax_cross_entropy_with_integer_labels(model(Parameters(values), x), y).mean()

    @partial(jax.jit, donate_argnums=0)
    def update(state, x, y):
        loss, grads = jax.value_and_grad(loss_of)(state[0], x, y)
        updates, opt_state = opt.update(grads, state[1], state[0])
        return (optax.apply_updates(state[0], updates), opt_state), loss

    def step(x, y):
        nonlocal state
        state, loss = update(state, x, y)
        return loss

    return step, data


if __name__ == "__main__":
    workloads.main(make_step)
