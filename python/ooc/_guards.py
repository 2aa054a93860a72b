"""What a trace of a module takes for granted, and what it could not repeat."""

import contextlib
import copy
import random
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any
from unittest import mock

import numpy as np
import torch
from torch.nn.modules import module as torch_module
from torch.utils import _pytree

from ooc._errors import InputError
from ooc._templates import is_plain

Guard = Callable[[], bool]

_HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")
_PURE_HOOKS = ("torch.nn.utils.", "transformers.", "peft.")  # They only compute, and are traced.
_MOST_COMPARED = 2**20  # Elements of a constant. A larger one is known by its version.


def refuse_hooks(module: Any) -> None:
    """Those of the module itself run outside its forward."""
    tables = [("every module", getattr(torch_module, f"_global{kind}")) for kind in _HOOKS]
    for name, layer in list(module.named_modules())[1:]:
        tables += [(f'"{name}"', hooks) for kind in _HOOKS if (hooks := getattr(layer, kind))]
    for owner, hooks in tables:
        for hook in hooks.values():
            if not str(getattr(hook, "__module__", "")).startswith(_PURE_HOOKS):
                raise InputError(
                    f"{owner} has a hook, which cannot run inside a prepared model. Remove it, "
                    "or return what it reads from the model's forward."
                )


def guard_of_tensor(table: dict[str, Any], name: str) -> Guard:
    tensor = table[name]
    if tensor.numel() > _MOST_COMPARED:
        version = tensor._version
        return lambda: table.get(name) is tensor and tensor._version == version
    values = tensor.detach().clone()
    return lambda: isinstance(now := table.get(name), torch.Tensor) and torch.equal(now, values)


def _holds(table: dict[str, Any], name: str, value: Any) -> bool:
    now = table.get(name, table)
    return now is value or (_is_setting(now) and repr(now) == repr(value))


def _is_setting(value: Any) -> bool:
    return is_plain(value) or (
        type(value) in (tuple, list, dict) and all(map(is_plain, _pytree.tree_leaves(value)))
    )


def _refuse_tensor_hook(*_args: Any) -> None:
    raise InputError(
        "the model's forward asks for the gradient of one of its own tensors, by register_hook "
        "or retain_grad. That cannot work inside a prepared model. Remove that line."
    )


def _random_states() -> Any:
    return random.getstate(), np.random.get_state()[2], np.random.get_state()[1].tobytes()  # type: ignore[index]


class ForwardWatch:
    """Sees which attributes of its modules a forward pass reads and sets."""

    def __init__(self, module: Any) -> None:
        self._layers = {id(vars(layer)): (name, layer) for name, layer in module.named_modules()}
        self._read: dict[tuple[int, str], Any] = {}  # Settings, with their first values.
        self._replaced: dict[tuple[int, str], Any] = {}  # The earlier values of what it has set.
        self._unread: set[tuple[int, str]] = set()  # Tensors that it has set, and not used.

    def _note_read(self, layer: Any, name: str) -> Any:
        table = object.__getattribute__(layer, "__dict__")
        key = id(table), name
        self._unread.discard(key)
        is_new = name in table and key not in self._read and key not in self._replaced
        is_own = key[0] in self._layers and name not in ("_parameters", "_buffers", "_modules")
        if is_new and is_own and _is_setting(table[name]):
            self._read[key] = copy.deepcopy(table[name])
        return object.__getattribute__(layer, name)

    def _note_set(self, assign: Callable[..., None], layer: Any, name: str, value: Any) -> None:
        table = vars(layer)
        if id(table) in self._layers:
            earlier = table["_buffers"].get(name, table.get(name))
            self._replaced.setdefault((id(table), name), earlier)
            has_tensor = any(isinstance(x, torch.Tensor) for x in _pytree.tree_leaves(value))
            if has_tensor and name not in table["_buffers"]:
                self._unread.add((id(table), name))
        assign(layer, name, value)

    def _refuse(self, key: tuple[int, str], advice: str) -> None:
        path = f"{self._layers[key[0]][0]}.{key[1]}".lstrip(".")
        raise InputError(
            f'the model\'s forward changes its attribute "{path}", which a prepared model cannot '
            f"do. {advice}"
        )

    def _check_and_undo(self) -> None:
        """A buffer that was replaced is changed in place instead, which a trace can follow."""
        misfits = []
        altered = [
            key
            for key, first in self._read.items()
            if first is not None and not _holds(vars(self._layers[key[0]][1]), key[1], first)
        ]
        for (owner, name), earlier in self._replaced.items():
            layer = self._layers[owner][1]
            table = layer._buffers if name in layer._buffers else vars(layer)
            if table is layer._buffers and earlier is not None and table[name] is not earlier:
                if getattr(table[name], "shape", None) == earlier.shape:
                    earlier.copy_(table[name].detach())
                else:
                    misfits.append((owner, name))
            table[name] = earlier
        for key in altered:
            vars(self._layers[key[0]][1])[key[1]] = self._read[key]
        for key in self._unread:
            self._refuse(key, "Return that tensor from forward instead.")
        for key in altered + misfits:
            self._refuse(key, "Change it outside forward, or keep it in a buffer of a fixed shape.")

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        kind, assign, states = torch.nn.Module, torch.nn.Module.__setattr__, _random_states()
        with (
            mock.patch.object(kind, "__getattribute__", lambda *args: self._note_read(*args)),
            mock.patch.object(kind, "__setattr__", lambda *args: self._note_set(assign, *args)),
            mock.patch.object(torch.Tensor, "register_hook", _refuse_tensor_hook),
            mock.patch.object(torch.Tensor, "retain_grad", _refuse_tensor_hook),
        ):
            yield
        self._check_and_undo()
        if states != _random_states():
            raise InputError(
                "the model's forward draws from Python's or NumPy's random numbers, so a trace "
                "would repeat one draw for ever. Use torch.rand, or pass the draw as a tensor."
            )

    def guards(self) -> list[Guard]:
        """For the present values of the settings that it has read, and of tensor attributes."""
        found: list[Guard] = []
        for owner, name in self._read:
            table = vars(self._layers[owner][1])
            found.append(partial(_holds, table, name, copy.deepcopy(table[name])))
        for owner, (_, layer) in self._layers.items():
            found += [
                guard_of_tensor(vars(layer), name)
                for name, value in vars(layer).items()
                if isinstance(value, torch.Tensor) and (owner, name) not in self._replaced
            ]
        return found
