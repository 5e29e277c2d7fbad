"""Counts of parameters and operations, which `report_cases.json` holds. Paddle 2.6.2 writes that."""

import recorded

if __name__ == "__main__":
    import paddle
else:
    import proa as paddle

nn = paddle.nn


def network():
    return nn.Sequential(
        nn.Conv2D(4, 8, 3, groups=2),
        nn.BatchNorm2D(8),
        nn.LeakyReLU(),
        nn.Conv2DTranspose(8, 6, 2, 2, bias_attr=False),
        nn.MaxPool2D(2),
        nn.AvgPool2D(2),
        nn.AdaptiveAvgPool2D(2),
        nn.Flatten(),
        nn.Linear(24, 5),
    )


def convolutions():
    return paddle.summary(network(), (None, 4, 14, 14))


def lstm():
    return paddle.summary(nn.LSTM(3, 5, 2), (2, 7, 3))


if __name__ == "__main__":
    counts = {report.__name__: list(map(int, report().values())) for report in (convolutions, lstm)}
    recorded.write(__file__, counts | {"flops": paddle.flops(network(), [2, 4, 14, 14])})
