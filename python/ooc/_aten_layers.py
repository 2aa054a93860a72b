"""Rules for ATen's products, attention, norms, convolutions, pools and losses."""

import json
import math
from typing import Any

import torch

from ooc import _core
from ooc._aten_operators import Call, Unsupported, aten, rule


@rule("matmul", "mm", "bmm", "mv", "dot")
def _product(call: Call, x: Any, **factor: Any) -> int:
    (other,) = factor.values()
    return call.trace.matmul(call.id(x), call.id(other))


@rule("linear")
def _linear(call: Call, x: Any, weight: Any, bias: Any = 0) -> int:
    turned = call.trace.transpose(call.id(weight), 0, len(weight.shape) - 1)
    return call.trace.add(call.trace.matmul(call.id(x), turned), call.id(bias))


@rule("addmm", "baddbmm")
def _add_product(call: Call, x: Any, beta: float = 1, alpha: float = 1, **factors: Any) -> int:
    product = call.trace.scale(call.trace.matmul(*map(call.id, factors.values())), alpha, 0)
    return call.trace.add(product, call.trace.scale(call.id(x), beta, 0)) if beta else product


@rule("softmax", "_softmax", "_safe_softmax", "log_softmax", "_log_softmax")
def _softmax(call: Call, x: Any, dim: int) -> int:
    return call.trace.softmax(call.id(x), dim % len(x.shape), "log" in call.name)


@rule("scaled_dot_product_attention")
def _attention(
    call: Call,
    x: Any,
    key: Any,
    value: Any,
    attn_mask: Any = 0,
    dropout_p: float = 0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> int:
    mask = call.id(attn_mask)
    if getattr(attn_mask, "dtype", None) == torch.bool:
        mask = call.trace.select(mask, call.id(0), call.id(-math.inf))
    scale = x.shape[-1] ** -0.5 if scale is None else scale
    return call.trace.attention(
        call.id(x), call.id(key), call.id(value), mask, is_causal, scale, dropout_p
    )


@rule("layer_norm", "rms_norm")
def _row_norm(
    call: Call,
    x: Any,
    normalized_shape: list[int],
    weight: Any = 1,
    bias: Any = 0,
    eps: float | None = None,
) -> int:
    centers = call.name == "layer_norm"
    if eps is None:
        eps = 1e-5 if centers else torch.finfo(torch.float32).eps
    normalized = call.trace.normalize(call.id(x), len(normalized_shape), centers, eps)
    return call.trace.add(call.trace.multiply(normalized, call.id(weight)), call.id(bias))


def _layer(
    call: Call,
    x: int,
    settings: dict[str, Any],
    weight: Any = None,
    bias: Any = None,
    buffers: dict[str, _core.Weight] | None = None,
) -> int:
    given = {"weight": weight, "bias": bias}
    parameters = {name: call.id(value) for name, value in given.items() if value is not None}
    return call.trace.layer(json.dumps(settings), x, parameters, buffers or {})


def _channel_norm(
    call: Call, x: Any, settings: dict[str, Any], weight: Any, bias: Any, buffers: Any = None
) -> int:
    image = call.id(x)
    if len(x.shape) not in (2, 4, 5):
        image = call.trace.reshape(image, [*x.shape[:2], math.prod(x.shape[2:]), 1])
    weight = torch.ones(x.shape[1]) if weight is None else weight
    bias = torch.zeros(x.shape[1]) if bias is None else bias
    return _layer(call, image, settings, weight, bias, buffers)


@rule("group_norm")
def _group_norm(
    call: Call, x: Any, num_groups: int, weight: Any = None, bias: Any = None, eps: float = 1e-5
) -> int:
    return _channel_norm(
        call, x, {"op": "group_norm", "num_groups": num_groups, "eps": eps}, weight, bias
    )


@rule("instance_norm")
def _instance_norm(
    call: Call,
    x: Any,
    use_input_stats: bool,
    momentum: float,
    eps: float,
    weight: Any = None,
    bias: Any = None,
) -> int:
    return _group_norm(call, x, x.shape[1], weight, bias, eps)


@rule("batch_norm")
def _batch_norm(
    call: Call,
    x: Any,
    running_mean: Any,
    running_var: Any,
    training: bool,
    momentum: float,
    eps: float,
    weight: Any = None,
    bias: Any = None,
) -> int:
    if id(running_mean) not in call.operators.statistics:
        raise Unsupported
    buffers, averages = call.operators.statistics[id(running_mean)]()
    settings = {"op": "batch_norm", "eps": eps, "momentum": None if averages else momentum}
    return _channel_norm(call, x, {**settings, "trainable": training}, weight, bias, buffers)


def _as_image(call: Call, x: Any, rank: int) -> int:
    """A sequence is an image of one column. `rank` counts the axes that a window slides along."""
    samples = math.prod(x.shape[: -rank - 1])
    return call.trace.reshape(call.id(x), [samples, *x.shape[-rank - 1 :], *[1] * (2 - rank)])


def _by_axis(sizes: Any, rank: int, for_columns: int) -> Any:
    if isinstance(sizes, str):
        return sizes
    sizes = [sizes] if isinstance(sizes, int) else list(sizes)
    return sizes * (rank // len(sizes)) + [for_columns] * (rank == 1)


@rule("conv1d", "conv2d", "conv3d", "convolution")
@rule("conv_transpose1d", "conv_transpose2d", "conv_transpose3d")
def _convolution(
    call: Call,
    x: Any,
    weight: Any,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
    transposed: bool = False,
    output_padding: Any = 0,
) -> int:
    rank = len(weight.shape) - 2
    settings = {
        "op": f"conv{max(rank, 2)}d",
        "out_channels": call.shape[-rank - 1],
        "kernel_size": _by_axis(weight.shape[2:], rank, 1),
        "stride": _by_axis(stride, rank, 1),
        "padding": _by_axis(padding, rank, 0),
        "dilation": _by_axis(dilation, rank, 1),
        "groups": groups,
        "bias": bias is not None,
    }
    if transposed or "transpose" in call.name:
        settings["op"] = f"conv_transpose{max(rank, 2)}d"
        settings["output_padding"] = _by_axis(output_padding, rank, 0)
    return _layer(call, _as_image(call, x, rank), settings, weight, bias)


@rule("max_pool1d", "max_pool2d", "max_pool3d", "avg_pool1d", "avg_pool2d", "avg_pool3d")
def _pool(
    call: Call, x: Any, kernel_size: Any, stride: Any = (), padding: Any = 0, **others: Any
) -> int:
    rank = int(call.name[-2])
    if "divisor_override" in others:
        raise Unsupported
    if "dilation" in others:
        others["dilation"] = _by_axis(others["dilation"], rank, 1)
    settings = {
        "op": f"{call.name[:-2]}{max(rank, 2)}d",
        "kernel_size": _by_axis(kernel_size, rank, 1),
        "stride": _by_axis(stride or kernel_size, rank, 1),
        "padding": _by_axis(padding, rank, 0),
    }
    return _layer(call, _as_image(call, x, rank), settings | others)


@rule("adaptive_avg_pool1d", "adaptive_avg_pool2d", "_adaptive_avg_pool2d", "adaptive_avg_pool3d")
def _adaptive_pool(call: Call, x: Any, output_size: list[int]) -> int:
    result, rank = call.id(x), len(x.shape)
    axes = range(rank - len(output_size), rank)
    if set(output_size) == {1}:
        return call.trace.mean(result, list(axes))
    for axis, size in zip(axes, output_size, strict=True):
        if size != x.shape[axis]:
            shares = torch.nn.functional.adaptive_avg_pool1d(torch.eye(x.shape[axis]), size)
            rows = call.trace.matmul(call.trace.transpose(result, axis, rank - 1), call.id(shares))
            result = call.trace.transpose(rows, axis, rank - 1)
    return result


@rule("upsample_nearest1d", "upsample_linear1d", "upsample_nearest3d", "upsample_trilinear3d")
@rule("upsample_nearest2d", "upsample_bilinear2d", "upsample_bicubic2d")
def _resize(
    call: Call,
    x: Any,
    output_size: Any = None,
    align_corners: bool = False,
    scale_factors: Any = None,
) -> int:
    rank, mode = int(call.name[-2]), call.name.removeprefix("upsample_")[:-2]
    settings: dict[str, Any] = {"op": "upsample", "mode": mode}
    if scale_factors is None:
        settings["size"] = _by_axis(output_size, rank, 1)
    else:
        settings["scale_factor"] = _by_axis(scale_factors, rank, 1)
    if align_corners:
        settings["align_corners"] = True
    return _layer(call, _as_image(call, x, rank), settings)


_NONE, _MEAN = 0, 1  # ATen's reductions. The third is the sum.


def _reduced(call: Call, losses: int, reduction: int) -> int:
    if reduction == _NONE:
        return losses
    count = math.prod(call.trace.dims(losses)) if reduction == _MEAN else 1
    return call.trace.scale(call.sum(losses), 1 / count, 0)


@rule("mse_loss", "l1_loss")
def _distance(call: Call, x: Any, target: Any, reduction: int = _MEAN) -> int:
    errors = call.subtract(call.id(x), call.id(target))
    losses = call.curve(errors, "abs") if call.name == "l1_loss" else call.curve(errors, "power", 2)
    return _reduced(call, losses, reduction)


@rule("binary_cross_entropy_with_logits")
def _binary_entropy(
    call: Call, x: Any, target: Any, weight: Any = 1, pos_weight: Any = 1, reduction: int = _MEAN
) -> int:
    trace, wanted = call.trace, call.id(target)
    of_ones = trace.multiply(call.curve(trace.scale(call.id(x), -1, 0), "softplus", 1, 20), wanted)
    of_zeros = trace.multiply(call.curve(call.id(x), "softplus", 1, 20), trace.scale(wanted, -1, 1))
    losses = trace.add(trace.multiply(of_ones, call.id(pos_weight)), of_zeros)
    return _reduced(call, trace.multiply(losses, call.id(weight)), reduction)


@rule("cross_entropy_loss", "nll_loss", "nll_loss_nd", "nll_loss2d")
def _cross_entropy(
    call: Call,
    x: Any,
    target: Any,
    weight: Any = None,
    reduction: int = _MEAN,
    ignore_index: int = -100,
    label_smoothing: float = 0,
) -> int:
    trace, rank = call.trace, len(x.shape)
    order = [0, *range(2, rank), 1] if rank > 1 else [0]
    logits = trace.permute(call.id(x), order)
    classes = x.shape[order[-1]]

    def weighted_losses() -> int:
        logs = trace.scale(trace.softmax(logits, rank - 1, True), -1, 0)
        return trace.multiply(logs, call.id(1 if weight is None else weight))

    if target.dtype.is_floating_point:
        shares = trace.scale(
            trace.permute(call.id(target), order), 1 - label_smoothing, label_smoothing / classes
        )
        return _reduced(call, call.sum(trace.multiply(weighted_losses(), shares), -1), reduction)

    call.operators.values.require_in_range(
        target, classes, "the loss has the classes", ignore_index
    )
    counts = call.run(aten.ne.Scalar, target, ignore_index)
    labels = call.id(call.run(aten.mul.Tensor, target, counts))
    if call.name == "cross_entropy_loss":
        losses = trace.cross_entropy(logits, labels)
    else:
        column = trace.reshape(labels, [*target.shape, 1])
        is_label = trace.combine(_core.Combine.equal, column, trace.positions(classes, 1))
        picked = call.sum(trace.select(is_label, logits, call.id(0)), -1)
        losses = trace.scale(trace.reshape(picked, target.shape), -1, 0)
    shares = call.id(counts)
    if weight is not None:
        shares = trace.multiply(trace.take(call.id(weight), 0, labels, -1), shares)
    losses = trace.multiply(trace.select(call.id(counts), losses, call.id(0)), shares)
    if label_smoothing:
        spread = trace.reshape(call.sum(weighted_losses(), -1), target.shape)
        spread = trace.scale(trace.multiply(spread, call.id(counts)), label_smoothing / classes, 0)
        losses = trace.add(trace.scale(losses, 1 - label_smoothing, 0), spread)
    if reduction != _MEAN:
        return _reduced(call, losses, reduction)
    # A batch with every label ignored has the loss 0, as with ooc's own cross-entropy.
    return call.divide(call.sum(losses), call.curve(call.sum(shares), "clamp", 1e-30, math.inf))
