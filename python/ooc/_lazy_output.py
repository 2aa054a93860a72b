"""A tensor that is computed when something first needs its values."""

from collections.abc import Callable
from typing import Any

import torch
from torch.utils import _pytree

from ooc._call_trace import Output

_KNOWN_WITHOUT_VALUES = {
    *("shape", "size", "ndim", "dim", "numel", "__len__", "dtype", "is_floating_point"),
    *("device", "is_cpu", "is_cuda", "is_meta", "layout", "is_sparse", "requires_grad"),
}


class _Once:
    def __init__(self, compute: Callable[[], Any]) -> None:
        self._compute: Callable[[], Any] | None = compute

    def __call__(self) -> Any:
        if self._compute is not None:
            self._value, self._compute = self._compute(), None
        return self._value


class LazyOutput(torch.Tensor):  # type: ignore[misc]
    read: _Once

    @classmethod
    def __torch_function__(
        cls, function: Any, _types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        attribute = function.__self__ if function.__name__ == "__get__" else function
        if getattr(attribute, "__name__", "") not in _KNOWN_WITHOUT_VALUES:
            args, kwargs = with_values((args, kwargs))
        with torch._C.DisableTorchFunctionSubclass():
            return function(*args, **(kwargs or {}))

    @classmethod
    def __torch_dispatch__(
        cls, function: Any, _types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        return function(*with_values(args), **with_values(kwargs or {}))


def with_values(tree: Any) -> Any:
    return _pytree.tree_map_only(LazyOutput, lambda tensor: tensor.read(), tree)


def _wrap(output: Output, read: _Once) -> LazyOutput:
    tensor: LazyOutput = LazyOutput._make_wrapper_subclass(
        LazyOutput, output.shape, dtype=output.dtype
    )
    tensor.read = read
    return tensor


class _Relay(torch.autograd.Function):  # type: ignore[misc]
    """An autograd.Function of the caller's sees the wrapper, so that must pass gradients on."""

    @staticmethod
    def forward(context: Any, _anchor: Any, output: Output, read: _Once) -> LazyOutput:
        context.read = read
        return _wrap(output, read)

    @staticmethod
    def backward(context: Any, gradient: Any) -> tuple[None, None, None]:
        context.read().backward(gradient, retain_graph=True)
        return None, None, None


def lazy_output(output: Output, compute: Callable[[], Any], learns: bool) -> Any:
    if not learns:
        return _wrap(output, _Once(compute))
    return _Relay.apply(torch.empty(0, requires_grad=True), output, _Once(compute))
