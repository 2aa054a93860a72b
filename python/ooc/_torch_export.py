"""A torch.nn.Module into an ONNX program, on the CPU."""

import contextlib
import io
import logging
import warnings
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import torch
from torch.utils import _pytree

from ooc._arrays import as_array, count_samples
from ooc._errors import InputError
from ooc._torch_gradients import watching_custom_functions


@contextlib.contextmanager
def quietly_on_the_cpu() -> Iterator[None]:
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
    """Zeros in the example's shapes: of its own type if that is integral, and else float32."""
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
        name: torch.from_numpy(
            np.zeros(
                (max(len(array), 2), *array.shape[1:]),
                np.float32 if array.dtype.kind == "f" else array.dtype.name,
            )
        )
        for name, array in arrays.items()
    }


def _trace(module: Any, inputs: Mapping[str, torch.Tensor], by_keyword: bool) -> Any:
    arguments = ((), dict(inputs)) if by_keyword else (tuple(inputs.values()), {})
    return torch.export.export(module, *arguments, strict=False)


def name_of_output(path: Any) -> str:
    """The keys of a dict or the fields of a named tuple, and otherwise "output0" and so on."""
    parts = [getattr(key, "key", getattr(key, "name", getattr(key, "idx", ""))) for key in path]
    name = ".".join(map(str, parts))
    return f"output{name}" if not name or name[0].isdigit() else name


def _output_names(program: Any) -> list[str]:
    results = program.graph_signature.user_outputs
    tree = _pytree.tree_unflatten(range(len(results)), program.call_spec.out_spec)
    return [
        name_of_output(path)
        for path, index in _pytree.tree_flatten_with_path(tree)[0]
        if isinstance(results[index], str)  # The exporter leaves out what is not a tensor.
    ]


def reason_of(error: BaseException) -> str:
    while error.__cause__ is not None:
        error = error.__cause__
    return f"{type(error).__name__}: " + str(error).strip().partition("\n")[0]


def _name_nodes_after_layers(graph: Any) -> None:
    """For messages. A namespace is like ": Net/head: Head/conv2d_3: aten.conv2d.default"."""
    for node in graph:
        scopes = node.metadata_props.get("namespace", "").split("/")
        if len(scopes) > 1:
            node.name = f"{scopes[-2].partition(':')[0] or 'forward'}/{node.name}"


def convert(module: Any, example: Any) -> tuple[Any, Any]:
    """The module as PyTorch traces it, and as ONNX."""
    given, by_keyword = _example_tensors(example), isinstance(example, Mapping)
    # NumPy's zeros take no memory until they are written.
    inputs = {name: torch.from_numpy(np.zeros(x.shape, np.float32)) for name, x in given.items()}
    try:
        with watching_custom_functions(), quietly_on_the_cpu(), torch.enable_grad():
            traced = _trace(module, inputs, by_keyword)
            if any("scaled_dot_product" in str(node.target) for node in traced.graph.nodes):
                raise NotImplementedError("Attention has no layer in an ONNX import.")
            program = torch.onnx.export(
                traced,
                input_names=list(inputs),
                output_names=_output_names(traced),
                dynamo=True,
                optimize=False,  # Or it folds batch norms away, and merges equal weights.
                verbose=False,
            )
    except ImportError as error:
        raise InputError(f"{error}. To export a module, install ooc[torch].") from error
    except Exception as error:
        shapes = ", ".join(str(list(tensor.shape)) for tensor in inputs.values())
        raise InputError(
            f"PyTorch cannot export the model for an example of {shapes}. {reason_of(error)}"
        ) from error
    _name_nodes_after_layers(program.model.graph)
    return traced, program


def share_weights(model: Any, first: Path, weights: Collection[str], prefix: str) -> None:
    """Points a later export at the first one's file of weights, so that it needs no copy.

    Its other tensors may depend on the input's size, and so become constants of its own.
    """
    from onnxscript import ir

    stored = ir.load(first).graph.initializers
    for name, value in list(model.graph.initializers.items()):
        if name not in weights:
            node = ir.node("Constant", [], {"value": value.const_value})
            node.outputs[0].name = f"{prefix}.{name}"
            model.graph.insert_before(model.graph[0], node)
            ir.convenience.replace_all_uses_with(value, node.outputs[0])
            del model.graph.initializers[name]
        elif name in stored:
            value.const_value = stored[name].const_value


def save_beside_first(model: Any, path: Path) -> None:
    from onnxscript import ir

    ir.save(model, path)
