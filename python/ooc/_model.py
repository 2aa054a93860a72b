"""An ONNX file, with the shapes at which it is to run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ooc import _core
from ooc._arrays import Port, Shape, as_array, count_samples, describe_batch, one_for_each
from ooc._errors import InputError


@dataclass(frozen=True)
class ModelFile:
    path: Path
    example: Any = None
    frozen: Sequence[str] = ()
    trained: Sequence[str] = ()
    output_shapes: Sequence[Shape] = ()  # Of a sample as the caller knows it, where that is known.
    cumulative: Mapping[str, int] | None = None  # As in graph.json.


@dataclass(frozen=True)
class Ports:
    inputs: list[Port]
    outputs: list[Port]
    example_size: int | None
    has_open_sizes: bool = False

    def output(self, which: str | int) -> Port:
        names = [port.name for port in self.outputs]
        if which in names:
            return self.outputs[names.index(str(which))]
        if isinstance(which, int) and -len(names) <= which < len(names):
            return self.outputs[which]
        raise InputError(f"the model has no output {which!r}. It has {names}.")


def _outer_shape(port: _core.OnnxPort) -> Shape:
    return (*port.shape[1:], port.shape[0]) if port.is_channels_last else tuple(port.shape)


def _port_of(port: _core.OnnxPort, outer_shape: Shape | None) -> Port:
    outer_shape = _outer_shape(port) if outer_shape is None else outer_shape
    return Port(port.name, tuple(port.shape), outer_shape, port.is_channels_last)


def _settled_shape(port: _core.OnnxPort, example: Shape) -> Shape:
    """The port's shape, with its open sizes taken from one sample."""
    if -1 not in port.shape:
        return tuple(port.shape)
    shape = (*example[-1:], *example[:-1]) if port.is_channels_last else example
    if len(shape) == 2:
        shape = (*shape, 1)
    if len(shape) != len(port.shape) or any(
        size not in (-1, given) for size, given in zip(port.shape, shape, strict=True)
    ):
        raise InputError(
            f'"{port.name}" takes batches of the shape {describe_batch(_outer_shape(port))}, '
            f"where -1 is any size, but the example is {describe_batch(example)}."
        )
    return shape


def inspect(model: ModelFile) -> Ports:
    found = _core.inspect_onnx(model.path, [])
    open_ports = [port for port in found.inputs if -1 in port.shape]
    if model.example is None:
        if open_ports:
            raise InputError(
                f'{model.path} leaves a size of "{open_ports[0].name}" open. Give an example batch.'
            )
        inputs, size = [_port_of(port, None) for port in found.inputs], None
    else:
        names = [port.name for port in found.inputs]
        values = one_for_each(names, model.example)
        example = {name: as_array(value, name) for name, value in zip(names, values, strict=True)}
        if open_ports:
            shapes = [_settled_shape(port, example[port.name].shape[1:]) for port in found.inputs]
            found = _core.inspect_onnx(model.path, shapes)
        size = count_samples(
            {p.name: _port_of(p, None).take(example[p.name]) for p in found.inputs}
        )
        inputs = [_port_of(port, example[port.name].shape[1:]) for port in found.inputs]
    outputs = [
        _port_of(port, model.output_shapes[index] if model.output_shapes else None)
        for index, port in enumerate(found.outputs)
    ]
    return Ports(inputs, outputs, size, bool(open_ports))
