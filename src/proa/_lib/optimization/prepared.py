"""Binds a traced step to the tensors and numbers of one optimizer."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from proa._engine.core import views
from proa._engine.core.autograd import leaves
from proa._engine.core.primitive import Call
from proa._engine.core.primitives.elementwise import astype
from proa._engine.core.primitives.movement import reshaped
from proa._engine.core.recorder import state
from proa._engine.core.tensor import Tensor, wrap
from proa._engine.core.value import Value
from proa._engine.ir import dtypes
from proa._engine.ir.dtypes import DType
from proa._engine.ir.errors import NonFiniteError, ShapeError
from proa._engine.ir.hot import hot
from proa._engine.ir.spec import Shape, Spec
from proa._lib.optimization.clipping import ClipGradBase
from proa._lib.optimization.step import Clipping, Formula, Misfit, Recipe, Tally, traced_step

MASTER = "fp32_master"


class Penalty(Protocol):
    """Adds `_coeff * _slope(param)` to a gradient."""

    _coeff: float

    def _slope(self, param: Tensor, /) -> Tensor: ...


class Slot(NamedTuple):
    """State that a rule keeps for each parameter: by default one number an element, in at least 32 bits."""

    name: str
    fill: float = 0
    shape: Shape | None = None
    dtype: DType | None = None
    is_saved_wide: bool = False  # one number, which Paddle's files repeat for each element

    def spec(self, param: Tensor) -> Spec:
        dtype = self.dtype or dtypes.accumulator(param.dtype)
        return param._value.spec.with_dtype(dtype) if self.shape is None else Spec(self.shape, dtype)


class Given(NamedTuple):
    """Stands for a number that stays in the graph: one of the values that each `run` is given."""

    place: int


class Method(NamedTuple):
    """How an optimizer updates one parameter: a function from `rules`, and what to pass it."""

    rule: Callable[..., Sequence[Tensor]]
    slots: Sequence[Slot] = ()
    numbers: Mapping[str, Any] = {}  # these may change from step to step without a new plan
    attrs: Mapping[str, Any] = {}
    rate: float = 1.0  # multiplies the learning rate
    rests_at_zero: bool = False  # a zero gradient changes nothing, so skipping its rows is exact
    is_lazy: bool = False  # rows without a gradient are skipped, although that changes the result


class Prepared:
    """A step for a fixed set of parameters and settings. Only gradients, the rate and `given` numbers vary.

    Errors call the parameters by `names`, or else by their own.
    """

    __slots__ = (
        "given", "names", "recipes", "clippings", "tallies", "params", "state", "written", "rewritten", "places",
        "numbers", "rates", "rate", "call", "reads_tensors",
    )  # fmt: skip

    def __init__(self, given: int = 0, names: Sequence[str] = ()) -> None:
        self.given, self.names = given, names
        self.recipes: list[Recipe] = []
        self.clippings: list[Clipping] = []
        self.tallies: list[Tally] = []
        self.params: list[Tensor] = []
        self.state: list[Tensor] = []  # each parameter followed by its slots
        self.written: list[Tensor] = []  # that, and then the tallies
        self.rewritten: list[tuple[Tensor, bool]] = []  # parameters whose `.grad` is replaced, and whether by rows
        self.places: dict[tuple[str, float, DType], int] = {}
        self.numbers: list[Value] = []  # which follow the given ones
        self.rates: list[tuple[int, float]] = []
        self.rate: float | None = None
        self.call: Call | None = None
        self.reads_tensors = False

    def _place(self, name: str, number: Any, dtype: DType) -> int:
        if isinstance(number, Given):
            return number.place
        self.reads_tensors |= isinstance(number, Tensor)
        key = name, float(number), dtype
        if key not in self.places:
            self.places[key] = self.given + len(self.numbers)
            if name == "lr":
                self.rates.append((len(self.numbers), key[1]))
            self.numbers.append(Value(Spec((), dtype), key[1]))
        return self.places[key]

    def add(self, param: Tensor, slots: list[Tensor], method: Method, penalty: Penalty | None, is_sparse: bool) -> None:
        """Update `param` too. `slots` are those of `method`, in order, and then perhaps the master copy."""
        numbers = {"lr": method.rate, **method.numbers}
        slope = None
        if penalty is not None and penalty._coeff != 0:
            numbers["penalty"], slope = penalty._coeff, penalty._slope
        has_master = len(slots) > len(method.slots)
        is_elementwise = tuple([slot.shape is None for slot in method.slots] + [True] * has_master)
        formula = Formula(method.rule, tuple(method.attrs.items()), tuple(numbers), slope, is_elementwise, has_master)
        dtype = dtypes.accumulator(param.dtype)
        places = tuple(self._place(name, number, dtype) for name, number in numbers.items())
        skips_rows = method.is_lazy or (is_sparse and method.rests_at_zero and slope is None)
        self.recipes.append(Recipe(formula, places, is_sparse, skips_rows))
        self.params.append(param)
        self.state += param, *slots
        self.written += param, *slots

    def tally(self, tensor: Tensor, given: Given, factor: float | Given | None = None) -> None:
        """Multiply `tensor`, which is `given`, by `factor` in each step, or count in it. Add the parameters first."""
        self.tallies.append(Tally(given.place, None if factor is None else self._place("by", factor, tensor.dtype)))
        self.written.append(tensor)

    def clip(self, clip: ClipGradBase, members: dict[int, Tensor]) -> None:
        """Clip the gradients of these parameters together. They go by their places among those added."""
        bounds = tuple(self._place(f"bound {i}", bound, dtypes.float64) for i, bound in enumerate(clip._bounds()))
        self.clippings.append(Clipping(clip._clipped, bounds, tuple(members), clip._keeps_zeros(), clip._rewrites_grad))
        if clip._rewrites_grad:
            self.rewritten += [(param, self.recipes[index].is_sparse) for index, param in members.items()]

    @hot
    def run(self, values: list[Value], rate: float | Tensor, skip: Tensor | None, given: Iterable[Value] = ()) -> None:
        """Record the step, which changes nothing if `skip` is true. `values` are the gradients; the list is used up."""
        if isinstance(rate, Tensor):  # which is never read
            self.rate, rate = None, reshaped(wrap(rate._value), ())
            for place, factor in self.rates:
                own = astype(rate, self.numbers[place].spec.dtype)
                self.numbers[place] = (own if factor == 1 else own * factor)._value
        elif rate != self.rate:
            self.rate = None
            for place, factor in self.rates:
                self.numbers[place] = Value(self.numbers[place].spec, rate * factor)
            self.rate = rate
        for tensor in self.state:
            values.append(tensor._value)
        values += given
        values += self.numbers
        if skip is not None:
            values.append(skip._value)
        self.call = self.call or traced_step(tuple(self.recipes), tuple(self.clippings), tuple(self.tallies))
        try:
            results = state.recorder.record(self.call, (), values)[1]
        except Misfit as error:
            index, own, grad = error.args
            rule = f"it must be floating-point and fit its gradient, which is {grad}"
            raise ShapeError(f"{self._name(index)} is {own}; {rule}.") from None
        except NonFiniteError as error:
            raise NonFiniteError(f"{error}\n  for {self._describe(error.index)}") from None
        views.end_step(self.written, results)
        if self.rewritten:
            rest = iter(results[len(self.written) :])
            for param, is_sparse in self.rewritten:
                if is_sparse:
                    leaves.set_sparse_grad(param, next(rest), next(rest))
                else:
                    leaves.set_grad(param, next(rest))
        values.clear()

    def _name(self, index: int) -> str:
        return self.names[index] if self.names else self.params[index].name

    def _describe(self, result: int) -> str:
        for index, recipe in enumerate(self.recipes):
            if result <= len(recipe.formula.is_elementwise):
                return f"{'the optimizer state of' if result else 'the parameter'} {self._name(index)}"
            result -= 1 + len(recipe.formula.is_elementwise)
        return "the optimizer's own state" if result < len(self.tallies) else "a clipped gradient"


def adam_numbers(settings: Mapping[str, Any], **others: Any) -> dict[str, Any]:
    return {name: settings[name] for name in ("beta1", "beta2", "epsilon")} | others


def adam_slots(settings: Mapping[str, Any], dtype: DType | None = None) -> list[Slot]:
    powers = [Slot(f"{beta}_pow_acc", float(settings[beta]), (1,)) for beta in ("beta1", "beta2")]
    peak = [Slot("moment2_max", dtype=dtype)] if settings.get("amsgrad") else []
    return [Slot("moment1", dtype=dtype), Slot("moment2", dtype=dtype), *powers, *peak]


Group = dict[str, Any]
