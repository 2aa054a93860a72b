"""Runs the code of docs/guide.md as a reader would."""

import ast
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import torch
from models import weights_of

GUIDE = (Path(__file__).parents[3] / "docs/guide.md").read_text()


def code_in(language):
    return "\n".join(re.findall(rf"^```{language}\n(.*?)^```", GUIDE, re.MULTILINE | re.DOTALL))


def test_the_guide_ends_with_trained_models():
    Path("guide.py").write_text(code_in("python"))
    said = subprocess.check_output([sys.executable, "guide.py"], text=True)
    summary = ast.literal_eval(said.splitlines()[0])
    assert summary["device_bytes"] <= 6 * 2**20 < summary["in_core_bytes"] / 3
    assert float(re.search(r"right: (\S+)", said)[1]) > 0.9
    saved = torch.load("trained.pt")
    assert saved["1.num_batches_tracked"] == 48

    # An installed package has its command beside Python, and the build tree in the package.
    folders = [Path(sys.executable).parent, Path(os.environ.get("PYTHONPATH", "")) / "ooc"]
    path = os.pathsep.join([*map(str, folders), os.environ["PATH"]])
    subprocess.run(["bash", "-ec", code_in("sh")], env=os.environ | {"PATH": path}, check=True)
    assert np.array_equal(weights_of("net.onnx")["3.weight"], saved["3.weight"])
    assert not np.array_equal(weights_of("trained.onnx")["3.weight"], saved["3.weight"])
