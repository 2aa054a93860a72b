"""Joins the other processes of a job: through MPI under mpirun, or PyTorch under torchrun."""

import atexit
import contextlib
import functools
import os
import sys
from datetime import timedelta
from typing import Any

from ooc import _core

Parcels = tuple[memoryview, list[int]]  # Bytes for each process, side by side.


class TorchTransport:
    """Collectives by Gloo, and signs of life through torchrun's store. See runtime/transport.h."""

    def __init__(self) -> None:
        import torch
        import torch.distributed as dist

        self._torch, self._dist = torch, dist
        if not dist.is_initialized():
            dist.init_process_group("gloo")
        self._group = dist.new_group(backend="gloo", timeout=timedelta(days=30))  # ooc has its own.
        self.rank, self.processes = dist.get_rank(), dist.get_world_size()
        store = dist.TCPStore(os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"]))
        self._store = dist.PrefixStore(f"ooc/{os.getenv('TORCHELASTIC_RESTART_COUNT')}", store)
        self._store.set(str(self.rank), "0 0")
        self._heard = [(0, 0)] * self.processes
        dist.barrier(self._group)

    def _tensor(self, data: memoryview) -> Any:
        torch = self._torch
        return torch.frombuffer(data, dtype=torch.uint8) if data else torch.empty(0).byte()

    def all_to_all(self, sent: Parcels, received: Parcels) -> None:
        self._dist.all_to_all_single(
            self._tensor(received[0]), self._tensor(sent[0]), received[1], sent[1], self._group
        )

    def all_gather(self, parcels: Parcels) -> None:
        parts = enumerate(self._tensor(parcels[0]).split(parcels[1]))
        broadcast = functools.partial(self._dist.broadcast, group=self._group, async_op=True)
        for work in [broadcast(part, rank) for rank, part in parts if len(part)]:
            work.wait()

    def share_pulse(self, beats: int, collectives: int) -> list[tuple[int, int]]:
        with contextlib.suppress(RuntimeError):  # With no store, the others count as silent.
            self._store.set(str(self.rank), f"{beats} {collectives}")
            texts = self._store.multi_get([str(rank) for rank in range(self.processes)])
            self._heard = [(int(text.split()[0]), int(text.split()[1])) for text in texts]
        self._heard[self.rank] = beats, collectives
        return self._heard


@functools.cache
def join() -> int:
    """Returns the number of processes."""
    is_under_torchrun = "TORCHELASTIC_RUN_ID" in os.environ and os.environ["WORLD_SIZE"] != "1"
    if is_under_torchrun and os.getenv("OOC_ALONE", "") in ("", "0"):
        os.environ["OOC_ALONE"] = "1"  # Its children are no part of the job.
        _core.join_processes(TorchTransport())
        # After an uncaught exception, it must not wait for the others.
        atexit.register(lambda: _core.leave_processes(not hasattr(sys, "last_value")))
    return _core.count_processes()
