#!/usr/bin/env python3
"""Trains a graph.json in PyTorch on random samples, and prints the time of a step as JSON."""

from __future__ import annotations

import argparse
import json
import statistics
import time
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import torch
from torch_model import Batch, Network, Spec, make_optimizer


def random_batch(graph: Spec) -> Batch:
    size = graph.get("train", {}).get("batch_size", 1)
    return {
        name: torch.randint(spec["classes"], (size, *spec["shape"]))
        if "classes" in spec
        else torch.rand(size, *spec["shape"])
        for name, spec in graph["inputs"].items()
    }


def time_steps(graph: Spec, steps: int, mode: str) -> list[float]:
    network, batch = Network(graph, mode == "checkpointing"), random_batch(graph)
    offload = partial(torch.autograd.graph.save_on_cpu, pin_memory=torch.cuda.is_available())
    if mode == "channels_last":
        batch = {
            name: x.contiguous(memory_format=torch.channels_last) if x.dim() == 4 else x
            for name, x in batch.items()
        }
    optimizer = None
    seconds = []
    for _ in range(steps):
        start = time.perf_counter()
        with offload() if mode == "save_on_cpu" else nullcontext():
            loss = network.loss(batch)
        optimizer = optimizer or make_optimizer(graph["optimizer"], network)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        loss.item()  # On a GPU, this waits for the step.
        seconds.append(time.perf_counter() - start)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graph", type=Path)
    parser.add_argument("--steps", type=int, default=3)
    parser.add_argument("--backend", choices=["cpu", "cuda"], default="cpu")
    modes = ["plain", "channels_last", "checkpointing", "save_on_cpu"]
    parser.add_argument("--mode", choices=modes, default="plain")
    parser.add_argument("--device-mib", type=int, default=0, help="a cap on the GPU's memory")
    args = parser.parse_args()
    if args.device_mib:
        share = (args.device_mib << 20) / torch.cuda.get_device_properties(0).total_memory
        torch.cuda.set_per_process_memory_fraction(min(share, 1.0))
    torch.set_default_device(args.backend)
    torch.backends.cudnn.allow_tf32 = False  # As in ooc.
    graph = json.loads(args.graph.read_text(encoding="utf-8-sig"))
    if graph.get("train", {}).keys() & {"accumulate", "clip_grad_norm"}:
        parser.error("this peer does not accumulate or clip, so its times would not compare")
    seconds = time_steps(graph, args.steps, args.mode)
    median = statistics.median(seconds[1:] or seconds)
    summary = {"step_seconds": median, "version": torch.__version__}
    if args.backend == "cuda":
        summary["device_bytes"] = torch.cuda.max_memory_reserved()
    print(json.dumps(summary))


if __name__ == "__main__":
    main()
