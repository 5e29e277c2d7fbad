"""A program: an ordered list of calls of the API on named, mutable variables."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import inspect
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from proa._engine.core.autocast import Policy, current_policy
from proa._engine.core.tensor import Tensor, wrap
from proa._engine.core.value import user_site
from proa._engine.ir import dtypes
from proa._engine.ir.graph import Site
from proa._lib.parameters import Parameter
from proa._lib.programs.layer_call import LayerCall
from proa._lib.programs.scope import Scope
from proa._lib.programs.text import describe_block, describe_op
from proa._lib.programs.variable import StaticParameter, Variable
from proa._lib.trees import leaves, mapped


@dataclasses.dataclass(eq=False, repr=False)
class Operator:
    """`result = function(*args, **kwargs)`, where a variable stands for its tensor and a block for a function."""

    type: str
    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any] = dataclasses.field(default_factory=dict)
    result: Any = None  # the new variables, nested as the function returns them; None in place of all else
    writes: tuple[Variable, ...] = ()  # the variables that it changes in place
    flows: frozenset[Variable] = frozenset()  # the outputs and writes that pass a gradient back
    role: str = "forward"  # or "backward", "optimize" or "schedule", which a clone for testing drops
    has_effect: bool = False  # other than on variables
    no_grad: bool = False
    overwrites: bool = False  # it does not read what it writes to, which may have no value yet
    shares: bool = False  # a result is an argument, or a view of one
    draws: int = 0  # from the default generator
    policy: Policy | None = dataclasses.field(default_factory=current_policy)  # of mixed precision
    site: Site | None = None
    name_scope: str = dataclasses.field(default_factory=lambda: "/".join(name_scopes))

    @property
    def blocks(self) -> list[Block]:
        """The branches or the loop that it holds."""
        return leaves(self.args, Block)

    @property
    def inputs(self) -> list[Variable]:
        """The variables that it reads, also from inside its blocks."""
        inner = [variable for block in self.blocks for variable in block._outer_reads()]
        return list(dict.fromkeys(leaves((self.args, self.kwargs), Variable) + inner))

    @property
    def outputs(self) -> list[Variable]:
        """The variables that it makes."""
        return leaves(self.result, Variable)

    @property
    def input_arg_names(self) -> list[str]:
        """The names of what it reads."""
        return [variable.name for variable in self.inputs]

    @property
    def output_arg_names(self) -> list[str]:
        """The names of what it makes or changes."""
        return [variable.name for variable in (*self.outputs, *self.writes)]

    def name(self) -> str:
        """Its type, as Paddle 3 spells that."""
        return f"pd_op.{self.type}"

    def _for_test(self) -> Operator:
        function = self.function
        if isinstance(function, LayerCall):
            return dataclasses.replace(self, function=function.in_evaluation(), draws=0)
        if not inspect.isfunction(function) or "training" not in (signature := inspect.signature(function)).parameters:
            return self
        given = signature.bind(*self.args, **self.kwargs)
        given.arguments["training"] = False
        moves_statistics = given.arguments.get("use_global_stats") is False
        writes = tuple(variable for variable in self.writes if moves_statistics or not variable.persistable)
        return dataclasses.replace(self, args=given.args, kwargs=given.kwargs, writes=writes, draws=0)

    def __repr__(self) -> str:
        return "\n".join(describe_op(self))


class Block:
    """Calls in order. An inner block is a function from `arguments` to `results`, and sees the variables around it."""

    def __init__(self, program: Program, parent: Block | None = None) -> None:
        self.program, self.parent = program, parent
        self.ops: list[Operator] = []
        self.arguments: list[Variable] = []
        self.results: list[Variable] = []
        self.idx = len(program._blocks)
        program._blocks.append(self)

    @property
    def parent_idx(self) -> int:
        """The `idx` of the block around it, or -1."""
        return -1 if self.parent is None else self.parent.idx

    @property
    def vars(self) -> dict[str, Variable]:
        """The program's variables by name."""
        return {variable.name: variable for variable in self.program._variables}

    def has_var(self, name: str) -> bool:
        """Whether a variable has this name."""
        return name in self.vars

    def var(self, name: str) -> Variable:
        """The variable with this name."""
        if (found := self.vars.get(name)) is None:
            raise ValueError(f"The program has no variable named {name!r}.")
        return found

    def create_var(
        self, name: str | None = None, shape: Any = None, dtype: Any = None, lod_level: int | None = None,
        persistable: bool | None = None, stop_gradient: bool = False, is_data: bool = False, type: Any = None,
    ) -> Variable:  # fmt: skip
        """A variable with no value yet, or the one that already has this name."""
        if name is not None and name in (known := self.vars):
            return known[name]
        sizes = [-1 if size is None else int(size) for size in (() if shape is None else shape)]
        dtype = dtypes.as_dtype("float32" if dtype is None else dtype)
        variable = Variable(self, name or self.program._name("_generated_var"), sizes, dtype)
        variable.persistable, variable.stop_gradient, variable.is_data = bool(persistable), stop_gradient, is_data
        variable.lod_level, variable._checks_shape = lod_level or 0, False
        return variable

    def all_parameters(self) -> list[StaticParameter]:
        """The program's parameters."""
        return self.program.all_parameters()

    def _append(self, op: Operator) -> Operator:
        self.ops.append(op)
        op.site = user_site()
        if self.program._is_for_training and op.role == "forward":
            op.role = "schedule"
        for variable in op.outputs:
            variable.op = op
        self.program._version += 1
        return op

    def _all_ops(self) -> Iterator[Operator]:
        for op in self.ops:
            for block in op.blocks:
                yield from block._all_ops()
            yield op

    def _own(self) -> set[Variable]:
        return {*self.arguments, *(variable for op in self.ops for variable in op.outputs)}

    def _outer_reads(self) -> list[Variable]:
        own = self._own()
        return [v for v in [*(v for op in self.ops for v in op.inputs), *self.results] if v not in own]

    def _rewritten(self, program: Program, change: Callable[[Operator], Operator | None]) -> Block:
        def inner(item: Any) -> Any:
            return item._rewritten(program, change) if isinstance(item, Block) else item

        block = copy.copy(self)
        changed = (change(dataclasses.replace(op, args=mapped(inner, op.args))) for op in self.ops)
        program._blocks[self.idx] = block
        block.program, block.ops = program, [op for op in changed if op is not None]
        return block


class Program:
    """Calls recorded in static mode, which an `Executor` runs. More can be added at any time.

    With a `random_seed` other than 0, its random numbers come from a stream of its own in each scope.
    """

    lr_scheduler: Any  # set by `minimize`, if a scheduler drives the rate
    _first_seed = 0
    _is_for_training = False  # the calls that are added now, which a clone for testing then drops

    def __init__(self) -> None:
        self.random_seed = Program._first_seed
        self._blocks: list[Block] = []  # by `idx`, with those that were only tried out
        self._root = self._current = Block(self)
        self._variables: dict[Variable, None] = {}
        self._captured: dict[Tensor, Variable] = {}
        self._counts: Counter[str] = Counter()
        self._version = 0

    def global_seed(self, seed: int = 0) -> None:
        """Set `random_seed` of this program, and of all that are made from now on."""
        self.random_seed = Program._first_seed = seed

    def global_block(self) -> Block:
        """The outermost block."""
        return self._root

    def current_block(self) -> Block:
        """The block that calls are being added to."""
        return self._current

    @property
    def current_block_idx(self) -> int:
        """The `idx` of that block. Setting it sends the calls that follow to another, as out of a loop."""
        return self._current.idx

    @current_block_idx.setter
    def current_block_idx(self, index: int) -> None:
        self._current = self._blocks[index]

    @contextlib.contextmanager
    def _lr_schedule_guard(self, is_with_opt: Any = False) -> Iterator[None]:
        """Mark the calls made in it as ones that a clone for testing leaves out."""
        block = self._current
        start = len(block.ops)
        yield
        for op in block.ops[start:]:
            op.role = "schedule" if op.role == "forward" else op.role

    _optimized_guard = _backward_role_guard = _lr_schedule_guard

    @property
    def blocks(self) -> list[Block]:
        """The outermost block, then those of branches and loops."""
        return [self._root, *(block for op in self._root._all_ops() for block in op.blocks)]

    @property
    def num_blocks(self) -> int:
        """How many blocks there are."""
        return len(self.blocks)

    def block(self, index: int) -> Block:
        """The block with this `idx`."""
        return self._blocks[index]

    def list_vars(self) -> list[Variable]:
        """Every variable."""
        return list(self._variables)

    def all_parameters(self) -> list[StaticParameter]:
        """Every parameter once, frozen ones and running statistics included."""
        return list({v._key: v for v in self._variables if isinstance(v, StaticParameter)}.values())

    def clone(self, for_test: bool = False) -> Program:
        """A copy that shares the variables, and grows on its own.

        With `for_test`, dropout and batch norm work as in evaluation, and backward passes and updates are left out.
        """
        dropped: set[Variable] = set()

        def for_testing(op: Operator) -> Operator | None:
            if op.role == "forward" and dropped.isdisjoint(op.inputs):
                return op._for_test()
            dropped.update(op.outputs)
            return None

        clone = self._rewritten(for_testing if for_test else lambda op: op)
        if for_test:
            used = {variable for op in clone._root.ops for variable in op.inputs}
            for op in self._root.ops:
                if op.role == "optimize":
                    dropped.update(v for v in op.writes if v not in used and not isinstance(v, StaticParameter))
            clone._variables = {variable: None for variable in self._variables if variable not in dropped}
            vars(clone).pop("lr_scheduler", None)
        return clone

    def _prune(self, targets: Any) -> Program:
        """A copy with only the calls and the variables that `targets` need."""
        clone, needed = self.clone(), set(leaves(targets, Variable))
        kept = []
        for op in reversed(clone._root.ops):
            if not needed.isdisjoint((*op.outputs, *op.writes)):
                kept.append(op)
                needed.update(op.inputs, op.outputs)
        clone._root.ops = kept[::-1]
        clone._variables = {
            variable: None for variable in clone._variables if variable in needed or variable.block.parent
        }
        return clone

    def _rewritten(self, change: Callable[[Operator], Operator | None]) -> Program:
        """A copy in which each call, at any depth, is what `change` makes of it."""
        clone = copy.copy(self)
        clone._variables, clone._captured = dict(self._variables), dict(self._captured)
        clone._counts, clone._blocks = self._counts.copy(), list(self._blocks)
        clone._root = clone._current = self._root._rewritten(clone, change)
        return clone

    def state_dict(self, mode: str = "all", scope: Scope | None = None) -> dict[str, Tensor]:
        """The values of the persistable variables by name: "all", the parameters ("param") or the rest ("opt")."""
        if mode not in ("all", "param", "opt"):
            raise ValueError(f"state_dict: mode must be 'all', 'param' or 'opt', got {mode!r}.")
        return {
            variable.name: variable.get_value(scope)
            for variable in self._variables
            if variable.persistable and mode in ("all", "param" if isinstance(variable, StaticParameter) else "opt")
        }

    def set_state_dict(self, state_dict: Mapping[str, Any], scope: Scope | None = None) -> None:
        """Give persistable variables the values under their names. State that does not fit changes nothing."""
        from proa._lib.programs.parameters import load_state  # which builds on programs

        load_state(self, state_dict, scope)

    def _name(self, stem: str) -> str:
        self._counts[stem] += 1
        return f"{stem}_{self._counts[stem] - 1}"

    def _adopted(self, item: Any) -> Any:
        """`item` as an argument of a call in this program."""
        if isinstance(item, np.ndarray):
            return item.copy()
        if not isinstance(item, Tensor):
            return item
        if not isinstance(item, Variable):
            return self._captured[item] if item in self._captured else self._capture(item)
        if item.persistable:
            self._variables.setdefault(item)
        elif item not in self._variables:
            raise ValueError(f"{item.name} belongs to another program. Only persistable variables can be shared.")
        elif item.block.parent is not None:
            block: Block | None = self._current
            while block is not item.block:
                if block is None:
                    raise ValueError(f"{item.name} was made inside a branch or loop. Return it to use it outside.")
                block = block.parent
        return item

    def _capture(self, tensor: Tensor) -> Variable:
        kind = StaticParameter if isinstance(tensor, Parameter) else Variable
        variable = self._captured[tensor] = kind(self._root, tensor.name, tensor.shape, tensor.dtype)
        variable._tensor = tensor if tensor._node is None else wrap(tensor._value)
        variable.persistable, variable.stop_gradient = True, variable._tensor.stop_gradient
        if isinstance(variable, StaticParameter):
            variable._train_like(tensor)
        return variable

    def to_string(self, throw_on_error: bool = False, with_details: bool = False) -> str:
        """The text that `print` shows. `with_details` adds the line that made each call."""
        kinds = [
            f"{'data' if v.is_data else 'parameter' if isinstance(v, StaticParameter) else 'persistable'} {v._text()}"
            for v in self._variables
            if v.is_data or v.persistable
        ]
        return "\n    ".join(["program:", *kinds, *describe_block(self._root, with_details)])

    def __repr__(self) -> str:
        return self.to_string()


_defaults = [(Program(), Program())]
name_scopes: list[str] = []


def default_main_program() -> Program:
    """The program that calls are added to."""
    return _defaults[-1][0]


def default_startup_program() -> Program:
    """The program that the initializers of new parameters are added to."""
    return _defaults[-1][1]


@contextlib.contextmanager
def program_guard(main_program: Program, startup_program: Program | None = None) -> Iterator[None]:
    """Make these the default programs for the length of a block."""
    programs = main_program, default_startup_program() if startup_program is None else startup_program
    for program in programs:
        if not isinstance(program, Program):
            raise TypeError(f"program_guard: expected a Program, got {type(program).__name__}.")
    _defaults.append(programs)
    try:
        yield
    finally:
        _defaults.pop()


@contextlib.contextmanager
def name_scope(prefix: str | None = None) -> Iterator[None]:
    """Label the calls of a block with `prefix`, which printing the program shows."""
    if not (isinstance(prefix, str) and prefix):
        raise ValueError(f"name_scope: prefix must be a string that is not empty, got {prefix!r}.")
    name_scopes.append(prefix)
    try:
        yield
    finally:
        name_scopes.pop()
