"""LeNet (LeCun et al., 1998)."""

from __future__ import annotations

from proa import nn
from proa._engine.core.tensor import Tensor
from proa._lib.ops.support import check_choice

__all__ = ["LeNet"]


class LeNet(nn.Layer):
    """Two convolutions and three linear layers, for images [N, 1, 28, 28]."""

    def __init__(self, num_classes: int = 10, classifier_activation: str | None = None) -> None:
        super().__init__()
        check_choice("LeNet", "classifier_activation", classifier_activation, (None, "softmax"))
        self.num_classes = num_classes
        self.features = nn.Sequential(
            *(nn.Conv2D(1, 6, 3, padding=1), nn.ReLU(), nn.MaxPool2D(2, 2)),
            *(nn.Conv2D(6, 16, 5), nn.ReLU(), nn.MaxPool2D(2, 2)),
        )
        if num_classes > 0:
            self.fc = nn.Sequential(nn.Linear(400, 120), nn.Linear(120, 84), nn.Linear(84, num_classes))
            if classifier_activation:  # as in the 2.0 beta
                self.fc.append(nn.Softmax())

    def forward(self, inputs: Tensor) -> Tensor:
        x = self.features(inputs)
        return self.fc(x.flatten(1)) if self.num_classes > 0 else x
