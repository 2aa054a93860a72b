"""A PyTorch optimizer as a source of settings. It never takes a step itself."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch

from ooc._errors import InputError

_ADAM = ("betas", "eps", "amsgrad")
KNOWN_OPTIMIZERS = {
    torch.optim.SGD: ("sgd", ("momentum", "dampening", "nesterov")),
    torch.optim.Adam: ("adam", _ADAM),
    torch.optim.AdamW: ("adamw", _ADAM),
    torch.optim.RMSprop: ("rmsprop", ("alpha", "eps", "momentum", "centered")),
}


def _plain(value: Any) -> Any:
    if isinstance(value, tuple | list):
        return [float(item) for item in value]
    return value if isinstance(value, bool) else float(value)


def settings_of(optimizer: Any, group: Mapping[str, Any]) -> dict[str, Any]:
    """As in graph.json."""
    op, keys = KNOWN_OPTIMIZERS[type(optimizer)]
    return {
        "op": "adamw" if op == "adam" and group.get("decoupled_weight_decay") else op,
        **{key: _plain(group[key]) for key in ("lr", "weight_decay", "maximize", *keys)},
    }


class TorchOptimizer:
    def __init__(self, optimizer: Any) -> None:
        if type(optimizer) not in KNOWN_OPTIMIZERS:
            raise InputError(
                f"ooc has no optimizer like {getattr(optimizer, '__name__', type(optimizer))}. "
                "Give an instance of torch.optim's SGD, Adam, AdamW or RMSprop, a name or a dict."
            )
        if any(optimizer.state.values()):
            raise InputError(
                "the optimizer has state from earlier steps, which ooc cannot take over. "
                "Give a new one, or resume from a checkpoint of ooc's."
            )
        self._optimizer = optimizer
        self._settings = self._read()

    def held(self) -> set[int]:
        """The identities of its parameters."""
        return {id(p) for group in self._optimizer.param_groups for p in group["params"]}

    def _groups(self) -> list[dict[str, Any]]:
        return [group for group in self._optimizer.param_groups if group["params"]]

    def _read(self) -> list[dict[str, Any]]:
        if not self._groups():
            raise InputError("the optimizer holds no parameters. Give it the model's.")
        return [settings_of(self._optimizer, group) for group in self._groups()]

    def settings(self, names: Mapping[int, Sequence[str]]) -> dict[str, Any]:
        """As in graph.json. `names` has those in the exported model of each tensor, by identity."""
        others = [
            {**settings, "params": [name for p in group["params"] for name in names.get(id(p), ())]}
            for settings, group in zip(self._settings[1:], self._groups()[1:], strict=True)
        ]
        return {**self._settings[0], **({"groups": others} if others else {})}

    def current_rates(self) -> list[float]:
        """Which a scheduler may have changed. A change of anything else is refused."""
        groups = self._read()
        if len(groups) != len(self._settings):
            raise InputError(
                "the optimizer has a new group. Call write_back(), and make a new trainer."
            )
        for before, now in zip(self._settings, groups, strict=True):
            for key, value in before.items():
                if key != "lr" and now[key] != value:
                    raise InputError(
                        f'the optimizer\'s "{key}" has changed from {value} to {now[key]}, but ooc '
                        'follows only "lr". Give a cyclic scheduler cycle_momentum=False.'
                    )
        return [float(group["lr"]) for group in groups]

    def set_rates(self, rates: Sequence[float]) -> None:
        for group, rate in zip(self._groups(), rates, strict=True):
            group["lr"] = rate

    def note_step(self) -> None:
        self._optimizer._opt_called = True  # Or a scheduler warns that it was stepped first.
