"""What a tensor of an exported module stands for while its trace is written.

A constant is a plain torch.Tensor. What follows from the batch alone and stays about as small, such
as shifted labels or position ids, PyTorch computes for each batch. All else is in the trace.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.utils import _pytree

from ooc import _core
from ooc._arrays import Array, Shape
from ooc._errors import InputError

_LARGEST_EXACT = 2**24  # Whole numbers are floats in a trace.


@dataclass(frozen=True, eq=False)
class Traced:
    id: int
    shape: Shape
    dtype: Any


@dataclass(frozen=True, eq=False)
class Prepared:
    """Computed on the host. `example` is its value for the batch that is being traced."""

    index: int
    example: Any
    sources: frozenset[str]  # The inputs that it follows from.

    @property
    def shape(self) -> Shape:
        return tuple(self.example.shape)

    @property
    def dtype(self) -> Any:
        return self.example.dtype

    def describe(self) -> str:
        return " and ".join(f'"{name}"' for name in sorted(self.sources))


@dataclass(frozen=True)
class Missing:
    """Cannot be computed, for lack of these operators in these modules."""

    causes: frozenset[tuple[str, str]]
    like: Any = None  # A tensor of its shape and type, where those are known.


def is_tensor_like(value: object) -> bool:
    return isinstance(value, torch.Tensor | Traced | Prepared)


def leaves(tree: Any) -> list[Any]:
    return list(_pytree.tree_leaves(tree))


def _repeating_axes(tensor: Any) -> list[int]:
    return [axis for axis in range(tensor.ndim) if tensor.stride(axis) == 0]


def without_repeats(tensor: Any, axes: Sequence[int] | None = None) -> Any:
    """What `expand` has made the tensor from."""
    for axis in _repeating_axes(tensor) if axes is None else axes:
        tensor = tensor.narrow(axis, 0, min(1, tensor.shape[axis]))
    return tensor


def _as_floats(tensor: Any, name: str) -> Array:
    if not tensor.is_floating_point() and tensor.long().abs().max() > _LARGEST_EXACT:
        raise InputError(f"{name} has whole numbers past the limit of {_LARGEST_EXACT}.")
    array: Array = tensor.detach().float().contiguous().numpy()
    return array


def _as_feed(tensor: Any, name: str) -> Array:
    """With no copy where all of its type's values are exact in float32."""
    if tensor.dtype not in (torch.float32, torch.uint8, torch.int8, torch.int16):
        return _as_floats(tensor, name)
    array: Array = tensor.detach().numpy()
    return array


@dataclass
class Preparation:
    """Turns a batch's tensors into the inputs of its trace."""

    batch_size: int | None  # None if the inputs need not have the batch as their first axis.
    steps: list[Callable[[list[Any]], Any]] = field(default_factory=list)
    checks: list[Callable[[list[Any]], None]] = field(default_factory=list)
    feeds: dict[str, Callable[[list[Any]], Array]] = field(default_factory=dict)
    shapes: dict[str, Shape] = field(default_factory=dict)  # Of one sample of each feed.

    def run(self, tensors: Sequence[Any]) -> dict[str, Array]:
        values = list(tensors)
        try:
            for step in self.steps:
                values.append(step(values))
        except (IndexError, RuntimeError) as error:
            raise InputError(f"the model cannot take this batch: {error}") from None
        for check in self.checks:
            check(values)
        return {name: feed(values) for name, feed in self.feeds.items()}


class Values:
    """Brings values of each kind into the trace."""

    def __init__(self, batch: Mapping[str, Any], batch_size: int | None) -> None:
        self.trace = _core.Trace.of_module()
        self.preparation = Preparation(batch_size)
        self.inputs = [
            Prepared(index, tensor, frozenset([name]))
            for index, (name, tensor) in enumerate(batch.items())
        ]
        self._ids: dict[int, tuple[Any, int]] = {}  # By identity, with the value kept alive.

    def prepare(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """Calls the function now, and again for each batch. Several results come as a list."""
        used = [value for value in leaves((args, kwargs)) if isinstance(value, Prepared)]

        def call(find: Callable[[Prepared], Any]) -> Any:
            found, keywords = _pytree.tree_map_only(Prepared, find, (args, kwargs))
            return function(*found, **keywords)

        steps = self.preparation.steps
        example = call(lambda value: value.example)
        steps.append(lambda values: call(lambda value: values[value.index]))
        sources = frozenset().union(*(value.sources for value in used))
        result = Prepared(len(self.inputs) + len(steps) - 1, example, sources)
        if isinstance(example, torch.Tensor):
            return result
        return [self.prepare(lambda parts, i=i: parts[i], result) for i in range(len(example))]

    def require_in_range(self, ids: Any, count: int, what: str, allowed: int | None = None) -> None:
        """Ids that the trace computes itself give NaN instead."""

        def check(tensor: Any, name: str) -> None:
            bad = tensor[((tensor < 0) | (tensor >= count)) & (tensor != (allowed or 0))]
            if len(bad):
                other = "" if allowed is None else f", and {allowed} for none"
                raise InputError(f"{name} gives {int(bad[0])}, but {what} 0 to {count - 1}{other}.")

        if isinstance(ids, Prepared):
            self.preparation.checks.append(lambda values: check(values[ids.index], ids.describe()))
        elif isinstance(ids, torch.Tensor):
            check(ids, "at this length, the model")

    def id_of(self, value: Any) -> int:
        if isinstance(value, Traced):
            return value.id
        if not is_tensor_like(value):
            return self.trace.scalar(float(value))
        if id(value) not in self._ids:
            least = self._fed(value) if isinstance(value, Prepared) else self._constant(value)
            self._ids[id(value)] = value, self.trace.expand(least, value.shape)
        return self._ids[id(value)][1]

    def _constant(self, tensor: Any) -> int:
        least = without_repeats(tensor)
        return self.trace.constant(_as_floats(least, "a constant of the model"), least.shape)

    def _fed(self, value: Prepared) -> int:
        is_input = value.index < len(self.inputs)
        axes = [] if is_input else _repeating_axes(value.example)
        shape = tuple(without_repeats(value.example, axes).shape)
        name = min(value.sources) if is_input else f"{min(value.sources)}:{value.index}"

        def tensor_in(values: list[Any]) -> Any:
            tensor = without_repeats(values[value.index], axes)
            if "mask" in name and tensor.is_floating_point():  # A batch must be finite.
                return tensor.float().clamp(min=torch.finfo(torch.float32).min)
            return tensor

        size, count = self.preparation.batch_size, math.prod(shape)
        if size is None:
            self.preparation.feeds[name] = lambda x: _as_feed(tensor_in(x), value.describe())
            return self.trace.input(name, shape)
        # Every input has the batch as its first axis, so any other tensor goes with each sample.
        has_samples = count % size == 0
        sample = (count // size if has_samples else count,)
        if 1 < len(shape) <= 6 and shape[0] == size:
            sample = shape[1:]

        def feed(values: list[Any]) -> Array:
            rows = tensor_in(values).reshape(-1, *sample).expand(size, *sample)
            return _as_feed(rows, value.describe())

        self.preparation.feeds[name], self.preparation.shapes[name] = feed, sample
        fed = self.trace.input(name, (size, *sample))
        return self.trace.reshape(fed if has_samples else self.trace.slice(fed, 0, 0, 1, 1), shape)
