"""Each family of transformers beside PyTorch, on the CPU and on the stand-in."""

import pytest
from families import FAMILIES, compare_onnx_training, compare_training, make, on_the_stand_in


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


test_all_match_on_the_stand_in = on_the_stand_in(f"{__file__}::test_training_matches_pytorchs")
