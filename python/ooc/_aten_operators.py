"""Runs one ATen operator: now, for each batch on the host, or in the trace."""

import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch.utils import _pytree

from ooc import _core
from ooc._arrays import Shape
from ooc._aten_values import (
    Missing,
    Prepared,
    Traced,
    Values,
    is_tensor_like,
    leaves,
    without_repeats,
)

aten = torch.ops.aten

_MOST_ON_HOST = 2**20  # Elements. Larger results are computed in blocks, inside the budgets.
_MOST_GROWTH = 4  # Of what is prepared for each batch.

# They change no value, or only its type, which the result shows.
_IRRELEVANT = {
    *("dtype", "layout", "device", "pin_memory", "memory_format", "non_blocking", "copy"),
    *("cudnn_enable", "cudnn_enabled", "generator", "implicit", "half_to_float", "sparse_grad"),
}
_FILLS = {"zeros": 0, "ones": 1, "empty": 0, "full": None}


class Unsupported(Exception):
    """A rule does not cover these arguments."""


@dataclass
class Call:
    """What a rule sees. Its arguments come by their names in the schema, the first as `x`."""

    operators: "Operators"
    name: str
    result: Any  # A tensor without values, or several.

    @property
    def trace(self) -> _core.Trace:
        return self.operators.values.trace

    @property
    def shape(self) -> Shape:
        return tuple(self.result.shape)

    def id(self, value: Any) -> int:
        return self.operators.values.id_of(value)

    def run(self, operator: Any, *args: Any, **kwargs: Any) -> Any:
        """For a part that may well be a constant, or be prepared on the host."""
        result = self.operators.apply(operator, args, kwargs)
        if isinstance(result, Missing):
            raise Unsupported
        return result

    def curve(self, x: int, name: str, a: float = 0, b: float = 0) -> int:
        return self.trace.map(x, _core.Curve[name], a, b)

    def subtract(self, a: int, b: int) -> int:
        return self.trace.add(a, self.trace.scale(b, -1, 0))

    def divide(self, a: int, b: int) -> int:
        return self.trace.combine(_core.Combine.divide, a, b)

    def sum(self, x: int, axes: Any = None) -> int:
        return self.trace.reduce(_core.Reduce.sum, x, axes_of(axes, len(self.trace.dims(x))))


def axes_of(dims: Any, rank: int) -> list[int]:
    """None and an empty list stand for all, as in PyTorch's reductions."""
    listed = [dims] if isinstance(dims, int) else dims or range(rank)
    return [axis % rank for axis in listed] if rank else []


Rule = Callable[..., Any]  # Returns an id with as many elements as the result, or a list of them.
AnyRule = TypeVar("AnyRule", bound=Rule)
RULES: dict[str, Rule] = {}


def rule(*names: str) -> Callable[[AnyRule], AnyRule]:
    def register(function: AnyRule) -> AnyRule:
        RULES.update(dict.fromkeys(names, function))
        return function

    return register


def name_of(operator: Any) -> str:
    return str(operator.overloadpacket.__name__)


def named_arguments(operator: Any, args: Any, kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """Those that matter and are not at their defaults."""
    named = {}
    for index, argument in enumerate(operator._schema.arguments):
        value = args[index] if index < len(args) else kwargs.get(argument.name)
        is_default = value is None or (
            argument.has_default_value()
            and not any(map(is_tensor_like, leaves(value)))
            and value == argument.default_value
        )
        if not is_default and argument.name not in _IRRELEVANT:
            named["x" if index == 0 else argument.name] = value
    return named


def _on_meta(value: Any) -> Any:
    if is_tensor_like(value):
        return torch.empty(value.shape, dtype=value.dtype, device="meta")
    return torch.device("meta") if isinstance(value, torch.device) else value


def _is_random(operator: Any) -> bool:
    name = name_of(operator)
    return torch.Tag.nondeterministic_seeded in operator.tags or "dropout" in name


def _stays_small(operator: Any, operands: list[Any], results: list[Any]) -> bool:
    if operator.is_view and all(
        result.dtype == operands[0].dtype and name_of(operator) not in ("reshape", "contiguous")
        for result in results
    ):
        return True
    count = sum(result.numel() for result in results)
    prepared = [without_repeats(x.example).numel() for x in operands if isinstance(x, Prepared)]
    if not prepared:
        return bool(count <= max([_MOST_ON_HOST, *(without_repeats(x).numel() for x in operands)]))
    is_real = any(result.is_floating_point() for result in results)
    return bool(count <= _MOST_GROWTH * max(prepared) and (count <= _MOST_ON_HOST or not is_real))


class Operators:
    def __init__(self, values: Values, spell_out: Callable[[Any, Any, Any], Any]) -> None:
        """`spell_out` runs an operator as simpler ones, or returns None."""
        self.values = values
        self.module = ""
        self.statistics: dict[int, Callable[[], tuple[dict[str, _core.Weight], bool]]] = {}
        self._spell_out = spell_out

    def missing(self, what: str) -> Missing:
        return Missing(frozenset([(what, self.module)]))

    def apply(self, operator: Any, args: Any, kwargs: Mapping[str, Any], result: Any = None) -> Any:
        """`result` has the result's shape and type, where those are known."""
        operands = leaves((args, kwargs))
        causes = frozenset().union(*(x.causes for x in operands if isinstance(x, Missing)))
        if causes:
            is_known = name_of(operator) in RULES or result is None
            return Missing(causes) if is_known else self._search_on(operator, args, kwargs, causes)
        if result is None:
            shapes, keywords = _pytree.tree_map(_on_meta, (args, dict(kwargs)))
            result = operator(*shapes, **keywords)
        results = leaves(result)
        if not all(isinstance(x, torch.Tensor) for x in results) or not all(
            isinstance(size, int) for x in results for size in x.shape
        ):
            return self.missing(f"{name_of(operator)}, whose result depends on the values")
        if (filled := _filled(operator, args, kwargs, result)) is not None:
            return filled

        operands = [x for x in operands if is_tensor_like(x)]
        can_stay_out = not _is_random(operator) and not any(isinstance(x, Traced) for x in operands)
        if not (can_stay_out and _stays_small(operator, operands, results)):
            traced = self._trace(operator, args, kwargs, result)
            if traced is not None or not can_stay_out:
                return self.missing(name_of(operator)) if traced is None else traced
        if any(isinstance(x, Prepared) for x in operands):
            return self.values.prepare(operator, *args, **kwargs)
        return operator(*args, **kwargs)

    def _search_on(self, operator: Any, args: Any, kwargs: Any, causes: Any) -> Missing:
        """Whether this operator is missing too shows only on operands that are there."""

        def stand_in(value: Missing) -> Any:
            if value.like is None:
                raise Unsupported
            shape = tuple(value.like.shape)
            return Traced(self.values.trace.noise(shape, False), shape, value.like.dtype)

        try:
            found, keywords = _pytree.tree_map_only(Missing, stand_in, (args, dict(kwargs)))
        except Unsupported:
            return Missing(causes)
        results = leaves(self.apply(operator, found, keywords, result=None))
        return Missing(causes.union(*(x.causes for x in results if isinstance(x, Missing))))

    def _trace(self, operator: Any, args: Any, kwargs: Any, result: Any) -> Any:
        if isinstance(result, torch.Tensor) and result.numel() == 0:
            return torch.empty(result.shape, dtype=result.dtype)
        name, named = name_of(operator), named_arguments(operator, args, kwargs)
        function = RULES.get(name)
        is_complex = any(x.is_complex() for x in leaves(result))
        if function is not None and not is_complex and _takes(function, named):
            try:
                return self._wrapped(function(Call(self, name, result), **named), result)
            except Unsupported:
                pass
        spelled = None if is_complex else self._spell_out(operator, args, kwargs)
        is_whole = spelled is not None and not all(isinstance(x, Missing) for x in leaves(spelled))
        return spelled if is_whole else None

    def _wrapped(self, given: Any, result: Any) -> Any:
        if isinstance(given, list):
            return [self._wrapped(*pair) for pair in zip(given, result, strict=True)]
        if not isinstance(given, int):
            return given
        shape, trace = tuple(result.shape), self.values.trace
        is_whole = math.prod(trace.dims(given)) == math.prod(shape)
        return Traced(
            (trace.reshape if is_whole else trace.expand)(given, shape), shape, result.dtype
        )


def _takes(function: Rule, named: Mapping[str, Any]) -> bool:
    try:
        inspect.signature(function).bind(None, **named)
    except TypeError:
        return False
    return True


def _filled(operator: Any, args: Any, kwargs: Any, result: Any) -> Any:
    """The result of zeros, new_ones, full_like and so on, which takes no memory. Or else None."""
    name = name_of(operator).removeprefix("new_").removesuffix("_like").removesuffix("_strided")
    if name not in _FILLS:
        return None
    value = named_arguments(operator, args, kwargs).get("fill_value", _FILLS[name])
    return torch.full((), value, dtype=result.dtype).expand(result.shape)
