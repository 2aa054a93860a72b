"""A torch.nn.Module into a trace, through torch.export."""

import contextlib
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any
from unittest import mock

import numpy as np
import torch
from torch.nn.modules.batchnorm import _BatchNorm
from torch.utils import _pytree

from ooc._aten_graph import Cell, Interpreter
from ooc._aten_values import Missing, Traced, Values, is_tensor_like
from ooc._errors import InputError, MissingOperators
from ooc._torch_export import name_of_output, quietly_on_the_cpu, reason_of
from ooc._torch_gradients import watching_custom_functions
from ooc._traced_module import TracedModule


@dataclass(frozen=True)
class Arguments:
    """A call of the module, with its tensors taken out."""

    tensors: dict[str, Any]
    layout: Any
    others: tuple[Any, ...]  # Each leaf that is no tensor, with `...` in the tensors' places.

    @staticmethod
    def of(x: Any) -> "Arguments":
        if isinstance(x, Mapping):
            tree: Any = dict(sorted(x.items()))
        else:
            tree = tuple(x) if isinstance(x, tuple | list) else (x,)
        found, layout = _pytree.tree_flatten_with_path(tree)
        tensors, others = {}, []
        for path, leaf in found:
            if hasattr(leaf, "shape"):
                name = name_of_output(path).replace("output", "input", not isinstance(x, Mapping))
                tensors["input" if name == "input0" and len(tree) == 1 else name] = _as_tensor(
                    leaf, name
                )
            others.append(... if hasattr(leaf, "shape") else leaf)
        if not any(tensor.ndim for tensor in tensors.values()):
            raise InputError(
                "the batch has no tensor. Give tensors or arrays, with the samples along axis 0."
            )
        if any(tensor.numel() == 0 for tensor in tensors.values()):
            raise InputError("the batch is empty. Give at least one sample.")
        return Arguments(tensors, layout, tuple(others))

    @property
    def size(self) -> int:
        """The most common first size, as some tensors may be shared by the samples."""
        sizes = [len(tensor) for tensor in self.tensors.values() if tensor.ndim]
        return int(max(sizes, key=lambda size: (sizes.count(size), size)))

    @property
    def signature(self) -> str:
        shapes = {name: (tuple(x.shape), x.dtype) for name, x in self.tensors.items()}
        return f"{shapes} {self.others} {self.layout}"

    def rebuilt(self, tensors: Iterable[Any]) -> Any:
        given = iter(tensors)
        return _pytree.tree_unflatten(
            [next(given) if x is ... else x for x in self.others], self.layout
        )


def _is_large(batch: Any) -> bool:
    """Such a batch may be a memory map, and is never copied."""
    return bool(batch.nbytes > 64 * 2**20)


def _as_tensor(value: Any, name: str) -> Any:
    if isinstance(value, np.ndarray) and _is_large(value):
        with contextlib.suppress(TypeError, ValueError), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # That it may be read-only.
            value = torch.from_numpy(value)
    try:
        tensor = value.detach() if isinstance(value, torch.Tensor) else torch.tensor(value)
    except (TypeError, ValueError) as error:
        raise InputError(f'"{name}" is not an array of numbers: {error}') from None
    if tensor.device.type != "cpu":
        raise InputError(
            f'"{name}" is on {tensor.device}. Leave batches on the CPU: ooc moves them itself.'
        )
    tensor = tensor.float() if tensor.is_floating_point() else tensor
    return tensor if _is_large(tensor) else tensor.contiguous()


class _Flat(torch.nn.Module):  # type: ignore[misc]
    """Takes and gives plain tensors. Anything else in a result, such as a cache, is dropped."""

    def __init__(self, model: Any, arguments: Arguments) -> None:
        super().__init__()
        self.model = model
        self._rebuilt = arguments.rebuilt

    def forward(self, *tensors: Any) -> dict[str, Any]:
        call = self._rebuilt(tensors)
        result = self.model(**call) if isinstance(call, dict) else self.model(*call)
        if isinstance(result, Mapping):
            result = dict(result)
        found = _pytree.tree_flatten_with_path(result)[0]
        return {name_of_output(path): x for path, x in found if isinstance(x, torch.Tensor)}


@contextlib.contextmanager
def _ready_to_export(module: Any) -> Iterator[None]:
    with contextlib.ExitStack() as patches:
        for layer in module.modules():
            if getattr(getattr(layer, "config", None), "use_cache", False):
                patches.enter_context(mock.patch.object(layer.config, "use_cache", False))
            if isinstance(layer, _BatchNorm) and layer.momentum is None:  # It would read the count.
                patches.enter_context(mock.patch.object(layer, "momentum", 0.1))
        yield


def _stand_ins(module: TracedModule) -> dict[int, Any]:
    """The trace is of a float32 model. Nothing touches the pages of these parameters."""
    stand_ins = {
        id(tensor): torch.nn.Parameter(torch.empty(tensor.shape), id(tensor) in module.learning)
        for tensor in module.module.parameters()
        if tensor.is_meta or tensor.dtype != torch.float32
    }
    return stand_ins | {id(x): x.float() for x in module.module.buffers() if x.is_floating_point()}


def export(module: TracedModule, caller: Any, tensors: Iterable[Any]) -> Any:
    """`caller` holds the module as "model", and calls it with the tensors."""
    # The exporter would take two inputs that are one tensor for one input.
    copies = tuple(torch.empty_like(x) if _is_large(x) else x.clone() for x in tensors)
    with (
        module.holding(_stand_ins(module)),
        _ready_to_export(module.module),
        watching_custom_functions(),
        quietly_on_the_cpu(),
        torch.enable_grad(),
    ):
        return torch.export.export(caller, copies, strict=False)


def _statistics_of(module: TracedModule, layer: Any) -> tuple[dict[str, Any], bool]:
    buffers = {name: module.weight(buffer) for name, buffer in layer.named_buffers(recurse=False)}
    return buffers, layer.momentum is None


def interpret(
    program: Any, module: TracedModule, values: Values, given: Mapping[str, Any]
) -> tuple[Any, dict[str, Any]]:
    """`given` has the program's inputs in their order, and then any buffers that are no constants.

    Returns the outputs, some of which may be Missing, and the new value of each input, parameter
    and buffer that the program changes in place.
    """
    interpreter = Interpreter(values)
    norms = [layer for layer in module.module.modules() if isinstance(layer, _BatchNorm)]
    for layer in norms:
        interpreter.operators.statistics[id(layer.running_mean)] = partial(
            _statistics_of, module, layer
        )

    tensors, input_names = module.tensors(), iter(given)
    placeholders = [node for node in program.graph.nodes if node.op == "placeholder"]
    cells, originals = [], {}
    for spec, node in zip(program.graph_signature.input_specs, placeholders, strict=True):
        name = spec.target or next(input_names)
        value = tensors.get(name.removeprefix("model."), program.constants.get(name))
        if name in given:
            value = given[name]
        elif spec.kind.name == "PARAMETER" and node.users:
            weight = values.trace.weight(module.weight(value))
            value = Traced(weight, tuple(value.shape), torch.float32)
        elif spec.kind.name == "BUFFER" and node.users:
            module.note_constant(value)
            is_statistic = any(value is layer.running_mean for layer in norms)
            value = value.float() if value.is_floating_point() and not is_statistic else value
        cells.append(Cell(value))
        if spec.kind.name != "CONSTANT_TENSOR" and not name.endswith("num_batches_tracked"):
            originals[name] = cells[-1], value

    results = interpreter.read(interpreter.run(program.graph_module, cells))
    changed = {name: cell.value for name, (cell, old) in originals.items() if cell.value is not old}
    return _pytree.tree_unflatten(list(results), program.call_spec.out_spec), changed


def refuse_changes(names: Iterable[str]) -> None:
    for name in names:
        raise InputError(
            f'the model\'s forward changes "{name.removeprefix("model.")}", which ooc cannot '
            "follow. Put that layer in eval mode, or remove it."
        )


def trace_module(
    module: TracedModule, arguments: Arguments, trains: bool
) -> tuple[Values, dict[str, Any]]:
    """Returns the outputs by name. Some may be Missing."""
    try:
        with module.in_mode(trains):
            program = export(module, _Flat(module.module, arguments), arguments.tensors.values())
    except Exception as error:
        shapes = ", ".join(f'"{name}" {list(x.shape)}' for name, x in arguments.tensors.items())
        raise InputError(
            f"PyTorch cannot export the model for {shapes}. {reason_of(error)}"
        ) from error
    values = Values(arguments.tensors, arguments.size)
    inputs = dict(zip(arguments.tensors, values.inputs, strict=True))
    outputs, changed = interpret(program, module, values, inputs)
    refuse_changes(name for name in changed if name not in inputs)
    return values, outputs


def require_operators(outputs: Iterable[Any]) -> None:
    modules: dict[str, set[str]] = defaultdict(set)
    for output in outputs:
        assert isinstance(output, Missing) or is_tensor_like(output)
        for operator, module in output.causes if isinstance(output, Missing) else ():
            modules[operator].add(module or "forward")
    lines = [
        f'  {operator}: in "{min(names)}"' + f" and {len(names) - 1} more" * (len(names) > 1)
        for operator, names in sorted(modules.items())
    ]
    if lines:
        raise MissingOperators(
            "the model uses operators that ooc lacks. Replace them with ones that "
            "docs/transformers.md lists.\n" + "\n".join(lines)
        )
