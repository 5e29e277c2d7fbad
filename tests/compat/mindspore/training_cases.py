"""Optimizers and schedules, whose results `training_cases.json` holds. MindSpore 2.10 writes that."""

import recorded

if __name__ == "__main__":
    import mindspore as ms
else:
    import proa.compat.mindspore as ms

Tensor, nn = ms.Tensor, ms.nn
OPTIMIZERS = [
    "SGD(p, 0.1, 0.9, 0.2, 0.1)",
    "SGD(p, 0.1, 0.9, nesterov=True, loss_scale=4.0)",
    "Momentum(p, [0.1, 0.2, 0.3], 0.9, 0.1, 8.0)",
    "Adam(p, 0.1, eps=0.01, weight_decay=0.1)",
    "Adam(p, 0.1, use_amsgrad=True)",
    "Adam(p, 0.1, use_nesterov=True)",
    "AdamWeightDecay(p, 0.1, weight_decay=0.1)",
    "AdaMax(p, 0.1, eps=0.01)",
    "Adagrad(p, 0.1, 0.1, weight_decay=0.1)",
    "Adadelta(p)",
    "RMSProp(p, 0.1, momentum=0.5)",
    "RMSProp(p, centered=True)",
    "FTRL(p, learning_rate=0.1, l2=0.1)",
    "FTRL(p, learning_rate=0.1, weight_decay=0.1)",
    'Momentum([{"params": p, "grad_centralization": True}], 0.1, 0.9)',
    "ProximalAdagrad(p, learning_rate=0.1, l1=0.1, l2=0.1)",
    "ASGD(p, lambd=0.1, t0=1.0)",
    "Rprop(p)",
    "Momentum(p, 0.1, 0.9, nn.ExponentialDecayLR(0.5, 0.5, 1), 2.0)",
    "SGD(p, nn.CosineDecayLR(0.0, 0.1, 2))",
    "AdaFactor(p)",
    "AdaFactor(p, 0.1, relative_step=False, weight_decay=0.1, beta1=None)",
    "AdaFactor(p, [0.1, 0.2, 0.3], relative_step=False)",
]
SCHEDULES = [
    "ExponentialDecayLR(0.1, 0.5, 2, True)",
    "NaturalExpDecayLR(0.1, 0.5, 2)",
    "NaturalExpDecayLR(0.1, 0.5, 2, True)",
    "InverseDecayLR(0.1, 0.5, 2)",
    "PolynomialDecayLR(0.1, 0.01, 3, 2.0, True)",
    "PolynomialDecayLR(0.1, 0.01, 3, 2.0)",
    "natural_exp_decay_lr(0.1, 0.5, 4, 1, 2)",
    "natural_exp_decay_lr(0.1, 0.5, 4, 1, 2, True)",
    "inverse_decay_lr(0.1, 0.5, 4, 1, 2, True)",
    "exponential_decay_lr(0.1, 0.5, 4, 2, 2)",
    "polynomial_decay_lr(0.1, 0.01, 5, 1, 2, 2.0, True)",
    "warmup_lr(0.1, 4, 1, 2)",
    "cosine_decay_lr(0.0, 0.1, 4, 1, 2)",
]


def stepped(call):
    """The weights and the count after three steps."""
    params = [ms.Parameter(Tensor([[1.0, -2.0], [0.5, 3.0]]), "w"), ms.Parameter(Tensor([0.5]), "bn.gamma")]
    optimizer = eval(f"nn.{call}", {"nn": nn, "p": params})
    for t in range(3):
        optimizer((Tensor([[0.3 * (t + 1), t * 0.7 - 1], [0.2, t - 0.5]]), Tensor([2 - t * 1.5])))
    return params, optimizer.global_step


def rates(call):
    schedule = eval(f"nn.{call}")
    return schedule if isinstance(schedule, list) else [schedule(Tensor(step, ms.int32)) for step in range(7)]


if __name__ == "__main__":
    recorded.write(__file__, {call: stepped(call) for call in OPTIMIZERS} | {call: rates(call) for call in SCHEDULES})
