#!/usr/bin/env python3
"""Trains a ResNet-18 on one huge tiled TIFF, and predicts a huge mask, inside small budgets.

Run it with a Python that has NumPy and tifffile. It writes its files under the current folder.
"""

from __future__ import annotations

import argparse
import json
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tifffile
from numpy.typing import NDArray
from processes import HERE, Run, measure

TILE = 256


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ooc_run", type=Path)
    parser.add_argument("job", choices=["train", "predict"])
    parser.add_argument("--side", type=int, help="default: 16384 to train, 32768 to predict")
    parser.add_argument("--device-memory", default="512MiB")
    parser.add_argument("--host-memory", default="1GiB")
    parser.add_argument("--disk-space", default="40GB")
    parser.add_argument("--precision", default="fp32")
    return parser.parse_args()


def blobs(top: int, left: int) -> NDArray[np.bool_]:
    """One tile of a pattern that goes on without end."""
    rows, columns = np.ogrid[top : top + TILE, left : left + TILE]
    inside: NDArray[np.bool_] = np.sin(rows / 37) + np.sin(columns / 23) > 0.5
    return inside


def write_slide(path: Path, side: int, is_mask: bool = False) -> None:
    noise = np.random.default_rng(0).integers(64, size=(TILE, TILE, 3), dtype=np.uint8)

    def tiles() -> Iterator[NDArray[np.uint8]]:
        for top in range(0, side, TILE):
            for left in range(0, side, TILE):
                mask = blobs(top, left).astype(np.uint8)
                yield mask if is_mask else noise + 96 * mask[..., None]

    shape = (side, side) if is_mask else (side, side, 3)
    tifffile.imwrite(path, tiles(), shape=shape, dtype="u1", tile=(TILE, TILE), bigtiff=True)


def describe(run: Run, side: int, seconds: float) -> str:
    return (
        f"{side:,} x {side:,}: {seconds:.2f} s, {1e9 * seconds / side**2:,.0f} ns a pixel, "
        f"peak resident size {run.peak_resident_mib:,.0f} MiB, "
        f"spill file {run.summary['disk_bytes'] / 1e9:.1f} GB"
    )


def train(ooc_run: Path, folder: Path, side: int, flags: list[str]) -> float:
    """Returns the seconds for each pixel."""
    write_slide(folder / f"{side}.tif", side)
    np.save(folder / "labels.npy", [1])
    graph = json.loads((HERE.parent / "examples/resnet18-slide.json").read_text())
    graph["inputs"]["image"]["shape"] = [3, side, side]
    graph["data"] = {"train": {"image": f"{side}.tif", "label": "labels.npy"}}
    (folder / "graph.json").write_text(json.dumps(graph))
    files = ["--out", str(folder / str(side)), "--no-save", "--json"]
    run = measure([ooc_run, folder / "graph.json", *flags, *files])
    print(describe(run, side, run.step_seconds), flush=True)
    return run.step_seconds / side**2


def predict(ooc_run: Path, folder: Path, side: int, flags: list[str]) -> None:
    """With a U-Net of 8 channels and 2 levels, which first learns the pattern."""
    write_slide(folder / "small.tif", TILE)
    write_slide(folder / "small.tiff", TILE, is_mask=True)
    write_slide(folder / "large.svs", side)
    init = ["unet", "--images", "*.tif", "--masks", "*.tiff", "--width", "8", "--depth", "2"]
    for command in (["init", *init], ["graph.json", "--steps", "300"]):
        subprocess.run([ooc_run, *command], cwd=folder, check=True, capture_output=True)
    weights = ["--weights", str(folder / "runs/graph/weights.safetensors"), "--format", "tiff"]
    files = ["--input", str(folder / "large.svs"), "--out", str(folder / "out"), "--json"]
    start = time.perf_counter()
    run = measure([ooc_run, "predict", folder / "graph.json", *weights, *files, *flags])
    print(describe(run, side, time.perf_counter() - start))
    with tifffile.TiffFile(folder / "out/large.tif") as result:
        right = sum(
            int(((np.squeeze(np.asarray(tile)) > 0) == blobs(place[2], place[3])).sum())
            for tile, place, _ in result.pages.first.segments()
        )
    print(f"{right / side**2:.2%} of the mask's pixels are right")


def main() -> None:
    args = parse_arguments()
    ooc_run = args.ooc_run.absolute()
    flags = ["--device-memory", args.device_memory, "--host-memory", args.host_memory]
    flags += ["--disk-space", args.disk_space, "--precision", args.precision]
    with tempfile.TemporaryDirectory(dir=Path.cwd()) as folder:
        if args.job == "predict":
            predict(ooc_run, Path(folder), args.side or 32768, flags)
            return
        in_core = train(ooc_run, Path(folder), 1024, ["--steps", "8"])
        large = train(ooc_run, Path(folder), args.side or 16384, ["--steps", "1", *flags])
        print(f"Time a pixel over that at 1,024 x 1,024 in core: {large / in_core:.2f}")


if __name__ == "__main__":
    main()
