"""Small ONNX models, and the ooc-run command, for tests."""

import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

node = helper.make_node


def port(name, shape=None):
    return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)


def make_model(nodes, inputs, weights=None, outputs=("y",), opset=21):
    """`inputs` maps names to shapes with the batch, and `weights` names to arrays."""
    graph = helper.make_graph(
        nodes,
        "test",
        [port(name, shape) for name, shape in inputs.items()],
        [port(name) for name in outputs],
        [numpy_helper.from_array(np.asarray(v), name) for name, v in (weights or {}).items()],
    )
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", opset)])


def save_model(*arguments, path="net.onnx", **keywords):
    onnx.save(make_model(*arguments, **keywords), path)
    return path


def floats(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def segmenter(classes=3, size=("H", "W"), ending="Identity"):
    """A convolution, a batch norm, a ReLU and a head."""
    return make_model(
        [
            node("Conv", ["x", "stem.weight"], ["a"], pads=[1, 1, 1, 1]),
            node("BatchNormalization", ["a", "n.weight", "n.bias", "n.mean", "n.var"], ["b"]),
            node("Relu", ["b"], ["c"]),
            node("Conv", ["c", "head.weight", "head.bias"], ["logits"]),
            node(ending, ["logits"], ["y"], **({"axis": 1} if ending == "Softmax" else {})),
        ],
        {"x": ["N", 3, *size]},
        {
            "stem.weight": floats(16, 3, 3, 3) / 5,
            "n.weight": 1 + floats(16) / 10,
            "n.bias": floats(16, seed=1) / 10,
            "n.mean": floats(16, seed=2) / 10,
            "n.var": 1 + floats(16, seed=3) / 10,
            "head.weight": floats(classes, 16, 1, 1) / 4,
            "head.bias": floats(classes) / 10,
        },
    )


def weights_of(path):
    return {one.name: numpy_helper.to_array(one) for one in onnx.load(path).graph.initializer}


def run_reference(path, x):
    """With no optimiser, which would remove a dropout that was left on."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(path, options)
    return session.run(None, {session.get_inputs()[0].name: np.asarray(x)})[0]


def ooc_run(*arguments, status=0):
    """Returns what it said."""
    result = subprocess.run(
        [sys.executable, "-m", "ooc", *arguments], capture_output=True, text=True, check=False
    )
    assert result.returncode == status, result.stderr
    return result.stderr
