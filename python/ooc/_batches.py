"""What a DataLoader, or any other iterable of batches, yields."""

from collections.abc import Mapping
from typing import Any

from ooc._errors import InputError


def split(batch: Any, inputs: int, has_target: bool) -> tuple[Any, Any]:
    """The x and y of `(x, y)`, of `(x0, x1, y)`, of a dict with all names, or of x alone."""
    if isinstance(batch, Mapping):
        return batch, batch
    parts = tuple(batch) if isinstance(batch, tuple | list) else (batch,)
    if parts and isinstance(parts[0], tuple | list | Mapping):
        x, rest = parts[0], parts[1:]
        x = tuple(x) if isinstance(x, list) else x
    else:
        x, rest = parts[:inputs], parts[inputs:]
    if has_target and not rest:
        raise InputError("a batch has no target. The loader must yield (input, target).")
    return x, rest[0] if len(rest) == 1 else rest or None


def foreseen_sizes(loader: Any) -> list[int]:
    """The sizes of a DataLoader's batches, without loading one. Empty where that is unknown."""
    try:
        full, left = divmod(len(loader.sampler), loader.batch_size)
        return [loader.batch_size] * (full > 0) + [left] * (left > 0 and not loader.drop_last)
    except (AttributeError, TypeError):
        return []
