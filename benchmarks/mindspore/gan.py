"""A convolutional GAN with a training cell for each side, in PyNative mode. Each step has two losses."""

import mindspore as ms
import numpy as np
from common import STEPS, report, with_known_weights
from mindspore import Tensor, nn, ops


class Side(nn.Cell):
    """The loss of the critic, which is also given real images, or else that of the generator."""

    def __init__(self, generator, critic):
        super().__init__(auto_prefix=False)
        self.generator, self.critic, self.criterion = generator, critic, nn.BCELoss()

    def construct(self, noise, real=None):
        if real is None:
            verdict = self.critic(self.generator(noise))
            return self.criterion(verdict, ops.ones_like(verdict))
        on_fake, on_real = self.critic(ops.stop_gradient(self.generator(noise))), self.critic(real)
        return self.criterion(on_fake, ops.zeros_like(on_fake)) + self.criterion(on_real, ops.ones_like(on_real))


generator = nn.SequentialCell(
    nn.Conv2dTranspose(16, 64, 4, pad_mode="valid"), nn.BatchNorm2d(64), nn.ReLU(),
    nn.Conv2dTranspose(64, 32, 4, 2, "pad", 1), nn.BatchNorm2d(32), nn.ReLU(),
    nn.Conv2dTranspose(32, 1, 4, 2), nn.Tanh(),
)  # fmt: skip
critic = nn.SequentialCell(
    nn.Conv2d(1, 32, 4, 2), nn.LeakyReLU(0.2), nn.Conv2d(32, 64, 4, 2), nn.BatchNorm2d(64), nn.LeakyReLU(0.2),
    nn.Conv2d(64, 1, 4, pad_mode="valid"), nn.Flatten(), nn.Sigmoid(),
)  # fmt: skip
steps, random = [], np.random.RandomState(0)
generator.update_parameters_name("generator.")
critic.update_parameters_name("critic.")
for net in critic, generator:
    optimizer = nn.Adam(with_known_weights(net).trainable_params(), 2e-4, beta1=0.5)
    steps.append(nn.TrainOneStepCell(Side(generator, critic), optimizer).set_train())
for _ in range(STEPS):
    noise = Tensor(random.standard_normal((16, 16, 1, 1)), ms.float32)
    stripes = np.sin(np.arange(256).reshape(16, 16) * random.uniform(0.2, 1, (16, 1, 1, 1)))
    report(steps[0](noise, Tensor(stripes, ms.float32)), steps[1](noise))
