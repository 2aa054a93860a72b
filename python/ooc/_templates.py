"""Takes the tensors out of a module's arguments or results, and puts others in their places."""

import copy
import dataclasses
import enum
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch.utils import _pytree

from ooc._errors import InputError

_PLAIN = (
    bool,
    int,
    float,
    str,
    bytes,
    enum.Enum,
    slice,
    range,
    np.number,
    np.bool_,
    torch.Size,
    torch.dtype,
    torch.device,
)


@dataclasses.dataclass(frozen=True)
class _Slot:
    index: int


def is_plain(value: object) -> bool:
    """Whether its text says all about it."""
    return value is None or value is ... or isinstance(value, _PLAIN)


def _fields_of(value: Any) -> dict[str, Any]:
    slots = dataclasses.fields(value) if dataclasses.is_dataclass(value) else ()
    found = {x.name: getattr(value, x.name) for x in slots if hasattr(value, x.name)}
    return found | dict(getattr(value, "__dict__", {}))


def describe(template: Any) -> str:
    """A text that differs for any two templates of arguments that differ."""
    leaves, layout = _pytree.tree_flatten(template)
    texts = [repr(x) if is_plain(x) else f"{type(x)}{describe(_fields_of(x))}" for x in leaves]
    return f"{layout}{texts}"


def _map(tree: Any, kind: type, function: Callable[[Any], Any], is_argument: bool = False) -> Any:
    def map_leaf(leaf: Any) -> Any:
        if isinstance(leaf, kind):
            return function(leaf)
        if is_plain(leaf):
            return leaf
        if is_argument and not dataclasses.is_dataclass(leaf):
            advice = " To generate text, give use_cache=False." * ("Cache" in type(leaf).__name__)
            raise InputError(
                "a prepared model takes tensors, numbers and texts, and lists, dicts and "
                f"dataclasses of those, but not a {type(leaf).__name__}.{advice}"
            )
        if callable(leaf) or not (fields := _fields_of(leaf)):
            return leaf
        twin = copy.copy(leaf)
        for name, value in _map(fields, kind, function, is_argument).items():
            object.__setattr__(twin, name, value)
        return twin

    return _pytree.tree_map(map_leaf, tree)


def take_tensors(tree: Any, is_argument: bool = False) -> tuple[Any, list[Any]]:
    """A template, and its tensors. Arguments may hold nothing that the model could change."""
    tensors: list[Any] = []

    def take(tensor: Any) -> _Slot:
        tensors.append(tensor)
        return _Slot(len(tensors) - 1)

    return _map(tree, torch.Tensor, take, is_argument), tensors


def fill(template: Any, tensors: Sequence[Any]) -> Any:
    return _map(template, _Slot, lambda slot: tensors[slot.index])


def argument_names(template: Any, count: int) -> list[str]:
    """For messages: the keyword of each tensor of `(args, kwargs)`, or else its position."""
    names = [f"input{index}" if count > 1 else "input" for index in range(count)]
    for keyword, value in template[1].items():
        if isinstance(value, _Slot) and keyword not in names:
            names[value.index] = keyword
    return names
