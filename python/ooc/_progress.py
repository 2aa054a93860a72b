"""An epoch's loss and a long batch's progress, told to the terminal as they go."""

import sys
import time
from collections.abc import Iterable

from ooc import _core
from ooc._errors import InputError

_SECONDS_BETWEEN_REPORTS = 30


class BatchProgress:
    """Hears each second from a batch that is under way."""

    def __init__(self) -> None:
        self._calls = 0

    def __call__(self, done: float, seconds_left: float) -> None:
        self._calls = self._calls + 1 if done < 1 else 0
        if done < 1 and self._calls % _SECONDS_BETWEEN_REPORTS == 0 and _core.leads_processes():
            line = f"ooc: {int(100 * done)}% of this batch, {seconds_left:.0f} s left"
            print(line, file=sys.stderr, flush=True)


def mean_loss(steps: Iterable[tuple[float, int]], label: str | None) -> float:
    """Of losses with their batch sizes. With no label, it prints nothing."""
    total, samples = 0.0, 0
    start = reported = time.monotonic()

    def report() -> None:
        if label is not None:
            seconds = time.monotonic() - start
            figures = f"loss {total / samples:.4g}, {samples} samples, {seconds:.0f} s"
            print(f"{label}: {figures}", file=sys.stderr, flush=True)

    for loss, size in steps:
        if samples > 0 and time.monotonic() - reported > _SECONDS_BETWEEN_REPORTS:
            report()
            reported = time.monotonic()
        total += size * loss
        samples += size
    if samples == 0:
        raise InputError("the loader gave no batch.")
    report()
    return total / samples
