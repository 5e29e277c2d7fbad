"""The layers and operations of tensor parallelism, for a group of one rank, which holds the whole of each weight."""

from __future__ import annotations

from typing import Any

from proa._engine.core.tensor import Tensor
from proa.distributed._groups import Group, get_world_size
from proa.nn import Layer, functional


def _check_alone(caller: str, group: Group | None) -> None:
    if (size := get_world_size(group)) != 1:
        raise NotImplementedError(f"{caller}: the group has {size} ranks, but proa does not split a model over ranks.")


class _Unsplit(Layer):
    def __init__(self, mp_group: Group | None, name: str | None) -> None:
        super().__init__()
        if mp_group is not None:  # By default it is fleet's, in which each rank is alone.
            _check_alone(f"{type(self).__name__}(mp_group=)", mp_group)
        self.model_parallel_group, self.world_size, self.rank, self.is_mp = mp_group, 1, 0, False
        self._name = name

    def _whole(self, shape: list[int], attr: Any = None, is_bias: bool = False) -> Any:
        parameter: Any = self.create_parameter(shape, attr, is_bias=is_bias)
        parameter.is_distributed = False
        return parameter


class VocabParallelEmbedding(_Unsplit):
    """An embedding whose rows are all on this rank."""

    def __init__(
        self, num_embeddings: int, embedding_dim: int, weight_attr: Any = None, mp_group: Group | None = None,
        name: str | None = None,
    ) -> None:  # fmt: skip
        super().__init__(mp_group, name)
        self.num_embeddings = self.origin_num_embeddings = num_embeddings
        self.vocab_start_index, self._size, self._weight_attr = 0, [num_embeddings, embedding_dim], weight_attr
        self.weight = self._whole(self._size, weight_attr)

    def forward(self, x: Tensor) -> Tensor:
        return functional.embedding(x, self.weight)


class _UnsplitLinear(_Unsplit):
    def _create(self, in_features: int, out_features: int, weight_attr: Any, has_bias: bool | None) -> None:
        self.in_features = self.input_size_per_partition = in_features
        self.out_features = self.output_size_per_partition = out_features
        self._weight_attr, self.linear = weight_attr, functional.linear
        self.weight = self._whole([in_features, out_features], weight_attr)
        self.bias = self._whole([out_features], is_bias=True) if has_bias else None

    def forward(self, x: Tensor) -> Tensor:
        return self.linear(x, self.weight, self.bias)


class ColumnParallelLinear(_UnsplitLinear):
    """A linear layer whose columns are all on this rank. It has no bias unless `has_bias` is given."""

    def __init__(
        self, in_features: int, out_features: int, weight_attr: Any = None, has_bias: bool | None = None,
        gather_output: bool = True, fuse_matmul_bias: bool = False, mp_group: Group | None = None,
        name: str | None = None,
    ) -> None:  # fmt: skip
        super().__init__(mp_group, name)
        self.gather_output, self.fuse_matmul_bias = gather_output, fuse_matmul_bias
        self._create(in_features, out_features, weight_attr, has_bias)


class RowParallelLinear(_UnsplitLinear):
    """A linear layer whose rows are all on this rank."""

    def __init__(
        self, in_features: int, out_features: int, weight_attr: Any = None, has_bias: bool = True,
        input_is_parallel: bool = False, fuse_matmul_bias: bool = False, mp_group: Group | None = None,
        name: str | None = None,
    ) -> None:  # fmt: skip
        super().__init__(mp_group, name)
        self.input_is_parallel, self.fuse_matmul_bias = input_is_parallel, fuse_matmul_bias
        self._create(in_features, out_features, weight_attr, has_bias)


class ParallelCrossEntropy(_Unsplit):
    """The cross-entropy of each row of logits, with a last axis of size 1."""

    def __init__(self, mp_group: Group | None = None, name: str | None = None, ignore_index: int = -100) -> None:
        super().__init__(mp_group, name)
        self.name, self.ignore_index = name, ignore_index

    def forward(self, input: Tensor, label: Tensor) -> Tensor:
        column = label.unsqueeze(-1) if label.ndim < input.ndim else label
        return functional.cross_entropy(input, column, ignore_index=self.ignore_index, reduction="none")


def _c_identity(tensor: Tensor, group: Group | None = None, skip_c_identity_dynamic: bool = False) -> Tensor:
    _check_alone("mp_ops", group)
    return tensor.clone()


def _c_concat(tensor: Tensor, group: Group | None = None) -> Tensor:
    return _c_identity(tensor, group)


def _mp_allreduce(
    tensor: Tensor, op: Any = None, group: Group | None = None, use_calc_stream: bool = True,
    use_model_parallel: bool = True, skip_c_identity_dynamic: bool = False,
) -> Tensor:  # fmt: skip
    return _c_identity(tensor, group)


_c_split = _c_concat
