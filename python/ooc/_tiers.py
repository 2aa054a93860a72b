"""The device, the RAM and the disk that all prepared models share."""

from __future__ import annotations

import contextvars
import gc
import math
import os
import tempfile
import weakref
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, ClassVar

import torch

from ooc import _core
from ooc._errors import RunError, model_is_module, notify
from ooc._options import read_budget
from ooc._progress import BatchProgress
from ooc._worker import Result, Worker

_SMALLEST_FILE = 2**16  # Bytes. Less stays in RAM, since a process may map only so many files.


def _source_of(tensor: Any) -> _core.Source:
    """A tensor that is written to must be contiguous."""
    data = tensor.detach().contiguous().reshape(-1).view(torch.uint8).numpy()
    is_mapped = getattr(tensor.untyped_storage(), "ooc_tier", None) == "disk"
    return _core.source_for_argument(data, is_mapped and tensor.is_contiguous())


class Tiers:
    def __init__(self, settings: Mapping[str, Any]) -> None:
        options = _core.Options()
        options.backend = _core.Backend[settings.get("backend", "auto")]
        options.device = settings.get("device")
        for name in ("device_memory", "host_memory"):
            setattr(options, name, read_budget(name, settings.get(name, "auto")))
        options.spill_dir = self._folder = settings.get("spill_dir", Path.cwd())
        self._notices: deque[str] = deque()
        self._said: set[str] = set()
        options.send_progress_to(BatchProgress())
        options.send_notices_to(self._notices.append)
        context = contextvars.Context()
        context.run(model_is_module.set, True)
        self._worker = Worker(context)
        self._engine = engine = self._call(lambda: _core.SharedEngine(options))
        self.pool = engine.pool()
        self._plan_optimizer = lru_cache(64)(engine.plan_optimizer)

    def _call(self, job: Callable[[], Result]) -> Result:
        try:
            return self._worker.run(job)
        finally:
            while self._notices:
                if (notice := self._notices.popleft()) not in self._said:
                    self._said.add(notice)
                    notify(notice)

    def plan_call(self, trace: _core.Trace, learns: bool, uses_bf16: bool) -> _core.Routine:
        return self._call(lambda: self._engine.plan_call(trace, learns, uses_bf16))

    def plan_optimizer(self, settings: str, shapes: tuple[Sequence[int], ...]) -> _core.Routine:
        return self._call(lambda: self._plan_optimizer(settings, shapes))

    def make_frame(self, routine: _core.Routine) -> _core.Frame:
        return self._call(lambda: self._engine.make_frame(routine.frame_bytes))

    def run(
        self,
        routine: _core.Routine,
        which: int,
        tensors: Mapping[str, Any],
        frame: _core.Frame,
        inputs: _core.StepInputs,
    ) -> None:
        """Runs one of the routine's passes. It takes those of the tensors that it names."""
        sources = {name: _source_of(tensors[name]) for name in routine.arguments[which]}
        self._call(lambda: self._engine.run(routine, which, sources, frame, inputs))

    def zeros(self, shape: Sequence[int]) -> Any:
        """In RAM while the host budget has room, and otherwise in a file that has no name."""
        count = math.prod(shape)
        is_counted = self.pool.claim_ram(4 * count)
        is_in_ram = is_counted or 4 * count < _SMALLEST_FILE
        tensor = torch.zeros(shape, dtype=torch.float32) if is_in_ram else self._mapped(shape)
        tensor.untyped_storage().ooc_tier = "host" if is_in_ram else "disk"
        if is_counted:
            weakref.finalize(tensor.untyped_storage(), self.pool.release_ram, 4 * count)
        return tensor

    def _mapped(self, shape: Sequence[int]) -> Any:
        count = math.prod(shape)
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryFile(dir=self._folder) as file:
                os.posix_fallocate(file.fileno(), 0, 4 * count)  # Or a full disk would be a crash.
                path = f"/proc/self/fd/{file.fileno()}"
                flat = torch.from_file(path, shared=True, size=count, dtype=torch.float32)
        except OSError as error:
            raise RunError(
                f"{self._folder}: {error.strerror}. Give another spill_dir, or more host_memory."
            ) from None
        return torch.empty(0, dtype=torch.float32).set_(flat.untyped_storage(), 0, tuple(shape))

    def copy_of(self, tensor: Any) -> Any:
        return self.zeros(tensor.shape).copy_(tensor.detach())

    def adopt(self, tensor: Any) -> Any:
        """The tensor itself if it lies in the tiers already."""
        return tensor if hasattr(tensor.untyped_storage(), "ooc_tier") else self.copy_of(tensor)


class SharedTiers:
    """There is one while any prepared model lives."""

    _current: ClassVar[Callable[[], SharedTiers | None]] = lambda: None

    def __init__(self) -> None:
        self._settings: dict[str, Any] = {}
        self._tiers: Tiers | None = None

    @classmethod
    def join(cls, settings: Mapping[str, Any]) -> SharedTiers:
        """These settings then hold for all. If they fail, the earlier ones stay."""
        if cls._current() is not None:
            gc.collect()  # A model that was dropped must not pass its settings on.
        shared = cls._current() or cls()
        cls._current = weakref.ref(shared)
        merged = {**shared._settings, **settings}
        if merged != shared._settings or shared._tiers is None:
            shared._tiers = None  # Its memory goes first.
            shared._tiers, shared._settings = Tiers(merged), merged
        return shared

    @property
    def tiers(self) -> Tiers:
        self._tiers = self._tiers or Tiers(self._settings)
        return self._tiers
