"""Says where a model cannot be traced, and which of its parts can be prepared instead."""

import contextlib
import traceback
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import torch

from ooc._call_trace import CallTrace, runs_in_pytorch
from ooc._errors import Error, InputError, MissingOperators, is_library
from ooc._templates import fill, take_tensors
from ooc._torch_export import reason_of

_MOST_NAMED = 3
_MOST_TRIED = 12


def _line_of(error: BaseException) -> str:
    """The innermost line of the model's own."""
    found = ""
    for frame, line in traceback.walk_tb(error.__traceback__):
        if not is_library(frame) and frame.f_globals.get("__name__") != "contextlib":
            where = traceback.FrameSummary(frame.f_code.co_filename, line, "")
            found = f"\n  {where.filename}, line {line}: {where.line}"
    return found


@contextlib.contextmanager
def _without_effects(module: Any) -> Iterator[None]:
    with contextlib.ExitStack() as undo, torch.no_grad(), torch.random.fork_rng(devices=[]):
        undo.callback(runs_in_pytorch.reset, runs_in_pytorch.set(True))
        for layer in module.modules():
            undo.callback(vars(layer).update, dict(vars(layer)))
        for buffer in module.buffers():
            undo.callback(buffer.copy_, buffer.clone())
        yield


def _calls_of_parts(module: Any, run: Callable[[], Any]) -> dict[str, Any]:
    """Runs the model in PyTorch. Returns the template and the shapes of each submodule's call."""
    calls: dict[str, Any] = {}

    def note(name: str, _layer: Any, args: Any, kwargs: Any) -> None:
        with contextlib.suppress(InputError):
            template, tensors = take_tensors((args, kwargs), is_argument=True)
            calls.setdefault(name, (template, [(x.shape, x.dtype) for x in tensors]))

    with contextlib.ExitStack() as hooks, _without_effects(module):
        for name, layer in list(module.named_modules())[1:]:
            hooks.enter_context(
                layer.register_forward_pre_hook(partial(note, name), with_kwargs=True)
            )
        run()
    return calls


def _largest_traceable(module: Any, calls: dict[str, Any]) -> list[str]:
    sizes = {n: sum(x.numel() for x in module.get_submodule(n).parameters()) for n in calls}
    found: list[str] = []
    tries = 0
    for name in sorted(filter(sizes.get, calls), key=lambda one: (-sizes[one], len(one))):
        if len(found) == _MOST_NAMED or tries == _MOST_TRIED:
            break
        if any(name.startswith(f"{outer}.") for outer in found):
            continue
        tries += 1
        part, (template, shapes) = module.get_submodule(name), calls[name]
        with contextlib.suppress(Exception):
            CallTrace(part, part.forward, template, [torch.zeros(s, dtype=d) for s, d in shapes])
            found.append(name)
    return [f'"{name}" ({sizes[name]:,} parameters)' for name in found]


def explain_failure(
    error: Exception,
    module: Any,
    forward: Callable[..., Any],
    template: Any,
    tensors: Sequence[Any],
    may_run: bool,
) -> Exception:
    """If PyTorch itself cannot run this call, that raises its own error."""
    if isinstance(error, Error) and not isinstance(error, MissingOperators):
        return error
    message = str(error)
    if not isinstance(error, Error):
        reason = reason_of(error).partition(" (unhinted")[0]
        if "DataDependent" in reason:
            reason = "What it does there depends on the values of a tensor."
        message = f"{type(module).__name__} cannot be traced.{_line_of(error)}\n{reason}"
    if may_run:
        args, kwargs = fill(template, [tensor.detach().clone() for tensor in tensors])
        try:
            calls = _calls_of_parts(module, lambda: forward(*args, **kwargs))
        except Exception as own:
            raise own from None
        if parts := _largest_traceable(module, calls):
            message += (
                "\nPrepare its parts instead, and the rest runs in PyTorch. The largest that can "
                f"be prepared: {', '.join(parts)}."
            )
    return (MissingOperators if isinstance(error, Error) else InputError)(message)
