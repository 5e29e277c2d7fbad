"""Programs written for Graphcore's IPU. No IPU is driven: what their options mean for the results is reproduced."""

from __future__ import annotations

import contextlib
import copy
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from proa._engine.core.autocast import Policy
from proa._engine.core.tensor import Tensor, wrap
from proa._engine.ir import dtypes
from proa._engine.ir.errors import ShapeError
from proa._lib.mode import eagerly
from proa._lib.places import IPUPlace, resolve
from proa._lib.programs.executor import Feed, fetched
from proa._lib.programs.program import Program, default_main_program
from proa._lib.programs.scope import Scope, global_scope
from proa._lib.programs.variable import Variable
from proa._lib.trees import leaves, listed
from proa.static.amp import under_policy
from proa.tensor import stack

if TYPE_CHECKING:
    from proa._lib.programs.executor import Executor

_SUM, _MEAN = 0, 1
_OPTIONS: dict[str, Any] = {
    "is_training": True, "micro_batch_size": 1, "batches_per_step": 1, "enable_gradient_accumulation": False,
    "accumulation_factor": 1, "accumulation_and_replication_reduction_type": _MEAN, "enable_fp16": False,
    "enable_replicated_graphs": False, "replicated_graph_count": 1, "random_seed": 0, "lr": None,
    # These only say where and how the device would work.
    "num_ipus": 1, "enable_manual_shard": False, "enable_pipelining": False, "need_avg_shard": False,
    "location_optimizer": {"on_chip": 0, "use_replicated_tensor_sharding": 1},
    "mean_accumulation_and_replication_reduction_strategy": 1, "available_memory_proportion": 0.6,
    "auto_recomputation": 0, "enable_engine_caching": False, "cache_path": "", "engine_options": {},
    "enable_outlining": True, "enable_prefetch_datastreams": True,
}  # fmt: skip
_COUNTS = ("num_ipus", "micro_batch_size", "batches_per_step", "accumulation_factor", "replicated_graph_count")


class IpuStrategy:
    """The options of an `IpuCompiledProgram`."""

    def __init__(self) -> None:
        self._options = copy.deepcopy(_OPTIONS)
        self.need_compile = True

    def set_options(self, options: Mapping[str, Any]) -> None:
        """Set options by name. "lr" replaces the rate of compiled programs at once; the rest need a new `compile`."""
        for name, value in options.items():
            self.get_option(name)
            if name in _COUNTS and not (isinstance(value, int) and value > 0):
                raise ValueError(f"IpuStrategy: {name} must be a positive integer, got {value!r}.")
            if name == "accumulation_and_replication_reduction_type" and value not in (_SUM, _MEAN):
                raise ValueError(f"IpuStrategy: {name} must be 0 for the sum or 1 for the mean, got {value!r}.")
        self._options.update(options)
        self.need_compile |= bool(options.keys() - {"lr"})

    def get_option(self, option: str) -> Any:
        """The value of an option."""
        if option not in self._options:
            raise ValueError(f"IpuStrategy: the option {option!r} is not supported; there are {', '.join(_OPTIONS)}.")
        return self._options[option]

    def set_graph_config(
        self, num_ipus: int = 1, is_training: bool = True, micro_batch_size: int = 1, enable_manual_shard: bool = False
    ) -> None:
        """Choose training or inference, and the size of a batch axis that the program leaves open."""
        if enable_manual_shard and num_ipus == 1:
            raise RuntimeError("set_graph_config: enable_manual_shard needs num_ipus above 1.")
        self.set_options({
            "num_ipus": num_ipus, "is_training": is_training, "micro_batch_size": micro_batch_size,
            "enable_manual_shard": enable_manual_shard,
        })  # fmt: skip

    def set_pipelining_config(
        self, enable_pipelining: bool = False, batches_per_step: int = 1, enable_gradient_accumulation: bool = False,
        accumulation_factor: int = 1,
    ) -> None:  # fmt: skip
        """Have a run take `batches_per_step` steps, each from the gradients of `accumulation_factor` micro-batches."""
        if enable_pipelining and not self._options["enable_manual_shard"]:
            raise RuntimeError("set_pipelining_config: enable_pipelining needs enable_manual_shard.")
        self.set_options({
            "enable_pipelining": enable_pipelining, "batches_per_step": batches_per_step,
            "enable_gradient_accumulation": enable_gradient_accumulation, "accumulation_factor": accumulation_factor,
        })  # fmt: skip

    def set_precision_config(self, enable_fp16: bool = False) -> None:
        """Have the program compute in float16."""
        self.set_options({"enable_fp16": enable_fp16})

    def enable_pattern(self, pattern: str) -> None:
        """Accepted without effect: a pattern is a rewrite of the device's graph."""

    disable_pattern = enable_pattern

    def add_custom_op(self, paddle_op: str, popart_op: str | None = None, domain: str = "", version: int = 1) -> None:
        """Refused: a custom op is native code for the device."""
        raise NotImplementedError(f"add_custom_op: {paddle_op!r} is code for an IPU, and proa drives none.")

    def __getattr__(self, name: str) -> Any:
        if name not in ("num_ipus", "is_training", "enable_pipelining", "enable_fp16"):
            raise AttributeError(f"IpuStrategy has no attribute {name!r}.", name=name)
        return self._options[name]


class IpuProgram(Program):
    """A program whose every run works through several micro-batches."""

    org_program: Program
    _strategy: IpuStrategy
    _options: dict[str, Any]
    _scope: Scope | None
    _feeds: list[Variable]
    _fetches: list[Any]
    _halves: tuple[Program, Program]  # all but the updates, and the updates

    def _repeats(self) -> tuple[int, int, int]:
        options = self._options
        turns = options["accumulation_factor"] if options["enable_gradient_accumulation"] else 1
        replicas = options["replicated_graph_count"] if options["enable_replicated_graphs"] else 1
        return options["batches_per_step"], turns if options["is_training"] else 1, replicas

    def _micro_batches(self, feed: Mapping[str, Any]) -> Iterator[dict[str, Tensor]]:
        count, parts = math.prod(self._repeats()), {}
        for variable in self._feeds:
            if variable.name not in feed:
                raise ValueError(f"Executor.run: the feed lacks {variable._text()}.")
            whole, shape = Feed(variable)._converted(feed[variable.name]), variable.shape
            rows = self._options["micro_batch_size"] if shape[:1] == [-1] else shape[0] if shape else 1
            if (whole.shape or [1])[0] != rows * count:
                raise ShapeError(
                    f"Executor.run: {variable.name!r} must hold {count} micro-batches of {rows} along its first axis, "
                    f"but was fed {whole.shape}."
                )
            parts[variable.name] = [whole] if count == 1 else whole.split(count) if shape else whole.unbind()
        return ({name: pieces[index] for name, pieces in parts.items()} for index in range(count))

    @contextlib.contextmanager
    def _host_rate(self) -> Iterator[None]:
        rate = self._strategy.get_option("lr")
        optimizers = [op.function.optimizer for op in self._halves[1].global_block().ops if rate is not None]  # type: ignore[attr-defined]
        own = [optimizer._learning_rate for optimizer in optimizers]
        try:
            for optimizer in optimizers:
                optimizer._learning_rate = float(rate)
            yield
        finally:
            for optimizer, earlier in zip(optimizers, own):
                optimizer._learning_rate = earlier

    def _run_in_parts(self, executor: Executor, feed: Any, fetch_list: list[Any], scope: Scope | None) -> list[Tensor]:
        fetches = [fetched(self, item) for item in leaves(fetch_list)]
        if extra := [fetch for fetch in fetches if id(fetch) not in map(id, self._fetches)]:
            raise ValueError(f"Executor.run: {extra} must be in the fetch_list that the program was compiled with.")
        scope = scope or self._scope or global_scope()
        (steps, turns, replicas), (passes, updates) = self._repeats(), self._halves
        grads = list(dict.fromkeys(grad for op in updates.global_block().ops for grad in op.args[1]))
        share, results = turns * replicas, []

        def run(program: Program, feed: Any, wanted: list[Any]) -> list[Tensor]:
            return list(map(wrap, executor._run(program, feed, wanted, scope, False)))

        with eagerly(), self._host_rate():
            batches = self._micro_batches(feed)
            for _ in range(steps):
                if share == 1 or not grads:
                    results += [run(self, next(batches), fetches) for _ in range(share)]
                    continue
                totals: list[Tensor] = []
                for _ in range(share):
                    values = run(passes, next(batches), [*fetches, *grads])
                    results.append(values[: len(fetches)])
                    totals = [a + b for a, b in zip(totals, values[len(fetches) :])] or values[len(fetches) :]
                if self._options["accumulation_and_replication_reduction_type"] == _MEAN:
                    totals = [total / share for total in totals]
                run(updates, {grad.name: total for grad, total in zip(grads, totals)}, [])
            axes = [count for count in self._repeats() if count > 1]
            return [
                stack(list(column)).reshape([*axes, *column[0].shape]).astype(fetch.dtype)  # type: ignore[union-attr]
                for fetch, column in zip(fetches, zip(*results))
            ]


class IpuCompiledProgram:
    """Makes a program that gives the results that `ipu_strategy` asks for, on the best device present."""

    def __init__(
        self, program: Program | None = None, scope: Scope | None = None, ipu_strategy: IpuStrategy | None = None
    ) -> None:
        self._program = default_main_program() if program is None else program
        if not isinstance(self._program, Program):
            raise TypeError(f"IpuCompiledProgram: expected a Program, got {type(program).__name__}.")
        self._scope, self._strategy = scope, ipu_strategy or IpuStrategy()
        resolve("IpuCompiledProgram", IPUPlace())

    def compile(self, feed_list: Sequence[Any], fetch_list: Sequence[Any]) -> Program:
        """A program for these feeds and fetches, which shares the parameters and the rate's scheduler."""
        source, options = self._program, copy.deepcopy(self._strategy._options)
        program = source.clone(for_test=not options["is_training"])
        if options["enable_fp16"]:
            program = under_policy(program, Policy("O2", dtypes.float16, use_promote=False))
        program.random_seed = options["random_seed"] or program.random_seed
        compiled = IpuProgram.__new__(IpuProgram)
        vars(compiled).update(vars(program), org_program=source, _strategy=self._strategy, _options=options)
        compiled._scope, compiled._root.program = self._scope, compiled
        compiled._feeds = leaves([fetched(program, item) for item in listed(feed_list)], Variable)
        compiled._fetches = [fetched(program, item) for item in leaves(listed(fetch_list))]
        compiled._halves = (
            program._rewritten(lambda op: None if op.role == "optimize" else op),
            program._rewritten(lambda op: op if op.role == "optimize" else None),
        )
        self._strategy.need_compile = False
        return compiled


@contextlib.contextmanager
def ipu_shard_guard(index: int = -1, stage: int = -1) -> Iterator[None]:
    """Says which IPU and pipeline stage the calls of a block belong to, which changes no result."""
    yield


def set_ipu_shard(call_func: Callable[..., Any], index: int = -1, stage: int = -1) -> Callable[..., Any]:
    """`ipu_shard_guard` for a function or a layer, which is returned as it is."""
    return call_func
