#!/usr/bin/env python3
"""Fine-tunes a language model in ooc and in PyTorch, and compares their losses and step times.

Run it with a Python that has ooc, transformers and peft. The sides take turns on the same batches.
"""

from __future__ import annotations

import argparse
import copy
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import peft
import torch
import transformers

import ooc


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M")
    parser.add_argument("--tokens", type=int, default=1024)
    parser.add_argument("--steps", type=int, default=4)
    parser.add_argument("--lora", action="store_true")
    parser.add_argument("--device-memory", default="256MiB")
    parser.add_argument("--precision", nargs="+", default=["fp32"], choices=["fp32", "bf16"])
    parser.add_argument("--backend", default="cpu", choices=["cpu", "cuda"])
    return parser.parse_args()


def adamw(model: Any) -> Any:
    return torch.optim.AdamW([p for p in model.parameters() if p.requires_grad], lr=5e-5)


def timed(step: Callable[[], float]) -> tuple[float, float]:
    start = time.perf_counter()
    return step(), time.perf_counter() - start


def main() -> None:
    args = parse_arguments()
    text = args.text.read_text()[: 8 * args.tokens * args.steps]
    ids = transformers.AutoTokenizer.from_pretrained(args.model)(
        text, return_tensors="pt"
    ).input_ids
    batches = [{"input_ids": x, "labels": x} for x in ids.split(args.tokens, 1)[: args.steps]]
    model = transformers.AutoModelForCausalLM.from_pretrained(args.model, dtype=torch.float32)
    if args.lora:
        model = peft.get_peft_model(model, peft.LoraConfig(r=16, target_modules="all-linear"))
    twin = copy.deepcopy(model.train()).to(args.backend)
    optimizer = adamw(twin)

    def step_pytorch(batch: dict[str, Any]) -> float:
        optimizer.zero_grad()
        loss = twin(**{name: x.to(args.backend) for name, x in batch.items()}, use_cache=False).loss
        loss.backward()
        optimizer.step()
        return float(loss.item())

    sides: dict[str, Callable[[Any], float]] = {"PyTorch": step_pytorch}
    for precision in args.precision:
        sides[precision] = ooc.Trainer(
            model,
            batches[0],
            loss="model",
            optimizer=adamw(model),
            precision=precision,
            backend=args.backend,
            device_memory=args.device_memory,
        ).step
    rounds = [[timed(partial(step, batch)) for step in sides.values()] for batch in batches]

    print(f"Measured with the {args.backend} backend, beside PyTorch {torch.__version__}")
    print("| Side | First and last loss | Largest difference | As a share | Best seconds | Ratio |")
    theirs = [row[0] for row in rounds]
    for name, ours in zip(sides, zip(*rounds, strict=True), strict=True):
        gaps = [(abs(a[0] - b[0]), abs(a[0] / b[0] - 1)) for a, b in zip(ours, theirs, strict=True)]
        gap, share = map(max, zip(*gaps, strict=True))
        best, peer = (min(seconds for _, seconds in side) for side in (ours, theirs))
        print(
            f"| {name} | {ours[0][0]:.4f}, {ours[-1][0]:.4f} "
            f"| {gap:.1e} | {share:.1e} | {best:.2f} | {best / peer:.2f} |"
        )


if __name__ == "__main__":
    main()
