"""A session whose batch sizes and budgets can change."""

from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ooc import _core
from ooc._arrays import Array, as_floats
from ooc._errors import InputError


@dataclass(frozen=True)
class Plan:
    batch_sizes: tuple[int, ...]  # The usual one first.
    device_memory: _core.Budget
    host_memory: _core.Budget
    evaluation_sizes: tuple[int, ...] = ()  # Besides those, and with no plan for training.

    def with_sizes(self, sizes: Sequence[int]) -> "Plan":
        return replace(self, batch_sizes=tuple(dict.fromkeys(sizes)))


class Runner:
    """Moves to another plan through a checkpoint, so that two sessions never hold memory at once.

    Only a Worker's jobs use it.
    """

    def __init__(
        self,
        graph: _core.Graph,
        options: _core.Options,
        step: _core.StepSpec,
        plan: Plan,
        folder: Path,
    ) -> None:
        self._graph = graph
        self._options = options
        self._step = step
        self._parked = folder / "between-plans.h5"
        self._session: _core.Session | None = None
        self._is_closed = False
        self.plan = plan
        self.notices: deque[str] = deque()
        # Whether the model file alone no longer gives the session's state.
        self.has_changed = options.weights is not None or options.resume is not None
        options.send_notices_to(self.notices.append)

    @property
    def session(self) -> _core.Session:
        if self._is_closed:
            raise InputError("this trainer is closed.")
        return self._session or self._open(self.plan)

    def _open(self, plan: Plan) -> _core.Session:
        options = self._options
        options.device_memory, options.host_memory = plan.device_memory, plan.host_memory
        options.batch_size, *self._step.other_batch_sizes = plan.batch_sizes
        self._step.evaluation_batch_sizes = list(plan.evaluation_sizes)
        self._session = _core.Session(self._graph, options, self._step)
        self.plan = plan
        self._parked.unlink(missing_ok=True)
        return self._session

    def replan(self, plan: Plan) -> None:
        """If the new plan fails, the next use of `session` returns to the old one."""
        if self.has_changed:
            self.session.save_checkpoint(self._parked)
            self._options.weights, self._options.partial_weights = None, False
            self._options.resume = self._parked
        self.session.close()
        self._session = None
        self._open(plan)

    def require(self, sizes: Sequence[int]) -> None:
        if not set(sizes) <= set(self.plan.batch_sizes):
            self.replan(self.plan.with_sizes([*self.plan.batch_sizes, *sizes]))

    def require_to_evaluate(self, size: int) -> None:
        sizes = self.plan.evaluation_sizes
        if size not in self.plan.batch_sizes + sizes:
            self.replan(replace(self.plan, evaluation_sizes=(*sizes, size)))

    def save_checkpoint(self, path: Path) -> None:
        if self.session.update():
            self.notices.append(
                'A step had fewer batches than "accumulate", as it had to end before a checkpoint.'
            )
        self.session.save_checkpoint(path)

    def feed(self, batch: Mapping[str, Array], size: int) -> None:
        """Repeats the samples as often as it takes to reach the size."""
        for name, array in batch.items():
            filled = array if len(array) == size else array[np.arange(size) % len(array)]
            self.session.feed(name, as_floats(filled))

    def close(self) -> None:
        if self._session is not None:
            self._session.close()
        self._session, self._is_closed = None, True
