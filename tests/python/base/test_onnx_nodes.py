"""ONNX's own node tests, for each operator that docs/onnx.md claims."""

import functools
import json
import re
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
import pytest
from models import make_model, node, save_model
from onnx.backend.test.case.node import collect_testcases

import ooc

MANUAL = (Path(__file__).parents[3] / "docs/onnx.md").read_text()
# By operator, the cases that pass, or their number. The others are of other types, or are refused.
PASSING = json.loads(Path(__file__).with_name("passing_onnx_cases.json").read_text())
CONSTANT_TYPES = {"float32", "float64", "int32", "int64", "bool"}
TAKE_ONLY_DATA = {"Add", "Sub", "Mul", "Div", "Sum", "Mean", "Max", "Min", "Concat"}
# The refusals that the manual's limits allow.
ABOUT_THE_BATCH = r"the batch\b|up to 3 more"
OWN_LIMITS = {
    "AveragePool": "dilated window",
    "Gather": "uneven indices",
    "Gemm": "data and a matrix of weights",
    "MatMul": "data and a matrix of weights",
    "Pad": "wraps around",
    "Pow": "more than one exponent",
    "PRelu": "more than one axis",
    "Resize": "unlike PyTorch's|antialiased or keeps",
}


TRACED_MANUAL = (Path(__file__).parents[3] / "docs/transformers.md").read_text()
TRACED = re.findall(r"`([A-Z]\w+)`", TRACED_MANUAL.split("## ONNX files")[1].split("\n#")[0])


def claimed(heading):
    section = MANUAL.split(f"### {heading}\n")[1].split("\n#")[0]
    return re.findall(r"`(\w+)`", "".join(re.findall(r"^\| `[^|]*", section, re.MULTILINE)))


class Case(NamedTuple):
    name: str
    node: onnx.NodeProto
    opset: int
    inputs: dict
    outputs: dict
    rtol: float
    atol: float

    def check(self, got, wanted):
        np.testing.assert_allclose(got, wanted, self.rtol, self.atol, err_msg=self.name)


def as_array(value):
    if isinstance(value, onnx.TensorProto):
        return onnx.numpy_helper.to_array(value)
    return value if isinstance(value, list) else np.asarray(value)


@functools.cache
def all_cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        found = collect_testcases(None)
    cases = {}
    for case in found:
        graph = case.model.graph
        if len(graph.node) != 1 or graph.node[0].domain:
            continue
        inputs, outputs = (
            {port.name: as_array(value) for port, value in zip(ports, values, strict=True)}
            for ports, values in zip((graph.input, graph.output), case.data_sets[0], strict=True)
        )
        opset = case.model.opset_import[0].version
        cases.setdefault(graph.node[0].op_type, []).append(
            Case(case.name, graph.node[0], opset, inputs, outputs, case.rtol, case.atol)
        )
    return cases


def with_a_batch(case):
    """All of Tile's cases repeat the first axis, so another goes before it."""
    x, repeats = case.inputs.values()
    return case._replace(
        inputs=dict(zip(case.inputs, (x[None], np.array([1, *repeats])), strict=True)),
        outputs={name: value[None] for name, value in case.outputs.items()},
    )


def run_on_data(case):
    """Returns whether the case has the claimed types. Its first axis serves as the batch."""
    op = case.node.op_type
    case = with_a_batch(case) if op == "Tile" else case
    names = list(case.inputs)
    fed = {name: case.inputs[name] for name in (names if op in TAKE_ONLY_DATA else names[:1])}
    weights = {name: case.inputs[name] for name in names if name not in fed}
    nodes, wanted = [case.node], dict(list(case.outputs.items())[: None if op == "Split" else 1])
    if op == "SplitToSequence":
        [(sequence, parts)] = wanted.items()
        wanted = {f"part{i}": part for i, part in enumerate(parts)}
        weights |= {f"at{i}": i for i in range(len(parts))}
        nodes += [node("SequenceAt", [sequence, f"at{i}"], [f"part{i}"]) for i in range(len(parts))]
    data = [*fed.values(), *wanted.values()]
    if any(isinstance(a, list) or a.dtype != np.float32 or a.size == 0 for a in data):
        return False
    if "training_dropout" in case.name and "zero_ratio" not in case.name:
        return False  # Its expected values are NumPy's draws.
    if op == "BatchNormalization" and "training_mode" in case.name:
        check_batch_statistics(case, fed, weights)
        return True
    path = save_model(nodes, {k: v.shape for k, v in fed.items()}, weights, wanted, case.opset)
    with ooc.Trainer(path, fed, output=list(wanted)) as trainer:
        for name, got in trainer.predict(fed).items():
            assert got.squeeze().shape == wanted[name].squeeze().shape, case.name
            case.check(got.reshape(wanted[name].shape), wanted[name])
    return True


def check_batch_statistics(case, fed, weights):
    """These cases give the output of a training step, so the loss against it must be none."""
    y, mean, _ = case.outputs.values()
    shapes = {name: value.shape for name, value in fed.items()}
    path = save_model([case.node], shapes, weights, list(case.outputs)[:1], case.opset)
    with ooc.Trainer(path, fed, loss="l1", optimizer={"op": "sgd", "lr": 0}) as trainer:
        assert trainer.step(fed, y) < 1e-6 * np.abs(y).max(), case.name
        case.check(trainer.state_dict()[case.node.input[3]], mean)


def run_on_constants(case):
    """Adds each output's finite elements, and then its shape, to zeros."""
    values = [*case.inputs.values(), *case.outputs.values()]
    if any(isinstance(a, list) or a.dtype.name not in CONSTANT_TYPES for a in values):
        return False
    for name, value in case.outputs.items():
        with np.errstate(over="ignore"):
            elements = value.astype(np.float32).ravel()
        finite = np.isfinite(elements)
        wanted = np.concatenate([np.where(finite, elements, 0), value.shape, [1]])
        helpers = {"_flat": [-1], "_finite": finite, "_0": np.float32(0), "_1": np.ones(1, "f")}
        nodes = [
            case.node,
            node("Cast", [name], ["_floats"], to=onnx.TensorProto.FLOAT),
            node("Reshape", ["_floats", "_flat"], ["_list"]),
            node("Where", ["_finite", "_list", "_0"], ["_elements"]),
            node("Shape", [name], ["_dims"]),
            node("Cast", ["_dims"], ["_shape"], to=onnx.TensorProto.FLOAT),
            node("Concat", ["_elements", "_shape", "_1"], ["_all"], axis=0),
            node("Add", ["_zeros", "_all"], ["_sum"]),
        ]
        shapes = {"_zeros": [1, len(wanted)]}
        path = save_model(nodes, shapes, case.inputs | helpers, ["_sum"], max(case.opset, 9))
        with ooc.Trainer(path) as trainer:
            case.check(trainer.predict(np.zeros(shapes["_zeros"]))[0], wanted)
    return True


def passing_on_data(op):
    names = []
    for case in all_cases()[op]:
        try:
            names += [case.name] * run_on_data(case)
        except ooc.InputError as error:
            limits = "|".join(filter(None, [ABOUT_THE_BATCH, OWN_LIMITS.get(op)]))
            assert re.search(limits, str(error)), case.name
    return sorted(names)


def passing_on_constants(op):
    return sorted(case.name for case in all_cases()[op] if run_on_constants(case))


@pytest.mark.parametrize("op", [op for op in claimed("On data") if op != "SequenceAt"])
def test_on_data(op):
    """SequenceAt has no cases of its own, and takes part in those of SplitToSequence."""
    assert passing_on_data(op) == PASSING["on data"][op] != []


@pytest.mark.parametrize("op", claimed("On constants and shapes"))
def test_on_constants(op):
    assert passing_on_constants(op) == PASSING["on constants"][op] != []


def test_the_manual_lists_every_operator_that_imports():
    known = {*claimed("On data"), *claimed("On constants and shapes")}
    known |= {"Bernoulli", "RandomNormalLike", "RandomUniformLike"}  # Which have no fixed cases.
    known.add("Attention")  # Which makes the model a traced one.
    others = {s.name for s in onnx.defs.get_all_schemas() if not s.domain} - known
    nodes = [node(op, [source], [op + source]) for op in others for source in ("x", "w")]
    outputs = [one.output[0] for one in nodes]
    path = save_model(nodes, {"x": [1, 2]}, {"w": np.ones(2, "f")}, outputs)
    with pytest.raises(ooc.InputError) as refusal:
        ooc.Trainer(path)
    listed = re.findall(r'^  (\w+): node "\w+" and 1 more$', str(refusal.value), re.MULTILINE)
    assert set(listed) == others


def save_traced(nodes, size, weights, outputs, opset=21):
    """An integer input, which nothing reads, makes it a traced model."""
    model = make_model(nodes, {"_x": [1, size]}, weights, outputs, opset)
    model.graph.input.append(
        onnx.helper.make_tensor_value_info("_n", onnx.TensorProto.INT64, [1, 1])
    )
    onnx.save(model, "traced.onnx")
    return "traced.onnx"


def run_traced(case):
    """Feeds the first input as one row of floats, and compares the first output as one."""
    (name, x), *others = case.inputs.items()
    output, wanted = next(iter(case.outputs.items()))
    values = [*case.inputs.values(), wanted]
    if any(isinstance(a, list) or a.dtype.name not in CONSTANT_TYPES or not a.size for a in values):
        return False
    if not np.isfinite(x).all() or "training" in case.name or x.dtype == np.float64:
        return False
    nodes = [
        node("Reshape", ["_x", "_shape"], ["_shaped"]),
        node("Cast", ["_shaped"], [name], to=onnx.helper.np_dtype_to_tensor_dtype(x.dtype)),
        case.node,
        node("Reshape", [output, "_row"], ["_y"]),
    ]
    weights = {**dict(others), "_shape": np.array(x.shape, np.int64), "_row": [1, -1]}
    path = save_traced(nodes, x.size, weights, ["_y"], max(case.opset, 9))
    try:
        with ooc.Trainer(path) as trainer:
            got = trainer.predict((x.reshape(1, -1), np.zeros((1, 1))))
    except ooc.InputError as error:
        assert re.search("ooc cannot import|must be one number", str(error)), case.name
        return False
    case._replace(atol=max(case.atol, 1e-6)).check(got[0], wanted.ravel())
    return True


@pytest.mark.filterwarnings("ignore::ooc.Notice")
@pytest.mark.parametrize("op", [op for op in TRACED if not re.search("Sequence|Cast|NaN", op)])
def test_traced(op):
    """Those left out have no case with a finite tensor of the claimed types."""
    assert sum(map(run_traced, all_cases()[op])) == PASSING["traced"][op] > 0


def test_the_manual_lists_every_operator_that_a_trace_takes():
    others = {s.name for s in onnx.defs.get_all_schemas() if not s.domain} - {
        *TRACED,
        "Shape",
        "Size",
    }
    nodes = [node(op, ["_x"], [op]) for op in others]
    with pytest.raises(ooc.InputError) as refusal:
        ooc.Trainer(save_traced(nodes, 2, {}, others))
    assert set(re.findall(r"^  (\w+): node", str(refusal.value), re.MULTILINE)) == others
