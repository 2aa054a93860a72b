"""One call of a prepared module: its forward pass now, and its backward pass when autograd asks."""

import contextlib
import math
import weakref
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch

from ooc import _core
from ooc._call_trace import CallTrace, Output, as_traced
from ooc._errors import InputError, notify
from ooc._lazy_output import lazy_output
from ooc._templates import fill
from ooc._tiers import Tiers

_LEAST_LAZY = 2**16  # Elements. A smaller output costs less than a second pass would.
_READS_UNTIL_EAGER = 2

# Those with outputs that nobody has read yet.
waiting_calls: "weakref.WeakSet[Call]" = weakref.WeakSet()


def _empty_in_planned_order(shape: Sequence[int]) -> Any:
    """Plans have axis 1 of four last. See model/routines.h."""
    order = torch.channels_last if len(shape) == 4 else torch.contiguous_format
    return torch.empty(shape, dtype=torch.float32, memory_format=order)


def _as_in_memory(tensor: Any) -> Any:
    return tensor.permute(0, 2, 3, 1) if tensor.ndim == 4 else tensor


def _copy_for_plan(tensor: Any) -> Any:
    return _as_in_memory(_empty_in_planned_order(tensor.shape).copy_(tensor.detach()))


class _Saved(np.ndarray[Any, Any]):
    """Autograd keeps it as a saved tensor, and so frees its frame when it frees the graph."""

    frame: _core.Frame
    tensors: dict[str, Any]


_saved_by_address: "weakref.WeakValueDictionary[int, _Saved]" = weakref.WeakValueDictionary()


def _as_saved_tensor(frame: _core.Frame, tensors: dict[str, Any]) -> Any:
    saved = np.zeros(1, np.int64).view(_Saved)
    saved[0], saved.frame, saved.tensors = id(saved), frame, tensors
    _saved_by_address[id(saved)] = saved
    return torch.from_numpy(saved)


class _Passes(torch.autograd.Function):  # type: ignore[misc]
    """Its inputs are the tensors of the `learners`, and its outputs those that are `chosen`."""

    @staticmethod
    def forward(
        context: Any, call: "Call", chosen: list[int], learners: list[str], *tensors: Any
    ) -> tuple[Any, ...]:
        routine, frame, results = call.run_forward(chosen, learns=True)
        needed = routine.arguments[1] if len(routine.arguments) > 1 else set()
        read = {name: x for name, x in call.arguments.items() if name in needed}
        weights = {name: read.pop(name) for name in call.versions if name in read}
        context.save_for_backward(_as_saved_tensor(frame, read), *weights.values())
        context.weight_names = list(weights)
        context.outputs = {index: call.trace.outputs[index] for index in chosen}
        context.shapes = {name: x.shape for name, x in zip(learners, tensors, strict=True)}
        context.needed, context.allocate = needed, call.allocate_gradient
        context.sizes = routine.gradient_sizes
        context.run = partial(call.tiers.run, routine, 1, inputs=call.step)
        context.set_materialize_grads(False)
        pairs = zip(chosen, results, strict=True)
        context.mark_non_differentiable(*(x for i, x in pairs if f"gradient of {i}" not in needed))
        return tuple(results)

    @staticmethod
    def backward(context: Any, *given: Any) -> tuple[Any, ...]:
        if torch.is_grad_enabled():
            raise InputError(
                "a prepared model has no double backward, which create_graph=True asks for. "
                "Leave this model unprepared, or drop the term that needs it."
            )
        token, *weights = context.saved_tensors
        if (saved := _saved_by_address.get(int(token))) is None:
            raise InputError(
                "a saved_tensors_hooks, such as save_on_cpu, has copied what a prepared model "
                "saved. Call the model outside it: ooc keeps activations within its own budgets."
            )
        tensors = saved.tensors | dict(zip(context.weight_names, weights, strict=True))
        reached: set[str] = set()
        for (index, output), gradient in zip(context.outputs.items(), given, strict=True):
            if f"gradient of {index}" in context.needed:
                reached |= set() if gradient is None else output.learners
                values = torch.zeros(()).expand(output.shape) if gradient is None else gradient
                tensors[f"gradient of {index}"] = _copy_for_plan(values)
        gradients = {
            name: _Gradient(shape, context.sizes.get(name), context.allocate)
            for name, shape in context.shapes.items()
            if f"{name}:gradient" in context.needed
        }
        tensors |= {f"{name}:gradient": x.stored for name, x in gradients.items()}
        context.run(tensors, saved.frame)
        found = {name: gradients.pop(name).ordered() for name in reached & gradients.keys()}
        unused = (i for i, x in zip(context.outputs, given, strict=True) if x is None)
        if any(f"gradient of {index}" in context.needed for index in unused):
            _warn_if_not_finite(found.values())
        return None, None, None, *map(found.get, context.shapes)


def _warn_if_not_finite(gradients: Iterable[Any]) -> None:
    if any(gradient.sum().isnan() for gradient in gradients):
        notify(
            "Some gradients are NaN, and the loss leaves out one of the model's outputs. ooc gives "
            "that a gradient of zeros, which an infinite slope turns into NaN. Return it detached."
        )


class _Gradient:
    """Room for a plan to write a gradient in. Only a weight has `sizes`: see model/routines.h."""

    def __init__(
        self, shape: Sequence[int], sizes: list[int] | None, allocate: Callable[..., Any]
    ) -> None:
        self._allocate = allocate
        self._values = _empty_in_planned_order(shape) if sizes is None else allocate(shape)
        self._sizes = sizes
        self.stored = _as_in_memory(self._values) if sizes is None else self._values

    def ordered(self) -> Any:
        if self._sizes is None or 1 in self._sizes[1:]:
            return self._values.contiguous()
        a, b, c = self._sizes
        result = self._allocate(self._values.shape)
        result.view(a, b, c).copy_(self._values.view(a, c, b).transpose(1, 2))
        return result


class Call:
    def __init__(
        self,
        trace: CallTrace,
        tiers: Tiers,
        module: Any,
        tensors: Sequence[Any],
        uses_bf16: bool,
        has_tiered_weights: bool,
    ) -> None:
        self.trace, self.tiers, self._uses_bf16 = trace, tiers, uses_bf16
        self.allocate_gradient = (
            tiers.zeros if has_tiered_weights else partial(torch.empty, dtype=torch.float32)
        )
        self._buffers = dict(module.named_buffers("model", remove_duplicate=False))
        weights = dict(module.named_parameters("model"))
        inputs = dict(zip(trace.input_names, tensors, strict=True))
        self._tensors = inputs | weights | self._buffers
        self._learns = torch.is_grad_enabled()
        self.versions = {name: weight._version for name, weight in weights.items()}

        given = [*tensors, *(self._buffers[name] for name in trace.fed_buffers)]
        with torch.no_grad(), torch.autocast("cpu", enabled=False):
            arrays = trace.preparation.run(list(map(as_traced, given)))
        feeds = {name: torch.from_numpy(array) for name, array in arrays.items()}
        feeds |= {name: inputs[name] for name in trace.learning_inputs}
        self.arguments = weights | {name: _copy_for_plan(x) for name, x in feeds.items()}
        self.step = _core.StepInputs()
        self._has_run = False
        self.summary: dict[str, Any] = {}

    def _add_statistics(self, routine: _core.Routine) -> list[str]:
        """Gives the run its own copy of each batch norm's buffers, and returns their names."""
        names = [name for name in routine.arguments[0] if name in self._buffers]
        names = [name for name in names if name not in self.trace.fed_buffers]
        for name in names:
            source = self.arguments.get(name, self._buffers[name])
            self.arguments[name] = source.to(torch.float32, copy=True)
        for counter in routine.counters:
            means = self._buffers[counter.replace("num_batches_tracked", "running_mean")]
            self.arguments[f"{counter}:copy"] = torch.full(
                means.shape, float(self._buffers[counter])
            )
        return names

    def run_forward(
        self, chosen: Sequence[int], learns: bool
    ) -> tuple[_core.Routine, _core.Frame, list[Any]]:
        """Only the first run of a call changes the module, and later ones repeat its draws."""
        routine, draws = self.trace.routine(self.tiers, chosen, learns, self._uses_bf16)
        if draws and self.step.random_key == 0:
            self.step.random_key = int(torch.randint(1, 2**62, ()))
        statistics = self._add_statistics(routine)
        outputs = [self.trace.outputs[index] for index in chosen]
        results = [_empty_in_planned_order(output.shape) for output in outputs]
        named = {f"result of {i}": _as_in_memory(x) for i, x in zip(chosen, results, strict=True)}
        frame = self.tiers.make_frame(routine)
        self.tiers.run(routine, 0, self.arguments | named, frame, self.step)
        if not self._has_run:
            self._has_run = True
            self.summary = _summary_of(routine, frame)
            for name in statistics if routine.counters else ():
                self._buffers[name].copy_(self.arguments[name])
            for counter in routine.counters:
                self._buffers[counter].add_(1)
        pairs = zip(results, outputs, strict=True)
        return routine, frame, [x.to(output.dtype).contiguous() for x, output in pairs]

    def _compute(self, chosen: list[int]) -> Sequence[Any]:
        learners = sorted(frozenset().union(*(self.trace.outputs[i].learners for i in chosen)))
        if not (self._learns and learners):
            with torch.no_grad():
                return self.run_forward(chosen, learns=False)[2]
        with torch.enable_grad():
            tensors = (self._tensors[name] for name in learners)
            results: Sequence[Any] = _Passes.apply(self, chosen, learners, *tensors)
        return results

    def _may_wait(self, index: int) -> bool:
        """Beside a loss, a large output such as the logits is computed only if it is read."""
        results = self.trace.outputs[: self.trace.result_count]
        return (
            any(output.shape == () and output.dtype.is_floating_point for output in results)
            and math.prod(results[index].shape) >= _LEAST_LAZY
            and self.trace.reads_in_a_row[index] < _READS_UNTIL_EAGER
        )

    def _read_late(self, index: int, earlier_reads: int) -> Any:
        for name, version in self.versions.items():
            if self.arguments[name]._version != version:
                raise InputError(
                    f'"{name.removeprefix("model.")}" has changed since the call that this output '
                    "is from. Read the output before you change the weights."
                )
        self.trace.reads_in_a_row[index] = earlier_reads + 1
        with torch.inference_mode(False), contextlib.ExitStack() as refreezing:
            for name in self.trace.outputs[index].learners if self._learns else ():
                if not self._tensors[name].requires_grad:  # It was frozen after the call.
                    refreezing.callback(self._tensors[name].requires_grad_().requires_grad_, False)
            return self._compute([index])[0]

    def keep_weights(self, changing: Collection[int]) -> None:
        """Before an optimizer's step: outputs that are read later must see the present values."""
        for name, version in self.versions.items():
            weight = self.arguments[name]
            if id(weight) in changing and weight._version == version:
                is_float = weight.dtype == torch.float32
                kept = self.tiers.copy_of(weight) if is_float else weight.detach().clone()
                self.arguments[name], self.versions[name] = kept, kept._version
                self._learns = False

    def result(self) -> Any:
        trace = self.trace
        late = [index for index in range(trace.result_count) if self._may_wait(index)]
        chosen = [i for i, x in enumerate(trace.outputs) if x.id is not None and i not in late]
        values: dict[int, Any] = dict(
            zip(chosen, self._compute(chosen), strict=True) if chosen else ()
        )
        for index in late:
            read: Callable[[], Any] = partial(self._read_late, index, trace.reads_in_a_row[index])
            trace.reads_in_a_row[index] = 0
            output = trace.outputs[index]
            values[index] = lazy_output(output, read, self._learns and bool(output.learners))
            waiting_calls.add(self)
        tensors = [_or_empty(values, index, output) for index, output in enumerate(trace.outputs)]
        for name, value in zip(trace.changed, tensors[trace.result_count :], strict=True):
            self._tensors[name].copy_(value.detach() if name in self._buffers else value)
        for layer, name, value in trace.assignments:
            setattr(layer, name, value)
        return fill(trace.result_template, tensors)


def _or_empty(values: Mapping[int, Any], index: int, output: Output) -> Any:
    return values[index] if index in values else torch.empty(output.shape, dtype=output.dtype)


def _summary_of(routine: _core.Routine, frame: _core.Frame) -> dict[str, Any]:
    summary, on_disk = routine.summary(), frame.disk_bytes()
    summary["host_bytes"] += max(routine.frame_bytes - on_disk, 0)
    summary["disk_bytes"] += on_disk
    for direction in ("disk_read", "disk_write"):
        summary["traffic"][direction] += on_disk
    return summary
