#!/usr/bin/env python3
"""How a step's time falls with the number of processes.

`measure` sets one process on one core beside two, each on a core and in a network namespace of its
own, over a shaped link. It needs root, iproute2 and Open MPI. `simulate` plans for 2 to 64 cards.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

SUBNET = "10.213.7"


def parse_arguments() -> tuple[argparse.Namespace, list[str]]:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to ooc-run.")
    parser.add_argument("job", choices=["measure", "simulate"])
    parser.add_argument("ooc_run", type=Path)
    parser.add_argument("graph", type=Path)
    parser.add_argument("--rate", default="1Gbit", help="of the shaped link")
    parser.add_argument("--steps", type=int, default=3)
    parser.add_argument("--samples", type=int, default=1, help="for each simulated card")
    return parser.parse_known_args()


def summary_of(command: list[str]) -> dict[str, Any]:
    done = subprocess.run([*command, "--json"], capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise SystemExit(done.stderr)
    summary: dict[str, Any] = json.loads(done.stdout)
    return summary


def run(command: str) -> str:
    return subprocess.check_output(command.split(), text=True)


@contextlib.contextmanager
def two_hosts(rate: str) -> Iterator[list[str]]:
    """The names of two namespaces that a shaped link joins."""
    hosts = [f"ooc{os.getpid()}-{index}" for index in range(2)]
    with contextlib.ExitStack() as stack:
        for host in hosts:
            run(f"ip netns add {host}")
            stack.callback(run, f"ip netns delete {host}")
        run(f"ip link add wire netns {hosts[0]} type veth peer name wire netns {hosts[1]}")
        for index, host in enumerate(hosts):
            run(f"ip -n {host} address add {SUBNET}.{index + 1}/24 dev wire")
            for device in ("lo", "wire"):
                run(f"ip -n {host} link set {device} up")
            run(f"tc -n {host} qdisc add dev wire root tbf rate {rate} burst 256kb latency 50ms")
        yield hosts


def measure(arguments: argparse.Namespace, flags: list[str]) -> None:
    cores = sorted(os.sched_getaffinity(0))
    with tempfile.TemporaryDirectory(dir=".") as folder, two_hosts(arguments.rate) as hosts:
        train = [str(arguments.ooc_run), str(arguments.graph), "--backend", "cpu", "--no-save"]
        train += ["--steps", str(arguments.steps), "--out", folder, "--overwrite", *flags]
        one = summary_of(["taskset", "-c", str(cores[0]), *train])

        # In place of ssh, this takes Open MPI's daemon to the second host and its core.
        agent = Path(folder, "agent").absolute()
        agent.write_text(
            f'#!/bin/sh\nshift\nexec ip netns exec {hosts[1]} taskset -c {cores[1]} sh -c "$*"\n'
        )
        agent.chmod(0o755)
        launch = f"ip netns exec {hosts[0]} taskset -c {cores[0]} mpirun --allow-run-as-root"
        launch += f" --host {SUBNET}.1,{SUBNET}.2 --bind-to none --mca btl tcp,self --mca pml ob1"
        command = [*launch.split(), "--mca", "plm_rsh_agent", str(agent), *train]
        two = summary_of([*command, "--network-rate", arguments.rate])
        link = json.loads(run(f"ip -n {hosts[0]} -statistics -json link show wire"))
    sent = link[0]["stats64"]["tx"]["bytes"] / arguments.steps
    print(f"One process:   {one['step_seconds']:.2f} s a step")
    print(f"Two processes: {two['step_seconds']:.2f} s a step, {two['stall_seconds']:.2f} s idle")
    print(f"Speed-up:      {one['step_seconds'] / two['step_seconds']:.2f}")
    print(
        f"Sent a step:   {sent / 1e6:.0f} MB, for {two['traffic']['network'] / 1e6:.0f} MB planned"
    )


def simulate(arguments: argparse.Namespace, flags: list[str]) -> None:
    def step_seconds(cards: int, rate: str) -> float:
        plan = [str(arguments.ooc_run), "plan", str(arguments.graph), "--card", "gtx950", *flags]
        plan += ["--processes", str(cards), "--batch-size", str(cards * arguments.samples)]
        return float(summary_of([*plan, "--network-rate", rate])["predicted_step_seconds"])

    rates = {"PCIe, 6 GB/s": "6GB/s", "10 Gbit/s": "10Gbit", "1 Gbit/s": "1Gbit"}
    alone = step_seconds(1, "1Gbit")
    print(f"One card takes {alone:.2f} s a step. Samples a second, as a multiple of its:")
    print("| Cards |", " | ".join(rates), "|")
    for cards in (2, 4, 8, 16, 32, 64):
        gains = [f"{cards * alone / step_seconds(cards, rate):.1f}" for rate in rates.values()]
        print(f"| {cards} |", " | ".join(gains), "|", flush=True)


if __name__ == "__main__":
    parsed, others = parse_arguments()
    (measure if parsed.job == "measure" else simulate)(parsed, others)
