"""Twenty rates of each schedule, which `lr_cases.json` holds. Running this file on Paddle 3.3.1 writes that."""

import recorded

if __name__ == "__main__":
    import paddle
else:
    import proa as paddle

CALLS = [
    "NoamDecay(64, 5, 2.0)",
    "PiecewiseDecay([2, 9], [0.1, 0.2, 0.3])",
    "NaturalExpDecay(0.5, 0.1)",
    "InverseTimeDecay(0.5, 0.1)",
    "PolynomialDecay(0.5, 9, 0.01, 2.0)",
    "PolynomialDecay(0.5, 6, cycle=True)",
    "LinearWarmup(lr.CosineAnnealingDecay(0.5, 6), 4, 0, 0.5)",
    "ExponentialDecay(0.5, 0.9)",
    "MultiStepDecay(0.5, [2, 9], 0.5)",
    "StepDecay(0.5, 3, 0.5)",
    "LambdaDecay(0.5, lambda t: 0.9**t)",
    "CosineAnnealingDecay(0.5, 6, 0.1)",
    "MultiplicativeDecay(0.5, lambda t: 1 - t / 50)",
    "OneCycleLR(0.5, 20)",
    "OneCycleLR(0.5, 21, 10, 0.01, 0.3, 'linear', True)",
    "CyclicLR(0.1, 0.5, 3, 5, 'triangular2')",
    "CyclicLR(0.1, 0.5, 3, mode='exp_range', exp_gamma=0.9)",
    "LinearLR(0.5, 8, 0.2, 0.9)",
    "CosineAnnealingWarmRestarts(0.5, 3, 2, 0.1)",
]


def made(call):
    return eval(f"lr.{call}", {"lr": paddle.optimizer.lr})


def rates(schedule, count):
    found = []
    for _ in range(count):
        found.append(schedule())
        schedule.step()
    return found


if __name__ == "__main__":
    recorded.write(__file__, {call: rates(made(call), 20) for call in CALLS}, digits=11)
