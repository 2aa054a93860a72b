"""A prepared module's forward, traced for one kind of call."""

import weakref
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import torch

from ooc import _core
from ooc._aten_values import Traced, Values
from ooc._errors import InputError
from ooc._guards import ForwardWatch, guard_of_tensor, refusing_changes_to
from ooc._templates import argument_names, fill, take_tensors
from ooc._tiers import Tiers
from ooc._torch_trace import export, interpret, refuse_changes, require_operators
from ooc._traced_module import ELEMENT_TYPES, TracedModule

# Meanwhile, a prepared module runs its own forward.
runs_in_pytorch = ContextVar("runs_in_pytorch", default=False)


class _ModuleOfArguments(TracedModule):
    """Its tensors are supplied for each run, by names that start with "model."."""

    def __init__(self, module: Any) -> None:
        super().__init__(module, None, None, partly=False, seed=0)
        self.constants: set[int] = set()

    def weight(self, tensor: Any) -> _core.Weight:
        name, is_parameter = f"model.{self.name_of(tensor)}", isinstance(tensor, torch.nn.Parameter)
        self.constants.discard(id(tensor))
        kind = ELEMENT_TYPES[tensor.dtype if is_parameter else torch.float32]
        return _core.Weight.argument(name, tensor.shape, kind, id(tensor) in self.learning)

    def note_constant(self, tensor: Any) -> None:
        self.constants.add(id(tensor))


class _Caller(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, model: Any, call: Callable[..., Any]) -> None:
        super().__init__()
        self.model, self._call = model, call

    def forward(self, *tensors: Any) -> Any:
        return self._call(*tensors)


@dataclass(frozen=True)
class Output:
    shape: tuple[int, ...]
    dtype: Any
    id: int | None  # In the trace. None if it has no elements.
    learners: frozenset[str]  # The inputs and parameters that it passes a gradient to.


class CallTrace:
    """Its outputs are the tensors of the result, and then the new values of those in `changed`."""

    def __init__(
        self, module: Any, forward: Callable[..., Any], template: Any, tensors: Sequence[Any]
    ) -> None:
        """`template` is of `(args, kwargs)`. A tensor that requires a gradient gets one."""
        traced, watch = _ModuleOfArguments(module), ForwardWatch(module)

        def call(*given: Any) -> tuple[Any, ...]:
            args, kwargs = fill(template, given)
            with watch.watching(), refusing_changes_to((args, kwargs)):
                self.result_template, results = take_tensors(forward(*args, **kwargs))
            return *results, *(tensor for _, tensor in watch.stored)

        self.input_names = argument_names(template, len(tensors))
        inputs = dict(zip(self.input_names, tensors, strict=True))
        self.learning_inputs = [name for name, x in inputs.items() if x.requires_grad]
        token = runs_in_pytorch.set(True)
        try:
            # A checkpoint around the call must not count what the trace saves.
            unhooked = torch.autograd.graph.saved_tensors_hooks(lambda x: x, lambda x: x)
            with torch.autocast("cpu", enabled=False), unhooked:
                program = export(traced, _Caller(module, call), map(as_traced, tensors))
        finally:
            runs_in_pytorch.reset(token)

        results, changed = self._interpret(program, traced, inputs)
        buffers = dict(module.named_buffers("model", remove_duplicate=False))
        refuse_changes(changed.keys() - inputs.keys() - buffers.keys())
        self.fed_buffers = [name for name in changed if name in buffers]
        if self.fed_buffers:
            traced.constants.clear()
            inputs |= {name: buffers[name] for name in self.fed_buffers}
            results, changed = self._interpret(program, traced, inputs)
        count = len(results) - len(watch.stored)
        watch.check_stored([isinstance(x, torch.Tensor) for x in results[count:]])
        results, self.assignments = results[:count], watch.assignments
        require_operators([*results, *changed.values()])
        if not results:
            raise InputError("the model's forward returns no tensor.")

        self.changed = list(changed)
        self.result_count = len(results)
        kinds = {
            tensor.dtype
            for tensor in [*module.parameters(), *tensors]
            if tensor.is_floating_point()
        }
        self.outputs = [self._output(x, kinds) for x in [*results, *changed.values()]]
        self.guards = watch.guards() + [
            guard_of_tensor(layer._buffers, name)
            for layer in module.modules()
            for name, buffer in layer._buffers.items()
            if id(buffer) in traced.constants and name != "num_batches_tracked"
        ]
        self.reads_in_a_row = [0] * len(self.outputs)  # Of outputs that wait to be read.
        self._routines: weakref.WeakKeyDictionary[Tiers, dict[Any, tuple[_core.Routine, bool]]]
        self._routines = weakref.WeakKeyDictionary()

    def _interpret(self, program: Any, module: TracedModule, inputs: dict[str, Any]) -> Any:
        self._values = values = Values({name: as_traced(x) for name, x in inputs.items()}, None)
        self.preparation = values.preparation
        given: dict[str, Any] = dict(zip(inputs, values.inputs, strict=True))
        for name in self.learning_inputs:
            shape = tuple(inputs[name].shape)
            given[name] = Traced(values.trace.learning_input(name, shape), shape, torch.float32)
        with torch.autocast("cpu", enabled=False):
            return interpret(program, module, values, given)

    def _output(self, value: Any, kinds: set[Any]) -> Output:
        """A model that is all in 16 bits gives such results, except for its loss."""
        shape = tuple(value.shape)
        follows = len(kinds) == 1 and value.dtype.is_floating_point and shape != ()
        dtype = next(iter(kinds)) if follows else value.dtype
        if 0 in shape:
            return Output(shape, dtype, None, frozenset())
        known = self._values.id_of(value)
        learners = self._values.trace.learners_behind(known) if dtype.is_floating_point else ()
        return Output(shape, dtype, known, frozenset(learners))

    def routine(
        self, tiers: Tiers, chosen: Sequence[int], learns: bool, uses_bf16: bool
    ) -> tuple[_core.Routine, bool]:
        """For these outputs, which are named by their positions. With it, whether it is random."""
        known, key = self._routines.setdefault(tiers, {}), (tuple(chosen), learns, uses_bf16)
        if key not in known:
            trace = self._values.trace.copy()
            for index in chosen:
                output = self.outputs[index]
                assert output.id is not None
                trace.add_output(
                    str(index), output.id if output.learners else trace.detach(output.id)
                )
            known[key] = tiers.plan_call(trace, learns, uses_bf16), trace.draws()
        return known[key]


def as_traced(tensor: Any) -> Any:
    """A trace is of a float32 model."""
    return (tensor.detach().float() if tensor.is_floating_point() else tensor).contiguous()
