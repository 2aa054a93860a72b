"""Published architectures against their own frameworks, at a quarter of their in-core memory.

The reference is the framework in float64. Each tensor may be off by a share of its change in the
step, plus ten times the error that the framework itself makes in float32.
"""

import copy
import itertools
from typing import NamedTuple

import numpy as np
import pytest

import ooc

# All of these models have kinks, where one rounded value flips its gradient.
CHANGE_BOUND, LOSS_BOUND, OUTPUT_BOUND = 2e-2, 5e-4, 1e-4
RATE, CLASSES, BATCH, SIDE = 0.1, 5, 4, 64
SGD = {"op": "sgd", "lr": RATE}


class Outcome(NamedTuple):
    """A prediction, and then one step."""

    output: np.ndarray
    loss: float
    weights: dict


def norm(values):
    return float(np.linalg.norm(np.ravel(values).astype(np.float64)))


def output_share(got, exact):
    """The error as a share of its bound."""
    assert got.shape == exact.shape
    # Or else the output would say little about the early layers.
    assert norm(exact[0] - exact[1]) > 100 * OUTPUT_BOUND * norm(exact)
    return norm(got - exact) / norm(exact) / OUTPUT_BOUND


def compare(name, summary, start, exact, single, got):
    shares = {
        "the output": output_share(got.output, exact.output),
        "the loss": abs(got.loss / exact.loss - 1) / LOSS_BOUND,
    }
    assert got.weights.keys() == exact.weights.keys()
    changes = {}
    for key, wanted in exact.weights.items():
        allowed = CHANGE_BOUND * norm(wanted - start[key]) + 10 * norm(single.weights[key] - wanted)
        changes[key] = norm(got.weights[key] - wanted) / (allowed + 2e-7 * norm(wanted) + 1e-12)
    worst = max(changes, key=changes.get)
    print(
        f"\n{name}: {describe_memory(summary)}. Shares of the bounds: "
        + ", ".join(f"{key} {share:.1%}" for key, share in shares.items())
        + f", {worst} {changes[worst]:.1%}"
    )
    assert {key: share for key, share in (shares | changes).items() if not share <= 1} == {}


def describe_memory(summary):
    return f"{summary.device_bytes / 2**20:.2f} MiB of {summary.in_core_bytes / 2**20:.2f} in core"


def cut_to_a_quarter(trainer):
    budget = trainer.summary.in_core_bytes // 4
    trainer.replan(device_memory=budget)
    assert trainer.summary.device_bytes <= budget


def build(name):
    import segmentation_models_pytorch as smp
    import torchvision

    if name.startswith("smp_"):
        return smp.create_model(name.removeprefix("smp_"), encoder_weights=None, classes=CLASSES)
    more = {"weights_backbone": None} if name.startswith(("fcn", "deeplab")) else {}
    return torchvision.models.get_model(name, num_classes=CLASSES, **more)


def prepare(model):
    """Switches random layers off, and leaves no ones and zeros to hide a dropped scale or shift."""
    import torch
    from torchvision.ops import StochasticDepth

    for layer in model.modules():
        if isinstance(layer, torch.nn.Dropout | torch.nn.Dropout2d | StochasticDepth):
            layer.p = 0.0
    with torch.no_grad():
        for tensor in model.parameters():
            if tensor.dim() == 1:
                tensor += 0.2 * torch.rand_like(tensor) - 0.1
    # With arbitrary running statistics, the input dies out long before the output.
    torch.optim.swa_utils.update_bn([torch.randn(BATCH, 3, SIDE, SIDE)], model)
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.running_var += 0.2 * layer.running_var.mean() * torch.rand_like(layer.running_var)


def logits_of(result):
    return result["out"] if isinstance(result, dict) else result


def arrays_of(model):
    return {key: tensor.numpy() for key, tensor in model.state_dict().items()}


def run_pytorch(model, images, labels):
    import torch

    model = copy.deepcopy(model).to(images.dtype)
    with torch.no_grad():
        output = logits_of(model.eval()(images)).numpy()
    loss = torch.nn.functional.cross_entropy(logits_of(model.train()(images)), labels)
    loss.backward()
    torch.optim.SGD(model.parameters(), lr=RATE).step()
    return Outcome(output, loss.item(), arrays_of(model))


@pytest.mark.parametrize(
    "name",
    [
        "resnet18",
        "vgg11_bn",
        "mobilenet_v2",
        "efficientnet_b0",
        "fcn_resnet50",
        "deeplabv3_mobilenet_v3_large",
        "smp_unet",
        "smp_fpn",
        "convnext_tiny",
    ],
)
def test_pytorch_model(name):
    import torch

    torch.manual_seed(0)
    model = build(name)
    prepare(model)
    images = torch.randn(BATCH, 3, SIDE, SIDE)
    segments = name.startswith(("fcn", "deeplab", "smp"))
    labels = torch.randint(CLASSES, (BATCH, SIDE, SIDE) if segments else (BATCH,))
    start = copy.deepcopy(arrays_of(model))
    exact = run_pytorch(model, images.double(), labels)
    single = run_pytorch(model, images, labels)

    trainer = ooc.Trainer(model, images, loss="cross_entropy", optimizer=SGD)
    cut_to_a_quarter(trainer)
    output = trainer.predict(images).numpy()
    loss = trainer.step(images, labels)
    trainer.write_back()
    compare(name, trainer.summary, start, exact, single, Outcome(output, loss, arrays_of(model)))


def keras_autoencoder(dtype):
    import keras
    from keras import layers

    common = {"dtype": dtype, "activation": "relu"}
    same = {"padding": "same", **common}
    return keras.Sequential(
        [
            keras.Input((SIDE, SIDE // 2, 3), dtype=dtype),
            layers.Conv2D(16, 3, strides=2, **same),
            layers.MaxPooling2D(dtype=dtype),
            layers.Conv2D(32, 5, strides=2, **same),
            layers.AveragePooling2D(2, dtype=dtype),
            layers.Flatten(dtype=dtype),
            layers.Dense(48, **common),
            layers.Dense(4 * 2 * 24, **common),
            layers.Reshape((4, 2, 24), dtype=dtype),
            layers.UpSampling2D(dtype=dtype),
            layers.Conv2DTranspose(32, 3, strides=2, **same),
            layers.UpSampling2D(dtype=dtype),
            layers.Conv2DTranspose(16, 4, strides=2, **same),
            layers.Conv2D(3, 3, padding="same", activation="sigmoid", dtype=dtype),
        ]
    )


def run_keras(start, images):
    import tensorflow as tf

    model = keras_autoencoder(images.dtype.name)
    model.set_weights(list(start.values()))
    with tf.GradientTape() as tape:
        output = model(images)
        loss = tf.reduce_mean(tf.square(output - images))
    gradients = tape.gradient(loss, model.trainable_weights)
    slopes = dict(zip(start, gradients, strict=True))
    weights = {key: start[key] - RATE * slope.numpy() for key, slope in slopes.items()}
    return Outcome(output.numpy(), float(loss), weights)


def find_exported(variable, exported):
    """The exporter renames each variable and reorders its axes. Returns the name and that order."""
    for order in itertools.permutations(range(variable.ndim)):
        for name, values in exported.items():
            if np.array_equal(variable.transpose(order).ravel(), values.ravel()):
                return name, order
    raise AssertionError(f"no parameter holds the variable of shape {variable.shape}")


def test_keras_autoencoder(monkeypatch):
    monkeypatch.setenv("KERAS_BACKEND", "tensorflow")
    import keras

    keras.utils.set_random_seed(0)
    random = np.random.default_rng(0)
    model = keras_autoencoder("float32")
    for variable in model.weights:
        if variable.ndim == 1:
            variable.assign(random.uniform(-0.1, 0.1, variable.shape))
        else:  # He's scale in place of Glorot's, or the input dies out.
            variable.assign(2 * variable)
    start = {variable.path: variable.numpy() for variable in model.weights}
    images = random.random((BATCH, *model.input_shape[1:]), np.float32)
    exact, single = run_keras(start, images.astype(np.float64)), run_keras(start, images)
    model(images)
    model.export("autoencoder.onnx", format="onnx")

    trainer = ooc.Trainer("autoencoder.onnx", images, loss="mse", optimizer=SGD)
    cut_to_a_quarter(trainer)
    exported = trainer.state_dict()
    assert len(exported) == len(start)
    output = trainer.predict(images)
    loss = trainer.step(images, images)
    trained, weights = trainer.state_dict(), {}
    for key, variable in start.items():
        name, order = find_exported(variable, exported)
        shape = variable.transpose(order).shape
        weights[key] = trained[name].reshape(shape).transpose(np.argsort(order))
    compare("keras", trainer.summary, start, exact, single, Outcome(output, loss, weights))


@pytest.fixture(scope="module")
def pretrained():
    from huggingface_hub import hf_hub_download

    return hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")


def stripes(count):
    """Noisy stripes of any phase and width. The class is their direction."""
    import torch

    labels = torch.randint(CLASSES, (count,))
    angle = (labels * torch.pi / CLASSES).view(-1, 1, 1, 1)
    along = torch.arange(SIDE) * angle.cos() + torch.arange(SIDE)[:, None] * angle.sin()
    frequency, phase = 0.4 + 0.4 * torch.rand_like(angle), 2 * torch.pi * torch.rand_like(angle)
    return (frequency * along + phase).sin() + 0.5 * torch.randn(count, 3, SIDE, SIDE), labels


def test_fine_tuning_with_a_new_head(pretrained):
    import timm
    import torch
    from safetensors.torch import load_file

    torch.manual_seed(0)
    model = timm.create_model("resnet18", num_classes=CLASSES)
    images, labels = stripes(16)
    with pytest.warns(ooc.Notice, match=r"in part\. Of another shape \(2\): fc.bias"):
        trainer = ooc.Trainer(
            model,
            images,
            loss="cross_entropy",
            optimizer={"op": "adamw", "lr": 1e-3},
            weights=pretrained,
            partial_weights=True,
        )
    cut_to_a_quarter(trainer)
    published = load_file(pretrained)
    for name, values in trainer.state_dict().items():
        wanted = (model.state_dict() if name.startswith("fc.") else published)[name]
        assert np.array_equal(values, wanted), name

    before = trainer.evaluate(images, labels)
    for _ in range(30):
        trainer.step(*stripes(16))
    after = trainer.evaluate(images, labels)
    predicted = trainer.predict(images)
    trainer.write_back()
    with torch.no_grad():
        theirs = model.eval()(images)
    share = output_share(predicted.numpy(), theirs.numpy())
    print(
        f"\nfine-tuning: {describe_memory(trainer.summary)}. The loss on unseen samples fell from "
        f"{before:.3f} to {after:.3f}. The output's share of its bound: {share:.1%}"
    )
    assert after < before / 4
    assert share <= 1
    assert torch.equal(predicted.argmax(1), theirs.argmax(1))


def test_half_precision_weights_load_partly(pretrained):
    import timm
    import torch
    from safetensors.torch import load_file, save_file

    model = timm.create_model("resnet18", num_classes=CLASSES)
    trainer = ooc.Trainer(model, torch.zeros(1, 3, SIDE, SIDE))
    for dtype in (torch.float16, torch.bfloat16):
        halved = {
            name: tensor.to(dtype) if tensor.is_floating_point() else tensor
            for name, tensor in load_file(pretrained).items()
        }
        save_file(halved, "half.safetensors")
        with pytest.raises(ooc.InputError, match="fc.weight"):
            trainer.load_weights("half.safetensors")
        report = trainer.load_weights("half.safetensors", partial=True)
        assert (report.missing, report.unexpected) == ([], [])
        assert report.mismatched == ["fc.bias", "fc.weight"]
        for name, values in trainer.state_dict().items():
            wanted = (model.state_dict() if name.startswith("fc.") else halved)[name]
            assert np.array_equal(values, wanted.double()), name
