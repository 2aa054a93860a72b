"""The model and its loss at one set of input shapes."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ooc import _batches, _core
from ooc._arrays import Array, Port, count_samples, one_for_each, take_all, without_ones
from ooc._errors import InputError
from ooc._loss import Loss
from ooc._model import ModelFile, Ports


def _as_json(value: Any) -> Any:
    """For NumPy's and PyTorch's numbers among the settings."""
    if not hasattr(value, "tolist"):
        raise InputError(f"a setting must be a number, a text or a list, not {value!r}.")
    return value.tolist()


def graph_text(
    file: ModelFile | None, ports: Ports, loss: Loss, settings: Mapping[str, Any]
) -> str:
    graph: dict[str, Any] = {
        "inputs": {
            port.name: {"shape": port.shape, **({"classes": port.classes} if port.classes else {})}
            for port in ports.inputs + loss.targets
        },
        **settings,
    }
    if file is not None:
        graph["model"] = {"file": str(file.path), "frozen": file.frozen, "trained": file.trained}
        if file.cumulative:
            graph["model"]["cumulative"] = file.cumulative
    if loss.terms:
        graph["loss"] = loss.terms
    try:
        return json.dumps(graph, default=_as_json, allow_nan=False)
    except InputError:
        raise
    except ValueError:
        raise InputError("a setting is NaN or infinite. Give a number.") from None


@dataclass(frozen=True, eq=False)
class Variant:
    ports: Ports
    outputs: Sequence[Port]  # Those that the caller has chosen.
    loss: Loss
    graph: _core.Graph

    def _shapes_in(self, x: Any) -> list[tuple[Port, tuple[int, ...]]]:
        values = one_for_each([port.name for port in self.ports.inputs], x)
        shapes = [
            tuple(getattr(value, "shape", (0, *port.outer_shape))[1:])
            for port, value in zip(self.ports.inputs, values, strict=True)
        ]
        return list(zip(self.ports.inputs, shapes, strict=True))

    def takes(self, x: Any) -> bool:
        return all(
            without_ones(shape) == without_ones(port.outer_shape)
            for port, shape in self._shapes_in(x)
        )

    def differs_only_in_image_size(self, x: Any) -> bool:
        def fits(port: Port, shape: tuple[int, ...]) -> bool:
            if len(shape) != 3 or len(port.outer_shape) != 3:
                return shape == port.outer_shape
            return shape[-1 if port.is_channels_last else 0] == port.shape[0] and 0 not in shape

        return all(fits(port, shape) for port, shape in self._shapes_in(x))

    def take(self, x: Any, y: Any) -> "Batch":
        arrays = take_all(self.ports.inputs, x)
        if self.loss.function is None:
            arrays |= take_all(self.loss.targets, y)
        size = count_samples(arrays)
        if size == 0:
            raise InputError("the batch is empty. Give at least one sample.")
        return Batch(self, arrays, size, y)

    def split(self, batch: Any) -> tuple[Any, Any]:
        targets = None if self.loss.function is not None else len(self.loss.targets)
        x, y = _batches.split(batch, len(self.ports.inputs), targets)
        return x, y if self.loss.targets or self.loss.function is not None else None


@dataclass(frozen=True)
class Batch:
    variant: Variant
    arrays: dict[str, Array]
    size: int
    target: Any  # As the caller gave it, for a loss function.
