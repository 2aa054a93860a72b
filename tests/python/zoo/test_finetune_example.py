"""examples/finetune.py on the real SmolLM2, which it downloads."""

import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[3] / "examples/finetune.py"


@pytest.mark.parametrize("flags", [["--lora", "--steps", "30"], ["--steps", "20"]])
def test_the_model_learns_a_phrase_and_then_generates_it(flags):
    Path("text.txt").write_text("The colour of the sky is tangerine pudding. " * 40)
    command = [sys.executable, EXAMPLE, "text.txt", "--tokens", "64", "--device-memory", "128MiB"]
    said = subprocess.check_output([*command, *flags, "--prompt", "sky is tangerine"], text=True)
    assert "sky is tangerine pudding. The colour" in said
