"""A PyTorch optimizer as a source of settings. It never takes a step itself."""

from typing import Any

import torch

from ooc._errors import InputError

_ADAM = ("betas", "eps", "amsgrad")
_OPS = {
    torch.optim.SGD: ("sgd", ("momentum", "dampening", "nesterov")),
    torch.optim.Adam: ("adam", _ADAM),
    torch.optim.AdamW: ("adamw", _ADAM),
    torch.optim.RMSprop: ("rmsprop", ("alpha", "eps", "momentum", "centered")),
}


def _plain(value: Any) -> Any:
    if isinstance(value, tuple | list):
        return [float(item) for item in value]
    return value if isinstance(value, bool) else float(value)


class TorchOptimizer:
    def __init__(self, optimizer: Any) -> None:
        if type(optimizer) not in _OPS:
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
        self.settings = self._read()

    def held(self) -> set[int]:
        """The identities of its parameters."""
        return {id(p) for group in self._optimizer.param_groups for p in group["params"]}

    def _read(self) -> dict[str, Any]:
        op, keys = _OPS[type(self._optimizer)]
        groups = [
            {
                "op": "adamw" if op == "adam" and group.get("decoupled_weight_decay") else op,
                **{key: _plain(group[key]) for key in ("lr", "weight_decay", "maximize", *keys)},
            }
            for group in self._optimizer.param_groups
            if group["params"]
        ]
        if not groups:
            raise InputError("the optimizer holds no parameters. Give it the model's.")
        for key, value in groups[0].items():
            if any(group[key] != value for group in groups):
                raise InputError(
                    f'the optimizer\'s groups differ in "{key}", but ooc has one setting for all '
                    "parameters. Make them equal."
                )
        return groups[0]

    def current_rate(self) -> float:
        """Which a scheduler may have changed. A change of anything else is refused."""
        now = self._read()
        for key, value in self.settings.items():
            if key != "lr" and now[key] != value:
                raise InputError(
                    f'the optimizer\'s "{key}" has changed from {value} to {now[key]}, but ooc '
                    'follows only "lr". Give a cyclic scheduler cycle_momentum=False.'
                )
        return float(now["lr"])

    def set_rate(self, rate: float) -> None:
        for group in self._optimizer.param_groups:
            group["lr"] = rate

    def note_step(self) -> None:
        self._optimizer._opt_called = True  # Or a scheduler warns that it was stepped first.
