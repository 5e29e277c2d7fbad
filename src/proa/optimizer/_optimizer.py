"""The base of the optimizers: groups, slots, clipping and decay around a pure rule."""

from __future__ import annotations

import numbers
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from proa._engine.core import devices
from proa._engine.core.autocast import casting
from proa._engine.core.autograd import leaves
from proa._engine.core.autograd.tape import grad_mode
from proa._engine.core.primitives.elementwise import conform
from proa._engine.core.recorder import state, take_back_step
from proa._engine.core.tensor import Tensor, filled, scalar, spec_of, wrap
from proa._engine.core.value import Value
from proa._engine.ir import dtypes
from proa._engine.ir.errors import DTypeError, ShapeError
from proa._engine.ir.hot import hot
from proa._engine.ir.spec import Spec
from proa._lib.files.shards import ShardedWeight, build_sharded_state_dict
from proa._lib.optimization.clipping import Pairs
from proa._lib.optimization.prepared import MASTER, Group, Method, Prepared, Slot
from proa._lib.unsupported import refuse_overrides
from proa.optimizer import _state
from proa.optimizer._groups import NO_ATTRIBUTES, Clip, Decay, Grouped, Parameters, own_rate
from proa.optimizer._inspection import Inspectable
from proa.optimizer.lr import LRScheduler

Rate = float | LRScheduler

_SHARED = ("regularization", "_grad_clip", "_multi_precision")


class Optimizer(Grouped, Inspectable):
    """Updates `parameters` from their gradients: first clipping, then weight decay, then the rule.

    `parameters` holds tensors, or groups: dicts with "params" and the settings that differ for them. A group's
    "learning_rate" multiplies the optimizer's. A parameter's own regulariser replaces `weight_decay`.

    A subclass either overrides `step`, or defines `_create_accumulators` and `_append_optimize_op`.
    """

    # The settings that are functions of a parameter, called at every step; see `_ask`.
    _callbacks: tuple[str, ...] = ()
    _multi_precision = False
    _skip: Tensor | None = None  # set by a loss scaler during a step, which changes nothing if this is true
    _rate_tensor: Tensor | None = None  # set by a subclass, to stand in for `get_lr()` without being read

    def __init__(
        self,
        learning_rate: Rate,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: Clip = None,
        name: str | None = None,
    ) -> None:
        kind = type(self).__name__
        if not isinstance(learning_rate, numbers.Real | LRScheduler):
            error = ValueError if learning_rate is None else TypeError
            raise error(f"{kind}: learning_rate must be a number or an LRScheduler, got {learning_rate!r:.80}.")
        super().__init__(parameters, weight_decay, grad_clip)
        self._learning_rate: Rate = learning_rate if isinstance(learning_rate, LRScheduler) else float(learning_rate)
        self._name = name
        self._slots: dict[Tensor, dict[str, Tensor]] = {}
        self._signature: list[Any] | None = None
        self._prepared = Prepared()
        self._read_settings = operator.attrgetter(*_SHARED, *self._settings)
        refuse_overrides(self, "step", "_apply_optimize _create_optimization_pass _create_regularization_of_grad")
        self._has_own_update = type(self)._append_optimize_op is not Optimizer._append_optimize_op

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_signature": None, "_prepared": Prepared()}

    def _method(self, param: Tensor, settings: Mapping[str, Any]) -> Method:
        """How to update `param`. In `settings`, a callback has been replaced by its answer."""
        raise NotImplementedError(f"{type(self).__name__} must define step or _append_optimize_op.")

    def _ask(self, name: str, callback: Callable[..., Any], param: Tensor) -> Any:
        return callback(param)

    def get_lr(self) -> float:
        """The current learning rate, before the multipliers of groups and parameters."""
        rate = self._learning_rate
        return rate() if isinstance(rate, LRScheduler) else rate

    def set_lr(self, value: float) -> None:
        """Change a learning rate that no scheduler drives."""
        if not isinstance(value, numbers.Real):
            raise TypeError(f"set_lr: expected a number, got {type(value).__name__}.")
        if isinstance(self._learning_rate, LRScheduler):
            raise RuntimeError("set_lr: a scheduler drives this optimizer's rate; use set_lr_scheduler to replace it.")
        self._learning_rate = float(value)

    def set_lr_scheduler(self, scheduler: LRScheduler) -> None:
        """Take the learning rate from `scheduler` from now on."""
        if not isinstance(scheduler, LRScheduler):
            raise TypeError(f"set_lr_scheduler: expected an LRScheduler, got {type(scheduler).__name__}.")
        self._learning_rate = scheduler

    def step(self) -> None:
        """Update every parameter that has a gradient. The gradients stay until `clear_grad`."""
        try:
            self._step(self._groups())
        except BaseException:
            take_back_step()
            raise

    def _is_predicable(self) -> bool:
        """Whether `_skip` governs all that a step does, which it cannot if the user's own Python takes part."""
        is_own = type(self).step is Optimizer.step and type(self).minimize is Optimizer.minimize
        return is_own and not self._has_own_update and "step" not in vars(self)

    @hot
    def _step(self, groups: list[Group]) -> None:
        if self._has_own_update:
            return self._apply([(group, _pairs(group["params"])) for group in groups])
        # The signature is all that `_prepare` reads. While it stays the same, so does the prepared step.
        signature: list[Any] = [self._read_settings(self), getattr(self.regularization, "_coeff", None)]
        grads: list[Value] = []
        for group in groups:
            clip = group.get("grad_clip", self._grad_clip)
            if clip is not None:
                if not self._checked_clip(clip)._is_traceable():  # type: ignore[union-attr]
                    return self._apply([(group, _pairs(group["params"])) for group in groups])
                signature.append(clip._bounds())
            if len(group) > 1:
                signature.append(
                    [(k, v, getattr(v, "_coeff", None)) for k, v in group.items() if k != "params" and self._reads(k)]
                )
            for param in group["params"]:
                if param._grad is None or param.stop_gradient:
                    continue
                if param._grad_rows is None or (sparse := leaves.sparse_grad(param)) is None:
                    grads.append(param._grad._value)
                    form: Any = grads[-1].spec
                else:
                    grads += sparse.ids, sparse.rows
                    form = getattr(param, "_has_lazy_rows", False)
                own = getattr(param, "regularizer", None)
                signature += (
                    id(param), param._value.spec, form, own, own and getattr(own, "_coeff", None),
                    getattr(param, "optimize_attr", NO_ATTRIBUTES).get("learning_rate"),
                    clip and getattr(param, "need_clip", True),
                )  # fmt: skip
            for name in self._callbacks:
                if (callback := group.get(name[1:], getattr(self, name))) is not None:
                    signature.append([self._ask(name, callback, param) for param in _with_gradients(group["params"])])
            signature.append(None)
        if not grads:
            return
        if signature != self._signature:
            self._signature = None
            is_settled = not self._impose_rates(self._param_groups)
            self._prepared = self._prepare([(group, _with_gradients(group["params"])) for group in groups])
            if is_settled and not self._prepared.reads_tensors:
                self._signature = signature
        self._prepared.run(grads, float(self.get_lr()) if self._rate_tensor is None else self._rate_tensor, self._skip)

    def _prepare(
        self, groups: Sequence[tuple[Group, list[Tensor]]], *, is_clipped: bool = False, is_decayed: bool = False
    ) -> Prepared:
        """The step for these parameters. Gradients that are already clipped are also dense."""
        prepared, seen = Prepared(), set()
        for group, params in groups:
            clipped = {}
            for param in params:
                if not param.dtype.is_float:
                    raise DTypeError(f"{type(self).__name__}: parameters must be floating-point, got {spec_of(param)}.")
                if param in seen:
                    raise ValueError(f"{type(self).__name__}: a parameter ({spec_of(param)}) is listed twice.")
                seen.add(param)
                if getattr(param, "need_clip", True):
                    clipped[len(prepared.recipes)] = param
                method = self._method_in(group, param)
                is_sparse = not is_clipped and leaves.sparse_grad(param) is not None
                penalty = None if is_decayed else self._penalty(group, param)
                prepared.add(param, [*self._slots_of(param, method.slots).values()], method, penalty, is_sparse)
            if clipped and not is_clipped and (clip := group.get("grad_clip", self._grad_clip)) is not None:
                prepared.clip(clip, clipped)
        return prepared

    def _method_in(self, group: Group, param: Tensor) -> Method:
        settings = {name.lstrip("_"): group.get(name.lstrip("_"), getattr(self, name)) for name in self._settings}
        for name in self._callbacks:
            if settings[name[1:]] is not None:
                settings[name[1:]] = self._ask(name, settings[name[1:]], param)
        method = self._method(param, settings)
        return method._replace(rate=method.rate * own_rate(param))

    def _slots_of(self, param: Tensor, wanted: Sequence[Slot]) -> dict[str, Tensor]:
        """The slots of `param`, made on first use and converted if its dtype has changed."""
        slots = self._slots.setdefault(param, {})
        if self._multi_precision and param.dtype.is_half:
            wanted = [*wanted, Slot(MASTER)]
            if MASTER not in slots:
                slots[MASTER] = wrap(devices.starting_state(param._value, wanted[-1].spec(param)))
        else:
            slots.pop(MASTER, None)
        for slot in wanted:
            spec = slot.spec(param)
            if slot.name not in slots:
                slots[slot.name] = devices.filled_state(spec, slot.fill)
            elif spec_of(old := slots[slot.name]) is not spec:
                if spec_of(old).shape != spec.shape:
                    raise ShapeError(
                        f"{type(self).__name__}: the state {slot.name} has the shape {old.shape}, but its parameter "
                        f"now needs {list(spec.shape)}. Make a new optimizer."
                    )
                slots[slot.name] = conform(old, spec)
        return {slot.name: slots[slot.name] for slot in wanted}

    def _apply(self, groups: Sequence[tuple[Group, Pairs]]) -> None:
        """A step from given gradients, or with the user's own Python in it, which must run every time."""
        self._signature = None
        self._impose_rates(self._param_groups)
        with grad_mode(False), casting(None):
            clipped = []
            for group, pairs in groups:
                clip = self._checked_clip(group.get("grad_clip", self._grad_clip))
                clipped.append((group, [pair for pair in (clip(pairs) if clip else pairs) if pair[1] is not None]))
            if not self._has_own_update:
                return self._update(clipped, is_decayed=False)
            for group, pairs in clipped:
                self._create_accumulators(None, [param for param, _ in pairs])
                for param, grad in pairs:
                    penalty = self._penalty(group, param)
                    self._append_optimize_op(None, (param, grad + penalty(param, grad) if penalty else grad))
                    state.recorder.armed = False
                self._finish_update(None, pairs)
        state.recorder.armed = True

    def _update(self, groups: Sequence[tuple[Group, Pairs]], *, is_decayed: bool) -> None:
        if grads := [grad._value for _, pairs in groups for _, grad in pairs]:
            params = [(group, [param for param, _ in pairs]) for group, pairs in groups]
            prepared = self._prepare(params, is_clipped=True, is_decayed=is_decayed)
            prepared.run(grads, float(self.get_lr()) if self._rate_tensor is None else self._rate_tensor, self._skip)

    def apply_gradients(self, params_grads: Iterable[tuple[Tensor, Tensor | None]]) -> None:
        """`step` with the given (parameter, gradient) pairs in place of `.grad`."""
        grads = {param: grad for param, grad in params_grads if grad is not None and not param.stop_gradient}
        self._apply([(group, [(p, grads[p]) for p in group["params"]]) for group in self._regrouped(grads)])

    def backward(
        self,
        loss: Tensor,
        startup_program: Any = None,
        parameters: Iterable[Tensor] | None = None,
        no_grad_set: Iterable[Tensor | str] | None = None,
        callbacks: None = None,
    ) -> Pairs:
        """The (parameter, gradient) pairs that an earlier `loss.backward()` left."""
        if callbacks is not None:
            raise NotImplementedError("Optimizer.backward: callbacks are not supported.")
        return _pairs(self._chosen(loss, startup_program, parameters, no_grad_set))

    def minimize(
        self,
        loss: Tensor,
        startup_program: Any = None,
        parameters: Iterable[Tensor] | None = None,
        no_grad_set: Iterable[Tensor | str] | None = None,
    ) -> tuple[list[Any], Pairs]:
        """`step`, for some `parameters` if they are given. Call `loss.backward()` first.

        Returns an empty list of ops and the (parameter, gradient) pairs.
        """
        params = self._chosen(loss, startup_program, parameters, no_grad_set)
        if parameters or no_grad_set:
            self._step(self._regrouped(params))
        else:
            self.step()
        # Making a row-sparse gradient dense records an op, which must not be taken for the start of the next step.
        recorder = state.recorder
        armed, recorder.armed = recorder.armed, False
        pairs = _pairs(params)
        recorder.armed = armed
        return [], pairs

    def _chosen(self, loss: Tensor, program: Any, parameters: Any, no_grad_set: Any) -> list[Tensor]:
        if not isinstance(loss, Tensor):
            raise TypeError(f"minimize: loss must be a tensor, got {type(loss).__name__}.")
        if program is not None:
            raise NotImplementedError("minimize: startup_program is for static programs, which are not supported.")
        params = self._checked_parameters(parameters) if parameters else self._parameters()
        if no_grad_set:
            left_out = set(no_grad_set)
            params = [param for param in params if param not in left_out and param.name not in left_out]
        return params

    def clear_grad(self, set_to_zero: bool = True) -> None:
        """Make the gradients zero, or with `set_to_zero=False` drop them, so that `step` skips unused parameters."""
        for group in self._groups():
            leaves.clear_grads(group["params"], set_to_zero)
        recorder = state.recorder
        if recorder.armed:
            recorder.run("optimizer step")

    def clear_gradients(self, set_to_zero: bool = True) -> None:
        """Another name for `clear_grad`."""
        self.clear_grad(set_to_zero)

    def zero_grad(self, set_to_none: bool = True) -> None:
        """`clear_grad`, as PyTorch spells it."""
        self.clear_grad(not set_to_none)

    def _wanted_slots(self) -> dict[Tensor, Sequence[Slot] | None]:
        """Each parameter's slots, or None where only the user's subclass knows them."""
        is_known = type(self)._method is not Optimizer._method
        return {
            param: self._method_in(group, param).slots if is_known else None
            for group in self._regrouped([*self._parameters(), *self._slots])
            for param in group["params"]
        }

    def state_dict(self) -> dict[str, Any]:
        """The slots under "<parameter name>_<slot>_0", any "master_weights", and any "LR_Scheduler"."""
        wanted = self._wanted_slots()
        if self._slots:  # With every trainable parameter listed, the state can be matched without their names.
            self._make_slots([param for param in wanted if not param.stop_gradient], wanted)
        result = _state.exported(self._slots, wanted)
        if isinstance(self._learning_rate, LRScheduler):
            result["LR_Scheduler"] = self._learning_rate.state_dict()
        return result

    def _make_slots(self, params: list[Tensor], wanted: Mapping[Tensor, Sequence[Slot] | None]) -> None:
        for param in params:
            if param not in self._slots and (slots := wanted[param]) is not None:
                self._slots_of(param, slots)
        if self._has_own_update:
            self._create_accumulators(None, params)

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Load what `state_dict` gave, also into a rebuilt model whose parameters have other names.

        State that does not fit raises ValueError and changes nothing.
        """
        wanted = self._wanted_slots()
        if self._has_own_update:
            self._make_slots([param for param in wanted if not param.stop_gradient], wanted)
        loaded = _state.imported(state_dict, self._slots, wanted)
        if isinstance(self._learning_rate, LRScheduler):
            if "LR_Scheduler" not in state_dict:
                raise ValueError("set_state_dict: this optimizer has a scheduler, but the state has no 'LR_Scheduler'.")
            self._learning_rate.set_state_dict(state_dict["LR_Scheduler"])
        self._slots, self._signature, self._prepared = loaded, None, Prepared()

    def sharded_state_dict(self, model_sharded_state_dict: Mapping[str, ShardedWeight]) -> dict[str, ShardedWeight]:
        """The state so far, under the paths of its parameters in the model, for `distributed.save_state_dict`."""
        paths = {part.local_tensor: key for key, part in sorted(model_sharded_state_dict.items(), reverse=True)}
        named = {
            f"{paths[param]}.{'w' if name == MASTER else name}_0": tensor
            for param, slots in self._slots.items()
            for name, tensor in slots.items()
        }
        return build_sharded_state_dict(named)

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Another name for `set_state_dict`."""
        self.set_state_dict(state_dict)

    # What follows is the protocol that subclasses of Paddle's optimizers are written against.

    def _create_accumulators(self, block: Any, parameters: list[Tensor]) -> None:
        if not self._has_own_update:
            self._make_slots(parameters, self._wanted_slots())

    def _append_optimize_op(self, block: None, param_and_grad: tuple[Tensor, Tensor]) -> None:
        groups = self._regrouped(param_and_grad[:1])
        self._update([(group, [param_and_grad]) for group in groups if group["params"]], is_decayed=True)

    def _finish_update(self, block: None, parameters_and_grads: Pairs) -> None:
        pass

    def _add_accumulator(
        self, name: str, param: Tensor, dtype: Any = None, fill_value: float = 0.0, shape: Sequence[int] | None = None,
        type: Any = None, device: Any = None,
    ) -> Tensor:  # fmt: skip
        spec = spec_of(param) if shape is None else Spec(shape, param.dtype)
        new = filled(spec if dtype is None else spec.with_dtype(dtypes.as_dtype(dtype)), fill_value)
        return self._slots.setdefault(param, {}).setdefault(name, new)

    def _get_accumulator(self, name: str, param: Tensor) -> Tensor:
        return self._slots[param][name]

    def _create_param_lr(self, param_and_grad: tuple[Tensor, Tensor]) -> Tensor:
        param = param_and_grad[0]
        return scalar(self.get_lr() * own_rate(param), dtypes.accumulator(param.dtype))


def _with_gradients(params: Iterable[Tensor]) -> list[Tensor]:
    return [param for param in params if param._grad is not None and not param.stop_gradient]


def _pairs(params: Iterable[Tensor]) -> Pairs:
    return [(p, grad) for p in params if not p.stop_gradient and (grad := leaves.get_grad(p)) is not None]
