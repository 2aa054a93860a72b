"""Rules for ATen's arithmetic on elements, its reductions and its random numbers."""

import math
from typing import Any

import torch

from ooc import _core
from ooc._aten_operators import Call, Unsupported, aten, axes_of, rule
from ooc._aten_values import is_tensor_like

_CURVES: dict[str, tuple[Any, ...]] = {
    **{name: (name,) for name in ("exp", "log", "log1p", "tanh", "sigmoid", "erf", "abs", "sin")},
    **{name: (name,) for name in ("floor", "silu", "mish", "hardswish")},
    "cos": ("sin", 1),
    "relu": ("rectifier",),
    "relu6": ("clamp", 0, 6),
    "hardsigmoid": ("hardsigmoid", 1 / 6, 0.5),
    "sqrt": ("power", 0.5),
    "rsqrt": ("power", -0.5),
    "reciprocal": ("power", -1),
    "square": ("power", 2),
    "logical_not": ("is_zero",),
}


@rule(*_CURVES)
def _curve(call: Call, x: Any) -> int:
    return call.curve(call.id(x), *_CURVES[call.name])


@rule("gelu")
def _gelu(call: Call, x: Any, approximate: str = "none") -> int:
    return call.curve(call.id(x), "gelu" if approximate == "none" else "gelu_by_tanh")


@rule("leaky_relu")
def _leaky_relu(call: Call, x: Any, negative_slope: float = 0.01) -> int:
    return call.curve(call.id(x), "rectifier", negative_slope)


@rule("elu")
def _elu(call: Call, x: Any, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> int:
    inner = call.trace.scale(call.id(x), input_scale, 0)
    return call.trace.scale(call.curve(inner, "elu", alpha * input_scale), scale / input_scale, 0)


@rule("softplus")
def _softplus(call: Call, x: Any, beta: float = 1, threshold: float = 20) -> int:
    return call.curve(call.id(x), "softplus", beta, threshold)


@rule("log_sigmoid")
def _log_sigmoid(call: Call, x: Any) -> int:
    return call.curve(call.id(x), "softplus", -1, 20)


@rule("hardtanh")
def _hardtanh(call: Call, x: Any, min_val: float = -1, max_val: float = 1) -> int:
    return call.curve(call.id(x), "clamp", min_val, max_val)


@rule("clamp", "clip", "clamp_min", "clamp_max")
def _clamp(call: Call, x: Any, min: Any = -math.inf, max: Any = math.inf) -> int:
    # Not the curve: here the gradient passes at the bounds too.
    result, select = call.id(x), call.trace.select
    if is_tensor_like(min) or min > -math.inf:
        result = select(_is_less(call, result, call.id(min)), call.id(min), result)
    if is_tensor_like(max) or max < math.inf:
        result = select(_is_less(call, call.id(max), result), call.id(max), result)
    return result


@rule("neg")
def _negate(call: Call, x: Any) -> int:
    return call.trace.scale(call.id(x), -1, 0)


@rule("ceil")
def _ceil(call: Call, x: Any) -> int:
    return call.trace.scale(call.curve(_negate(call, x), "floor"), -1, 0)


@rule("trunc")
def _truncate(call: Call, x: Any) -> int:
    return call.trace.truncate(call.id(x))


@rule("sign", "sgn")
def _sign(call: Call, x: Any) -> int:
    return call.subtract(
        _is_less(call, call.id(0), call.id(x)), _is_less(call, call.id(x), call.id(0))
    )


@rule("pow")
def _power(call: Call, x: Any, exponent: Any) -> int:
    if not is_tensor_like(exponent):
        return call.curve(call.id(x), "power", exponent)
    if is_tensor_like(x) or x <= 0:
        raise Unsupported
    return call.curve(call.trace.scale(call.id(exponent), math.log(x), 0), "exp")


@rule("add", "sub", "rsub")
def _add(call: Call, x: Any, other: Any, alpha: float = 1) -> int:
    if call.result.dtype == torch.bool:
        return _logic(Call(call.operators, "logical_or", call.result), x, other)
    if call.name == "rsub":
        x, other = other, x
    factor = alpha if call.name == "add" else -alpha
    return call.trace.add(call.id(x), call.trace.scale(call.id(other), factor, 0))


@rule("mul")
def _multiply(call: Call, x: Any, other: Any) -> int:
    return call.trace.multiply(call.id(x), call.id(other))


@rule("div", "true_divide", "floor_divide")
def _divide(call: Call, x: Any, other: Any, rounding_mode: str = "") -> int:
    is_rounded = rounding_mode or call.name == "floor_divide"
    quotient = call.divide(
        call.trace.detach(call.id(x)) if is_rounded else call.id(x), call.id(other)
    )
    if rounding_mode == "floor" or call.name == "floor_divide":
        return call.curve(quotient, "floor")
    return call.trace.truncate(quotient) if rounding_mode else quotient


@rule("remainder")
def _remainder(call: Call, x: Any, other: Any) -> int:
    taken = call.trace.multiply(_divide(call, x, other, "floor"), call.id(other))
    return call.subtract(call.id(x), taken)


def _is_less(call: Call, a: int, b: int) -> int:
    return call.trace.combine(_core.Combine.less, a, b)


@rule("lt", "le", "gt", "ge", "eq", "ne")
def _compare(call: Call, x: Any, other: Any) -> int:
    a, b = map(call.id, (other, x) if call.name[0] == "g" else (x, other))
    if call.name in ("eq", "ne"):
        equal = call.trace.combine(_core.Combine.equal, a, b)
        return equal if call.name == "eq" else call.curve(equal, "is_zero")
    is_strict = call.name[1] == "t"
    return (
        _is_less(call, a, b) if is_strict else call.trace.combine(_core.Combine.less_or_equal, a, b)
    )


@rule("isnan")
def _is_nan(call: Call, x: Any) -> int:
    return call.curve(call.trace.combine(_core.Combine.equal, call.id(x), call.id(x)), "is_zero")


@rule("isinf")
def _is_infinite(call: Call, x: Any) -> int:
    return call.trace.combine(_core.Combine.equal, call.curve(call.id(x), "abs"), call.id(math.inf))


def _truth(call: Call, x: Any) -> int:
    return call.id(call.run(aten.to.dtype, x, torch.bool) if is_tensor_like(x) else bool(x))


@rule("logical_and", "logical_or", "bitwise_and", "bitwise_or", "__and__", "__or__")
def _logic(call: Call, x: Any, other: Any) -> int:
    if call.result.dtype != torch.bool:
        raise Unsupported
    if "and" in call.name:
        return call.trace.multiply(_truth(call, x), _truth(call, other))
    return call.trace.combine(_core.Combine.maximum, _truth(call, x), _truth(call, other))


@rule("bitwise_not")
def _not(call: Call, x: Any) -> int:
    is_truth = x.dtype == torch.bool
    return call.curve(call.id(x), "is_zero") if is_truth else call.trace.scale(call.id(x), -1, -1)


@rule("where")
def _where(call: Call, x: Any, self: Any, other: Any) -> int:
    return call.trace.select(call.id(x), call.id(self), call.id(other))


@rule("masked_fill")
def _masked_fill(call: Call, x: Any, mask: Any, value: Any) -> int:
    return _where(call, mask, value, x)


@rule("maximum", "minimum", "max", "min", "amax", "amin", "any", "all")
def _extreme(call: Call, x: Any, other: Any = None, dim: Any = None, keepdim: bool = False) -> Any:
    sign = -1 if "min" in call.name or call.name == "all" else 1
    values = call.trace.scale(
        _truth(call, x) if call.name in ("any", "all") else call.id(x), sign, 0
    )
    if other is None:
        largest = call.trace.reduce(_core.Reduce.maximum, values, axes_of(dim, len(x.shape)))
    else:
        second = call.trace.scale(call.id(other), sign, 0)
        largest = call.trace.combine(_core.Combine.maximum, values, second)
    result = call.trace.scale(largest, sign, 0)
    if isinstance(call.result, torch.Tensor):
        return result
    return [result, call.operators.missing(f"the indices of {call.name}")]


@rule("sum")
def _sum(call: Call, x: Any, dim: Any = None, keepdim: bool = False) -> int:
    return call.sum(call.id(x), dim)


@rule("mean")
def _mean(call: Call, x: Any, dim: Any = None, keepdim: bool = False) -> int:
    return call.trace.mean(call.id(x), axes_of(dim, len(x.shape)))


def _root(call: Call, x: int, degree: float) -> int:
    """The clamp makes the gradient 0 where x is, as in PyTorch's norms."""
    return call.curve(call.curve(x, "clamp", 1e-37, math.inf), "power", 1 / degree)


@rule("var", "std", "var_mean", "std_mean")
def _variance(
    call: Call,
    x: Any,
    dim: Any = None,
    unbiased: bool = True,
    correction: float = 1,
    keepdim: bool = False,
) -> Any:
    mean = _mean(call, x, dim)
    count = math.prod(x.shape[axis] for axis in axes_of(dim, len(x.shape)))
    squares = call.sum(call.curve(call.subtract(call.id(x), mean), "power", 2), dim)
    spread = call.divide(squares, call.id(max(count - correction * unbiased, 0)))
    if call.name.startswith("std"):
        spread = _root(call, spread, 2)
    return [spread, mean] if call.name.endswith("mean") else spread


@rule("linalg_vector_norm", "norm")
def _norm(
    call: Call, x: Any, ord: float = 2, p: float = 2, dim: Any = None, keepdim: bool = False
) -> int:
    power = p if call.name == "norm" else ord
    if not 0 < power < math.inf:
        raise Unsupported
    sizes = call.id(x) if power == 2 else call.curve(call.id(x), "abs")
    return _root(call, call.sum(call.curve(sizes, "power", power), dim), power)


@rule("cumsum")
def _running_sum(call: Call, x: Any, dim: int) -> int:
    return call.trace.running_sum(call.id(x), dim % len(x.shape))


@rule("dropout")
def _dropout(call: Call, x: Any, p: float, train: bool) -> int:
    return call.trace.dropout(call.id(x), p * train)


@rule("feature_dropout")
def _drop_channels(call: Call, x: Any, p: float, train: bool) -> int:
    ones = call.trace.expand(call.id(1), [*x.shape[:2], *[1] * (len(x.shape) - 2)])
    return call.trace.multiply(call.id(x), call.trace.dropout(ones, p * train))


@rule("rand", "rand_like", "randn", "randn_like")
def _noise(call: Call, x: Any) -> int:
    return call.trace.noise(call.shape, call.name.startswith("randn"))


@rule("uniform")
def _uniform(call: Call, x: Any, **ends: float) -> int:
    least, most = ends.get("from", 0), ends.get("to", 1)
    return call.trace.scale(call.trace.noise(call.shape, False), most - least, least)


@rule("randint", "randint_like")
def _whole_noise(call: Call, x: Any, high: Any = None, low: int = 0, size: Any = None) -> int:
    if call.name == "randint":
        low, high = (0, x) if high is None else (x, high)
    return call.trace.scale(call.curve(_uniform(call, x, to=high - low), "floor"), 1, low)


@rule("normal_functional")
def _normal(call: Call, x: Any, mean: float = 0, std: float = 1) -> int:
    return call.trace.scale(call.trace.noise(call.shape, True), std, mean)


@rule("bernoulli")
def _bernoulli(call: Call, x: Any, p: Any = None) -> int:
    return _is_less(call, call.trace.noise(call.shape, False), call.id(x if p is None else p))
