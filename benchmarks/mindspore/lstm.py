"""A two-layer bidirectional LSTM that tags sequences, with `value_and_grad` and clipping, in PyNative mode."""

import mindspore as ms
import numpy as np
from common import STEPS, report, with_known_weights
from mindspore import Tensor, nn, ops

WORDS, TAGS = 100, 5


class Tagger(nn.Cell):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(WORDS, 32)
        self.lstm = nn.LSTM(32, 48, 2, batch_first=True, bidirectional=True)
        self.head = nn.Dense(96, TAGS)

    def construct(self, words):
        return self.head(self.lstm(self.embedding(words))[0])


def forward(words, tags):
    return criterion(net(words).reshape(-1, TAGS), tags.reshape(-1))


net, criterion, random = with_known_weights(Tagger()).set_train(), nn.CrossEntropyLoss(), np.random.RandomState(0)
optimizer = nn.Adam(net.trainable_params(), 0.01)
gradient = ms.value_and_grad(forward, None, optimizer.parameters)
for _ in range(STEPS):
    words = random.randint(0, WORDS, (16, 20))
    loss, grads = gradient(Tensor(words, ms.int32), Tensor(words % TAGS, ms.int32))
    optimizer(ops.clip_by_global_norm(grads, 0.25))
    report(loss)
