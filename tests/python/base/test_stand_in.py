"""The package on the CUDA backend, with the stand-in in place of a card."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from models import segmenter

import ooc

STAND_IN = Path(ooc.__file__).parents[2] / "stand-in/libcuda.so.1"
SCRIPT = """
import json, sys, numpy, ooc
x = numpy.random.default_rng(0).standard_normal((3, 3, 16, 16))
trainer = ooc.Trainer("net.onnx", x, loss="cross_entropy", optimizer="adam", backend=sys.argv[1],
                      device_memory="128KiB")
losses = [trainer.step(x[:size], x[:size].argmax(1)) for size in (3, 2, 3)]
print(json.dumps([trainer.summary.backend, losses, trainer.predict(x).tolist()]))
"""


@pytest.mark.skipif(not STAND_IN.exists(), reason="the stand-in was not built")
def test_training_and_prediction_match_the_cpus():
    onnx.save(segmenter(), "net.onnx")
    environment = os.environ | {"LD_PRELOAD": str(STAND_IN), "XDG_CACHE_HOME": os.getcwd()}
    cpu, cuda = (
        json.loads(subprocess.check_output([sys.executable, "-c", SCRIPT, name], env=environment))
        for name in ("cpu", "cuda")
    )
    assert (cpu[0], cuda[0]) == ("cpu", "cuda")
    np.testing.assert_allclose(cuda[1], cpu[1], rtol=1e-5)
    np.testing.assert_allclose(cuda[2], cpu[2], atol=1e-4)
