"""What PyTorch's exporters make of common layers, against PyTorch's own training."""

import copy

import pytest
import torch
from models import run_reference
from torch import nn
from torch.nn import functional

import ooc

SGD = {"op": "sgd", "lr": 0.1}


class Formula(nn.Module):
    def __init__(self, formula, **parts):
        super().__init__()
        self.formula = formula
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, x):
        return self.formula(self, x)


def tied():
    first, second = nn.Conv2d(8, 8, 1), nn.Conv2d(8, 8, 1)
    second.weight = first.weight
    return [first, nn.Tanh(), second, nn.Tanh(), first]


def pad_as_a_unet_does(_, x):
    small = functional.max_pool2d(x, 5)
    rows, columns = x.size(2) - small.size(2), x.size(3) - small.size(3)
    return torch.cat([x, functional.pad(small, [columns // 2, columns - columns // 2, 0, rows])], 1)


def attend(parts, x):
    summary = torch.cat([x.mean(1, keepdim=True), x.max(1, keepdim=True)[0]], 1)
    return x * torch.sigmoid(parts.conv(summary))


def mix_channels_last(parts, x):
    x = parts.norm(x.permute(0, 2, 3, 1))
    return parts.linear(x.reshape(-1, 8)).view(x.shape).permute(0, 3, 1, 2) * parts.gain


def add_coordinates(_, x):
    columns = torch.arange(16.0).expand(x.size(0), 1, 12, 16) / 16
    return torch.cat([columns, x, torch.zeros_like(x)], 1)


def assign_to_slices(_, x):
    y = x.clone()
    y[:, :3] = x[:, 4:7].tanh()
    y[:, :, 2:9:3, 1:-1] = 0.5
    y[..., 5] *= 2
    return y


LAYERS = {
    "norms": lambda: [
        nn.BatchNorm2d(8),
        nn.GELU(),
        nn.GroupNorm(2, 8),
        nn.SiLU(),
        nn.InstanceNorm2d(8, affine=True),
        Formula(mix_channels_last, norm=nn.LayerNorm(8), linear=nn.Linear(8, 8), gain=gain()),
        Formula(lambda _, x: functional.normalize(x, dim=1)),
    ],
    "sizes": lambda: [
        nn.ReflectionPad2d((1, 2, 0, 1)),
        nn.ConvTranspose2d(8, 8, 3, 2, 1, 1, groups=2),
        nn.Conv2d(8, 8, 4, padding="same"),
        nn.Upsample(size=(15, 17), mode="bilinear"),
        nn.Upsample(scale_factor=2),
        nn.PixelShuffle(2),
        nn.MaxPool2d(3, 2, 1, ceil_mode=True),
        Formula(pad_as_a_unet_does),
    ],
    "curves": lambda: [
        nn.PReLU(8),
        nn.Hardswish(),
        nn.Mish(),
        nn.SELU(),
        nn.Softplus(),
        nn.Softplus(beta=2),
        Formula(lambda _, x: torch.maximum(x, 2 - x) + torch.minimum(x, x * x).clamp(max=1)),
        nn.GLU(1),
    ],
    "parts": lambda: [
        *tied(),
        Formula(attend, conv=nn.Conv2d(2, 1, 3, padding=1)),
        Formula(lambda _, x: x.view(x.size(0), 2, 4, 12, 16).transpose(1, 2).reshape(x.shape)),
        Formula(add_coordinates),
        Formula(lambda _, x: x[:, :9, 1:-1, ::2].flip(3).flatten(2)),
        nn.Conv1d(9, 4, 5, 2),
        nn.Flatten(),
        nn.Linear(152, 6),
        nn.BatchNorm1d(6),
        nn.LogSoftmax(1),
    ],
    "reuse": lambda: [
        Formula(
            lambda p, x: p.norm(x) * p.norm(x.tanh()) * p.gain.clone(),
            norm=nn.BatchNorm2d(8),
            gain=gain(),
        ),
        Formula(lambda _, x: torch.stack([x, x.tanh()]).sum(0)),
        Formula(lambda _, x: x.permute(0, 2, 3, 1).contiguous().permute(0, 3, 1, 2)),
        nn.AdaptiveAvgPool2d(1),
    ],
    "resizes": lambda: [
        nn.Upsample(size=(33, 15), mode="bicubic"),
        nn.Upsample(scale_factor=1.5, mode="bilinear", align_corners=True),
        nn.Upsample(scale_factor=0.7, mode="bicubic", align_corners=True),
        nn.Upsample(size=(720, 3), mode="bilinear"),
        nn.Upsample(scale_factor=1.2, mode="bilinear", align_corners=True),
    ],
    "exact resizes": lambda: [
        nn.Upsample(size=(17, 9), mode="nearest-exact"),
        nn.Upsample(scale_factor=1.5, mode="nearest-exact"),
    ],
    "assignments": lambda: [Formula(assign_to_slices)],
    "adaptive pools": lambda: [nn.AdaptiveAvgPool2d((5, 3)), nn.AdaptiveAvgPool2d((10, 6))],
}
BEYOND_THE_OLDER_EXPORTER = ("adaptive pools", "exact resizes")


def gain():
    return nn.Parameter(torch.rand(8, 1, 1))


def build(layers):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Conv2d(3, 8, 3, padding=1), *layers())
    with torch.no_grad():
        for parameter in model.parameters():
            parameter += 0.05 * torch.randn_like(parameter)
    return model, torch.randn(4, 3, 12, 16)


def as_module(model, _):
    return copy.deepcopy(model)


def as_file(model, x):
    torch.onnx.export(model, (x,), "net.onnx", optimize=False, dynamic_shapes=({0: "batch"},))
    return "net.onnx"


def as_older_file(model, x):
    torch.onnx.export(
        model,
        (x,),
        "net.onnx",
        dynamo=False,
        training=torch.onnx.TrainingMode.TRAINING,
        do_constant_folding=False,
        input_names=["x"],
        dynamic_axes={"x": {0: "batch"}},
    )
    return "net.onnx"


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "name, export",
    [
        (name, export)
        for name in LAYERS
        for export in (as_module, as_file, as_older_file)
        if export != as_older_file or name not in BEYOND_THE_OLDER_EXPORTER
    ],
)
def test_a_step_matches_pytorch(name, export):
    model, x = build(LAYERS[name])
    trainer = ooc.Trainer(export(model, x), x, loss="mse", optimizer=SGD)
    before = model.eval()(x).detach()
    torch.testing.assert_close(trainer.predict(x), before, rtol=1e-4, atol=2e-5)
    y = torch.randn_like(before)
    loss = functional.mse_loss(model.train()(x), y)
    loss.backward()
    torch.optim.SGD(model.parameters(), SGD["lr"]).step()
    assert trainer.step(x, y) == pytest.approx(loss.item(), 1e-5)
    after = model.eval()(x).detach()
    assert (trainer.predict(x) - after).norm() < 1e-2 * (after - before).norm()
    trainer.save("trained.onnx")
    elsewhere = torch.tensor(run_reference("trained.onnx", x))
    assert (elsewhere - after).norm() < 1e-2 * (after - before).norm()


@pytest.mark.parametrize("dynamo", [True, False])
def test_a_folded_batch_norm_is_reported(dynamo):
    model, x = build(lambda: [nn.BatchNorm2d(8)])
    torch.onnx.export(model.eval(), (x,), "net.onnx", dynamo=dynamo)
    with pytest.warns(ooc.Notice, match=r"folded batch norms.*optimize=False"):
        trainer = ooc.Trainer("net.onnx")
    torch.testing.assert_close(trainer.predict(x), model.eval()(x))


@pytest.mark.parametrize("export", [as_module, as_file])
@pytest.mark.parametrize("layer, draws", [(nn.Dropout, 12 * 16), (nn.Dropout2d, 1)])
def test_dropout_acts_only_in_training(export, layer, draws):
    model, x = build(lambda: [layer(0.5)])
    seen = []

    def record(output):
        seen.append(output.detach())
        return output.mean()

    trainer = ooc.Trainer(export(model, x), x, loss=record, optimizer=SGD)
    whole = trainer.predict(x)
    torch.testing.assert_close(whole, model.eval()(x))
    trainer.step(x)
    kept = seen[0] != 0
    torch.testing.assert_close(seen[0], 2 * whole * kept)
    assert 0.25 < kept.float().mean() < 0.75
    assert (kept == kept[..., :1, :1]).all() == (draws == 1)

    # Written back, it predicts in any runtime, and in ooc it still drops.
    for path in ("once.onnx", "twice.onnx"):
        trainer.save(path)
        torch.testing.assert_close(torch.tensor(run_reference(path, x)), trainer.predict(x))
        trainer = ooc.Trainer(path, x, loss=record, optimizer=SGD)
        trainer.step(x)
        assert 0.25 < (seen[-1] != 0).float().mean() < 0.75


def outputs_in_training(source, x):
    seen = []

    def record(output):
        seen.append(output.detach())
        return output.mean()

    trainer = ooc.Trainer(source, x, loss=record, optimizer={"op": "sgd", "lr": 0})
    trainer.step(x)
    trainer.step(x)
    return seen


def drop_connect(parts, x):
    if not parts.training:
        return x
    return x / 0.75 * torch.floor(0.75 + torch.rand([x.shape[0], 1, 1, 1]))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("export", [as_module, as_file, as_older_file])
def test_stochastic_depth_written_as_a_floor(export):
    model, x = build(lambda: [Formula(drop_connect)])
    x = torch.randn(200, 3, 2, 2)
    source = export(model, x)
    output, whole = outputs_in_training(source, x)[0], model.eval()(x)
    kept = output[:, :1, :1, :1] != 0
    torch.testing.assert_close(output, whole * kept / 0.75)
    assert 0.65 < kept.float().mean() < 0.85
    torch.testing.assert_close(ooc.Trainer(source, x).predict(x), whole)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("export", [as_module, as_file, as_older_file])
def test_a_variational_autoencoders_draws(export):
    model, x = build(lambda: [Formula(lambda _, x: x + torch.randn_like(x) * (x / 2).exp())])
    mean = model[0](x).detach()
    draws = [(y - mean) / (mean / 2).exp() for y in outputs_in_training(export(model, x), x)]
    assert draws[0].mean().abs() < 0.05
    assert draws[0].std() == pytest.approx(1, 0.05)
    assert (draws[0] * draws[1]).mean().abs() < 0.05


@pytest.mark.filterwarnings("ignore")
def test_dropout_below_opset_12_drops():
    model, x = build(lambda: [nn.Dropout(0.25)])
    mode = {"training": torch.onnx.TrainingMode.TRAINING, "do_constant_folding": False}
    torch.onnx.export(model, (x,), "net.onnx", dynamo=False, opset_version=11, **mode)
    assert 0.2 < (outputs_in_training("net.onnx", x)[0] == 0).float().mean() < 0.3
    torch.testing.assert_close(ooc.Trainer("net.onnx").predict(x), model.eval()(x))


def test_weights_that_the_older_exporter_merged_keep_their_names():
    model = nn.Sequential(nn.LayerNorm(4), nn.Linear(4, 4), nn.LayerNorm(4))
    torch.onnx.export(model.eval(), (torch.ones(2, 4),), "net.onnx", dynamo=False)
    assert ooc.Trainer("net.onnx").state_dict().keys() == model.state_dict().keys()
