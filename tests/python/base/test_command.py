"""ooc-run on ONNX models."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from models import floats, node, ooc_run, run_reference, save_model, segmenter, weights_of
from PIL import Image

import ooc

FILES = ["--images", "images/*.png", "--masks", "masks/*.png"]


def write_pairs(greys=(0, 255)):
    random = np.random.default_rng(0)
    for folder in ("images", "masks"):
        Path(folder).mkdir()
    for index in range(6):
        image = random.integers(256, size=(30, 70, 3), dtype=np.uint8)
        Image.fromarray(image).save(f"images/{index}.png")
        mask = np.array(greys, np.uint8)[image[..., 0].astype(int) * len(greys) // 256]
        Image.fromarray(mask).save(f"masks/{index}.png")


def read_graph(path="graph.json"):
    return json.loads(Path(path).read_text())


@pytest.mark.parametrize(
    "classes, greys, ending, loss",
    [
        (2, (0, 255), "Identity", {"op": "cross_entropy", "target": "mask"}),
        (3, (0, 1, 2), "Softmax", {"op": "cross_entropy", "target": "mask", "input": "head"}),
        (1, (0, 1), "Sigmoid", {"op": "bce_with_logits", "target": "mask", "input": "head"}),
        (1, (0, 255), "Sigmoid", {"op": "bce_with_logits", "target": "mask", "input": "head"}),
    ],
)
def test_from_init_to_export_and_prediction(classes, greys, ending, loss):
    onnx.save(segmenter(classes, ending=ending), "net.onnx")
    write_pairs(greys)
    ooc_run("init", "net.onnx", *FILES, "--out", "deep/graph.json")
    graph = read_graph("deep/graph.json")
    assert (graph["inputs"]["x"], graph["loss"]) == ({"shape": [3, 32, 64]}, loss)
    assert graph["inputs"]["mask"].get("std", 1) == pytest.approx(1 / 255 if greys == (0, 1) else 1)
    assert "Warning" not in ooc_run("deep/graph.json", "--steps", "3", "--device-memory", "256KiB")

    weights = "runs/graph/best.safetensors"
    ooc_run("export", "deep/graph.json", "--weights", weights, "--out", "trained.onnx")
    x = floats(2, 3, 32, 64)
    wanted = ooc.Trainer("net.onnx", x, weights=weights).predict(x)
    np.testing.assert_allclose(run_reference("trained.onnx", x), wanted, atol=1e-5)
    assert not np.allclose(run_reference("net.onnx", x), wanted, atol=1e-3)

    ooc_run("predict", "deep/graph.json", "--weights", weights, "--input", "images", "--out", "out")
    assert Image.open("out/0.png").size == (70, 30)


def test_an_image_of_over_a_million_columns_is_read():
    row = np.arange(1_000_001, dtype=np.uint8)[None]
    Image.fromarray(row).save("wide.png")
    graph = {"inputs": {"x": {"shape": [1, 1, 1]}}, "layers": [{"op": "identity"}]}
    Path("graph.json").write_text(json.dumps(graph))
    ooc_run("predict", "graph.json", "--input", "wide.png", "--out", "out")
    assert np.array_equal(Image.open("out/wide.png"), row)


def test_a_run_moves_between_the_command_and_python_with_the_same_bits():
    onnx.save(segmenter(3, (8, 8)), "net.onnx")
    x = floats(2, 3, 8, 8)
    np.save("x.npy", x)
    np.save("y.npy", x.argmax(1))
    optimizer = {"op": "adam", "lr": 0.05}
    graph = {
        "model": "net.onnx",
        "inputs": {"x": {"shape": [3, 8, 8]}, "y_true": {"shape": [8, 8], "classes": 3}},
        "loss": {"op": "cross_entropy", "target": "y_true"},
        "optimizer": optimizer,
        "data": {"train": {"x": "x.npy", "y_true": "y.npy"}},
        "train": {"batch_size": 2, "epochs": 6, "shuffle": False},
    }
    Path("graph.json").write_text(json.dumps(graph))
    ooc_run("graph.json", "--out", "unbroken")
    ooc_run("graph.json", "--out", "moved", "--stop-after", "2")
    saved = "moved/checkpoint.h5"
    with ooc.Trainer("net.onnx", x, loss="cross_entropy", optimizer=optimizer, resume=saved) as own:
        own.fit([(x, x.argmax(1))], epochs=2, verbose=False)
        own.save_checkpoint(saved)
    assert "after step 4" in ooc_run("graph.json", "--out", "moved", "--resume")
    moved, unbroken = (Path(name, "weights.safetensors") for name in ("moved", "unbroken"))
    assert moved.read_bytes() == unbroken.read_bytes()


def test_init_without_data_trains_on_synthetic_samples():
    save_model([node("Gemm", ["target", "w"], ["y"])], {"target": [1, 5]}, {"w": floats(5, 4)})
    assert "synthetic" in ooc_run("init", "net.onnx")
    assert read_graph()["inputs"]["target_"] == {"shape": [], "classes": 4}
    ooc_run("graph.json", "--steps", "2")

    onnx.save(segmenter(3, (8, 8)), "autoencoder.onnx")
    ooc_run("init", "autoencoder.onnx", "--out", "other.json")
    assert read_graph("other.json")["loss"] == {"op": "mse", "target": "x"}


def test_init_refuses_masks_that_do_not_fit_and_writes_nothing():
    onnx.save(segmenter(2), "net.onnx")
    write_pairs((0, 1, 2))
    assert "2 channels, but the masks have 3" in ooc_run("init", "net.onnx", *FILES, status=2)
    assert "is a model" in ooc_run("net.onnx", status=2)
    Path("net.onnx").write_bytes(Path("net.onnx").read_bytes()[:-99])
    assert "cut short" in ooc_run("init", "net.onnx", status=2)
    assert not Path("graph.json").exists()


def test_export_replaces_a_file_only_when_told_to():
    onnx.save(segmenter(2, (8, 8)), "net.onnx")
    start = weights_of("net.onnx")["head.bias"]
    ooc_run("init", "net.onnx")
    ooc_run("graph.json", "--steps", "2")
    export = ["export", "graph.json", "--weights", "runs/graph/checkpoint.h5", "--out", "net.onnx"]
    assert "exists already" in ooc_run(*export, status=2)
    assert np.array_equal(weights_of("net.onnx")["head.bias"], start)
    ooc_run(*export, "--overwrite")
    assert not np.array_equal(weights_of("net.onnx")["head.bias"], start)


def test_a_loss_on_the_models_softmax_is_warned_of():
    onnx.save(segmenter(2, (8, 8), "Softmax"), "net.onnx")
    ooc_run("init", "net.onnx")
    graph = read_graph()
    del graph["loss"]["input"]
    Path("graph.json").write_text(json.dumps(graph | {"model": "net.onnx"}))
    assert 'as its "input": "head"' in ooc_run("plan", "graph.json")


def test_prediction_takes_the_models_own_weights_at_another_size():
    onnx.save(segmenter(2), "net.onnx")
    write_pairs()
    ooc_run("init", "net.onnx")
    ooc_run("predict", "graph.json", "--input", "images/0.png", "--out", "out")
    x = np.moveaxis(np.asarray(Image.open("images/0.png"), np.float32) / 255, -1, 0)[None]
    wanted = 255 * run_reference("net.onnx", x)[0].argmax(0)
    assert np.array_equal(Image.open("out/0.png"), wanted)


def test_the_worked_example_shows_the_plan_that_is_printed():
    page = (Path(__file__).parents[3] / "docs/architecture.md").read_text()
    graph, command, listing = page.split("## A worked example")[1].split("```")[1:6:2]
    Path("two.json").write_text(graph.removeprefix("json"))
    ooc_run(*command.split()[2:])
    assert Path("plan.txt").read_text() == listing.removeprefix("text\n")
