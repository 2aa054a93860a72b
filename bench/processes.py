"""Runs a trainer as a process of its own, and notes its peak memory."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
MIB = 1 << 20


class RunFailed(Exception):
    """Holds the last line that the process wrote to standard error."""


@dataclass(frozen=True)
class Run:
    summary: dict[str, Any]
    peak_resident_mib: float

    @property
    def step_seconds(self) -> float:
        return float(self.summary["step_seconds"])


def measure(command: list[str | Path]) -> Run:
    """The command prints one JSON object."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        process = subprocess.Popen(command, stdout=output, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        errors.seek(0)
        if process.returncode != 0:
            raise RunFailed((errors.read().splitlines() or [f"status {process.returncode}"])[-1])
        return Run(json.load(output), usage.ru_maxrss / 1024)


def train_ooc(ooc_run: Path, graph: Path, *flags: str) -> Run:
    with tempfile.TemporaryDirectory() as out:
        # The trace is what makes a GPU run measure its stall.
        files = ["--out", out, "--trace", f"{out}/step.svg"]
        return measure([ooc_run.absolute(), graph, *flags, *files, "--no-save", "--json"])


def train_pytorch(graph: Path, *flags: str) -> Run:
    return measure([sys.executable, HERE / "torch_peer.py", graph, *flags])
