"""What a trace of a module takes for granted, and what it could not repeat."""

import contextlib
import random
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any
from unittest import mock

import numpy as np
import torch
from torch._subclasses.fake_tensor import is_fake
from torch.nn.modules import module as torch_module
from torch.utils import _pytree

from ooc._errors import InputError, notify
from ooc._templates import is_plain

Guard = Callable[[], bool]
_Key = tuple[int, str]  # The identity of a module's attributes, and the name of one.

_HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")
_PURE_HOOKS = ("torch.nn.utils.", "transformers.", "peft.")  # They only compute, and are traced.
_ABSENT, _A_BUFFER = object(), object()
_INTERNALS = vars(torch.nn.Module()).keys() - {"training"}
_MOST_COMPARED = 2**20  # Elements of a constant. A larger one is known by its version.


def refuse_hooks(module: Any) -> None:
    """Those of the module itself run outside its forward."""
    tables = [("every module", getattr(torch_module, f"_global{kind}")) for kind in _HOOKS]
    for name, layer in list(module.named_modules())[1:]:
        tables += [(f'"{name}"', hooks) for kind in _HOOKS if (hooks := getattr(layer, kind))]
    for owner, hooks in tables:
        for hook in hooks.values():
            if str(getattr(hook, "__module__", "")) == "torch.nn.modules.lazy":
                raise InputError(f"{owner} is a lazy module. Call the model once before prepare.")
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


class _Snapshot:
    """A value's lists and dicts, their plain values, and which other objects they hold."""

    def __init__(self, value: Any) -> None:
        self._leaves, self._layout = _pytree.tree_flatten(value)

    def matches(self, value: Any) -> bool:
        leaves, layout = _pytree.tree_flatten(value)
        return bool(layout == self._layout) and all(
            now is then or (is_plain(now) and repr(now) == repr(then))
            for now, then in zip(leaves, self._leaves, strict=True)
        )

    def value(self) -> Any:
        return _pytree.tree_unflatten(self._leaves, self._layout)


def _attribute(layer: Any, name: str) -> Any:
    """Its own, without parameters and submodules. A buffer counts only by whether there is one."""
    table = object.__getattribute__(layer, "__dict__")
    return table.get(name, _ABSENT if table["_buffers"].get(name) is None else _A_BUFFER)


def _holds(layer: Any, name: str, snapshot: _Snapshot) -> bool:
    return snapshot.matches(_attribute(layer, name))


def _tensors_in(value: Any) -> list[Any]:
    return [x for x in _pytree.tree_leaves(value) if isinstance(x, torch.Tensor)]


def _is_set_by_hook(layer: Any, name: str) -> bool:
    """As weight_norm, spectral_norm and pruning set a weight."""
    hooks = layer._forward_pre_hooks.values()
    return any(name in (getattr(x, "name", 0), getattr(x, "_tensor_name", 0)) for x in hooks)


def _assign_data(tensor: Any, value: Any) -> None:
    if tensor.shape != value.shape:
        raise InputError(
            "the model's forward gives a tensor's .data another shape. Keep its shape."
        )
    tensor.copy_(value.detach())


def _refuse_draws() -> None:
    raise InputError(
        "the model's forward draws from Python's or NumPy's random numbers, so a trace "
        "would repeat one draw for ever. Use torch.rand, or pass the draw as a tensor."
    )


def _refuse_tensor_hook(*_args: Any) -> None:
    raise InputError(
        "the model's forward asks for the gradient of one of its own tensors, by register_hook "
        "or retain_grad. That cannot work inside a prepared model. Remove that line."
    )


def _random_states() -> Any:
    return random.getstate(), np.random.get_state()[2], np.random.get_state()[1].tobytes()  # type: ignore[index]


class _Constants(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """Finds the tensors that a trace reads from anywhere but parameters, buffers and arguments."""

    def __init__(self) -> None:
        super().__init__()
        self.found: dict[int, Any] = {}

    def __torch_function__(
        self, function: Any, _types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        result = function(*args, **(kwargs or {}))
        if _tensors_in(result):
            self.found |= {id(x): x for x in _tensors_in((args, kwargs)) if not is_fake(x)}
        return result

    def guards(self) -> list[Guard]:
        if any(tensor.requires_grad for tensor in self.found.values()):
            raise InputError(
                "the model's forward reads a tensor that needs a gradient, but is neither one of "
                "its parameters nor an argument. Register it, or pass it to forward. If a hook "
                "such as weight_norm's makes it, prepare torch.nn.Sequential(model) instead."
            )
        tensors = (x for x in self.found.values() if not x.is_inference())
        return [partial(lambda x, version: x._version == version, x, x._version) for x in tensors]


class ForwardWatch:
    """Sees which attributes of its modules a forward pass reads and sets."""

    def __init__(self, module: Any) -> None:
        self._layers = {id(vars(layer)): (name, layer) for name, layer in module.named_modules()}
        self._read: dict[_Key, _Snapshot] = {}  # What it read before any change, as it was then.
        self._replaced: dict[_Key, Any] = {}  # The earlier values of what it has set.
        self._unread: set[_Key] = set()  # What it has set, and not used.
        self._constants = _Constants()
        # Plain values that it sets, which each call must set again.
        self.assignments: list[tuple[Any, str, Any]] = []
        # Tensors that it leaves in attributes. They are for `check_stored`.
        self.stored: list[tuple[_Key, Any]] = []

    def _note_read(self, layer: Any, name: str) -> Any:
        key = id(object.__getattribute__(layer, "__dict__")), name
        self._unread.discard(key)
        is_new = key not in self._read and key not in self._replaced
        if is_new and key[0] in self._layers and name not in _INTERNALS and name[:2] != "__":
            value = _attribute(layer, name)
            if isinstance(value, random.Random | np.random.Generator | np.random.RandomState):
                _refuse_draws()
            if value is not _ABSENT or not hasattr(type(layer), name):
                self._read[key] = _Snapshot(value)
        return object.__getattribute__(layer, name)

    def _note_set(self, assign: Callable[..., None], layer: Any, name: str, value: Any) -> None:
        table = vars(layer)
        if id(table) in self._layers:
            earlier = table["_buffers"].get(name, table.get(name, _ABSENT))
            self._replaced.setdefault((id(table), name), earlier)
        assign(layer, name, value)
        self._unread.add((id(table), name))

    def _path_of(self, key: _Key) -> str:
        return f"{self._layers[key[0]][0]}.{key[1]}".lstrip(".")

    def _refuse(self, key: _Key, advice: str) -> None:
        raise InputError(
            f'the model\'s forward changes its attribute "{self._path_of(key)}", which a prepared '
            f"model cannot do. {advice}"
        )

    def _undo(self, key: _Key, earlier: Any) -> bool:
        """Returns whether a trace can stand for the change."""
        layer, name = self._layers[key[0]][1], key[1]
        table = layer._buffers if name in layer._buffers else vars(layer)
        value = table.pop(name, _ABSENT) if earlier is _ABSENT else table.get(name, _ABSENT)
        if earlier is not _ABSENT:
            table[name] = earlier
        if value is earlier or _is_set_by_hook(layer, name):
            return True
        if table is layer._buffers and isinstance(earlier, torch.Tensor):
            # Changed in place instead, which a trace can follow.
            fits: bool = getattr(value, "shape", None) == earlier.shape
            if fits:
                earlier.copy_(value.detach())
            return fits
        if tensors := _tensors_in(value):
            self.stored += [(key, tensor) for tensor in tensors]
        elif key in self._read:
            return self._read[key].matches(value) or earlier is None or earlier is _ABSENT
        elif is_plain(value):
            self.assignments.append((layer, name, value))
        return True

    def _check_and_undo(self) -> None:
        altered = [key for key, earlier in self._replaced.items() if not self._undo(key, earlier)]
        for (owner, name), first in self._read.items():
            if not _holds(self._layers[owner][1], name, first):
                altered.append((owner, name))
                vars(self._layers[owner][1])[name] = first.value()
        for key in altered:
            self._refuse(key, "Change it outside forward, or keep it in a buffer of a fixed shape.")

    def check_stored(self, is_constant: Sequence[bool]) -> None:
        """A constant is only a cache, which the trace computes for itself."""
        for (key, _), is_cache in zip(self.stored, is_constant, strict=True):
            if is_cache:
                continue
            if key in self._unread or key in self._read:
                self._refuse(
                    key, "Return that tensor from forward instead, or keep it in a buffer."
                )
            notify(
                f'The model\'s forward sets "{self._path_of(key)}", which in a prepared model '
                "keeps its old value afterwards. To use the new one, return it from forward."
            )

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        kind, assign, states = torch.nn.Module, torch.nn.Module.__setattr__, _random_states()
        data = property(torch.Tensor.data.__get__, _assign_data)
        with (
            mock.patch.object(kind, "__getattribute__", lambda *args: self._note_read(*args)),
            mock.patch.object(kind, "__setattr__", lambda *args: self._note_set(assign, *args)),
            mock.patch.object(torch.Tensor, "register_hook", _refuse_tensor_hook),
            mock.patch.object(torch.Tensor, "retain_grad", _refuse_tensor_hook),
            mock.patch.object(torch.Tensor, "data", data),
            self._constants,
        ):
            yield
        self._check_and_undo()
        if states != _random_states():
            _refuse_draws()

    def guards(self) -> list[Guard]:
        """For the present values of the attributes that it has read, and of those with tensors."""
        found = self._constants.guards()
        for owner, name in self._read:
            layer = self._layers[owner][1]
            value = _attribute(layer, name)
            if not isinstance(value, torch.Tensor) and not _is_set_by_hook(layer, name):
                found.append(partial(_holds, layer, name, _Snapshot(value)))
        for owner, (_, layer) in self._layers.items():
            found += [
                guard_of_tensor(vars(layer), name)
                for name, value in vars(layer).items()
                if isinstance(value, torch.Tensor) and (owner, name) not in self._replaced
            ]
        return found


@contextlib.contextmanager
def refusing_changes_to(arguments: Any) -> Iterator[None]:
    before = _Snapshot(arguments)
    yield
    if not before.matches(arguments):
        raise InputError(
            "the model's forward changes a list or a dict among its arguments, which a prepared "
            "model cannot do. Let it work on a copy, and return what the caller needs."
        )
