"""What takes the place of a prepared module's forward."""

from __future__ import annotations

import copy
import functools
import threading
import weakref
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch

from ooc import _stored_weights
from ooc._call_trace import CallTrace, runs_in_pytorch
from ooc._calls import Call
from ooc._errors import InputError, notify
from ooc._guards import refuse_hooks
from ooc._lazy_output import with_values
from ooc._templates import describe, take_tensors
from ooc._tiers import SharedTiers, Tiers
from ooc._untraceable import explain_failure

_MOST_TRACES = 64
_SUSPICIOUSLY_MANY = 16

prepared_forwards: weakref.WeakSet[PreparedForward] = weakref.WeakSet()
_tracing = threading.RLock()  # A trace patches PyTorch for the whole process.


def _load_weights(module: Any, path: Path, tiers: Tiers) -> None:
    """Frozen weights become mappings of their files, and trained ones go to the tiers."""
    tensors = {
        **dict(module.named_parameters(remove_duplicate=False)),
        **dict(module.named_buffers(remove_duplicate=False)),
    }
    stored = _stored_weights.find_weights(module, tensors, path, partly=None)
    for tensor in {id(x): x for x in tensors.values() if id(x) in stored}.values():
        values = stored[id(tensor)].mapped()
        if tensor.requires_grad:
            values = tiers.copy_of(values)
        elif not isinstance(tensor, torch.nn.Parameter):
            values = values.to(tensor.dtype, copy=True)
        _stored_weights.replace_contents(tensor, values)
    absent = [name for name, tensor in tensors.items() if tensor.is_meta]
    _stored_weights.initialize(module, tensors, absent, torch.initial_seed())


def _check_place(name: str, tensor: Any) -> None:
    if tensor.is_meta:
        raise InputError(f"{name} is on the meta device. Name its file or folder in weights.")
    if tensor.device.type != "cpu" or tensor.layout != torch.strided:
        raise InputError(
            f"{name} is a {tensor.type()} on {tensor.device}. Leave the model and its batches on "
            "the CPU, and dense: ooc moves them to the GPU itself."
        )


class PreparedForward:
    def __init__(
        self,
        module: Any,
        forward: Callable[..., Any],
        shared: SharedTiers,
        uses_bf16: bool,
        has_tiered_weights: bool,
    ) -> None:
        functools.update_wrapper(self, forward, updated=())  # Frameworks read its signature.
        self.module, self._forward, self.shared = module, forward, shared
        self._uses_bf16, self._has_tiered_weights = uses_bf16, has_tiered_weights
        self._traces: list[tuple[Any, CallTrace]] = []  # The last used first.
        self._trace_count = 0
        self._has_trained = False
        prepared_forwards.add(self)

    @classmethod
    def install(
        cls, module: Any, shared: SharedTiers, uses_bf16: bool, weights: Path | None
    ) -> None:
        if weights is not None:
            _load_weights(module, weights, shared.tiers)
        for name, tensor in module.named_parameters():
            _check_place(f'"{name}"', tensor)
        forward, is_tiered = module.forward, weights is not None
        if isinstance(forward, cls):
            forward, is_tiered = forward._forward, is_tiered or forward._has_tiered_weights
        module.forward = cls(module, forward, shared, uses_bf16, is_tiered)
        module.ooc_summary = {}

    def __deepcopy__(self, memo: dict[int, Any]) -> PreparedForward:
        module, forward = copy.deepcopy((self.module, self._forward), memo)
        return PreparedForward(module, forward, self.shared, self._uses_bf16, False)

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickled module loads as a plain one, also where there is no ooc."""
        return functools.partial, (type(self.module).forward, self.module)

    def _kind_of_call(self, template: Any, tensors: Sequence[Any]) -> Any:
        for tensor in tensors:
            _check_place("an input", tensor)
        weights = dict(self.module.named_parameters())
        for name, tensor in weights.items():
            _check_place(f'"{name}"', tensor)
        return (
            describe(template),
            [(x.shape, x.dtype, x.requires_grad) for x in [*tensors, *weights.values()]],
            list(weights),
            list(self.module.modules()),
        )

    def _make_trace(self, template: Any, tensors: Sequence[Any]) -> CallTrace:
        try:
            trace = CallTrace(self.module, self._forward, template, tensors)
        except Exception as error:
            may_run = not self._has_tiered_weights
            raise explain_failure(
                error, self.module, self._forward, template, tensors, may_run
            ) from error
        self._trace_count += 1
        if self._trace_count == _SUSPICIOUSLY_MANY:
            notify(
                f"{type(self.module).__name__} has been traced {_SUSPICIOUSLY_MANY} times, which "
                "is slow. Each new shape, number among its arguments, or value of an attribute "
                "needs a trace. Pad batches to a few sizes, and pass numbers as tensors."
            )
        return trace

    def _trace_for(self, template: Any, tensors: Sequence[Any]) -> CallTrace:
        kind = self._kind_of_call(template, tensors)
        with _tracing:
            for index, (known, trace) in enumerate(self._traces):
                if known == kind and all(holds() for holds in trace.guards):
                    del self._traces[index]
                    break
            else:
                trace = self._make_trace(template, tensors)
            self._traces = [(kind, trace), *self._traces[: _MOST_TRACES - 1]]
        return trace

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if runs_in_pytorch.get():
            return self._forward(*args, **kwargs)
        refuse_hooks(self.module)
        template, tensors = take_tensors((args, kwargs), is_argument=True)
        learns = torch.is_grad_enabled()
        uses_bf16 = self._uses_bf16 or any(map(torch.is_autocast_enabled, ("cpu", "cuda")))
        with torch.inference_mode(False), torch.set_grad_enabled(learns):
            tensors = [x if learns else x.detach() for x in with_values(tensors)]
            trace = self._trace_for(template, tensors)
            tiers = self.shared.tiers
            call = Call(trace, tiers, self.module, tensors, uses_bf16, self._has_tiered_weights)
            result = call.result()
        if learns or not self._has_trained:
            self._has_trained = learns
            count = sum(tensor.numel() for tensor in self.module.parameters())
            self.module.ooc_summary = {**call.summary, "parameters": count}
        return result
