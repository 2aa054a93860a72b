#!/usr/bin/env python3
"""Trains or simulates Llamas of published shapes, on the meta device, from files of random weights.

Run it with a Python that has ooc, transformers and peft.
"""

from __future__ import annotations

import argparse
import json
import math
import resource
import tempfile
import time
from pathlib import Path
from typing import Any

import peft
import torch
import transformers

import ooc
from ooc import _core
from ooc._traced_module import TracedModule
from ooc._traced_variants import TracedVariants

SIZES = ("hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads")
SIZES_TOO = ("num_key_value_heads", "vocab_size", "tie_word_embeddings")
SHAPES = {
    "135M": (576, 1536, 30, 9, 3, 49152, True),  # SmolLM2
    "1B": (2048, 8192, 16, 32, 8, 128256, True),  # Llama 3.2
    "8B": (4096, 14336, 32, 32, 8, 128256, False),  # Llama 3
    "70B": (8192, 28672, 80, 64, 8, 128256, False),
}
ADAMW = {"op": "adamw", "lr": 1e-5}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shape", choices=SHAPES)
    parser.add_argument("--tokens", type=int, default=512)
    parser.add_argument("--lora", action="store_true", help="of rank 16, on every linear layer")
    parser.add_argument("--steps", type=int, default=1)
    parser.add_argument("--device-memory", default="1GiB")
    parser.add_argument("--host-memory", default="2GiB")
    parser.add_argument("--precision", default="fp32", choices=["fp32", "bf16"])
    parser.add_argument("--cards", nargs="+", help="only simulate, on these profiles")
    parser.add_argument("--folder", default=".", help="for the weights and the spill file")
    return parser.parse_args()


def write_weights(model: Any, path: Path, is_hollow: bool) -> None:
    """In bf16. Every matrix repeats one block of draws. A hollow file is zeros in no space."""
    header, end = {}, 0
    for name, tensor in model.named_parameters():
        start, end = end, end + 2 * tensor.numel()
        header[name] = {"dtype": "BF16", "shape": tensor.shape, "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    draws = (0.02 * torch.randn(2**22 + 1)).bfloat16()
    with path.open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        file.truncate(file.tell() + end)
        for tensor in () if is_hollow else model.parameters():
            block = draws if tensor.ndim > 1 else torch.ones_like(draws)
            for first in range(0, tensor.numel(), len(block)):
                file.write(block[: tensor.numel() - first].view(torch.uint8).numpy())


def train(model: Any, batch: dict[str, Any], weights: Path, args: argparse.Namespace) -> None:
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    start = time.perf_counter()
    trainer = ooc.Trainer(
        model,
        batch,
        loss="model",
        optimizer=ADAMW,
        weights=weights,
        spill_dir=weights.parent,
        device_memory=args.device_memory,
        host_memory=args.host_memory,
        precision=args.precision,
    )
    print(f"{trainer.summary}\nReady after {time.perf_counter() - start:.0f} s", flush=True)
    for _ in range(args.steps):
        start = time.perf_counter()
        print(
            f"Loss {trainer.step(batch):.4f} after {time.perf_counter() - start:.1f} s", flush=True
        )
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(f"Peak resident size: {peak / 1024:.0f} MiB, {before / 1024:.0f} before the trainer")


def simulate(model: Any, batch: dict[str, Any], weights: Path, args: argparse.Namespace) -> None:
    start = time.perf_counter()
    settings = {"optimizer": ADAMW, "train": {"precision": args.precision}}
    module = TracedModule(model, None, weights, partly=False, seed=0)
    graph = (
        TracedVariants(module, batch, "model", [0], lambda: settings, lambda _: math.nan)
        .first("train", None)
        .graph
    )
    print(f"Traced in {time.perf_counter() - start:.0f} s. Simulated:")
    print(
        "| Card | Device MiB | Host MiB | Spill GiB | Tokens/s | Of in core | Tasks | Planning s |"
    )
    options = _core.Options()
    options.device_memory = _core.Budget.parse(args.device_memory)
    options.host_memory = _core.Budget.parse(args.host_memory)
    for card in args.cards:
        start = time.perf_counter()
        plan = _core.simulate_step(graph, options, card)
        seconds = plan["predicted_step_seconds"]
        print(
            f"| {card} | {plan['device_bytes'] / 2**20:.0f} | {plan['host_bytes'] / 2**20:.0f} "
            f"| {plan['disk_bytes'] / 2**30:.1f} | {args.tokens / seconds:.3g} "
            f"| {plan['predicted_in_core_seconds'] / seconds:.2f} | {plan['tasks']} "
            f"| {time.perf_counter() - start:.0f} |",
            flush=True,
        )


def main() -> None:
    args = parse_arguments()
    sizes = dict(zip(SIZES + SIZES_TOO, SHAPES[args.shape], strict=True))
    with torch.device("meta"):
        model = transformers.LlamaForCausalLM(transformers.LlamaConfig(**sizes))
    ids = torch.randint(0, model.config.vocab_size, (1, args.tokens))
    with tempfile.TemporaryDirectory(dir=args.folder) as folder:
        weights = Path(folder, "model.safetensors").absolute()
        write_weights(model, weights, is_hollow=bool(args.cards))
        if args.lora:
            model = peft.get_peft_model(model, peft.LoraConfig(r=16, target_modules="all-linear"))
        (simulate if args.cards else train)(model, {"input_ids": ids, "labels": ids}, weights, args)


if __name__ == "__main__":
    main()
