"""What a DataLoader, or any other iterable of batches, yields."""

import os
from collections.abc import Callable, Mapping
from typing import Any

from ooc._errors import InputError


def is_text(part: Any) -> bool:
    """Names or paths, as a DataLoader collects them."""
    if isinstance(part, tuple | list):
        return bool(part) and all(map(is_text, part))
    kind = getattr(getattr(part, "dtype", None), "kind", None)
    return isinstance(part, str | bytes | os.PathLike) or kind in ("S", "U")


def ignoring_names(loss: Callable[..., Any]) -> Callable[..., Any]:
    """A loss that is given `(y, names)` if it can use them, and else y alone."""

    def call(output: Any, *target: Any) -> Any:
        try:
            return loss(output, *target)
        except Exception:
            parts = target[0] if target and isinstance(target[0], tuple | list) else ()
            rest = tuple(part for part in parts if not is_text(part))
            if len(rest) in (0, len(parts)):
                raise
        return loss(output, rest[0] if len(rest) == 1 else rest)

    return call


def split(batch: Any, inputs: int, targets: int | None) -> tuple[Any, Any]:
    """The x and y of `(x, y)`, of `(x0, x1, y)`, of a dict with all names, or of x alone.

    Names, and whatever follows the targets, are left out if the targets' number is known.
    """
    if isinstance(batch, Mapping):
        return batch, batch
    parts = tuple(batch) if isinstance(batch, tuple | list) else (batch,)
    if parts and isinstance(parts[0], tuple | list | Mapping):
        x, rest = parts[0], parts[1:]
        x = tuple(x) if isinstance(x, list) else x
    else:
        x, rest = parts[:inputs], parts[inputs:]
    if targets is not None:
        rest = tuple(part for part in rest if not is_text(part))
    if targets and not rest:
        raise InputError("a batch has no target. The loader must yield (input, target).")
    if targets:
        rest = rest[: 1 if isinstance(rest[0], tuple | Mapping) else targets]
    return x, rest[0] if len(rest) == 1 else rest or None


def foreseen_sizes(loader: Any) -> list[int]:
    """The sizes of a DataLoader's batches, without loading one. Empty where that is unknown."""
    try:
        full, left = divmod(len(loader.sampler), loader.batch_size)
        return [loader.batch_size] * (full > 0) + [left] * (left > 0 and not loader.drop_last)
    except (AttributeError, TypeError):
        return []
