"""What a module's forward does to gradients, all of which ONNX loses."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import torch
from torch.utils.checkpoint import CheckpointFunction

from ooc._errors import InputError, notify

_DETACHING = ("aten.detach.", "aten.detach_.", "aten.detach_copy.")


def _call_plainly(_context: Any, function: Callable[..., Any], _keeps_rng: bool, *args: Any) -> Any:
    return function(*args)


@contextlib.contextmanager
def watching_custom_functions() -> Iterator[None]:
    """Warns of each backward of the model's own that a trace within meets."""
    met: set[str] = set()

    def watched(kind: Any) -> Any:
        forward = kind.forward

        @functools.wraps(forward)
        def note(*args: Any, **keywords: Any) -> Any:
            met.add(kind.__name__)
            return forward(*args, **keywords)

        return staticmethod(note)

    with contextlib.ExitStack() as patches:
        for kind in torch.autograd.Function.__subclasses__():
            if not kind.__module__.startswith("torch."):
                patches.enter_context(mock.patch.object(kind, "forward", watched(kind)))
        # A reentrant checkpoint would be traced as if it stopped gradients.
        plain = staticmethod(_call_plainly)
        patches.enter_context(mock.patch.object(CheckpointFunction, "forward", plain))
        yield
    for name in sorted(met):
        notify(
            f"The backward of {name} cannot be exported. ooc differentiates its forward instead."
        )


def _stops_gradients(node: Any) -> bool:
    target = str(node.target)
    return target.startswith(_DETACHING) or (
        target == "wrap_with_set_grad_enabled" and node.args[0] is False
    )


def find_cut_off(program: Any, name_if_trained: Callable[[str], str | None]) -> set[str]:
    """The parameters that reach the outputs only through `no_grad` or `detach`."""
    parameters = program.graph_signature.inputs_to_parameters
    reach: dict[Any, tuple[set[str], set[str]]] = {}  # With a gradient, and without.
    live: set[str] = set()
    cut: set[str] = set()
    for node in program.graph.nodes:  # The output comes last.
        live = set().union(*(reach[source][0] for source in node.all_input_nodes))
        cut = set().union(*(reach[source][1] for source in node.all_input_nodes))
        if node.name in parameters and (name := name_if_trained(parameters[node.name])):
            live = {name}
        reach[node] = (set(), cut | live) if _stops_gradients(node) else (live, cut)
    if live & cut:
        raise InputError(
            f'the model\'s forward stops a part of the gradient of "{min(live & cut)}", by no_grad '
            "or detach, which ONNX cannot express. Move that part into the loss, or remove it."
        )
    return cut
