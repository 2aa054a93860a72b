"""Weights in files."""

import json
import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ooc import _core
from ooc._arrays import Array


@dataclass(frozen=True)
class WeightsReport:
    """The names that a partial load left out."""

    missing: list[str]  # The file lacks them.
    unexpected: list[str]  # The model lacks them.
    mismatched: list[str]  # Their shapes differ.

    def __str__(self) -> str:
        most = 5
        groups = {
            "Missing": self.missing,
            "Unexpected": self.unexpected,
            "Of another shape": self.mismatched,
        }
        return " ".join(
            f"{title} ({len(names)}): {', '.join(names[:most])}{', ...' * (len(names) > most)}."
            for title, names in groups.items()
            if names
        )


def load_into(session: _core.Session, path: Path, partial: bool) -> WeightsReport:
    if partial:
        return WeightsReport(*session.load_matching_weights(path))
    session.load_weights(path)
    return WeightsReport([], [], [])


def map_saved_weights(path: Path) -> dict[str, Array]:
    """Maps a safetensors file that ooc has just written. The arrays outlive its removal."""
    data = np.asarray(np.memmap(path, np.uint8, mode="c"))
    start = 8 + int.from_bytes(data[:8].tobytes(), "little")
    header = json.loads(data[8:start].tobytes())
    header.pop("__metadata__", None)
    return {
        name: np.frombuffer(
            data.data,
            {"F32": "<f4", "I64": "<i8"}[entry["dtype"]],
            math.prod(entry["shape"]),
            start + entry["data_offsets"][0],
        ).reshape(entry["shape"])
        for name, entry in header.items()
    }
