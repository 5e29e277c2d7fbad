"""Trains with dropout, shuffling and workers, from unseeded weights. It is plain Paddle 2 or 3."""

import sys

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import nn


class Pictures(paddle.io.Dataset):
    def __len__(self):
        return 40

    def __getitem__(self, index):
        return np.random.rand(2, 6, 6).astype("float32"), np.random.randint(0, 9, 3).astype("int64"), index % 4


class Net(nn.Layer):
    def __init__(self):
        super().__init__()
        self.conv, self.norm = nn.Conv2D(2, 4, 3, padding=1, padding_mode="reflect"), nn.BatchNorm2D(4)
        self.pool, self.words = nn.AvgPool2D(3, 2, 1), nn.Embedding(9, 4, padding_idx=0)
        self.block = nn.TransformerEncoderLayer(4, 2, 8, dropout=0.2, activation="gelu")
        self.rnn, self.head, self.gate = nn.GRU(4, 4), nn.Linear(4, 4), self.create_parameter([4])

    def forward(self, images, words):
        x = F.leaky_relu(self.norm(self.conv(images)))
        x = F.interpolate(self.pool(x), size=[4, 4], mode="bilinear")
        x = x * paddle.tanh(self.gate)
        x = paddle.concat([x.var(axis=2), self.words(words)], 1)
        x = self.block(x + 0.1 * paddle.randn(x.shape))
        x = F.dropout(self.rnn(x)[0], 0.3, training=self.training)
        return self.head(F.softmax(x, axis=1).max(1) + F.silu(x).mean(1))


def main(ignored=4):
    net = Net()
    rates = paddle.optimizer.lr.CosineAnnealingDecay(0.05, 6)
    clip = nn.ClipGradByGlobalNorm(0.1)
    optimizer = paddle.optimizer.AdamW(rates, parameters=net.parameters(), weight_decay=0.1, grad_clip=clip)
    for images, words, labels in paddle.io.DataLoader(Pictures(), batch_size=8, shuffle=True, num_workers=2):
        labels = paddle.where(labels == int(ignored), labels * 0 - 100, labels)
        loss = F.cross_entropy(net(images, words), labels)
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        rates.step()
        paddle.save(net.state_dict(), "out/net.pdparams")


if __name__ == "__main__":
    main(*sys.argv[1:])
