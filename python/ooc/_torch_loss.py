"""PyTorch's losses: translated where ooc has the same, and otherwise run on the CPU."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from ooc._arrays import Array, Port
from ooc._errors import InputError, RunError, notify

_CLASSES = {
    nn.CrossEntropyLoss: "cross_entropy",
    nn.BCEWithLogitsLoss: "bce_with_logits",
    nn.BCELoss: "bce",
    nn.MSELoss: "mse",
    nn.L1Loss: "l1",
}
_FUNCTIONS = [
    (functional.cross_entropy, nn.CrossEntropyLoss),
    (functional.binary_cross_entropy_with_logits, nn.BCEWithLogitsLoss),
    (functional.binary_cross_entropy, nn.BCELoss),
    (functional.mse_loss, nn.MSELoss),
    (functional.l1_loss, nn.L1Loss),
]


def _positive_weights(weights: torch.Tensor, output: Port) -> Any:
    """None unless PyTorch would broadcast them along the channels alone."""
    if weights.numel() == 1:
        return weights.item()
    per_channel = (output.shape[0],) + (1,) * (len(output.outer_shape) - 1)
    if output.is_channels_last or tuple(weights.shape) not in (per_channel, (1, *per_channel)):
        return None
    return weights.reshape(-1, *(1,) * (len(output.shape) - 1)).tolist()


def translate(loss: Any, output: Port) -> dict[str, Any] | None:
    """The term that computes exactly what `loss` does, if there is one. A subclass may differ."""
    loss = next((kind() for function, kind in _FUNCTIONS if function is loss), loss)
    op = _CLASSES.get(type(loss))
    if op is None or loss.reduction != "mean":
        return None
    term: dict[str, Any] = {"op": op}
    weight = getattr(loss, "weight", None)
    if op == "cross_entropy":
        # With smoothing, the targets are often probabilities, which ooc's own does not take.
        if loss.label_smoothing != 0 or output.is_channels_last:
            return None
        term["ignore_index"] = loss.ignore_index
        return term if weight is None else {**term, "weight": weight.tolist()}
    if getattr(loss, "pos_weight", None) is not None:
        term["pos_weight"] = _positive_weights(loss.pos_weight, output)
    return term if weight is None and None not in term.values() else None


def _as_tensors(target: Any) -> Any:
    if isinstance(target, np.ndarray):
        dtype = np.float32 if target.dtype.kind == "f" else target.dtype
        return torch.from_numpy(np.array(target, dtype, order="C"))
    if isinstance(target, Mapping):
        return {name: _as_tensors(value) for name, value in target.items()}
    if type(target) in (tuple, list):
        return type(target)(map(_as_tensors, target))
    return target


def _apply(function: Callable[..., Any], output: Any, target: Any) -> torch.Tensor:
    loss = function(output) if target is None else function(output, _as_tensors(target))
    if not isinstance(loss, torch.Tensor) or loss.numel() != 1:
        found = f"the shape {list(loss.shape)}" if torch.is_tensor(loss) else type(loss).__name__
        raise InputError(f"the loss must return a tensor of one number, not {found}.")
    return loss


def evaluate(function: Callable[..., Any], output: Any, target: Any) -> float:
    with torch.no_grad():
        return float(_apply(function, _as_tensors(output), target))


def differentiate(
    function: Callable[..., Any],
    outputs: Mapping[str, Array],
    as_dict: bool,
    target: Any,
    weights: Sequence[torch.Tensor],
) -> tuple[float, dict[str, Array]]:
    """The loss, and its gradient by each output."""
    with torch.inference_mode(False), torch.enable_grad():
        leaves = {name: torch.from_numpy(array).requires_grad_() for name, array in outputs.items()}
        given = {name: leaf.clone() for name, leaf in leaves.items()}  # It may work in place.
        loss = _apply(function, given if as_dict else next(iter(given.values())), target)
        if not loss.requires_grad:
            raise InputError("the loss does not depend on the model's output. Is that detached?")
        value = float(loss.detach())
        if not math.isfinite(value):
            raise RunError(f"the loss is {value}. The weights are those before the step.")
        found = torch.autograd.grad(loss, [*leaves.values(), *weights], allow_unused=True)
    if any(gradient is not None for gradient in found[len(leaves) :]):
        raise InputError(
            "the loss reads the module's parameters, but ooc trains its own copy. For a penalty on "
            "their squares, give the optimizer weight_decay."
        )
    for name, gradient in zip(leaves, found, strict=False):
        if gradient is None:
            notify(
                f'The loss does not depend on the output "{name}", so the parameters that lead '
                "only to it get no gradient."
            )
    gradients = [
        torch.zeros_like(leaf) if gradient is None else gradient
        for leaf, gradient in zip(leaves.values(), found, strict=False)
    ]
    if not all(gradient.isfinite().all() for gradient in gradients):
        raise RunError("the loss's gradient is not finite. The weights are those before the step.")
    return value, {name: gradient.numpy() for name, gradient in zip(leaves, gradients, strict=True)}
