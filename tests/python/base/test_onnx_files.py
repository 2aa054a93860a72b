"""ONNX files as a whole: damage, external data, shared weights and writing back."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from models import floats, make_model, node, run_reference, save_model, segmenter, weights_of

import ooc

SGD = {"op": "sgd", "lr": 0.1}
X = floats(2, 3, 8, 8)


def save_with_data(path="model/net.onnx"):
    Path(path).parent.mkdir(exist_ok=True)
    model = segmenter(size=(8, 8))
    onnx.save(model, path, save_as_external_data=True, location="net.data", size_threshold=0)
    return Path(path)


def point_data_at(path, **entries):
    model = onnx.load(path, load_external_data=False)
    for entry in model.graph.initializer[0].external_data:
        entry.value = entries.get(entry.key, entry.value)
    path.write_bytes(model.SerializeToString())


def test_a_file_cut_at_any_length_is_refused():
    whole = segmenter(size=(8, 8)).SerializeToString()
    for length in [*range(0, len(whole), 7), len(whole) - 1]:
        Path("cut.onnx").write_bytes(whole[:length])
        with pytest.raises(ooc.InputError, match=r"cut\.onnx: .*damaged or cut short"):
            ooc.Trainer("cut.onnx")


def test_changed_bytes_give_a_model_or_a_message():
    whole = np.frombuffer(segmenter(size=(8, 8)).SerializeToString(), np.uint8)
    random, refused = np.random.default_rng(0), 0
    for _ in range(300):
        changed = whole.copy()
        changed[random.integers(400) * random.choice([1, -1])] = random.integers(256)
        Path("changed.onnx").write_bytes(changed.tobytes())
        try:
            ooc.Trainer("changed.onnx", X).close()
        except ooc.InputError:
            refused += 1
    assert 50 < refused < 300


@pytest.mark.parametrize("content", [b"version https://git-lfs", b"PK\x03\x04\x00", b"<html>"])
def test_another_kind_of_file_is_refused(content):
    Path("net.onnx").write_bytes(content)
    with pytest.raises(ooc.InputError, match=r"net\.onnx: this is not an ONNX file"):
        ooc.Trainer("net.onnx")


@pytest.mark.parametrize("location", ["../outside.data", "{}/outside.data", "link.data"])
def test_data_outside_the_folder_is_refused(location):
    path = save_with_data()
    Path("outside.data").write_bytes(Path("model/net.data").read_bytes())
    Path("model/link.data").symlink_to("../outside.data")
    point_data_at(path, location=location.format(Path.cwd()))
    with pytest.raises(ooc.InputError, match=r'"stem.weight".*not a path inside the model'):
        ooc.Trainer(path)


def test_missing_or_short_data_is_named():
    path = save_with_data()
    os.truncate("model/net.data", 100)
    with pytest.raises(ooc.InputError, match=r'"net.data" ends before "stem.weight" does'):
        ooc.Trainer(path)
    os.remove("model/net.data")
    with pytest.raises(ooc.InputError, match=r'"net.data", which is missing'):
        ooc.Trainer(path)


@pytest.mark.parametrize("has_data", [False, True])
def test_trained_weights_go_back_into_the_model(has_data):
    path = save_with_data()
    if not has_data:
        onnx.save(segmenter(size=(8, 8)), path)
    start = weights_of(path)
    trainer = ooc.Trainer(path, loss="mse", optimizer=SGD, frozen=["stem"])
    trainer.step(X, X)
    trainer.save("trained.onnx")
    assert Path("trained.onnx.data").exists() == has_data
    trained = weights_of("trained.onnx")
    assert [name for name in start if np.array_equal(start[name], trained[name])] == ["stem.weight"]
    assert onnx.load("trained.onnx").graph.node == onnx.load(path).graph.node
    again = ooc.Trainer("trained.onnx", batch_size=len(X))  # Another size may round otherwise.
    assert np.array_equal(again.predict(X), trainer.predict(X))
    np.testing.assert_allclose(again.predict(X), run_reference("trained.onnx", X), atol=1e-5)


def test_a_shared_weight_gets_the_sum_of_its_gradients():
    w, x = floats(4, 4), floats(3, 4)
    nodes = [
        node("MatMul", ["x", "w"], ["h"]),
        node("Transpose", ["w"], ["turned"]),
        node("MatMul", ["h", "turned"], ["y"]),
    ]
    trainer = ooc.Trainer(save_model(nodes, {"x": ["N", 4]}, {"w": w}), loss="mse", optimizer=SGD)
    trainer.step(x, x)
    slope = 2 * (x @ w @ w.T - x) / x.size
    wanted = w - 0.1 * (x.T @ slope @ w + slope.T @ x @ w)
    assert list(trainer.state_dict()) == ["w"]
    np.testing.assert_allclose(trainer.state_dict()["w"], wanted, atol=1e-5)


def test_biases_that_an_exporter_merged_learn_apart():
    nodes = [node("Gemm", ["x", "a", "zeros"], ["h"]), node("Gemm", ["h", "b", "zeros"], ["y"])]
    weights = {"a": floats(4, 4), "b": floats(4, 4, seed=1), "zeros": np.zeros(4, "f")}
    trainer = ooc.Trainer(save_model(nodes, {"x": ["N", 4]}, weights), loss="mse", optimizer=SGD)
    x = floats(3, 4)
    trainer.step(x, x)
    trainer.save("trained.onnx")
    trained = weights_of("trained.onnx")
    assert not np.allclose(trained["zeros"], trained["zeros#2"])
    np.testing.assert_allclose(run_reference("trained.onnx", x), trainer.predict(x), atol=1e-4)


def test_a_weight_that_is_computed_with_must_be_frozen():
    nodes = [node("Abs", ["w"], ["positive"]), node("MatMul", ["x", "positive"], ["y"])]
    path = save_model(nodes, {"x": ["N", 4]}, {"w": floats(4, 2)})
    with pytest.raises(ooc.InputError, match='the weight "w" in a way that ooc cannot train'):
        ooc.Trainer(path)
    x = floats(3, 4)
    got = ooc.Trainer(path, frozen=["w"]).predict(x)
    np.testing.assert_allclose(got, x @ abs(floats(4, 2)), atol=1e-5)


def test_channels_last_with_uneven_padding_and_an_open_batch():
    nodes = [
        node("Transpose", ["x"], ["first"], perm=[0, 3, 1, 2]),
        node("Conv", ["first", "w"], ["c"], strides=[2, 2], pads=[0, 0, 1, 1]),
        node("Transpose", ["c"], ["last"], perm=[0, 2, 3, 1]),
        node("Shape", ["last"], ["batch"], end=1),
        node("Concat", ["batch", "rest"], ["shape"], axis=0),
        node("Reshape", ["last", "shape"], ["flat"]),
        node("MatMul", ["flat", "m"], ["y"]),
    ]
    weights = {"w": floats(5, 3, 3, 3), "rest": [-1], "m": floats(60, 2)}
    path = save_model(nodes, {"x": ["N", 6, 8, 3]}, weights)
    trainer, x = ooc.Trainer(path), floats(5, 6, 8, 3)
    assert trainer.inputs == {"x": (6, 8, 3)}
    np.testing.assert_allclose(trainer.predict(x), run_reference(path, x), atol=1e-4)


def test_external_data_is_never_held_whole():
    side = 8192  # 256 MiB, of which the file system stores only the first row.
    model = make_model([node("MatMul", ["x", "w"], ["y"])], {"x": [1, side]})
    weight = model.graph.initializer.add(name="w", dims=[side, side], data_type=1, data_location=1)
    weight.external_data.add(key="location", value="big.data")
    Path("big.onnx").write_bytes(model.SerializeToString())
    floats(side).tofile("big.data")
    os.truncate("big.data", 4 * side * side)
    script = f"""
import numpy, ooc, pathlib
trainer = ooc.Trainer("big.onnx", loss="mse", optimizer={{"op": "sgd", "lr": {side / 4}}},
                      device_memory="16MiB", host_memory="16MiB")
trainer.step(numpy.eye(1, {side}), numpy.zeros((1, {side})))
trainer.save("trained.onnx")
print(pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
"""
    peak_kib = int(subprocess.check_output([sys.executable, "-c", script]))
    assert peak_kib < 192 * 1024
    assert os.path.getsize("trained.onnx.data") == 4 * side * side
    np.testing.assert_allclose(np.fromfile("trained.onnx.data", "f", side), floats(side) / 2)


@pytest.mark.parametrize("kind", [onnx.TensorProto.FLOAT16, onnx.TensorProto.BFLOAT16])
def test_a_file_in_16_bits_trains_in_float32_and_is_saved_in_its_own_type(kind):
    dtype = onnx.helper.tensor_dtype_to_np_dtype(kind)
    weight, bias, x = floats(4, 3).astype(dtype), floats(3).astype(dtype), floats(2, 4)
    model = make_model([node("Gemm", ["x", "w", "b"], ["y"])], {"x": [2, 4]}, {"w": weight})
    model.graph.initializer.append(onnx.helper.make_tensor("b", kind, [3], bias))  # Not raw.
    model.graph.input[0].type.tensor_type.elem_type = kind
    onnx.save(model, "half.onnx")
    trainer = ooc.Trainer("half.onnx", loss="mse", optimizer={"op": "sgd", "lr": 0.3})
    np.testing.assert_allclose(trainer.predict(x), x @ weight.astype("f") + bias.astype("f"), 1e-5)
    trainer.step(x, np.zeros((2, 3)))
    trainer.save("trained.onnx")
    for name, saved in weights_of("trained.onnx").items():
        assert saved.dtype == dtype
        assert np.array_equal(saved, trainer.state_dict()[name].astype(dtype))
