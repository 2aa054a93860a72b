import os

import pytest

if "PYTEST_XDIST_WORKER" in os.environ:  # Or PyTorch's idle threads spin on the other's core.
    os.environ["OMP_NUM_THREADS"] = "1"


@pytest.fixture(autouse=True)
def _on_the_cpu_in_an_empty_folder(tmp_path, monkeypatch):
    """The budgets here are for the CPU, so any GPU is hidden."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
