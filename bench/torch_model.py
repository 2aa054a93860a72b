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
    "conv1d": ("Conv1d", "in_channels"),
    "conv3d": ("Conv3d", "in_channels"),
    "conv_transpose1d": ("ConvTranspose1d", "in_channels"),
    "conv_transpose3d": ("ConvTranspose3d", "in_channels"),
    "batch_norm": ("BatchNorm2d", "num_features"),
    "instance_norm": ("InstanceNorm2d", "num_features"),
    "group_norm": ("GroupNorm", "num_channels"),
}


def sliced(x: Tensor, start: list[int], stop: list[int], step: list[int] | None = None) -> Tensor:
    for axis, size in enumerate(x.shape[1:]):
        steps = range(start[axis], stop[axis], step[axis] if step else 1)
        x = x.index_select(axis + 1, torch.tensor([i for i in steps if 0 <= i < size]))
    return x


def with_slice(x: Tensor, part: Tensor, **place: list[int]) -> Tensor:
    positions = sliced(torch.arange(x.numel()).view(x.shape), **place)
    return x.flatten().index_copy(0, positions.flatten(), part.flatten()).view(x.shape)


def permuted(
    x: Tensor, dims: list[int], view: list[int] | None = None, shape: list[int] | None = None
) -> Tensor:
    x = x.reshape(len(x), *view) if view else x
    x = x.permute(dims if len(dims) == x.dim() else [0, *(d if d < 0 else d + 1 for d in dims)])
    return x.reshape(len(x), *shape) if shape else x


def layer_norm(x: Tensor, eps: float = 1e-5) -> Tensor:
    return functional.layer_norm(x.movedim(1, -1), [x.size(1)], eps=eps).movedim(-1, 1)


def rotated(x: Tensor, base: float) -> Tensor:
    length, size = x.shape[-2:]
    angles = torch.arange(length)[:, None] * base ** (-torch.arange(0, size, 2) / size)
    first, second = x.chunk(2, -1)
    cos, sin = angles.cos(), angles.sin()
    return torch.cat([first * cos - second * sin, second * cos + first * sin], -1)


def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None = None,
    num_heads: int = 1,
    is_causal: bool = False,
    window: int | None = None,
    rope_theta: float | None = None,
    **settings: float,
) -> Tensor:
    key_heads = k.size(2) * num_heads // q.size(2)
    q, k, v = (
        x.unflatten(2, (heads, -1)).transpose(1, 2)
        for x, heads in ((q, num_heads), (k, key_heads), (v, key_heads))
    )
    if rope_theta is not None:
        q, k = rotated(q, rope_theta), rotated(k, rope_theta)
    gaps = torch.arange(k.size(2)) - torch.arange(q.size(2))[:, None]
    is_hidden = ((gaps > 0) & is_causal) | (gaps.abs() >= (window or torch.inf))
    mask = torch.where(is_hidden, -torch.inf, 0 if mask is None else mask)
    y = functional.scaled_dot_product_attention(q, k, v, mask, enable_gqa=True, **settings)
    return y.transpose(1, 2).flatten(2)


def gated(gate: Tensor, x: Tensor, activation: str = "silu") -> Tensor:
    if activation == "silu":
        return functional.silu(gate) * x
    return functional.gelu(gate, approximate="none" if activation == "gelu" else "tanh") * x


WITHOUT_MODULES: dict[str, Layer] = {
    "concat": lambda *parts: torch.cat(parts, dim=1),
    "add": lambda *parts: reduce(torch.add, parts),
    "mul": lambda *parts: reduce(torch.mul, parts),
    "scale": lambda x, factor=1, offset=0: factor * x + offset,
    "softmax": partial(torch.softmax, dim=1),
    "global_avg_pool": lambda x: x.mean(list(range(2, x.dim())), keepdim=True),
    "reshape": lambda x, shape: x.reshape(x.size(0), *shape),
    "pad": functional.pad,
    "upsample": functional.interpolate,
    "maximum": lambda *parts: reduce(torch.maximum, parts),
    "mean": lambda x, dims: x.mean([axis + 1 for axis in dims], keepdim=True),
    "amax": lambda x, dims: x.amax([axis + 1 for axis in dims], keepdim=True),
    "hardsigmoid": lambda x, alpha=1 / 6, beta=0.5: functional.hardtanh(alpha * x + beta, 0, 1),
    "log_softmax": partial(torch.log_softmax, dim=1),
    "layer_norm": layer_norm,
    "slice": sliced,
    "slice_scatter": with_slice,
    "randn_like": lambda x, shape=None: torch.randn(len(x), *(shape or x.shape[1:])),
    "permute": permuted,
    "matmul": torch.matmul,
    "attention": attention,
    "gated": gated,
    **{name: getattr(torch, name) for name in ("exp", "log", "abs", "erf", "pow")},
}


class FreeWeight(nn.Module):
    def __init__(self, shape: list[int], init: float = 0) -> None:
        super().__init__()
        self.shape = shape
        self.weight = nn.Parameter(torch.full([1, *shape] if shape[1:] else shape, float(init)))

    def forward(self, x: Tensor) -> Tensor:
        return self.weight.expand(x.size(0), *self.shape)


class TransposedLinear(nn.Linear):
    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.weight: Tensor = nn.Parameter(self.weight.detach().T.contiguous())

    def forward(self, x: Tensor) -> Tensor:
        return functional.linear(x, self.weight.T, self.bias)


class StochasticDepth(nn.Dropout):
    def forward(self, x: Tensor) -> Tensor:
        return x * functional.dropout(
            torch.ones(len(x), *[1] * (x.dim() - 1)), self.p, self.training
        )


def pad_each_side(layer: Any, padding: list[int], counts_padding: bool) -> None:
    """Gives a module that has no padding one of [left, right, top, bottom]."""
    unpadded = layer.forward

    def padded(x: Tensor) -> Tensor:
        if isinstance(layer, nn.ConvTranspose2d):
            return functional.pad(unpadded(x), [-size for size in padding])
        filler = -math.inf if isinstance(layer, nn.MaxPool2d) else 0
        y: Tensor = unpadded(functional.pad(x, padding, value=filler))
        if isinstance(layer, nn.Conv2d):
            return y
        rows, columns = torch.tensor(layer.stride).expand(2).tolist()
        starts_inside = (
            ...,
            slice(math.ceil((x.size(2) + padding[2]) / rows)),
            slice(math.ceil((x.size(3) + padding[0]) / columns)),
        )
        if counts_padding:
            return y[starts_inside]
        shares: Tensor = unpadded(functional.pad(torch.ones_like(x), padding))
        return y[starts_inside] / shares[starts_inside]

    layer.forward = padded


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
    if op in WITHOUT_MODULES and "normalized_shape" not in spec:
        return partial(WITHOUT_MODULES[op], **arguments)
    if isinstance(spec.get("padding"), list) and len(spec["padding"]) == 4:
        layer = make_layer({**spec, "padding": 0}, x)
        pad_each_side(layer, spec["padding"], spec.get("count_include_pad", True))
    elif op == "parameter":
        layer = FreeWeight(**arguments)
    elif op == "stochastic_depth":
        layer = StochasticDepth(**arguments)
    elif op == "rms_norm":  # The default follows the type, and the reference values are doubles.
        layer = nn.RMSNorm(**{"eps": torch.finfo(torch.float32).eps, **arguments})
    elif op == "linear":
        kind = TransposedLinear if arguments.pop("transposed", False) else nn.Linear
        layer = kind(in_features=x.size(-1), **arguments)
    elif op in WITH_CHANNELS:
        name, key = WITH_CHANNELS[op]
        name = name if x.dim() == 4 else name.replace("2d", "3d" if x.dim() == 5 else "1d")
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
    "mean": torch.mean,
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
            targets = [batch[term["target"]]] if "target" in term else []
            loss = LOSSES[term["op"]](prediction, *targets, **arguments)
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
