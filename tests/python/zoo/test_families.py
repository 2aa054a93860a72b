"""Each family of transformers beside PyTorch, on the CPU and on the stand-in."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from families import BACKEND, FAMILIES, compare_onnx_training, compare_training, make

import ooc

STAND_IN = Path(ooc.__file__).parents[2] / "stand-in/libcuda.so.1"


@pytest.mark.parametrize("has_lora", [False, True])
@pytest.mark.parametrize("family", FAMILIES)
def test_training_matches_pytorchs(family, has_lora):
    compare_training(*make(family, has_lora))


@pytest.mark.parametrize("family", FAMILIES)
def test_an_onnx_file_trains_as_its_module_does(family):
    model, draw = make(family)
    # PyTorch's exporter fails on the fused attention of the first two. For a query that sees no
    # key, as with padding on the left, it writes another result than PyTorch's own.
    if family.__name__ in ("t5", "swin", "qwen2"):
        for layer in model.modules():
            if hasattr(layer, "config"):
                layer.config._attn_implementation = "eager"
    compare_onnx_training(model, draw)


@pytest.mark.skipif(BACKEND == "cuda" or not STAND_IN.exists(), reason="it needs the stand-in")
def test_all_match_on_the_stand_in():
    settings = {"LD_PRELOAD": STAND_IN, "OOC_TEST_BACKEND": "cuda", "XDG_CACHE_HOME": Path.cwd()}
    command = [sys.executable, "-m", "pytest", "-q", f"{__file__}::test_training_matches_pytorchs"]
    subprocess.run(command, env=os.environ | settings, check=True)
