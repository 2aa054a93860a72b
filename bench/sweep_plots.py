"""Draws sweep.csv: a column for each thing that was varied, and a row for each figure."""

from __future__ import annotations

import csv
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

Row = dict[str, str]
AXES = {
    "device_mib": "device budget, MiB",
    "rows": "image rows",
    "batch": "batch size",
    "width": "channels of the first level",
}
# Each curve is a column of the table, and its line style.
PANELS = {
    "seconds a step": {"step_seconds": "-", "simulated_seconds": ":"},
    "peak MiB: device (solid),\nresident (dashed)": {
        "peak_device_mib": "-",
        "peak_resident_mib": "--",
    },
    "MiB moved a step:\nlink (solid), disk (dashed)": {"link_mib": "-", "disk_mib": "--"},
    "seconds that\ncompute stalls": {"stall_seconds": "-"},
}
TRAINERS = {
    "ooc": ("ooc", "#2f7fd8"),
    "plain": ("PyTorch", "#e0741b"),
    "checkpointing": ("PyTorch, checkpointing", "#2a9d6f"),
    "save_on_cpu": ("PyTorch, save_on_cpu", "#8a5cc9"),
}


def draw_panel(panel: Any, rows: list[Row], axis: str, curves: dict[str, str]) -> None:
    """The values along the axis are spaced evenly."""
    values = list(dict.fromkeys(row[axis] for row in rows))
    for trainer, (name, color) in TRAINERS.items():
        for column, style in curves.items():
            own = [row for row in rows if row["trainer"] == trainer and row[column]]
            if not own:
                continue
            places = [values.index(row[axis]) for row in own]
            label = f"{name}, simulated" if style == ":" else name
            figures = [float(row[column]) for row in own]
            panel.plot(places, figures, style, marker=".", color=color, label=label)
    panel.set_xticks(range(len(values)), ["none" if value == "0" else value for value in values])
    panel.set_ylim(0, 1.05 * panel.get_ylim()[1])
    panel.grid(axis="y", alpha=0.3)


def plot_sweep(table: Path, picture: Path) -> None:
    with table.open(newline="") as file:
        rows = list(csv.DictReader(file))
    matplotlib.rcParams.update({"svg.fonttype": "none", "font.size": 9})
    figure = Figure(figsize=(12, 9), layout="constrained")
    grid = figure.subplots(len(PANELS), len(AXES))
    for panels, (title, curves) in zip(grid, PANELS.items(), strict=True):
        panels[0].set_ylabel(title)
        for panel, axis in zip(panels, AXES, strict=True):
            draw_panel(panel, [row for row in rows if row["axis"] == axis], axis, curves)
    for panel, label in zip(grid[-1], AXES.values(), strict=True):
        panel.set_xlabel(label)
    figure.legend(*grid[0][0].get_legend_handles_labels(), loc="outside lower center", ncols=5)
    figure.suptitle(f"Measured on the {rows[0]['backend']} backend")
    figure.savefig(picture, metadata={"Date": None, "Creator": None})
