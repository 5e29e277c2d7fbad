"""Training, evaluation and prediction in one object."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any

from proa._engine import release
from proa._lib.training.loop import Loop
from proa._lib.trees import listed
from proa._lib.workers.arguments import count
from proa.compat.mindspore import amp, context, nn
from proa.compat.mindspore.context import ParallelMode as ParallelMode
from proa.compat.mindspore.parallel._utils import _broadcast_if_asked, _get_device_num, _get_parallel_mode
from proa.compat.mindspore.train._resume import TrainCheckpoint, set_modes
from proa.compat.mindspore.train.callback import RunContext, TimeMonitor, _InternalCallbackParam
from proa.compat.mindspore.train.callback._base import entered, notifier
from proa.compat.mindspore.train.dataset_helper import DatasetHelper
from proa.compat.mindspore.train.metrics import Loss, get_metrics

__all__ = ["Model"]


class _DataWrapper(nn.Cell):
    """In sink mode, callbacks find the training cell inside this one."""

    def __init__(self, network: nn.Cell) -> None:
        super().__init__(auto_prefix=False)
        self.network = network


class Model:
    """Runs `network` over datasets. Without `loss_fn` it must give the loss, and without `optimizer` train itself.

    `eval_indexes` are the places of the loss, the prediction and the label in the output of `eval_network`. The
    keywords `loss_scale_manager` and `keep_batchnorm_fp32` override the choices of `amp_level`.
    """

    def __init__(
        self, network: Any, loss_fn: Any = None, optimizer: Any = None, metrics: Any = None, eval_network: Any = None,
        eval_indexes: list[int] | None = None, amp_level: str = "O0", boost_level: str = "O0", **kwargs: Any,
    ) -> None:  # fmt: skip
        kwargs.pop("boost_config_dict", None)  # which counts only at a boost level
        if unknown := kwargs.keys() - {"loss_scale_manager", "keep_batchnorm_fp32"}:
            raise ValueError(f"Model: there are no settings {sorted(unknown)}.")
        if kwargs.get("loss_scale_manager") is not None and optimizer is None:
            raise ValueError("Model: a loss_scale_manager needs an optimizer.")
        self._network, self._loss_fn, self._optimizer, self._amp_level = network, loss_fn, optimizer, amp_level
        self._loss_scale_manager, self._metric_fns = kwargs.get("loss_scale_manager"), get_metrics(metrics)
        self._train_network = network if loss_fn is None else nn.WithLossCell(network, loss_fn)
        if optimizer is not None:
            self._train_network = amp.build_train_network(network, optimizer, loss_fn, amp_level, boost_level, **kwargs)
        if eval_indexes is not None and len(eval_indexes) != 3:
            raise ValueError(f"Model: eval_indexes must be three places, got {eval_indexes!r}.")
        if self._metric_fns and eval_network is None:
            if loss_fn is None:
                raise ValueError("Model: metrics need a loss_fn or an eval_network.")
            eval_network, eval_indexes = nn.WithEvalCell(network, loss_fn, amp_level in ("O2", "O3", "auto")), [0, 1, 2]
        self._eval_network, self._eval_indexes = eval_network, eval_indexes
        self._has_evaluated = False
        self._layers: list[Any] = []  # the built-in ones with parameters
        self._graph_modes: list[tuple[Any, bool]] = []

    @property
    def train_network(self) -> Any:
        """The cell that takes one step."""
        return self._train_network

    @property
    def eval_network(self) -> Any:
        """The cell whose outputs go to the metrics."""
        return self._eval_network

    @property
    def predict_network(self) -> Any:
        """The network itself."""
        return self._network

    def build(self, *datasets: Any, **options: Any) -> None:
        """Nothing, since steps are compiled as they come."""

    def train(
        self, epoch: int, train_dataset: Any, callbacks: Any = None, dataset_sink_mode: bool | None = None,
        sink_size: int = -1, initial_epoch: int = 0, *, checkpoint: Any = None, checkpoint_freq: int | None = None,
    ) -> None:  # fmt: skip
        """Train up to the epoch `epoch`. In sink mode an epoch is `sink_size` steps, if that is given.

        `checkpoint` names a file that is written after each epoch, every `checkpoint_freq` steps, and on SIGTERM or
        Ctrl-C. If it exists, the run goes on from it, and ends with the bits of an unbroken one.
        """
        plan = callbacks, dataset_sink_mode, False, sink_size, initial_epoch
        Model.fit(self, epoch, train_dataset, None, 1, *plan, checkpoint=checkpoint, checkpoint_freq=checkpoint_freq)

    def fit(
        self, epoch: int, train_dataset: Any, valid_dataset: Any = None, valid_frequency: Any = 1,
        callbacks: Any = None, dataset_sink_mode: bool | None = None, valid_dataset_sink_mode: bool = False,
        sink_size: int = -1, initial_epoch: int = 0, *, checkpoint: Any = None, checkpoint_freq: int | None = None,
    ) -> None:  # fmt: skip
        """`train`, with an evaluation after every `valid_frequency` epochs, or after those that it lists."""
        if count("Model", "epoch", epoch) <= count("Model", "initial_epoch", initial_epoch, 0):
            raise ValueError(f"Model: epoch={epoch} must be larger than initial_epoch={initial_epoch}.")
        if valid_dataset is not None and not self._metric_fns:
            raise ValueError("Model.fit: a valid_dataset needs metrics.")
        if checkpoint_freq is not None and checkpoint is None:
            raise ValueError("Model.train: checkpoint_freq needs checkpoint, the file to write.")
        sinks = release.of("mindspore") < (2,) if dataset_sink_mode is None else dataset_sink_mode
        helper = DatasetHelper(train_dataset, sinks, sink_size)
        state = self._state("train", helper, callbacks, sinks)
        state.update(epoch_num=epoch, train_dataset=train_dataset, valid_dataset=valid_dataset, latest_ckpt_file=None)
        due = valid_frequency if isinstance(valid_frequency, list) else range(0, epoch + 1, valid_frequency)
        self._train_network.set_train()
        _broadcast_if_asked(self._train_network.get_parameters())
        self._has_evaluated, self._graph_modes = False, []
        cells = [cell for _, cell in self._train_network.cells_and_names()]
        self._layers = [cell for cell in cells if cell._params and type(cell).__module__.startswith(nn.layer.__name__)]
        # An accelerator runs a sunk epoch without the host, so programs expect their callbacks only once for it.
        is_graph, run = context.get_context("mode") == context.GRAPH_MODE, RunContext(state)
        is_sunk = state.dataset_sink_mode and is_graph
        if checkpoint is not None:
            plan = {"initial_epoch": initial_epoch, "is_sunk": is_sunk}
            checkpoint = TrainCheckpoint(checkpoint, checkpoint_freq, self, helper, run, **plan)
        loop = Loop(checkpoint, initial_epoch)

        def begin(done: int) -> None:
            state.cur_epoch_num = done + 1
            notify("epoch_begin")
            if is_sunk:
                state.cur_step_num += 0 if loop.position.step else state.batch_num
                notify("step_begin")

        def train(done: int) -> None:
            is_done = (lambda: False) if is_sunk else run.get_stop_requested
            for row in loop.training(helper._rest(loop.position.step), is_done):
                self._step(row, state, None if is_sunk else notify)
            if not loop.position.step:
                raise RuntimeError(f"Model: epoch {done + 1} has no rows. The source's __iter__ must restart it.")
            if is_sunk:
                notify("step_end")

        def evaluate(done: int) -> None:
            if valid_dataset is not None and done + 1 in due:
                state.update(self._validate(valid_dataset, listeners, state, loop))
            notify("epoch_end")
            state.pop("metrics", None)
            state.pop("eval_results", None)

        with entered(state.list_callback) as listeners, contextlib.closing(helper), loop.running():
            notify = notifier(listeners, "train", run)
            notify("begin")
            loop.run(epoch, begin, train, evaluate, run.get_stop_requested)
            notify("end")

    def _state(self, mode: str, helper: DatasetHelper, callbacks: Any, sinks: bool) -> _InternalCallbackParam:
        if not (steps := helper.sink_size()):
            raise ValueError("Model: the dataset has no rows. Is the batch larger than it, with drop_remainder?")
        sinks = bool(sinks) and context.get_context("device_target") != "CPU"
        shown = _DataWrapper(self._train_network) if sinks and mode == "train" else self._train_network
        return _InternalCallbackParam(
            mode=mode, network=self._network, train_network=shown, eval_network=self._eval_network,
            loss_fn=self._loss_fn, optimizer=self._optimizer, loss_scale_mananger=self._loss_scale_manager,
            parallel_mode=_get_parallel_mode(), device_number=_get_device_num(), list_callback=listed(callbacks),
            batch_num=steps, dataset_sink_mode=sinks, cur_step_num=0, net_outputs=None, initial_step=0,
            last_save_ckpt_step=None,
        )  # fmt: skip

    def _resume_training(self) -> None:
        """Undo what an evaluation has done to the modes of the cells, but not a callback's freezing of some."""
        if self._graph_modes:  # The original runs the graph that it compiled for the first step.
            return set_modes(self._graph_modes)
        is_off = bool(self._layers) and not any(layer.training for layer in self._layers)
        if self._has_evaluated or is_off or not self._network.training:
            self._train_network.set_train()
        self._has_evaluated = False
        if context.get_context("mode") == context.GRAPH_MODE:
            self._graph_modes = [(cell, cell.training) for _, cell in self._train_network.cells_and_names()]

    def _step(self, row: Any, state: Any, notify: Callable[[str], None] | None) -> None:
        if self._loss_fn is not None and len(row) != 2:
            raise ValueError(f"Model: with a loss_fn, a row must be the data and the label; got {len(row)} columns.")
        state["train_dataset_element"] = row
        if notify:
            state["cur_step_num"] += 1
            notify("step_begin")
        self._resume_training()
        state["net_outputs"] = outputs = self._train_network(*row)
        if (manager := self._loss_scale_manager) is not None and manager.get_drop_overflow_update():
            manager.update_loss_scale(bool(outputs[1]))
        if notify:
            notify("step_end")

    def eval(self, valid_dataset: Any, callbacks: Any = None, dataset_sink_mode: bool = False) -> dict[str, Any]:
        """Each metric over the dataset, by name."""
        if not self._metric_fns:
            raise ValueError("Model.eval: the model has no metrics.")
        helper = DatasetHelper(valid_dataset, False)
        state = self._state("eval", helper, callbacks, dataset_sink_mode)
        with entered(state.list_callback) as listeners:
            self._evaluate(helper, state, notifier(listeners, "eval", RunContext(state)), Loop())
        return state.metrics

    def _validate(self, dataset: Any, listeners: list[Any], training: Any, loop: Loop) -> dict[str, Any]:
        helper = DatasetHelper(dataset, False)
        state = _InternalCallbackParam(training, mode="eval", batch_num=helper.sink_size(), cur_step_num=0)
        listeners = [TimeMonitor() if type(each) is TimeMonitor else each for each in listeners]
        timers = [each for each in listeners if type(each) is TimeMonitor]
        tell_all = notifier(listeners, "eval", run := RunContext(state), skips_old=True)
        tell_timers, loss = notifier(timers, "eval", run), Loss()

        def notify(event: str) -> None:
            if event == "step_end" and self._eval_indexes:
                loss.update(state.net_outputs[self._eval_indexes[0]].reshape(-1))
            if event == "epoch_end":
                state.eval_results = state.metrics | ({"eval_loss": loss.eval()} if self._eval_indexes else {})
            tell_all(event)
            tell_timers(event)

        self._evaluate(helper, state, notify, loop)
        return {"metrics": state.metrics, "eval_results": state.eval_results}

    def _evaluate(self, helper: DatasetHelper, state: Any, notify: Callable[[str], None], loop: Loop) -> None:
        metrics, places, state.valid_dataset = self._metric_fns or {}, self._eval_indexes, helper.dataset
        for metric in metrics.values():
            metric.clear()
        self._eval_network.set_train(False)
        self._has_evaluated = True
        notify("begin")
        notify("epoch_begin")
        for row in loop.evaluating(helper):
            state.update(cur_step_num=state["cur_step_num"] + 1, eval_dataset_element=row)
            notify("step_begin")
            state.net_outputs = outputs = self._eval_network(*row)
            outputs = outputs if isinstance(outputs, tuple | list) else (outputs,)
            for metric in metrics.values():
                chosen = range(len(outputs)) if not places else places[:1] if isinstance(metric, Loss) else places[1:]
                metric.update(*[outputs[place] for place in chosen])
            notify("step_end")
        state.metrics = {name: metric.eval() for name, metric in metrics.items()}
        notify("epoch_end")
        notify("end")

    def predict(self, *predict_data: Any, backend: None = None, config: None = None) -> Any:
        """The network's output, in evaluation mode."""
        if backend is not None or config is not None:
            raise NotImplementedError("Model.predict: backend and config are not supported.")
        self._has_evaluated = True
        return self._network.set_train(False)(*predict_data)
