"""A fluid program whose loader feeds it by itself, with dropout inside a loop."""

import numpy as np
from paddle import fluid
from paddle.fluid import layers


class Cell(layers.GRUCell):
    def call(self, inputs, states):
        output, state = super().call(inputs, states)
        return layers.dropout(output, 0.5), state


x = fluid.data("x", [None, 3, 4], "float32")
loader = fluid.io.DataLoader.from_generator([x], 2, iterable=False)
loader.set_batch_generator(lambda: ([np.random.rand(5, 3, 4).astype("f4")] for _ in range(1)))
loss = layers.reduce_mean(layers.fc(layers.rnn(Cell(4), x)[0], 2) ** 2)
fluid.optimizer.SGD(0.1).minimize(loss)
executor = fluid.Executor(fluid.CPUPlace())
executor.run(fluid.default_startup_program())
for _ in range(4):
    loader.start()
    try:
        while True:
            executor.run(fetch_list=[loss])
    except fluid.core.EOFException:
        loader.reset()
