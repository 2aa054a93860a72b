"""A graph.json as PyTorch modules, for the benchmarks and for the tests' reference values."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

Spec = dict[str, Any]
Layer = Callable[..., Tensor]
Batch = dict[str, Tensor]

WITH_CHANNELS = {
    "conv2d": ("Conv2d", "in_channels"),
    "conv_transpose2d": ("ConvTranspose2d", "in_channels"),
    "linear": ("Linear", "in_features"),
    "batch_norm": ("BatchNorm2d", "num_features"),
    "instance_norm": ("InstanceNorm2d", "num_features"),
    "group_norm": ("GroupNorm", "num_channels"),
}
WITHOUT_MODULES: dict[str, Layer] = {
    "concat": lambda *parts: torch.cat(parts, dim=1),
    "add": lambda *parts: reduce(torch.add, parts),
    "mul": lambda *parts: reduce(torch.mul, parts),
    "scale": lambda x, factor=1, offset=0: factor * x + offset,
    "softmax": partial(torch.softmax, dim=1),
    "global_avg_pool": partial(functional.adaptive_avg_pool2d, output_size=1),
    "reshape": lambda x, shape: x.reshape(x.size(0), *shape),
    "pad": functional.pad,
    "upsample": functional.interpolate,
}


def class_named(namespace: Any, op: str) -> Any:
    """Finds MaxPool2d for max_pool2d, and so on."""
    classes = {name.lower(): item for name, item in vars(namespace).items() if name[0].isupper()}
    return classes[op.replace("_", "")]


def arguments_of(spec: Spec) -> Spec:
    ours = {"op", "name", "inputs", "trainable", "input", "target"}
    return {key: spec[key] for key in spec.keys() - ours}


def make_layer(spec: Spec, x: Tensor) -> Layer:
    op, arguments = spec["op"], arguments_of(spec)
    layer: Layer
    if op in WITHOUT_MODULES:
        return partial(WITHOUT_MODULES[op], **arguments)
    if op in WITH_CHANNELS:
        name, key = WITH_CHANNELS[op]
        name = name if x.dim() == 4 else name.replace("2d", "1d")
        layer = getattr(nn, name)(**{key: x.size(1)}, **arguments)
    else:
        layer = class_named(nn, op)(**arguments)
    return layer


def dice_loss(logits: Tensor, target: Tensor, smooth: float = 1, ignore_index: int = 255) -> Tensor:
    scores = []
    for channel in range(logits.size(1)):
        if target.is_floating_point():
            guess, truth = torch.sigmoid(logits[:, channel]), target[:, channel]
        else:
            counted = target != ignore_index
            guess = torch.softmax(logits, dim=1)[:, channel][counted]
            truth = target[counted] == channel
        scores.append((2 * torch.sum(guess * truth) + smooth) / (torch.sum(guess + truth) + smooth))
    return 1 - torch.stack(scores).mean()


LOSSES: dict[str, Layer] = {
    "cross_entropy": partial(functional.cross_entropy, ignore_index=255),
    "bce_with_logits": functional.binary_cross_entropy_with_logits,
    "bce": functional.binary_cross_entropy,
    "mse": functional.mse_loss,
    "l1": functional.l1_loss,
    "dice": dice_loss,
}


class Network:
    """Makes each layer on the first pass, when its input's channels are known."""

    def __init__(self, graph: Spec, checkpointing: bool = False) -> None:
        self.checkpoint_layers = math.isqrt(len(graph["layers"])) if checkpointing else 0
        self.specs = {spec.get("name", str(i)): spec for i, spec in enumerate(graph["layers"])}
        self.output = list(self.specs)[-1]
        self.terms = graph["loss"] if isinstance(graph["loss"], list) else [graph["loss"]]
        self.kept = {name for spec in self.specs.values() for name in spec.get("inputs", [])}
        self.kept |= {self.output, *(term.get("input") for term in self.terms)}
        self.layers: dict[str, Layer] = {}
        self.modules: dict[str, nn.Module] = {}

    def run(self, batch: Batch, training: bool = True) -> Batch:
        values = dict(batch)
        value = next(iter(batch.values()))
        names = list(self.specs)
        length = self.checkpoint_layers or len(names)
        for start in range(0, len(names), length):
            part = partial(self.run_part, names[start : start + length], training)
            if self.checkpoint_layers:
                value, values = checkpoint(part, value, values, use_reentrant=False)
            else:
                value, values = part(value, values)
        return values

    def run_part(
        self, names: list[str], training: bool, value: Tensor, kept: Batch
    ) -> tuple[Tensor, Batch]:
        values = dict(kept)
        for name in names:
            spec = self.specs[name]
            inputs = [values[source] for source in spec["inputs"]] if "inputs" in spec else [value]
            if name not in self.layers:
                layer = self.layers[name] = make_layer(spec, inputs[0])
                if isinstance(layer, nn.Module):
                    self.modules[name] = layer.requires_grad_(spec.get("trainable", True))
            if name in self.modules:
                self.modules[name].train(training and spec.get("trainable", True))
            value = self.layers[name](*inputs)
            if name in self.kept:
                values[name] = value
        return value, values

    def loss(self, batch: Batch) -> Tensor:
        values = self.run(batch)
        total = torch.zeros(())
        for term in self.terms:
            arguments = arguments_of(term)
            factor = arguments.pop("factor", 1)
            for key in arguments.keys() & {"weight", "pos_weight"}:
                arguments[key] = torch.tensor(arguments[key], dtype=total.dtype)
            prediction = values[term.get("input", self.output)]
            loss = LOSSES[term["op"]](prediction, batch[term["target"]], **arguments)
            total = total + factor * loss
        return total

    def parameters(self) -> list[Tensor]:
        everything = (item for module in self.modules.values() for item in module.parameters())
        return [parameter for parameter in everything if parameter.requires_grad]

    def state(self) -> Batch:
        return {
            f"{name}.{key}": tensor
            for name, module in self.modules.items()
            for key, tensor in module.state_dict().items()
        }


def make_optimizer(spec: Spec, network: Network) -> torch.optim.Optimizer:
    return class_named(torch.optim, spec["op"])(network.parameters(), **arguments_of(spec))
