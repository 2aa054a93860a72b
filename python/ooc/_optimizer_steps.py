"""Takes the steps of PyTorch's optimizers for the parameters of prepared models.

It hooks into every optimizer, so those that a framework makes later count too. The state stays in
`optimizer.state`, as tensors that lie in the tiers.
"""

import json
import weakref
from collections import defaultdict
from collections.abc import Mapping
from functools import cache
from typing import Any

import torch
from torch.optim.optimizer import (
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)

from ooc import _core
from ooc._calls import waiting_calls
from ooc._errors import notify
from ooc._prepared_forward import prepared_forwards
from ooc._tiers import Tiers
from ooc._torch_optimizer import KNOWN_OPTIMIZERS, settings_of

# For the length of a step. PyTorch passes over a parameter that has no gradient.
_hidden_gradients: weakref.WeakKeyDictionary[Any, list[tuple[Any, Any]]] = (
    weakref.WeakKeyDictionary()
)
_noted: weakref.WeakSet[Any] = weakref.WeakSet()


def _note_once(optimizer: Any, reason: str) -> None:
    if optimizer not in _noted:
        _noted.add(optimizer)
        notify(
            f"{type(optimizer).__name__} runs in PyTorch, with its state in RAM beyond the "
            f"budgets. {reason}"
        )


def note_if_on_host(optimizer: Any) -> bool:
    if type(optimizer) not in KNOWN_OPTIMIZERS:
        _note_once(optimizer, "ooc itself runs SGD, Adam, AdamW and RMSprop.")
    elif optimizer._optimizer_step_pre_hooks or optimizer._optimizer_step_post_hooks:
        _note_once(optimizer, "That is because it has hooks.")
    elif hasattr(optimizer, "found_inf") or any(
        g.get("differentiable") for g in optimizer.param_groups
    ):
        _note_once(optimizer, "That is because it is differentiable, or fused with a GradScaler.")
    else:
        return False
    return True


def _split_settings(settings: dict[str, Any]) -> tuple[str, _core.StepInputs]:
    """Those that a plan is made for, and those that schedulers change."""
    inputs = _core.StepInputs()
    inputs.learning_rate = settings.pop("lr")
    if "betas" in settings:
        inputs.momentum, settings["betas"][0] = settings["betas"][0], 0.5
    elif settings["momentum"] != 0:
        inputs.momentum, settings["momentum"] = settings["momentum"], 0.5
    return json.dumps(settings), inputs


def _next_step(optimizer: Any, weight: Any) -> int:
    state = optimizer.state.get(weight, {})
    if isinstance(optimizer, torch.optim.SGD):  # It only tells its first step from the others.
        return 1 if state.get("momentum_buffer") is None else 2
    return int(state.get("step", 0)) + 1


def _take_step(
    optimizer: Any, group: Mapping[str, Any], weights: list[Any], step: int, tiers: Tiers
) -> None:
    settings, inputs = _split_settings(settings_of(optimizer, group))
    inputs.step = step
    routine = tiers.plan_optimizer(settings, tuple(tuple(weight.shape) for weight in weights))
    tensors = {}
    for name in sorted(routine.arguments[0]):
        index, _, slot = name.partition(":")
        weight = weights[int(index)]
        if slot in ("", "gradient"):
            tensors[name] = weight.grad if slot else weight
            continue
        state = optimizer.state[weight]
        known = state.get(slot)
        tensors[name] = state[slot] = (
            tiers.zeros(weight.shape) if known is None else tiers.adopt(known)
        )
    for weight in () if isinstance(optimizer, torch.optim.SGD) else weights:
        optimizer.state[weight]["step"] = torch.tensor(float(step))
    torch.autograd.graph.increment_version(weights)
    tiers.run(routine, 0, tensors, tiers.make_frame(routine), inputs)


def _can_plan(weight: Any) -> bool:
    is_dense = weight.is_contiguous() and weight.grad.layout == torch.strided
    return bool(is_dense and weight.dtype == weight.grad.dtype == torch.float32 and weight.numel())


def _keep_for_late_readers(weights: list[Any]) -> None:
    changing = set(map(id, weights))
    for call in list(waiting_calls):
        call.keep_weights(changing)


def _before_step(optimizer: Any, args: Any, kwargs: Any) -> Any:
    owners = {id(x): one.shared for one in list(prepared_forwards) for x in one.module.parameters()}
    held = [x for group in optimizer.param_groups for x in group["params"] if id(x) in owners]
    if not held or note_if_on_host(optimizer):
        return _keep_for_late_readers(held)

    closure = args[1] if len(args) > 1 else kwargs.get("closure")
    with torch.enable_grad():
        loss = None if closure is None else closure()
    _keep_for_late_readers([weight for weight in held if weight.grad is not None])
    done = []
    for group in optimizer.param_groups:
        by_step = defaultdict(list)
        for weight in group["params"]:
            if id(weight) not in owners or weight.grad is None:
                continue
            if _can_plan(weight):
                by_step[_next_step(optimizer, weight)].append(weight)
            else:
                _note_once(optimizer, "That is for weights that are not contiguous and float32.")
        for step, weights in by_step.items():
            _take_step(optimizer, group, weights, step, owners[id(weights[0])].tiers)
            done += weights
    _hidden_gradients[optimizer] = [(weight, weight.grad) for weight in done]
    for weight in done:
        weight.grad = None
    return None if closure is None else ((optimizer,), {"closure": lambda: loss})


def _after_step(optimizer: Any, _args: Any, _kwargs: Any) -> None:
    for weight, gradient in _hidden_gradients.pop(optimizer, ()):
        weight.grad = gradient


@cache
def follow_optimizers() -> None:
    register_optimizer_step_pre_hook(_before_step)
    register_optimizer_step_post_hook(_after_step)
