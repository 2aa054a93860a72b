"""Pads sequences of changing length to a few lengths, so that a few plans serve all batches."""

import inspect
import math
from collections.abc import Callable, Mapping
from typing import Any

import torch

from ooc._errors import notify

_IGNORED_LABEL = -100
_FILLED_WITH_ZEROS = ("attention_mask", "token_type_ids", "position_ids")


def bucket_of(length: int) -> int:
    """16, 32, 48, 64, and from there on four lengths for each doubling."""
    step = max(16, 1 << max((length - 1).bit_length() - 3, 0))
    return -(-length // step) * step


def _lengths_in(batch: Mapping[str, Any]) -> dict[str, int]:
    return {name: x.shape[1] for name, x in batch.items() if getattr(x, "ndim", 0) > 1}


def _pad_token_of(module: Any) -> int:
    tokens = (getattr(getattr(x, "config", None), "pad_token_id", None) for x in module.modules())
    return next((token for token in tokens if isinstance(token, int) and token >= 0), 0)


class Padding:
    """Pads only what has a name of Hugging Face's, since no other name says how."""

    def __init__(self, module: Any, example: Mapping[str, Any], tolerance: float) -> None:
        fillers = {"input_ids": _pad_token_of(module), **dict.fromkeys(_FILLED_WITH_ZEROS, 0)}
        self._fillers = {f"decoder_{name}": value for name, value in fillers.items()}
        self._fillers |= {**fillers, "labels": _IGNORED_LABEL}
        self._takes_mask = "attention_mask" in inspect.signature(module.forward).parameters
        self._tolerance = tolerance
        self._first_lengths = _lengths_in(example)
        self._changing: set[str] = set()
        self._lengths: set[int] = set()
        self._is_off = False
        self._probe: tuple[Any, Any] | None = None  # A batch, and the same with padding.
        self._batches = 0

    def _length_for(self, length: int) -> int:
        """One that is planned already is worth up to half as many tokens again."""
        known = [one for one in self._lengths if length <= one <= length * 3 // 2]
        return min(known, default=bucket_of(length))

    def _turn_off(self, reason: str) -> None:
        self._is_off = True
        notify(f"{reason}, so each new length is planned afresh. Give the batches few lengths.")

    def padded(self, batch: Mapping[str, Any]) -> dict[str, Any] | None:
        """None while all batches have had the example's lengths, or if padding is not safe."""
        given = _lengths_in(batch)
        self._changing |= {
            n for n, size in given.items() if size != self._first_lengths.get(n, size)
        }
        names = self._changing & given.keys()
        if self._is_off or not names:
            return None
        if unknown := [n for n in sorted(names) if n not in self._fillers or batch[n].ndim != 2]:
            self._turn_off(f'ooc does not know how to pad "{unknown[0]}"')
            return None
        sequences = {name: torch.as_tensor(batch[name]) for name in names}
        if self._takes_mask and "input_ids" in names and batch.get("attention_mask") is None:
            sequences["attention_mask"] = torch.ones_like(sequences["input_ids"])
        lengths = {x.shape[1]: self._length_for(x.shape[1]) for x in sequences.values()}
        self._lengths.update(lengths.values())
        result = dict(batch)
        for name, x in sequences.items():
            added = lengths[x.shape[1]] - x.shape[1]
            result[name] = torch.nn.functional.pad(x, (0, added), value=self._fillers[name])
        return result

    def is_harmless(self, batch: Any, padded: Any, score: Callable[[Any], float]) -> bool:
        """Scores the first batch that needed padding with and without it.

        A new model gives nearly the same loss for anything, so this is repeated as it learns, each
        time that the number of batches has doubled.
        """
        if self._probe is None and _lengths_in(batch).items() <= _lengths_in(padded).items():
            return True
        probe = self._probe or (dict(batch), padded)
        if (self._batches + 1).bit_count() == 1:
            plain, filled = map(score, probe)
            if not math.isclose(plain, filled, rel_tol=self._tolerance, abs_tol=self._tolerance):
                self._turn_off(
                    f"Padding a batch changes this model's loss from {plain:.6g} to {filled:.6g}"
                )
        self._probe = probe
        self._batches += 1
        return not self._is_off
