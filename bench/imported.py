#!/usr/bin/env python3
"""Times a step of torchvision's models at a share of their in-core memory, beside PyTorch's.

Run it with a Python that has ooc and torchvision. The sides take turns, and each one's best counts.
"""

from __future__ import annotations

import argparse
import copy
import time
from collections.abc import Callable

import torch
import torchvision

import ooc

CLASSES = 10


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", help="such as resnet18 or fcn_resnet50")
    parser.add_argument("--batch-size", type=int, default=8)
    parser.add_argument("--side", type=int, default=224)
    parser.add_argument("--share", type=float, default=0.25)
    parser.add_argument("--rounds", type=int, default=4)
    return parser.parse_args()


def seconds_of(step: Callable[[], object]) -> float:
    start = time.perf_counter()
    step()
    return time.perf_counter() - start


def measure(name: str, args: argparse.Namespace) -> str:
    segments = name in torchvision.models.list_models(torchvision.models.segmentation)
    more = {"weights_backbone": None} if segments else {}
    model = torchvision.models.get_model(name, num_classes=CLASSES, **more)
    x = torch.randn(args.batch_size, 3, args.side, args.side)
    y = torch.randint(CLASSES, x[:, 0].shape if segments else (len(x),))
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
    trainer = ooc.Trainer(
        copy.deepcopy(model), x, loss="cross_entropy", optimizer="sgd", backend="cpu"
    )
    trainer.replan(device_memory=int(args.share * trainer.summary.in_core_bytes))

    def step_pytorch() -> None:
        optimizer.zero_grad()
        output = model(x)
        torch.nn.functional.cross_entropy(output["out"] if segments else output, y).backward()
        optimizer.step()

    rounds = [
        (seconds_of(lambda: trainer.step(x, y)), seconds_of(step_pytorch))
        for _ in range(args.rounds)
    ]
    ours, theirs = map(min, zip(*rounds, strict=True))
    mebibytes = trainer.summary.device_bytes / 2**20
    return f"| `{name}` | {mebibytes:.0f} | {ours:.2f} | {theirs:.2f} | {ours / theirs:.2f} |"


def main() -> None:
    args = parse_arguments()
    print(f"Measured on the CPU, beside PyTorch {torch.__version__}")
    print("| Model | Device MiB | Seconds: ooc | PyTorch | Ratio |")
    for name in args.models:
        print(measure(name, args), flush=True)


if __name__ == "__main__":
    main()
