"""A torch.nn.Module into an ONNX file, and trained weights back into the module."""

import contextlib
import io
import logging
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import torch
from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.nn.modules.dropout import _DropoutNd
from torch.utils import _pytree

from ooc._arrays import Array, as_array, count_samples
from ooc._errors import InputError, notify
from ooc._model import ModelFile

_COUNTER = "num_batches_tracked"


@contextlib.contextmanager
def _quietly_on_the_cpu() -> Iterator[None]:
    """The exporter would start CUDA, if only to save the state of its random numbers."""
    silenced = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with (
            warnings.catch_warnings(),
            contextlib.redirect_stderr(io.StringIO()),
            mock.patch.object(torch.cuda, "is_available", lambda: False),
            torch.random.fork_rng(devices=[]),
        ):
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(silenced)


def _example_tensors(example: Any) -> dict[str, torch.Tensor]:
    if example is None:
        raise InputError("a module needs an example batch, as in ooc.Trainer(model, example, ...).")
    if not isinstance(example, Mapping):
        values = example if isinstance(example, tuple | list) else [example]
        example = {f"input{i}" if len(values) > 1 else "input": x for i, x in enumerate(values)}
    arrays = {name: as_array(value, name) for name, value in example.items()}
    if not arrays or count_samples(arrays) == 0:
        raise InputError("the example is empty. Give a batch of at least one sample.")
    # Only shapes are traced. Batch norm may refuse one sample, and squeeze() would drop its axis.
    return {
        name: torch.from_numpy(np.zeros((max(len(array), 2), *array.shape[1:]), np.float32))
        for name, array in arrays.items()
    }


def _output_names(program: Any) -> list[str]:
    """The keys of a dict or the fields of a named tuple, and otherwise "output0" and so on."""
    results = program.graph_signature.user_outputs
    tree = _pytree.tree_unflatten(range(len(results)), program.call_spec.out_spec)
    names = []
    for path, index in _pytree.tree_flatten_with_path(tree)[0]:
        parts = [
            str(getattr(key, "key", getattr(key, "name", getattr(key, "idx", "")))) for key in path
        ]
        name = ".".join(parts)
        if isinstance(results[index], str):  # The exporter leaves out what is not a tensor.
            names.append(f"output{name}" if not name or name[0].isdigit() else name)
    return names


def _reason_of(error: BaseException) -> str:
    while error.__cause__ is not None:
        error = error.__cause__
    return f"{type(error).__name__}: " + str(error).strip().partition("\n")[0]


class TorchModule:
    def __init__(self, module: Any, optimized: Sequence[torch.Tensor] | None) -> None:
        """`optimized` lists the parameters that the optimizer holds, if it is PyTorch's."""
        self._module: nn.Module = getattr(module, "_orig_mod", module)  # From torch.compile.
        self._check_tensors()
        own = {id(parameter) for parameter in module.parameters()}
        self._optimized = own if optimized is None else {id(tensor) for tensor in optimized}
        if not self._optimized <= own:
            raise InputError(
                "the optimizer holds parameters that are not the model's. Make it after the last "
                "change to the model."
            )
        # ooc counts batches from 0, unless a file of weights says otherwise.
        self._earlier_counts = {
            name: int(tensor) for name, tensor in self._tensors().items() if name.endswith(_COUNTER)
        }

    def _tensors(self) -> dict[str, torch.Tensor]:
        """A tied one is listed under each of its names."""
        return {
            **dict(self._module.named_parameters(remove_duplicate=False)),
            **dict(self._module.named_buffers(remove_duplicate=False)),
        }

    def _check_tensors(self) -> None:
        for name, tensor in self._tensors().items():
            if nn.parameter.is_lazy(tensor):
                raise InputError(f'"{name}" has no shape yet. Run the lazy module once.')
            if tensor.device.type != "cpu":
                raise InputError(
                    f'"{name}" is on {tensor.device}. Call model.cpu(): ooc needs the whole GPU.'
                )
            if tensor.is_floating_point() and tensor.dtype != torch.float32:
                raise InputError(f'"{name}" is {tensor.dtype}. Call model.float().')

    def _live_statistics(self) -> set[int]:
        """The buffers of the batch norms that are in training mode."""
        live: set[int] = set()
        for name, layer in self._module.named_modules():
            if not isinstance(layer, _BatchNorm):
                continue
            if layer.running_mean is None or (layer.training and not layer.track_running_stats):
                raise InputError(
                    f'the batch norm "{name}" keeps no running statistics. Make it with '
                    "track_running_stats=True."
                )
            if layer.training and layer.momentum is None:
                raise InputError(f'the batch norm "{name}" has no momentum. Give it a number.')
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

    def _convert(self, inputs: dict[str, torch.Tensor], by_keyword: bool) -> Any:
        arguments = ((), inputs) if by_keyword else (tuple(inputs.values()), {})
        try:
            with _quietly_on_the_cpu():
                program = torch.export.export(self._module, *arguments, strict=False)
                return torch.onnx.export(
                    program,
                    input_names=list(inputs),
                    output_names=_output_names(program),
                    dynamo=True,
                    optimize=False,  # Or it folds batch norms away, and merges equal weights.
                    verbose=False,
                )
        except ImportError as error:
            raise InputError(f"{error}. To export a module, install ooc[torch].") from error
        except Exception as error:
            shapes = ", ".join(str(list(tensor.shape)) for tensor in inputs.values())
            raise InputError(
                f"PyTorch cannot export the model for an example of {shapes}. {_reason_of(error)}"
            ) from error

    def export(self, example: Any, path: Path) -> ModelFile:
        inputs = _example_tensors(example)
        live = self._live_statistics()
        program = self._convert(inputs, isinstance(example, Mapping))
        tensors = self._tensors()
        for name in program.exported_program.graph_signature.buffers_to_mutate.values():
            if id(tensors.get(name)) not in live:
                raise InputError(
                    f'the model\'s forward changes the buffer "{name}", which ONNX cannot express. '
                    "Put that layer in eval mode, or remove it."
                )
        frozen, trained = [], []
        for name in program.model.graph.initializers:
            tensor = tensors.get(name)
            if tensor is not None and tensor.requires_grad and id(tensor) in self._optimized:
                trained.append(name)
            elif id(tensor) not in live:
                frozen.append(name)
        program.save(path, external_data=True)
        shapes = [tuple(map(int, output.shape[1:])) for output in program.model.graph.outputs]
        return ModelFile(path, example, frozen, trained, shapes)

    def forget_counts(self) -> None:
        self._earlier_counts = {}

    def complete(self, weights: Mapping[str, Array]) -> dict[str, Array]:
        """ooc's weights under all of the module's names for them, with the whole counts."""
        tensors = self._tensors()
        known = {
            id(tensors[name]): array + self._earlier_counts.get(name, 0)
            if name.endswith(_COUNTER)
            else array
            for name, array in weights.items()
            if name in tensors
        }
        return {name: np.asarray(known[id(t)]) for name, t in tensors.items() if id(t) in known}

    def assign(self, weights: Mapping[str, Array]) -> None:
        tensors = self._tensors()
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
