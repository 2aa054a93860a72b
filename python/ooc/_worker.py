"""Runs the library's long calls so that Ctrl-C need not wait for them."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

from ooc._errors import InputError

Result = TypeVar("Result")


class Worker:
    """Runs one job at a time, each on a thread of its own, while the caller waits.

    A step that stopped halfway would leave half of the weights updated. So when the wait is
    interrupted, a job that has begun runs to its end, before any other and before Python exits.
    """

    def __init__(self) -> None:
        self._busy = threading.Lock()
        self._process = os.getpid()

    def run(self, job: Callable[[], Result]) -> Result:
        if os.getpid() != self._process:
            raise InputError("a trainer cannot be used after a fork. Make one in this process.")
        outcome: Future[Result] = Future()
        try:
            threading.Thread(target=self._work, args=(job, outcome), daemon=False).start()
            return outcome.result()
        finally:
            outcome.cancel()
            del outcome  # An exception would otherwise hold the trainer in a cycle.

    def _work(self, job: Callable[[], Result], outcome: "Future[Result]") -> None:
        with self._busy:
            if not outcome.set_running_or_notify_cancel():
                return
            try:
                outcome.set_result(job())
            except BaseException as error:
                outcome.set_exception(error)
                del outcome
