"""Batches between the caller's arrays and ooc's layout."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ooc._errors import InputError

Array = NDArray[Any]
Shape = tuple[int, ...]


def is_tensor(value: object) -> bool:
    """Never imports PyTorch: whoever has a tensor has done so."""
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def as_array(value: Any, name: str) -> Array:
    """A batch of real numbers, with no copy where NumPy can do without."""
    if is_tensor(value):
        if value.device.type != "cpu":
            raise InputError(
                f'"{name}" is on {value.device}. Leave batches on the CPU: ooc moves them itself.'
            )
        value = value.detach()
        if value.is_floating_point() and value.element_size() < 4:
            value = value.float()  # NumPy has no bfloat16.
    try:
        array = np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f'"{name}" is not an array: {error}') from None
    if array.dtype.kind not in "biuf":
        found = array.dtype if hasattr(value, "dtype") else type(value).__name__
        raise InputError(f'"{name}" must be an array of real numbers, not {found}.')
    if array.ndim == 0:
        raise InputError(f'"{name}" is one number. Give a batch, with the samples along axis 0.')
    return array


def as_floats(array: Array) -> NDArray[np.float32]:
    """Every valid label is exact in float32, and the library refuses whatever overflows."""
    with np.errstate(over="ignore"):
        return np.ascontiguousarray(array, np.float32)


def as_readable(array: Array) -> Array:
    """The array itself if the library can read it where it lies, as it can a memory map."""
    is_known = array.dtype in ("f4", "f8", "u1", "i1", "u2", "i2", "i4", "i8")
    return array if is_known and array.flags.aligned else as_floats(array)


def without_ones(shape: Sequence[int]) -> Shape:
    return tuple(size for size in shape if size != 1)


def describe_batch(sample: Shape) -> str:
    return f"[{', '.join(map(str, ('N', *sample)))}]"


@dataclass(frozen=True)
class Port:
    """An input, an output or a target. Its shapes are those of one sample."""

    name: str
    shape: Shape  # As ooc holds it.
    outer_shape: Shape  # As the caller does. It may differ by sizes of 1 as well as by its order.
    is_channels_last: bool = False
    classes: int = 0  # Of labels.

    def take(self, value: object) -> Array:
        """Checks the caller's batch, and returns a view of it in ooc's order."""
        array = as_array(value, self.name)
        if without_ones(array.shape[1:]) != without_ones(self.outer_shape):
            raise InputError(
                f'"{self.name}" takes {"labels" if self.classes else "batches"} of the shape '
                f"{describe_batch(self.outer_shape)}, not {list(array.shape)}."
            )
        if not self.is_channels_last:
            return array.reshape(len(array), *self.shape)
        return np.moveaxis(array.reshape(len(array), *self.shape[1:], self.shape[0]), -1, 1)

    def give(self, array: Array) -> Array:
        """The inverse of `take`."""
        if self.is_channels_last:
            array = np.moveaxis(array, 1, -1)
        return array.reshape(len(array), *self.outer_shape)


def one_for_each(names: Sequence[str], values: Any) -> list[Any]:
    """Orders a dict by the names, and accepts a sequence in their order or a lone array."""
    if isinstance(values, Mapping):
        for name in names:
            if name not in values:
                raise InputError(f'the batch lacks "{name}". It has {list(values)}.')
        return [values[name] for name in names]
    is_several = isinstance(values, tuple) or (isinstance(values, list) and len(names) > 1)
    found = list(values) if is_several else [] if values is None else [values]
    if len(found) != len(names):
        raise InputError(
            f"expected an array for each of {list(names)}, but got {len(found)}."
            if names
            else "this loss takes no target. Leave it out."
        )
    return found


def take_all(ports: Sequence[Port], values: Any) -> dict[str, Array]:
    found = one_for_each([port.name for port in ports], values)
    return {port.name: port.take(value) for port, value in zip(ports, found, strict=True)}


def count_samples(arrays: Mapping[str, Array]) -> int:
    counts = {name: len(array) for name, array in arrays.items()}
    if len(set(counts.values())) > 1:
        raise InputError(f"all arrays of a batch need the same number of samples, not {counts}.")
    return next(iter(counts.values()))
