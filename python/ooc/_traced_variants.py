"""A traced module at each set of shapes: to train, to score, and to predict."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, Literal

import numpy as np
import torch

from ooc import _core
from ooc._arrays import Port, count_samples, take_all
from ooc._aten_values import Missing, Preparation
from ooc._batches import is_text
from ooc._errors import InputError
from ooc._loss import Loss, read_loss
from ooc._model import Ports
from ooc._padding import Padding
from ooc._torch_trace import Arguments, require_operators, trace_module
from ooc._traced_module import TracedModule
from ooc._variant import Batch, Variant, graph_text

Use = Literal["train", "score", "predict"]

_OWN_LOSS = "the model's loss"


@dataclass(frozen=True, eq=False)
class TracedVariant(Variant):
    preparation: Preparation
    most_joined: int
    joined_graph: Callable[[int], _core.Graph]

    def batch_of(self, arguments: Arguments, y: Any) -> Batch:
        arrays = self.preparation.run(list(arguments.tensors.values()))
        if self.loss.targets:
            arrays |= take_all(self.loss.targets, y)
        return Batch(self, arrays, count_samples(arrays), y)


def joined(batches: Iterable[Batch], per_step: int) -> Iterator[Batch]:
    """Joins batches of one shape within a step, so one pass over the weights serves them."""
    numbered = itertools.groupby(enumerate(batches), lambda x: (x[0] // per_step, x[1].variant))
    for (_, variant), alike in numbered:
        assert isinstance(variant, TracedVariant)
        count = per_step // -(-per_step // variant.most_joined)
        while group := [batch for _, batch in itertools.islice(alike, count)]:
            if count == 1 or len(group) < count:  # Each count would need a plan of its own.
                yield from group
                continue
            arrays = {
                name: np.concatenate([one.arrays[name] for one in group])
                for name in group[0].arrays
            }
            whole = replace(variant, graph=variant.joined_graph(count))
            yield Batch(whole, arrays, count_samples(arrays), None)


def _shape_of(value: Any) -> tuple[int, ...] | None:
    known = value.like if isinstance(value, Missing) else value
    return None if known is None else tuple(known.shape)


def _take_loss(outputs: dict[str, Any]) -> Any:
    """The output named "loss", or else the first one if it is a single number."""
    scalars = [name for name in list(outputs)[:1] if _shape_of(outputs[name]) in ((), None)]
    return outputs.pop("loss" if "loss" in outputs or not scalars else scalars[0], None)


class TracedVariants:
    def __init__(
        self,
        module: TracedModule,
        example: Any,
        loss: Any,
        chosen: Sequence[str | int],
        settings: Callable[[], Mapping[str, Any]],
        score: Callable[[Batch], float],
        is_rounded: bool = False,
    ) -> None:
        """`settings` gives the rest of graph.json, once a trace has shown the weights in use."""
        if example is None:
            raise InputError(
                "a module needs an example batch, as in ooc.Trainer(model, example, ...)."
            )
        self._module, self._example, self._loss, self._chosen = module, example, loss, chosen
        self._settings, self._score = settings, score
        self._has_own_loss = isinstance(loss, str) and loss == "model"
        self._variants: dict[tuple[Use, str], TracedVariant] = {}
        self._first: TracedVariant | None = None
        can_pad = self._has_own_loss and isinstance(example, Mapping)
        self._padding = (
            Padding(module.module, example, 2e-3 if is_rounded else 1e-5) if can_pad else None
        )
        self._refused: set[str] = set()  # Signatures that padding led to.

    def first(self, use: Use, size: int | None) -> TracedVariant:
        arguments = self._arguments(self._example)
        if size is not None:
            tensors = {
                name: x[torch.arange(size) % len(x)] if x.shape[:1] == (arguments.size,) else x
                for name, x in arguments.tensors.items()
            }
            arguments = replace(arguments, tensors=tensors)
        self._first = self._variant(arguments, use)
        return self._first

    def take(self, x: Any, y: Any, use: Use) -> Batch:
        if self._has_own_loss and y is not None:
            raise InputError('with loss="model", give one batch that holds the labels too.')
        if self._padding is not None and use != "predict" and isinstance(x, Mapping):
            padded = self._padding.padded(x)
            if (
                padded is not None
                and self._can_take(padded, use)
                and self._padding.is_harmless(
                    x, padded, lambda batch: self._score(self._take_as_it_is(batch, None, "score"))
                )
            ):
                x = padded
        return self._take_as_it_is(x, y, use)

    def _can_take(self, padded: Any, use: Use) -> bool:
        """A padded length may be past the model's limit."""
        arguments = self._arguments(padded)
        if arguments.signature not in self._refused:
            try:
                self._variant(arguments, use)
            except InputError:
                self._refused.add(arguments.signature)
        return arguments.signature not in self._refused

    def _take_as_it_is(self, x: Any, y: Any, use: Use) -> Batch:
        arguments = self._arguments(x)
        return self._variant(arguments, use).batch_of(arguments, y)

    def _arguments(self, x: Any) -> Arguments:
        if not isinstance(x, Mapping):
            is_keyed = isinstance(self._example, Mapping)
            if is_keyed and (
                self._has_own_loss or len(self._example) > 1 and not isinstance(x, tuple | list)
            ):
                raise InputError(
                    f"the batch must be a dict like the example, with {list(self._example)}."
                )
            parts = x if isinstance(x, tuple | list) else (x,)
            return Arguments.of(dict(zip(self._example, parts, strict=False)) if is_keyed else x)
        if self._has_own_loss:
            return Arguments.of({name: value for name, value in x.items() if not is_text(value)})
        names = (
            self._example
            if isinstance(self._example, Mapping)
            else Arguments.of(self._example).tensors
        )
        if absent := [name for name in names if name not in x]:
            raise InputError(f'the batch lacks "{absent[0]}". It has {list(x)}.')
        return self._arguments(tuple(x[name] for name in names))

    def _variant(self, arguments: Arguments, use: Use) -> TracedVariant:
        key = use, arguments.signature
        if key not in self._variants:
            self._variants[key] = self._make(arguments, use)
        return self._variants[key]

    def _ports(self, arguments: Arguments, outputs: Mapping[str, Any]) -> Ports:
        # Only ooc's own losses care which axis of a sequence is the channels. Else none moves.
        may_turn = self._has_own_loss or self._loss is None
        ports = []
        for name, value in outputs.items():
            shape = _shape_of(value) or (arguments.size,)
            if shape[0] == arguments.size and _shape_of(value) != ():
                is_last = may_turn and len(shape) == 3
                ports.append(
                    Port(name, shape[:0:-1] if is_last else shape[1:] or (1,), shape[1:], is_last)
                )
        inputs = [
            Port(name, tuple(x.shape[1:]), tuple(x.shape[1:]))
            for name, x in arguments.tensors.items()
        ]
        return Ports(inputs, ports, arguments.size)

    def _chosen_ports(self, ports: Ports, use: Use) -> list[Port]:
        if self._has_own_loss and use != "predict" and not ports.outputs:
            return []
        chosen = list(dict.fromkeys(map(ports.output, self._chosen)))
        if not chosen:
            raise InputError("the list of outputs is empty. Name at least one.")
        return chosen

    def _make(self, arguments: Arguments, use: Use) -> TracedVariant:
        values, outputs = trace_module(self._module, arguments, trains=use == "train")
        own_loss = _take_loss(outputs) if self._has_own_loss else None
        ports = self._ports(arguments, outputs)
        chosen = self._chosen_ports(ports, use)
        results = {}
        if use == "predict":
            loss = Loss()
        elif not self._has_own_loss:
            loss = read_loss(self._loss, ports, chosen, is_first=self._first is None)
        elif own_loss is None:
            raise InputError(
                f"the model returns no loss for a batch of {list(arguments.tensors)}. It returns "
                f"{list(outputs)}. Put the labels into the batch, or name another loss."
            )
        else:
            loss, results = Loss([{"op": "mean", "input": _OWN_LOSS}]), {_OWN_LOSS: own_loss}
        results |= {t["input"]: outputs[t["input"]] for t in loss.terms if t["input"] in outputs}
        if not loss.terms:
            if self._first is not None:  # Without a loss, a tuple's entries have other names.
                pairs = zip(chosen, self._first.outputs, strict=False)
                outputs = {first.name: outputs[port.name] for port, first in pairs}
                chosen = [
                    replace(port, name=name) for port, name in zip(chosen, outputs, strict=False)
                ]
            results = {port.name: outputs[port.name] for port in chosen}
        require_operators(results.values())

        trace, turned = values.trace, {port.name for port in chosen if port.is_channels_last}
        for name, value in results.items():
            result = values.id_of(value)
            if name == _OWN_LOSS:
                result = trace.reshape(trace.mean(result, range(len(value.shape))), ())
            trace.add_output(name, trace.transpose(result, 1, 2) if name in turned else result)
        feeds = [Port(name, shape, shape) for name, shape in values.preparation.shapes.items()]
        if not feeds:
            raise InputError("the model's result does not depend on the batch.")
        text = graph_text(None, replace(ports, inputs=feeds), loss, self._settings())
        graph = cache(partial(trace.graph, text, arguments.size, use == "train"))
        worth = trace.batches_worth_joining()
        return TracedVariant(ports, chosen, loss, graph(1), values.preparation, worth, graph)
