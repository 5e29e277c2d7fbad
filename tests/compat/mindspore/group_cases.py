"""Cases of `experimental.optim`. Running this file on MindSpore 2.10 writes `group_cases.json`."""

import functools

import numpy as np
import recorded

if __name__ == "__main__":
    import mindspore as ms
    from mindspore.experimental import optim
else:
    import proa.compat.mindspore as ms
    from proa.compat.mindspore.experimental import optim

S = optim.lr_scheduler


def trained(name, **settings):
    rng = np.random.RandomState(0)
    a, b = (ms.Parameter(ms.Tensor(rng.randn(3).astype("float32")), name) for name in "ab")
    optimizer = getattr(optim, name)([{"params": [a]}, {"params": [b], "lr": 0.3}], lr=0.1, **settings)
    for step in range(8):
        optimizer(tuple(ms.Tensor(rng.randn(3).astype("float32")) for _ in "ab"))
        if step == 3:
            ms.ops.assign(optimizer.param_groups[0]["lr"], 0.05)
    return [a, b]


def rates(make, metrics=None):
    optimizer = optim.SGD([ms.Parameter(ms.Tensor([1.0]), "a")], 0.5)
    schedules, found = make(optimizer), []
    for step in range(9):
        found.append(float(optimizer.param_groups[0]["lr"].asnumpy()))
        for schedule in schedules if isinstance(schedules, list) else [schedules]:
            schedule.step(*([] if metrics is None else [metrics[step]]))
    return found


OPTIMIZERS = [
    ("SGD", {"momentum": 0.9, "dampening": 0.1, "weight_decay": 0.1}), ("Adam", {"weight_decay": 0.1}),
    ("AdamW", {"amsgrad": True, "maximize": True, "betas": (0.8, 0.5)}), ("Adamax", {}),
    ("NAdam", {"weight_decay": 0.1}),
    ("RAdam", {"betas": (0.9, 0.9)}), ("Adagrad", {"lr_decay": 0.1, "initial_accumulator_value": 0.5}),
    ("Adadelta", {}),
    ("RMSprop", {"momentum": 0.5, "centered": True}), ("ASGD", {"lambd": 0.1}), ("Rprop", {}),
]  # fmt: skip
SCHEDULES = {
    "step": lambda o: S.StepLR(o, 3, 0.5),
    "chained": lambda o: [S.MultiStepLR(o, [2, 5]), S.ExponentialLR(o, 0.9)],
    "constant": lambda o: S.ConstantLR(o),
    "linear": lambda o: S.LinearLR(o),
    "polynomial": lambda o: S.PolynomialLR(o, 6, 2.0),
    "lambda": lambda o: S.LambdaLR(o, lambda n: 1 / (n + 1)),
    "multiplicative": lambda o: S.MultiplicativeLR(o, lambda n: 0.8),
    "cosine": lambda o: S.CosineAnnealingLR(o, 5, 0.1),
    "restarts": lambda o: S.CosineAnnealingWarmRestarts(o, 2, 2),
    "cyclic": lambda o: S.CyclicLR(o, 0.1, 0.9, 2, 1, "triangular2"),
    "sequential": lambda o: S.SequentialLR(o, [S.ConstantLR(o, 0.1, 2), S.ExponentialLR(o, 0.5)], [3]),
}
CASES = {name: functools.partial(trained, name, **settings) for name, settings in OPTIMIZERS}
CASES.update({name: functools.partial(rates, make) for name, make in SCHEDULES.items()})
CASES["plateau"] = lambda: rates(lambda o: S.ReduceLROnPlateau(o, patience=1, cooldown=1), [3.0, 2.0] + [2.5] * 7)

if __name__ == "__main__":
    recorded.write(__file__, {name: case() for name, case in CASES.items()})
