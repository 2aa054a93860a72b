"""A session whose batch sizes and budgets can change."""

from collections import deque
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ooc import _core
from ooc._arrays import Array, as_readable
from ooc._errors import BudgetError, InputError
from ooc._progress import BatchProgress


@dataclass(frozen=True)
class Plan:
    batch_sizes: tuple[int, ...]  # The usual one first.
    device_memory: _core.Budget
    host_memory: _core.Budget
    evaluation_sizes: tuple[int, ...] = ()  # Besides those, and with no plan for training.

    def with_sizes(self, sizes: Sequence[int]) -> "Plan":
        return replace(self, batch_sizes=tuple(dict.fromkeys(sizes)))


class Runner:
    """Moves to other budgets through a checkpoint, so that two sessions never hold memory at once.

    Only a Worker's jobs use it, except for `feed_next`.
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
        self._schedule_end: tuple[int, int] | None = None
        self._session: _core.Session | None = None
        self._is_closed = False
        self._sizes_of_other_graphs: dict[_core.Graph, set[int]] = {}
        self._in_use: tuple[_core.Graph, int] | None = None
        self._last_trained: tuple[_core.Graph, int] | None = None
        self.plan = plan
        self.notices: deque[str] = deque()
        # Whether the model file alone no longer gives the session's state.
        self.has_changed = (
            options.weights is not None
            or options.resume is not None
            or options.earlier_run == _core.EarlierRun.resume
        )
        options.send_progress_to(BatchProgress())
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
        self.plan, self._in_use = plan, None
        self._parked.unlink(missing_ok=True)
        if self._schedule_end is not None:
            self._session.follow_schedule(*self._schedule_end)
        return self._session

    def replan(self, plan: Plan) -> None:
        """If the new plan fails, the next use of `session` returns to the old one."""
        options = self._options
        if self.has_changed:
            parked = self._parked if options.out is None else options.out / "checkpoint.h5"
            self.session.save_checkpoint(parked)
            options.weights, options.partial_weights, options.resume = None, False, parked
            options.earlier_run = _core.EarlierRun.resume
        elif self._session is not None:
            options.earlier_run = _core.EarlierRun.overwrite  # Its own files, which are empty.
        self.session.close()
        self._session = None
        self._open(plan)

    def use(self, graph: _core.Graph, size: int, trains: bool) -> _core.Session:
        """The session, ready for batches of this size and of the graph's shapes."""
        if graph is self._graph:
            self._use_own_graph(size, trains)
        else:
            self.session.switch_to(graph, size, trains)
            if trains:
                self._sizes_of_other_graphs.setdefault(graph, set()).add(size)
        self._in_use = graph, size
        if trains:
            self._last_trained = graph, size
        return self.session

    def ready_to_update(self) -> _core.Session:
        """A trace that only evaluates cannot apply accumulated gradients."""
        return self.session if self._last_trained is None else self.use(*self._last_trained, True)

    def _use_own_graph(self, size: int, trains: bool) -> None:
        plan = self.plan
        if trains:
            plan = plan.with_sizes([*plan.batch_sizes, size])
        elif size not in plan.batch_sizes + plan.evaluation_sizes:
            plan = replace(plan, evaluation_sizes=(*plan.evaluation_sizes, size))
        try:
            self.session.switch_to(self._graph, size, trains)
        except BudgetError:
            self.replan(plan)  # Which may move the state to the disk, to make room.
        self.plan = plan

    def sizes_of(self, graph: _core.Graph) -> Collection[int]:
        """The batch sizes to predict in: those that it trains in, or else 1."""
        if graph is self._graph:
            return self.plan.batch_sizes
        return self._sizes_of_other_graphs.get(graph, {1})

    def follow_schedule(self, epochs: int, steps: int) -> None:
        self.session.follow_schedule(epochs, steps)
        self._schedule_end = epochs, steps

    def set_learning_rate(self, rate: float) -> None:
        self.session.set_learning_rate(rate)
        self._schedule_end = None
        self.has_changed = True

    def save_checkpoint(self, path: Path) -> None:
        if self.ready_to_update().update():
            self.notices.append(
                'A step had fewer batches than "accumulate", as it had to end before a checkpoint.'
            )
        self.session.save_checkpoint(path)

    def feed(self, batch: Mapping[str, Array], size: int) -> None:
        """Repeats the samples as often as it takes to reach the size."""
        for name, array in batch.items():
            filled = array if len(array) == size else array[np.arange(size) % len(array)]
            self.session.feed(name, as_readable(filled))

    def feed_next(self, graph: _core.Graph, batch: Mapping[str, Array], size: int) -> bool:
        """Beside a step, and so not in a job. Returns False if the batch needs another plan."""
        if self._in_use != (graph, size):
            return False
        for name, array in batch.items():
            self.session.feed_next(name, as_readable(array))
        return True

    def close(self) -> None:
        if self._session is not None:
            self._session.close()
        self._session, self._is_closed = None, True
