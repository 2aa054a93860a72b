"""ooc.prepare: ooc inside the caller's own training loop."""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import Any, Literal, TypeVar, overload

from ooc._errors import InputError
from ooc._options import check_backend, check_precision, read_budget

Module = TypeVar("Module")
Optimizer = TypeVar("Optimizer")


@overload
def prepare(model: Module, optimizer: None = None, **settings: Any) -> Module: ...
@overload
def prepare(model: Module, optimizer: Optimizer, **settings: Any) -> tuple[Module, Optimizer]: ...
def prepare(  # type: ignore[misc]
    model: Any,
    optimizer: Any = None,
    *,
    device_memory: int | str | None = None,
    host_memory: int | str | None = None,
    spill_dir: str | os.PathLike[str] | None = None,
    backend: Literal["auto", "cpu", "cuda"] | None = None,
    device: int | None = None,
    precision: Literal["fp32", "bf16"] = "fp32",
    weights: str | os.PathLike[str] | None = None,
) -> Any:
    """Makes a torch.nn.Module compute through ooc, inside memory budgets. See docs/prepare.md.

    Returns the same module, or the same module and optimizer. All prepared models share the
    budgets, the spill folder and the backend, so a later call names only what it changes.
    """
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(model, torch.nn.Module):
        raise InputError(f"prepare takes a torch.nn.Module, not a {type(model).__name__}.")
    if optimizer is not None and not isinstance(optimizer, torch.optim.Optimizer):
        raise InputError(
            f"the second argument of prepare is an optimizer, not a {type(optimizer).__name__}. "
            "Prepare each model in a call of its own, and leave loaders and schedulers as they are."
        )
    if hasattr(model, "_orig_mod"):
        raise InputError("ooc compiles the model itself. Remove the call of torch.compile.")
    check_backend(backend or "auto")
    check_precision(precision)
    settings = {
        "device_memory": device_memory,
        "host_memory": host_memory,
        "spill_dir": None if spill_dir is None else Path(spill_dir).absolute(),
        "backend": backend,
        "device": device,
    }
    if not isinstance(device, int | None):
        raise InputError(f"device is the GPU's number, such as 0, and not {device!r}.")
    for name, budget in (("device_memory", device_memory), ("host_memory", host_memory)):
        read_budget(name, "auto" if budget is None else budget)

    from ooc._optimizer_steps import follow_optimizers, note_if_on_host
    from ooc._prepared_forward import PreparedForward
    from ooc._tiers import SharedTiers

    shared = SharedTiers.join({key: value for key, value in settings.items() if value is not None})
    PreparedForward.install(
        model, shared, precision == "bf16", None if weights is None else Path(weights).absolute()
    )
    follow_optimizers()
    if optimizer is None:
        return model
    note_if_on_host(optimizer)
    return model, optimizer
