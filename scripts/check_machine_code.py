"""Reads the CUDA backend's machine code, and fails if a kernel is not as lean as it should be.

    check_machine_code.py LIBRARY_OR_OBJECT build-cuda12/env/bin

On every architecture in the library: no local memory, which is where registers spill; no fp64
outside the kernels that run once per channel; 128-bit accesses on the vector paths; and shuffles in
the reductions. On sm_52: the ceilings in kernels/cuda/instructions.h.
"""

from __future__ import annotations

import argparse
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

SOURCES = Path(__file__).resolve().parent.parent / "kernels" / "cuda"
COUNTED_ARCHITECTURE = "sm_52"
# Passes through each loop over a window's rows or columns. Any other inner loop counts once.
WINDOW_SIDES = {"MaxPool": 2, "CollectShares": 4}
ONLY_WRITE = ("DrawNoise", "Constant", "DrawNormal")


def launch_size(name: str) -> int:
    (value,) = re.findall(rf"int {name} = (\d+);", (SOURCES / "launch_sizes.h").read_text())
    return int(value)


@dataclass
class Kernel:
    name: str  # Mangled.
    code: list[str] = field(default_factory=list)
    labels: dict[str, int] = field(default_factory=dict)

    def has(self, pattern: str) -> bool:
        return any(re.search(pattern, line) for line in self.code)

    def runs(self, functor: str) -> bool:
        return all(re.search(rf"(?<!\d){len(word)}{word}", self.name) for word in functor.split())

    def is_usual_form_of(self, functor: str) -> bool:
        """A functor's `<true>` form is for a rare option, such as label smoothing."""
        return self.runs(functor) and f"{functor}ILb1E" not in self.name

    @property
    def is_vector_path(self) -> bool:
        return bool(re.search(r"(map|reduce)_kernelILi4E|3RunILb1E", self.name))

    def loops(self) -> list[range]:
        ends: dict[int, int] = {}
        for place, line in enumerate(self.code):
            branch = re.search(r"\bBRA\b.*`\((\S+)\)", line)
            if branch and self.labels[branch[1]] < place:
                ends[self.labels[branch[1]]] = place
        return [range(start, end + 1) for start, end in ends.items()]

    def instructions_per_element(self) -> float:
        """For a thread of a large launch, with rows of two axes. Both sides of a branch count."""
        gathers = "gather_kernel" in self.name
        if gathers:
            passes, lanes = launch_size("kRunsPerThread"), 4
        else:
            lanes = 4 if self.is_vector_path else 1
            passes = launch_size(
                "kRowsPerThread" if "map_kernel" in self.name else "kTermsPerThread"
            )
        side = max([n for functor, n in WINDOW_SIDES.items() if self.runs(functor)], default=1)
        moving = [
            loop
            for loop in self.loops()
            if any(re.search(r"\b(LDG|STG)\b", self.code[place]) for place in loop)
        ]
        if not gathers:  # The loop over further axes then runs once.
            moving = [
                loop
                for loop in moving
                if not any(loop.start < other.start and other.stop <= loop.stop for other in moving)
            ]
        total = 0
        for place, line in enumerate(self.code):
            depth = sum(place in loop for loop in moving)
            if not re.match(r"NOP\b", line):
                total += passes * side ** (depth - 1) if depth else 1
        # A result of those two stands for four elements of the larger operand.
        return total / (passes * lanes * (4 if side > 1 else 1))


def parse(listing: str) -> list[Kernel]:
    kernels: list[Kernel] = []
    for line in listing.splitlines():
        if match := re.match(r"\.text\.(\S+):", line):
            kernels.append(Kernel(match[1]))
        elif kernels and (match := re.match(r"(\S+):", line)):
            kernels[-1].labels[match[1]] = len(kernels[-1].code)
        elif kernels and (match := re.match(r"\s+/\*[0-9a-f]{4,}\*/[\s{]+(.*)", line)):
            kernels[-1].code.append(match[1])
    return kernels


def disassemble(library: Path, tools: Path) -> dict[str, list[Kernel]]:
    by_architecture: dict[str, list[Kernel]] = {}
    with tempfile.TemporaryDirectory() as folder:
        extract: list[str | Path] = [tools / "cuobjdump", "--extract-elf", "all", library]
        subprocess.run(extract, cwd=folder, check=True, capture_output=True)
        for cubin in sorted(Path(folder).glob("*.cubin")):
            listing = subprocess.check_output([tools / "nvdisasm", "-c", cubin], text=True)
            architecture = re.findall(r"sm_\d+", cubin.name)[-1]
            by_architecture.setdefault(architecture, []).extend(parse(listing))
    return by_architecture


def faults_of(kernel: Kernel) -> Iterator[str]:
    if kernel.has(r"\b(LDL|STL)\b"):
        yield "uses local memory"
    runs_once_per_channel = "OneChannel" in kernel.name and "Direct" not in kernel.name
    if kernel.has(r"\bD(ADD|MUL|FMA|SETP)\b|\.F64\b") and not runs_once_per_channel:
        yield "uses fp64"
    if "reduce_kernel" in kernel.name and not kernel.has(r"\bSHFL\b"):
        yield "has no shuffle"
    if kernel.is_vector_path and kernel.runs("Convert"):
        if not kernel.has(r"\b(LDG|STG)\.\S*128"):
            yield "has no 128-bit access to its wider operand"
    elif kernel.is_vector_path:
        reads = not any(map(kernel.runs, ONLY_WRITE))
        if reads and not kernel.has(r"\bLDG\.\S*128"):
            yield "has no 128-bit load"
        if "reduce_kernel" not in kernel.name and not kernel.has(r"\bSTG\.\S*128"):
            yield "has no 128-bit store"


def check_ceilings(kernels: list[Kernel]) -> Iterator[str]:
    table = (SOURCES / "instructions.h").read_text()
    print(f"Instructions an element on {COUNTED_ARCHITECTURE}: vector path, general path")
    for op, functor, *ceilings in re.findall(r'\{"(\w+)", "([\w ]+)", (\d+), (\d+)', table):
        cells = []
        for is_vector_path, ceiling in zip((True, False), map(int, ceilings), strict=True):
            count = max(
                kernel.instructions_per_element()
                for kernel in kernels
                if kernel.is_usual_form_of(functor) and kernel.is_vector_path == is_vector_path
            )
            cells.append(f"{count:6.1f} of {ceiling:<4}")
            if count > ceiling:
                yield f"{op} takes {count:.1f} instructions an element, over its {ceiling}"
        print(f"  {op:<24}{''.join(cells)}")


def main() -> int:
    parser = argparse.ArgumentParser(description=(__doc__ or "").splitlines()[0])
    parser.add_argument("library", type=Path)
    parser.add_argument("tools", type=Path, help="the folder of cuobjdump and nvdisasm")
    arguments = parser.parse_args()
    by_architecture = disassemble(arguments.library.resolve(), arguments.tools.resolve())
    faults = [
        f"{architecture}: {kernel.name} {fault}"
        for architecture, kernels in by_architecture.items()
        for kernel in kernels
        for fault in faults_of(kernel)
    ]
    if by_architecture.get(COUNTED_ARCHITECTURE):
        faults += check_ceilings(by_architecture[COUNTED_ARCHITECTURE])
    else:
        faults.append(f"the library has no code for {COUNTED_ARCHITECTURE}. Run `make cuda12`.")
    for fault in faults:
        print(f"error: {fault}", file=sys.stderr)
    counts = ", ".join(f"{len(kernels)} for {name}" for name, kernels in by_architecture.items())
    print(f"Kernels read: {counts}. Faults: {len(faults)}.")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
