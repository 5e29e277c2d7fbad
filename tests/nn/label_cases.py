"""Losses with a computed label, whose gradients `label_cases.json` holds. Paddle 3.3.1 writes that."""

import numpy as np
import recorded

if __name__ == "__main__":
    import paddle
else:
    import proa as paddle

F = paddle.nn.functional
LOSSES = {
    "bce": F.binary_cross_entropy,
    "logits": F.binary_cross_entropy_with_logits,
    "pos_weight": lambda x, y: F.binary_cross_entropy_with_logits(x, x.detach(), pos_weight=y[0]),
    "kl_div": F.kl_div,
    "log_loss": lambda x, y: F.log_loss(x[:, :1], y[:, :1]),
    "soft": lambda x, y: F.cross_entropy(x, y, soft_label=True),
    "with_softmax": lambda x, y: F.softmax_with_cross_entropy(x, y, True),
    "nll_weight": lambda x, y: F.nll_loss(x, paddle.to_tensor([0, 2, 1, 0]), y[0]),
    "focal": F.sigmoid_focal_loss,
    "l1": F.l1_loss,
}


def gradients(name):
    values = np.random.default_rng(0).uniform(0.1, 0.9, (2, 4, 3)).astype("float32")
    values[1] /= values[1].sum(1, keepdims=True)  # Paddle's gradient assumes that soft labels add up to 1.
    x, label = (paddle.to_tensor(each, stop_gradient=False) for each in values)
    LOSSES[name](x, label * 1).sum().backward()
    return x.grad, label.grad


if __name__ == "__main__":
    recorded.write(__file__, {name: gradients(name) for name in LOSSES})
