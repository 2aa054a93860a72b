"""A loss as the terms of a graph.json, or else as a function for PyTorch to differentiate."""

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ooc._arrays import Array, Port
from ooc._batches import ignoring_names
from ooc._errors import InputError, notify
from ooc._model import Ports


@dataclass(frozen=True)
class Loss:
    terms: list[dict[str, Any]] = field(default_factory=list)
    targets: list[Port] = field(default_factory=list)
    function: Callable[..., Any] | None = None

    def is_mean_of_samples(self, batch: Mapping[str, Array]) -> bool:
        """Whether each sample has a loss of its own, and all count alike."""
        classes = {port.name: port.classes for port in self.targets}

        def weighs_samples(term: Mapping[str, Any]) -> bool:
            if term["op"] != "cross_entropy":
                return bool(term["op"] == "dice")
            labels = batch[term["target"]]
            is_ignored = (labels < 0) | (labels >= classes[term["target"]])
            return "weight" in term or (is_ignored | (labels == term.get("ignore_index"))).any()

        return not any(map(weighs_samples, self.terms))


def _target_of(name: str, op: object, output: Port) -> Port:
    channels = output.shape[0]
    if op != "cross_entropy" and (op != "dice" or channels == 1):
        return replace(output, name=name)
    outer = output.outer_shape[:-1] if output.is_channels_last else output.outer_shape[1:]
    return Port(name, output.shape[1:], outer, classes=channels)


def _from_terms(given: Sequence[object], ports: Ports, default_output: Port) -> Loss:
    inputs = {port.name for port in ports.inputs}
    default_target = "target"
    while default_target in inputs | {port.name for port in ports.outputs}:
        default_target += "_"
    terms = []
    targets: dict[str, Port] = {}
    for entry in given:
        if not isinstance(entry, str | Mapping):
            raise InputError(
                f"a loss is a name, a dict, a list of those or a function, not {entry!r}."
            )
        if entry == "model":
            raise InputError(
                'loss="model" is for a torch.nn.Module, and cannot be one of several terms.'
            )
        term: dict[str, Any] = {"op": entry} if isinstance(entry, str) else dict(entry)
        source = term.setdefault("input", default_output.name)
        output = default_output  # Whose shape an inner layer has too, such as that of the logits.
        if not isinstance(source, str) or source in (port.name for port in ports.outputs):
            output = ports.output(source)
            term["input"] = output.name
        target = None if term.get("op") == "mean" else term.setdefault("target", default_target)
        if isinstance(target, str) and target not in inputs:
            targets.setdefault(target, _target_of(target, term.get("op"), output))
        terms.append(term)
    return Loss(terms, list(targets.values()))


def read_loss(loss: Any, ports: Ports, outputs: Sequence[Port], is_first: bool = True) -> Loss:
    if loss is None:
        return Loss()
    if isinstance(loss, type):
        raise InputError(f"the loss is a class. Give an instance, as in {loss.__name__}().")
    if not callable(loss):
        return _from_terms(loss if isinstance(loss, list | tuple) else [loss], ports, outputs[0])
    if "torch" not in sys.modules:
        raise InputError("a function as the loss needs PyTorch. Import torch, or name a loss.")
    from ooc._torch_loss import translate

    term = translate(loss, outputs[0]) if len(outputs) == 1 else None
    if term is not None:
        return _from_terms([term], ports, outputs[0])
    name = getattr(loss, "__name__", type(loss).__name__)
    if is_first:
        notify(
            f"The loss {name} runs in PyTorch on the CPU, so each step downloads the output, "
            "outside the budgets, and runs the forward pass twice. ooc's own losses run on the "
            'device: give one as a dict, such as {"op": "cross_entropy", "label_smoothing": 0.1}.'
        )
    return Loss(function=ignoring_names(loss))
