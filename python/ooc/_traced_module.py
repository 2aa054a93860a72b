"""The tensors of a module that is traced. Frozen ones are read where they lie."""

import contextlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file

from ooc import _core, _stored_weights
from ooc._arrays import Array
from ooc._errors import InputError
from ooc._stored_weights import StoredTensor, replace_contents
from ooc._torch_module import TorchModule
from ooc._torch_optimizer import TorchOptimizer

ELEMENT_TYPES = {getattr(torch, name): kind for name, kind in _core.ElementType.__members__.items()}


def _source_in_memory(tensor: Any) -> _core.Source:
    values = tensor.detach() if tensor.dtype in ELEMENT_TYPES else tensor.detach().float()
    data = values.contiguous().reshape(-1).view(torch.uint8).numpy()
    return _core.Source.in_memory(data, ELEMENT_TYPES[values.dtype])


class TracedModule(TorchModule):
    def __init__(
        self,
        module: Any,
        optimizer: TorchOptimizer | None,
        weights: Path | None,
        partly: bool,
        seed: int,
    ) -> None:
        super().__init__(module, optimizer)
        self._earlier_counts = {}  # The trace hands them over.
        tensors = self.tensors()
        self._names = {id(tensor): name for name, tensor in reversed(tensors.items())}
        self._stored: dict[int, StoredTensor] = {}
        if weights is not None:
            self._stored = _stored_weights.find_weights(self._module, tensors, weights, partly)
        elif names := [n for n, t in self._module.named_parameters() if t.is_meta]:
            raise InputError(
                f'"{names[0]}" is on the meta device. Name its file or folder in weights.'
            )
        for buffer in self._module.buffers():
            if id(buffer) in self._stored:
                replace_contents(
                    buffer, self._stored.pop(id(buffer)).mapped().to(buffer.dtype, copy=True)
                )
        absent = [n for n, t in tensors.items() if t.is_meta and id(t) not in self._stored]
        _stored_weights.initialize(self._module, tensors, absent, seed)
        self._live_statistics()
        self._note_edits()

    @property
    def module(self) -> Any:
        return self._module

    def _check_tensors(self) -> None:
        for name, tensor in self.tensors().items():
            if not tensor.is_meta:
                self._check_place(name, tensor)
        for name, tensor in self._module.named_parameters():
            if tensor.dtype not in ELEMENT_TYPES:
                raise InputError(
                    f'"{name}" is {tensor.dtype}. '
                    "Give unquantised weights in float32, bfloat16 or float16."
                )

    def _frozen_versions(self) -> dict[str, int]:
        return {
            name: tensor._version
            for name, tensor in self._module.named_parameters()
            if id(tensor) not in self.learning and id(tensor) not in self._stored
        }

    def _note_edits(self) -> None:
        self._edits, self._versions = self._count_edits(), self._frozen_versions()

    def check_unchanged(self) -> None:
        for name, version in self._frozen_versions().items():
            if version != self._versions.get(name, version):
                raise InputError(
                    f'"{name}" has changed, but ooc reads frozen weights in place. '
                    "Make a new trainer."
                )
        super().check_unchanged()

    def name_of(self, tensor: Any) -> str:
        return self._names[id(tensor)]

    def weight(self, tensor: Any) -> _core.Weight:
        """For a parameter, or for a batch norm's buffer."""
        stored = self._stored.get(id(tensor))
        self._in_use.add(id(tensor))
        self._read_names.add(self.name_of(tensor))
        changes = id(tensor) in self.learning or not isinstance(tensor, torch.nn.Parameter)
        source = _source_in_memory(tensor) if stored is None else stored.source()
        return _core.Weight.of(self.name_of(tensor), tensor.shape, source, changes)

    def note_constant(self, tensor: Any) -> None:
        self._in_use.add(id(tensor))

    def optimizer_names(self) -> dict[int, list[str]]:
        return self.names_in_use(self._read_names)

    def _current(self, weights: Mapping[str, Array]) -> dict[int, Any]:
        return {key: one.mapped() for key, one in self._stored.items()} | super()._current(weights)

    def assign(self, weights: Mapping[str, Array]) -> None:
        current = self._current(weights)
        for tensor in self.tensors().values():
            if tensor.is_meta:
                replace_contents(tensor, current[id(tensor)].to(tensor.dtype))
            elif id(tensor) in self._stored:
                tensor.detach().copy_(current[id(tensor)])
        super().assign(weights)
        self._note_edits()

    def save(self, weights: Mapping[str, Array], path: Path) -> None:
        with self._holding_current(weights):
            super().save({}, path)

    def under_own_names(self, source: Path, renamed: Path) -> Path:
        """For what `save_pretrained` wrote: copies it to `renamed`, with the module's names."""
        if source.suffix == ".h5" or not source.exists():
            return source
        matches, others = _stored_weights.match_weights(self._module, self.tensors(), source)
        if not matches or (
            source.is_file() and all(one.name in matches for one in matches.values())
        ):
            return source
        first_names = {self.name_of(self.tensors()[name]): one for name, one in matches.items()}
        stored = _stored_weights.read_headers(source)
        found = {name: stored[name] for name in others} | first_names
        save_file({name: one.mapped() for name, one in found.items()}, renamed)
        return renamed

    def set_aside(self, source: Path, held: Any, rest: Path) -> dict[str, Any]:
        frozen = {
            key: one.mapped() for key, one in self._stored.items() if key not in self.learning
        }
        with contextlib.ExitStack() as undo:
            undo.callback(self._in_use.difference_update, set(map(id, frozen.values())))
            self._in_use.update(id(values) for key, values in frozen.items() if key in self._in_use)
            with self.holding(frozen):
                return super().set_aside(source, held, rest)
