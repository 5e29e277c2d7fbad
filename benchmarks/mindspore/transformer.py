"""A Transformer that reverses padded sequences, with both kinds of mask and a warming rate, in PyNative mode."""

import mindspore as ms
import numpy as np
from common import STEPS, report, with_known_weights
from mindspore import Tensor, nn

WORDS, LENGTH, SIZE = 30, 12, 64


class Translator(nn.Cell):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(WORDS, SIZE)
        self.positions = ms.Parameter(np.zeros((LENGTH, SIZE), np.float32))
        self.transformer = nn.Transformer(SIZE, 4, 2, 2, 128, dropout=0.0, batch_first=True)
        self.head = nn.Dense(SIZE, WORDS)
        self.future = Tensor(np.triu(np.ones((LENGTH, LENGTH), bool), 1))

    def construct(self, source, target):
        padding = source == 0
        output = self.transformer(
            self.embedding(source) + self.positions, self.embedding(target) + self.positions, tgt_mask=self.future,
            src_key_padding_mask=padding, memory_key_padding_mask=padding,
        )  # fmt: skip
        return self.head(output)


def forward(source, target, labels):
    return criterion(net(source, target).reshape(-1, WORDS), labels.reshape(-1))


net, criterion = with_known_weights(Translator()).set_train(), nn.CrossEntropyLoss(ignore_index=0)
optimizer = nn.AdamWeightDecay(net.trainable_params(), nn.WarmUpLR(5e-4, 4), weight_decay=0.01)
gradient, random = ms.value_and_grad(forward, None, optimizer.parameters), np.random.RandomState(0)
for _ in range(STEPS):
    source = random.randint(2, WORDS, (16, LENGTH)) * (np.arange(LENGTH) < random.randint(6, LENGTH + 1, (16, 1)))
    labels = source[:, ::-1]
    target = np.concatenate([np.ones((16, 1), int), labels[:, :-1]], 1)
    loss, grads = gradient(*[Tensor(each.astype(np.int32)) for each in (source, target, labels)])
    optimizer(grads)
    report(loss)
