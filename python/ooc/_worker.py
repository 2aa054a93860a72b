"""Runs the library's long calls so that Ctrl-C need not wait for them."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextvars import Context
from typing import TypeVar

from ooc._errors import InputError

Result = TypeVar("Result")


class Worker:
    """Runs one job at a time, each on a thread of its own, while the caller waits.

    A step that stopped halfway would leave half of the weights updated. So when the wait is
    interrupted, a job that has begun runs to its end, before any other and before Python exits.
    """

    def __init__(self, context: Context) -> None:
        self._context = context  # Every job runs in it.
        self._busy = threading.Lock()
        self._process = os.getpid()

    def run(self, job: Callable[[], Result]) -> Result:
        outcome: Future[Result] = Future()
        try:
            self._start(job, outcome)
            return outcome.result()
        finally:
            outcome.cancel()
            del outcome  # An exception would otherwise hold the trainer in a cycle.

    def begin(self, job: Callable[[], Result]) -> "Future[Result]":
        """Returns once the job runs, so that it comes before any later one."""
        outcome: Future[Result] = Future()
        has_begun = threading.Event()

        def announced() -> Result:
            has_begun.set()
            return job()

        try:
            self._start(announced, outcome)
            has_begun.wait()
        finally:
            outcome.cancel()  # Without effect on a job that runs.
        return outcome

    def _start(self, job: Callable[[], Result], outcome: "Future[Result]") -> None:
        if os.getpid() != self._process:
            raise InputError(
                "ooc cannot go on after a fork. Make the trainer or the model in this process."
            )
        threading.Thread(target=self._work, args=(job, outcome), daemon=False).start()

    def _work(self, job: Callable[[], Result], outcome: "Future[Result]") -> None:
        with self._busy:
            if not outcome.set_running_or_notify_cancel():
                return
            try:
                outcome.set_result(self._context.run(job))
            except BaseException as error:
                outcome.set_exception(error)
                del outcome
