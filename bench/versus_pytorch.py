#!/usr/bin/env python3
"""Times a step of ooc under a budget beside PyTorch's with no limit, in alternating runs.

Run it with a Python that has PyTorch. A run's time is the median of its steps after the first.
"""

from __future__ import annotations

import argparse
import json
import tempfile
from pathlib import Path

from processes import Run, train_ooc, train_pytorch


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ooc_run", type=Path)
    parser.add_argument("graph", type=Path)
    parser.add_argument("--device-memory", default="1GiB")
    parser.add_argument("--host-memory", default="512MiB")
    parser.add_argument("--backend", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--optimizer", help="in place of the graph's, at the same rate")
    parser.add_argument("--peer-mode", choices=["plain", "channels_last"], default="plain")
    parser.add_argument("--steps", default="3")
    parser.add_argument("--rounds", type=int, default=2)
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    shared = ["--steps", args.steps, "--backend", args.backend]
    budgets = ["--device-memory", args.device_memory, "--host-memory", args.host_memory]
    ours: list[Run] = []
    theirs: list[Run] = []
    with tempfile.TemporaryDirectory() as folder:
        graph = args.graph
        if args.optimizer:
            spec = json.loads(graph.read_text(encoding="utf-8-sig"))
            spec["optimizer"] = {"op": args.optimizer, "lr": spec["optimizer"]["lr"]}
            spec.pop("data", None)
            graph = Path(folder) / graph.name
            graph.write_text(json.dumps(spec))
        for _ in range(args.rounds):
            ours.append(train_ooc(args.ooc_run, graph, *shared, *budgets))
            theirs.append(train_pytorch(graph, *shared, "--mode", args.peer_mode))

    print(f"{args.graph.name}, measured on the {args.backend} backend")
    for name, runs in (
        (f"ooc, {args.device_memory} + {args.host_memory}", ours),
        (f"PyTorch {theirs[0].summary['version']}, no limit", theirs),
    ):
        times = ", ".join(f"{run.step_seconds:.2f}" for run in runs)
        peak = max(run.peak_resident_mib for run in runs)
        print(f"{name:32} {times} s a step, peak resident size {peak:,.0f} MiB")
    ratio = min(run.step_seconds for run in ours) / min(run.step_seconds for run in theirs)
    print(f"ooc's best over PyTorch's best: {ratio:.2f}")


if __name__ == "__main__":
    main()
