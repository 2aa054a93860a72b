"""A torch.nn.Module's tensors: which of them learn, and their way to ooc and back."""

import contextlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import safetensors
import torch
from safetensors.torch import load_file, save_file
from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.nn.modules.dropout import _DropoutNd
from torch.nn.modules.instancenorm import _InstanceNorm

from ooc._arrays import Array
from ooc._errors import InputError, RunError, notify
from ooc._model import ModelFile
from ooc._torch_export import convert, save_beside_first, share_weights
from ooc._torch_gradients import find_cut_off
from ooc._torch_optimizer import TorchOptimizer

_COUNTER = "num_batches_tracked"


class TorchModule:
    def __init__(self, module: Any, optimizer: TorchOptimizer | None) -> None:
        self._module: nn.Module = getattr(module, "_orig_mod", module)  # From torch.compile.
        self._optimizer = optimizer
        self._check_tensors()
        if optimizer is not None and not optimizer.held() <= set(map(id, module.parameters())):
            raise InputError(
                "the optimizer holds parameters that are not the model's. Make it after the last "
                "change to the model."
            )
        self.learning = self._learning_parameters()
        self._edits = self._count_edits()
        self._modes = {layer: layer.training for layer in self._module.modules()}
        self._in_use: set[int] = set()  # The tensors that the export reads.
        self._read_names: set[str] = set()
        self._trains = False
        self._unused: dict[str, torch.Tensor] = {}  # Loaded from a file, for the others.
        # ooc counts batches from 0, unless a file of weights says otherwise.
        self._earlier_counts = {
            name: int(tensor) for name, tensor in self.tensors().items() if name.endswith(_COUNTER)
        }

    def tensors(self) -> dict[str, torch.Tensor]:
        """A tied one is listed under each of its names."""
        return {
            **dict(self._module.named_parameters(remove_duplicate=False)),
            **dict(self._module.named_buffers(remove_duplicate=False)),
        }

    @staticmethod
    def _check_place(name: str, tensor: torch.Tensor) -> None:
        if nn.parameter.is_lazy(tensor):
            raise InputError(f'"{name}" has no shape yet. Run the lazy module once.')
        if tensor.device.type != "cpu":
            raise InputError(
                f'"{name}" is on {tensor.device}. Call model.cpu(): ooc needs the whole GPU.'
            )

    def _check_tensors(self) -> None:
        for name, tensor in self.tensors().items():
            self._check_place(name, tensor)
            if tensor.is_floating_point() and tensor.dtype != torch.float32:
                raise InputError(f'"{name}" is {tensor.dtype}. Call model.float().')

    def _learning_parameters(self) -> dict[int, torch.Tensor]:
        held = None if self._optimizer is None else self._optimizer.held()
        return {
            id(tensor): tensor
            for tensor in self._module.parameters()
            if tensor.requires_grad and (held is None or id(tensor) in held)
        }

    def _count_edits(self) -> int:
        return sum(tensor._version for tensor in self._module.parameters())

    def check_unchanged(self) -> None:
        """The plan is made for the module as it was."""
        if self._learning_parameters().keys() != self.learning.keys():
            raise InputError(
                "the parameters that learn have changed since the trainer was made. Call "
                "write_back() before such a change, and make a new trainer after it."
            )
        if self._edits != self._count_edits():
            self._edits = self._count_edits()
            notify(
                "The module's weights have changed, but the trainer goes on with its own copy. "
                "To train those of the module, make a new trainer."
            )

    def _live_statistics(self) -> set[int]:
        """The buffers of the batch norms that are in training mode."""
        live: set[int] = set()
        for name, layer in self._module.named_modules():
            if isinstance(layer, _InstanceNorm) and layer.training and layer.track_running_stats:
                raise InputError(
                    f'the instance norm "{name}" keeps running statistics. Make it with '
                    "track_running_stats=False."
                )
            if not isinstance(layer, _BatchNorm):
                continue
            if layer.running_mean is None or (layer.training and not layer.track_running_stats):
                raise InputError(
                    f'the batch norm "{name}" keeps no running statistics. Make it with '
                    "track_running_stats=True."
                )
            if layer.training:
                live.update(map(id, layer.buffers(recurse=False)))
        return live

    def warn_if_in_eval_mode(self) -> None:
        layers = list(self._module.modules())
        has_modes = any(isinstance(layer, _BatchNorm | _DropoutNd) for layer in layers)
        if has_modes and not any(layer.training for layer in layers):
            notify(
                "The whole model is in eval mode, so it trains with fixed batch norm statistics "
                "and no dropout, as it would in PyTorch. To have both, call model.train() first."
            )

    @contextlib.contextmanager
    def in_mode(self, trains: bool) -> Iterator[None]:
        """To train, each layer gets the mode that it had at first."""
        with contextlib.ExitStack() as undo:
            for layer, mode in self._modes.items():
                undo.callback(setattr, layer, "training", layer.training)
                layer.training = mode and trains
            yield

    def export_again(self, example: Any, path: Path, first: ModelFile) -> ModelFile:
        """For other sizes."""
        with self.in_mode(trains=True):
            return self.export(example, path, self._trains, first.path)

    def names_in_use(self, names: Collection[str]) -> dict[int, list[str]]:
        """Those of the names that the export reads, by their tensor's identity."""
        tensors = self.tensors()
        found: dict[int, list[str]] = {}
        for name in names:
            if name in self._read_names:
                found.setdefault(id(tensors[name]), []).append(name)
        return found

    def export(
        self, example: Any, path: Path, trains: bool, first: Path | None = None
    ) -> ModelFile:
        self._trains = trains
        live = self._live_statistics()
        averaging = [
            layer
            for layer in self._module.modules()
            if isinstance(layer, _BatchNorm) and layer.momentum is None
        ]
        with contextlib.ExitStack() as patches:
            for layer in averaging:  # ONNX has no way to say that.
                patches.enter_context(mock.patch.object(layer, "momentum", 0.1))
            traced, program = convert(self._module, example)
        tensors = self.tensors()
        for name in program.exported_program.graph_signature.buffers_to_mutate.values():
            if id(tensors.get(name)) not in live:
                raise InputError(
                    f'the model\'s forward changes the buffer "{name}", which ONNX cannot express. '
                    "Put that layer in eval mode, or remove it."
                )
        one_name = {id(tensor): name for name, tensor in tensors.items()}
        learning = {name: one_name[id(t)] for name, t in tensors.items() if id(t) in self.learning}
        cut_off = find_cut_off(traced, learning.get) if trains else set()
        if first is not None:
            share_weights(program.model, first, tensors.keys(), path.stem)
        frozen, trained = [], []
        for name, value in program.model.graph.initializers.items():
            if value.uses() and name in tensors:
                self._in_use.add(id(tensors[name]))
                self._read_names.add(name)
            if name in learning and learning[name] not in cut_off:
                trained.append(name)
            elif id(tensors.get(name)) not in live:
                frozen.append(name)
        if first is not None:
            save_beside_first(program.model, path)
        else:
            program.save(path, external_data=True)
            if trains:
                self.warn_of_unused()
        shapes = [tuple(map(int, output.shape[1:])) for output in program.model.graph.outputs]
        cumulative = self._hand_over_counts(averaging, program.model.graph.initializers)
        return ModelFile(path, example, frozen, trained, shapes, cumulative)

    def warn_of_unused(self) -> None:
        most = 5
        names = [
            f'"{name}"'
            for name, tensor in self._module.named_parameters()
            if id(tensor) in self.learning.keys() - self._in_use
        ]
        if names:
            more = f" and {len(names) - most} more parameters" * (len(names) > most)
            notify(
                f"The model's forward does not use {', '.join(names[:most])}{more}, which will "
                "not learn. If that is meant, call requires_grad_(False) on them."
            )

    def _hand_over_counts(self, layers: Sequence[Any], exported: Collection[str]) -> dict[str, int]:
        """The counts that ooc must know to average, by the name of the running mean."""
        tensors = self.tensors()
        counters = {id(layer.running_mean): layer.num_batches_tracked for layer in layers}
        counts = {
            name: counters[id(tensor)]
            for name, tensor in tensors.items()
            if name in exported and id(tensor) in counters.keys() & self._in_use
        }
        handed = set(map(id, counts.values()))
        self._earlier_counts = {
            name: count
            for name, count in self._earlier_counts.items()
            if id(tensors[name]) not in handed
        }
        return {name: int(count) for name, count in counts.items()}

    def complete(self, weights: Mapping[str, Array]) -> dict[str, Array]:
        """ooc's weights under all of the module's names for them, with the whole counts."""
        tensors = self.tensors()
        known = {
            id(tensors[name]): array + self._earlier_counts.get(name, 0)
            if name.endswith(_COUNTER)
            else array
            for name, array in weights.items()
            if name in tensors
        }
        return {name: np.asarray(known[id(t)]) for name, t in tensors.items() if id(t) in known}

    def assign(self, weights: Mapping[str, Array]) -> None:
        tensors = self.tensors()
        weights = self.complete(weights)
        for name, array in weights.items():
            if tensors[name].shape != array.shape:
                raise InputError(
                    f'"{name}" now has the shape {list(tensors[name].shape)}, but was trained as '
                    f"{list(array.shape)}. Write back before you change the model."
                )
        with torch.no_grad():
            for name, array in weights.items():
                tensors[name].copy_(torch.from_numpy(array))
            for name, tensor in self._unused.items():
                tensors[name].copy_(tensor)
        self._edits = self._count_edits()

    def save(self, weights: Mapping[str, Array], path: Path) -> None:
        """Writes all that `load_state_dict` wants, with the tensors that ooc does not hold."""
        ours = {name: torch.from_numpy(array) for name, array in self.complete(weights).items()}
        state = {
            name: ours.get(name, self._unused.get(name, tensor))
            for name, tensor in self._module.state_dict().items()
        }
        # A tied tensor must be stored anew under each further name.
        stored: set[int] = set()
        for name, tensor in state.items():
            state[name] = tensor.clone() if tensor.data_ptr() in stored else tensor.contiguous()
            stored.add(tensor.data_ptr())
        try:
            save_file(state, path)
        except safetensors.SafetensorError as error:
            raise RunError(f"{path}: {error}.") from None

    @contextlib.contextmanager
    def holding(self, tensors: Mapping[int, Any]) -> Iterator[None]:
        """Meanwhile, the module has these in place of its tensors of those identities."""
        with contextlib.ExitStack() as undo:
            for layer in self._module.modules():
                for table in (layer._parameters, layer._buffers):
                    for name, own in table.items():
                        if id(own) in tensors:
                            undo.callback(table.__setitem__, name, own)
                            table[name] = tensors[id(own)]
            yield

    def _current(self, weights: Mapping[str, Array]) -> dict[int, Any]:
        """The tensors that differ from the module's, by identity. None is copied into RAM."""
        tensors = self.tensors()
        return {
            **{id(tensors[name]): values for name, values in self._unused.items()},
            **{
                id(tensors[name]): torch.from_numpy(a) for name, a in self.complete(weights).items()
            },
        }

    @contextlib.contextmanager
    def _holding_current(self, weights: Mapping[str, Array]) -> Iterator[None]:
        parameters = set(map(id, self._module.parameters()))
        current = {
            key: torch.nn.Parameter(values, key in self.learning) if key in parameters else values
            for key, values in self._current(weights).items()
        }
        with self.holding(current):
            yield

    def save_pretrained(self, weights: Mapping[str, Array], folder: Path, **options: Any) -> None:
        if not hasattr(self._module, "save_pretrained"):
            raise InputError('this module has no save_pretrained. Use save("weights.safetensors").')
        with self._holding_current(weights):
            self._module.save_pretrained(folder, **options)

    def under_own_names(self, source: Path, renamed: Path) -> Path:
        """A file with the weights in `source`, as this module names them."""
        return source

    def set_aside(self, source: Path, held: Collection[str], rest: Path) -> dict[str, Any]:
        """Finds the module's tensors in a file that ooc does not hold, such as unused ones.

        If there are any, the file's others are written to `rest`.
        """
        try:
            found = load_file(source)
        except (OSError, safetensors.SafetensorError):
            return {}  # A checkpoint, or a file that the library will say more about.
        tensors = self.tensors()
        held_tensors = {id(tensors[name]) for name in held if name in tensors}
        spare = {
            name: found.pop(name)
            for name, own in tensors.items()
            if name in found and name not in held and found[name].shape == own.shape
            if not name.endswith(_COUNTER)
        }
        for name, tensor in spare.items():
            is_built_in = id(tensors[name]) in self._in_use - held_tensors
            if is_built_in and not torch.equal(tensor.to(tensors[name].dtype), tensors[name]):
                raise InputError(
                    f'{source}: the export has built "{name}" into the model, so it cannot change. '
                    "Load this file into the module before you make the trainer."
                )
        if spare:
            save_file(found, rest)
        return {
            name: t.clone() for name, t in spare.items() if id(tensors[name]) not in held_tensors
        }

    def note_loaded(self, unused: Mapping[str, torch.Tensor]) -> None:
        self._unused.update(unused)
        self._earlier_counts = {}
