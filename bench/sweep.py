#!/usr/bin/env python3
"""Sweeps a U-Net's budget, resolution, batch and size, and writes sweep.csv and sweep.svg.

It needs a Python with matplotlib, and with PyTorch unless --no-peers is given.
"""

from __future__ import annotations

import argparse
import csv
import json
import tempfile
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from processes import HERE, MIB, RunFailed, train_ooc, train_pytorch
from sweep_plots import plot_sweep

Figures = dict[str, float | str]
COLUMNS = (
    "axis device_mib rows batch width backend trainer step_seconds peak_resident_mib "
    "peak_device_mib link_mib disk_mib stall_seconds simulated_seconds failure"
).split()


@dataclass(frozen=True)
class Point:
    device_mib: int  # 0 for no limit.
    rows: int
    batch: int
    width: int  # Channels of the first level. The example has 64.


def points(quick: bool) -> Iterator[tuple[str, Point]]:
    """The quick form has a U-Net with a 64th of the arithmetic."""
    usual = Point(128, 720, 1, 8) if quick else Point(1024, 720, 1, 64)
    small = replace(usual, rows=352)
    for budget in (64, 128, 256, 0) if quick else (64, 128, 256, 512, 1024, 2048, 0):
        yield "device_mib", replace(usual, device_mib=budget)
    for rows in (352, 720, 1088) if quick else (352, 720, 1088, 2160):
        yield "rows", replace(usual, rows=rows)
    for batch in (1, 2, 4):
        yield "batch", replace(small, batch=batch)
    for width in (usual.width // 2, usual.width, usual.width * 2):
        yield "width", replace(small, width=width)


def write_graph(point: Point, path: Path) -> None:
    graph = json.loads((HERE.parent / "examples/unet-720p.json").read_text())
    columns = round(point.rows * 16 / 9 / 32) * 32
    for spec in graph["inputs"].values():
        spec["shape"][-2:] = [point.rows, columns]
    for layer in graph["layers"][:-1]:
        if "out_channels" in layer:
            layer["out_channels"] = layer["out_channels"] * point.width // 64
    graph["train"] = {"batch_size": point.batch}
    path.write_text(json.dumps(graph))


class Sweep:
    def __init__(self, args: argparse.Namespace, graph: Path) -> None:
        self.args = args
        self.graph = graph
        self.flags = ["--backend", args.backend, "--steps", args.steps]
        self.known: dict[tuple[str, Point], Figures] = {}

    def trainers(self) -> list[str]:
        offloads = ["save_on_cpu"] if self.args.backend == "cuda" else []
        return ["ooc"] if self.args.no_peers else ["ooc", "plain", "checkpointing", *offloads]

    def figures(self, trainer: str, point: Point) -> Figures:
        if trainer != "ooc" and (self.args.backend == "cpu" or trainer == "plain"):
            point = replace(point, device_mib=0)
        if (trainer, point) not in self.known:
            write_graph(point, self.graph)
            try:
                result = self.run_ooc(point) if trainer == "ooc" else self.run_peer(trainer, point)
            except RunFailed as failure:
                result = {"failure": str(failure)}
            self.known[trainer, point] = result
            print(trainer, point, result.get("step_seconds", result), flush=True)
        return self.known[trainer, point]

    def run_ooc(self, point: Point) -> Figures:
        device = f"{point.device_mib}MiB" if point.device_mib else "unlimited"
        budgets = ["--device-memory", device, "--host-memory", self.args.host_memory]
        run = train_ooc(self.args.ooc_run, self.graph, *self.flags, *budgets)
        traffic = run.summary["traffic"]
        return {
            "step_seconds": run.step_seconds,
            "peak_resident_mib": run.peak_resident_mib,
            "peak_device_mib": run.summary["device_bytes"] / MIB,
            "link_mib": (traffic["to_device"] + traffic["to_host"]) / MIB,
            "disk_mib": (traffic["disk_read"] + traffic["disk_write"]) / MIB,
            "stall_seconds": run.summary["stall_seconds"],
            "simulated_seconds": run.summary["predicted_step_seconds"],
        }

    def run_peer(self, mode: str, point: Point) -> Figures:
        flags = ["--mode", mode, "--device-mib", str(point.device_mib)]
        run = train_pytorch(self.graph, *self.flags, *flags)
        return {
            "step_seconds": run.step_seconds,
            "peak_resident_mib": run.peak_resident_mib,
            "peak_device_mib": run.summary.get("device_bytes", run.peak_resident_mib * MIB) / MIB,
        }


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ooc_run", type=Path)
    parser.add_argument("--out", type=Path, default=Path("runs/sweep"))
    parser.add_argument("--backend", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--host-memory", default="8GiB")
    parser.add_argument("--steps", default="2", help="a run's first step does not count")
    parser.add_argument("--quick", action="store_true", help="a narrow U-Net, in under 5 minutes")
    parser.add_argument("--no-peers", action="store_true", help="leave PyTorch out")
    args = parser.parse_args()
    if not args.ooc_run.is_file():
        parser.error(f"there is no {args.ooc_run}")
    return args


def main() -> None:
    args = parse_arguments()
    args.out.mkdir(parents=True, exist_ok=True)
    table = args.out / "sweep.csv"
    with tempfile.TemporaryDirectory() as folder, table.open("w", newline="") as file:
        sweep = Sweep(args, Path(folder) / "unet.json")
        writer = csv.DictWriter(file, COLUMNS, lineterminator="\n")
        writer.writeheader()
        for axis, point in points(args.quick):
            for trainer in sweep.trainers():
                figures = sweep.figures(trainer, point).items()
                row = {key: round(x, 3) if isinstance(x, float) else x for key, x in figures}
                labels = {"axis": axis, "backend": args.backend, "trainer": trainer}
                writer.writerow({**labels, **asdict(point), **row})
                file.flush()
    plot_sweep(table, args.out / "sweep.svg")
    print(f"Wrote {table} and {args.out / 'sweep.svg'}")


if __name__ == "__main__":
    main()
