#!/usr/bin/env python3
"""Times a step through ooc.prepare beside one of ooc.Trainer, or watches the memory of many steps.

Run it with a Python that has ooc, and for the language model transformers and peft.
"""

from __future__ import annotations

import argparse
import copy
import json
import resource
import time
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch.nn import functional
from torch_model import Network

import ooc


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a segmenter's graph.json, or a language model to give LoRA")
    parser.add_argument("--tokens", type=int, default=1024)
    parser.add_argument("--steps", type=int, default=4)
    parser.add_argument("--device-memory", default="256MiB")
    parser.add_argument("--host-memory", default="4GiB")
    parser.add_argument("--memory", action="store_true", help="only prepare, and no timing")
    return parser.parse_args()


class Segmenter(torch.nn.Module):
    def __init__(self, graph: dict[str, Any]) -> None:
        super().__init__()
        self.network = Network(graph)
        with torch.no_grad():  # Makes the layers.
            self.network.run({"image": torch.zeros(1, 3, 32, 32)}, training=False)
        self.layers = torch.nn.ModuleList(self.network.modules.values())

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        return self.network.run({"image": image})[self.network.output]


def load_model(args: argparse.Namespace) -> tuple[Any, Any, Any]:
    """With a batch, and any targets."""
    if args.model.endswith(".json"):
        graph = json.loads(Path(args.model).read_text())
        images = torch.randn(1, *next(iter(graph["inputs"].values()))["shape"])
        return Segmenter(graph).train(), images, (images[:, 0] > 0).long()
    import peft
    import transformers

    model = transformers.AutoModelForCausalLM.from_pretrained(args.model, dtype=torch.float32)
    model = peft.get_peft_model(model, peft.LoraConfig(r=16, target_modules="all-linear"))
    ids = torch.randint(model.config.vocab_size, (1, args.tokens))
    return model.train(), {"input_ids": ids, "labels": ids}, None


def adamw(model: Any) -> Any:
    return torch.optim.AdamW([p for p in model.parameters() if p.requires_grad], lr=5e-5)


def resident_mib() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 2**20


def main() -> None:
    args = parse_arguments()
    model, x, y = load_model(args)
    budgets = {"device_memory": args.device_memory, "host_memory": args.host_memory}
    if not args.memory:
        twin, loss = copy.deepcopy(model), "model" if y is None else "cross_entropy"
        trainer = ooc.Trainer(twin, x, loss=loss, optimizer=adamw(twin), **budgets)
    before = resident_mib()
    model, optimizer = ooc.prepare(model, adamw(model), **budgets)

    def step() -> float:
        optimizer.zero_grad()
        value = model(**x).loss if y is None else functional.cross_entropy(model(x), y)
        value.backward()
        optimizer.step()
        return float(value.item())

    if args.memory:
        print(f"Resident with the model alone: {before:.0f} MiB")
        for done in range(1, args.steps + 1):
            step()
            if done in (1, 10, 100) or done % 250 == 0 or done == args.steps:
                peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
                print(f"After step {done}: {resident_mib():.0f} MiB, peak {peak:.0f}", flush=True)
        print(model.ooc_summary)
        return

    times: dict[str, list[float]] = {"Trainer": [], "prepare": []}
    for _ in range(args.steps):
        for name, run in (("Trainer", partial(trainer.step, x, y)), ("prepare", step)):
            start, result = time.perf_counter(), run()
            times[name].append(time.perf_counter() - start)
            print(f"{name}: loss {result:.5f} after {times[name][-1]:.2f} s", flush=True)
    ratio = min(times["prepare"][1:]) / min(times["Trainer"][1:])
    print(f"Measured with the {model.ooc_summary['backend']} backend: best over best {ratio:.2f}")


if __name__ == "__main__":
    main()
