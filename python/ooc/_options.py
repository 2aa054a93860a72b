"""Checks the arguments that `prepare` and `Trainer` have in common."""

import math

from ooc import _core
from ooc._errors import InputError


def read_budget(name: str, value: int | str) -> _core.Budget:
    try:
        return _core.Budget.parse(
            str(int(value) if isinstance(value, float) and math.isfinite(value) else value)
        )
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def check_backend(backend: str) -> None:
    if backend not in _core.Backend.__members__:
        raise InputError(f'the backend is "auto", "cpu" or "cuda", not {backend!r}.')


def check_precision(precision: str) -> None:
    if precision not in ("fp32", "bf16"):
        raise InputError(f'the precision is "fp32" or "bf16", not {precision!r}.')
