"""The exchange of gradients between ranks."""

from __future__ import annotations

from collections.abc import Sequence

from proa.compat.mindspore._parameter import Parameter
from proa.compat.mindspore._tensor import Tensor, shell
from proa.compat.mindspore.communication.management import _peers
from proa.compat.mindspore.nn._cell import Cell
from proa.compat.mindspore.parallel._utils import _broadcast_if_asked, _get_gradients_mean

__all__ = ["DistributedGradReducer"]


class DistributedGradReducer(Cell):
    """Sums each gradient over the ranks, and with `mean` divides it by `degree`, by default their number."""

    def __init__(
        self, parameters: Sequence[Parameter], mean: bool | None = None, degree: int | None = None,
        fusion_type: int = 1, group: str | None = None,
    ) -> None:  # fmt: skip
        super().__init__(auto_prefix=False)
        if degree is not None and degree < 1:
            raise ValueError(f"DistributedGradReducer: degree must be positive, got {degree}.")
        self.mean, self.group = _get_gradients_mean() if mean is None else mean, group
        self.degree = degree or _peers(group).size
        self._shared = [place for place, each in enumerate(parameters) if not each.layerwise_parallel]
        _broadcast_if_asked(parameters)

    def construct(self, grads: Sequence[Tensor]) -> tuple[Tensor, ...]:
        from proa._lib.communication.reducer import combined

        results = list(grads)
        sums = combined(_peers(self.group), [grads[place]._tensor for place in self._shared], "sum", "the gradients")
        for place, total in zip(self._shared, sums):
            results[place] = shell(total * (1 / self.degree) if self.mean and self.degree > 1 else total)
        return tuple(results)
