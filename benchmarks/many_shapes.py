"""Trains on 10,000 different shapes, and prints the resident megabytes after each 1,000.

FRAMEWORK=proa proa run many_shapes.py
FRAMEWORK=torch python many_shapes.py
"""

import itertools
import mmap
from pathlib import Path

from both import Block, adam, conv_block, ids, nn, noise, rng, update

block, embedding, convolution = Block(32, 2), nn.Embedding(100, 32), conv_block(3, 8)
optimizer = adam([*block.parameters(), *embedding.parameters(), *convolution.parameters()])
shapes = list(itertools.product(range(2, 27), range(2, 42), range(8, 18)))
rng.shuffle(shapes)
for count, (batch, length, width) in enumerate(shapes, 1):
    text, image = ids(100, batch, length), noise(2, 3, length + batch, width)
    loss = block(embedding(text))[0].mean() + convolution(image).mean()
    update(loss, optimizer)
    loss.item()
    if count % 1000 == 0:
        print(int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE >> 20, flush=True)
