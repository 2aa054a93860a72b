"""ooc.Trainer beside a training loop in PyTorch."""

import copy
import subprocess
import sys

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from torch import nn
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader, TensorDataset

import ooc


@pytest.fixture
def model():
    torch.manual_seed(0)
    return nn.Sequential(
        nn.Conv2d(3, 8, 3, padding=1, bias=False), nn.BatchNorm2d(8), nn.Tanh(), nn.Conv2d(8, 3, 1)
    )


@pytest.fixture
def samples(model):
    x = torch.randn(10, 3, 8, 8)
    return x, x.argmax(1)


def focal(output, target):
    losses = nn.functional.cross_entropy(output, target, reduction="none")
    return ((1 - (-losses).exp()) ** 2 * losses).mean()


@pytest.mark.parametrize(
    "loss, make_optimizer",
    [
        (nn.CrossEntropyLoss(torch.tensor([1.0, 2, 3])), lambda p: torch.optim.AdamW(p, 0.01)),
        (nn.CrossEntropyLoss(label_smoothing=0.1), lambda p: torch.optim.RMSprop(p, 0.01)),
        (focal, lambda p: torch.optim.SGD(p, 0.1, momentum=0.9, nesterov=True, weight_decay=0.1)),
    ],
)
def test_fitting_with_a_scheduler_matches_a_loop(model, samples, loss, make_optimizer):
    model[3].bias.requires_grad_(False)
    twin = copy.deepcopy(model)
    loader = DataLoader(TensorDataset(*samples), batch_size=4)
    ours, theirs = make_optimizer(model.parameters()), make_optimizer(twin.parameters())
    schedulers = [torch.optim.lr_scheduler.StepLR(one, 1, 0.5) for one in (ours, theirs)]
    trainer = ooc.Trainer(model, samples[0][:1], loss=loss, optimizer=ours)
    for _ in range(2):
        total = 0
        for x, y in loader:
            theirs.zero_grad()
            value = loss(twin(x), y)
            value.backward()
            theirs.step()
            total += value.item() * len(x)
        assert trainer.fit(loader, verbose=False) == pytest.approx([total / 10], 1e-5)
        for scheduler in schedulers:
            scheduler.step()
    assert model[1].num_batches_tracked == 0
    trainer.write_back()
    torch.testing.assert_close(model.state_dict(), twin.state_dict(), rtol=1e-4, atol=1e-5)


def test_a_loader_may_fork_workers(model, samples):
    trainers = [
        ooc.Trainer(model, samples[0], loss="cross_entropy", optimizer="adam") for _ in "ab"
    ]
    losses = [
        trainer.fit(DataLoader(TensorDataset(*samples), 4, num_workers=workers), 2, verbose=False)
        for workers, trainer in zip((0, 2), trainers, strict=True)
    ]
    assert losses[0] == losses[1]


def test_a_batch_norm_in_eval_mode_keeps_its_statistics(model, samples):
    model[1].eval()
    trainer = ooc.Trainer(model, samples[0], loss="cross_entropy", optimizer="adam")
    wanted = nn.functional.cross_entropy(model(samples[0]), samples[1]).item()
    assert trainer.step(*samples) == pytest.approx(wanted, 1e-5)
    trainer.write_back()
    assert model[1].running_mean.eq(0).all()
    assert model[1].weight.ne(1).all()


class Pair(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(4, 2)

    def forward(self, left, right):
        return {"sum": self.linear(left + right), "product": self.linear(left * right)}


def test_several_inputs_and_outputs():
    model, x = Pair(), (torch.randn(3, 4), torch.randn(3, 4))
    trainer = ooc.Trainer(model, x, output=["product", "sum"])
    torch.testing.assert_close(trainer.predict(x), model(*x))


def test_cuda_is_never_started(model, samples, monkeypatch):
    started = []
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "_lazy_init", lambda: started.append(True))
    trainer = ooc.Trainer(model, samples[0], loss=focal, optimizer="adam")
    trainer.step(*samples)
    trainer.write_back()
    assert started == []


def test_what_cannot_be_trained_is_named(model, samples):
    x = samples[0]
    with pytest.raises(ooc.InputError, match=r'(?s)lacks.*lgamma: in "forward"'):
        ooc.Trainer(
            type("Gamma", (nn.Module,), {"forward": lambda _, x: torch.randn_like(x).lgamma()})(), x
        )
    with pytest.raises(ooc.InputError, match=r"cannot export the model for an example of \[10, 2,"):
        ooc.Trainer(model, x[:, :2])
    with pytest.raises(ooc.InputError, match="track_running_stats=False"):
        ooc.Trainer(nn.InstanceNorm2d(3, track_running_stats=True), x)
    with pytest.raises(ooc.InputError, match="no optimizer like"):
        ooc.Trainer(model, x, loss="mse", optimizer=torch.optim.Adagrad(model.parameters()))
    with pytest.raises(ooc.InputError, match=r"model\.float\(\)"):
        ooc.Trainer(model.double(), x)


class Staged(nn.Module):
    def __init__(self, formula):
        super().__init__()
        self.first, self.second, self.unused = (nn.Linear(4, 4) for _ in range(3))
        self.alias, self.formula = self.second, formula
        self.register_buffer("variance", torch.rand(4) + 1)

    def forward(self, x):
        return self.second(self.formula(self.first, x)) * self.variance.sqrt()


class Heads(nn.Module):
    def __init__(self):
        super().__init__()
        self.main, self.aux = nn.Linear(4, 4), nn.Linear(4, 4)

    def forward(self, x):
        return {"out": self.main(x), "aux": self.aux(x)}


X = torch.linspace(-1, 1, 12).view(3, 4)


def staged_trainer(formula=lambda layer, x: layer(x), **arguments):
    model = Staged(formula)
    settings = {"loss": "mse", "optimizer": torch.optim.SGD(model.parameters(), 0.1)}
    return model, ooc.Trainer(model, X, **(settings | arguments))


def without_gradients(layer, x):
    with torch.no_grad():
        return layer(x)


@pytest.mark.parametrize(
    "formula",
    [
        lambda layer, x: layer(x).detach(),
        lambda layer, x: layer(x) * layer(x).detach(),
        without_gradients,
        lambda layer, x: checkpoint(layer, x, use_reentrant=False),
        lambda layer, x: checkpoint(layer, x, use_reentrant=True),
    ],
)
def test_gradients_stop_where_they_do_in_pytorch(formula):
    model, trainer = staged_trainer(formula)
    twin = copy.deepcopy(model)
    nn.functional.mse_loss(twin(X.clone().requires_grad_()), X).backward()
    torch.optim.SGD(twin.parameters(), 0.1).step()
    trainer.step(X, X)
    trainer.write_back()
    torch.testing.assert_close(model.state_dict(), twin.state_dict())


class Reversal(torch.autograd.Function):
    forward = staticmethod(lambda _, x: x.clone())
    backward = staticmethod(lambda _, gradient: -gradient)


def test_gradients_that_would_differ_are_not_passed_over():
    with pytest.warns(ooc.Notice, match="backward of Reversal"):
        staged_trainer(lambda layer, x: Reversal.apply(layer(x)))
    model, trainer = staged_trainer(loss=lambda out: out.sum() + model.first.weight.abs().sum())
    with pytest.raises(ooc.InputError, match="reads the module's parameters"):
        trainer.step(X)


def test_later_changes_to_the_module_are_not_passed_over():
    model, trainer = staged_trainer()
    nn.init.zeros_(model.first.weight)
    with pytest.warns(ooc.Notice, match="goes on with its own copy"):
        trainer.step(X, X)
    model.first.requires_grad_(False)
    with pytest.raises(ooc.InputError, match="make a new trainer"):
        trainer.step(X, X)


def test_a_file_of_weights_has_the_modules_whole_state():
    model, trainer = staged_trainer()
    trainer.step(X, X)
    trainer.save("trained.safetensors")
    trainer.write_back()
    torch.testing.assert_close(load_file("trained.safetensors"), dict(model.state_dict()))

    with pytest.raises(ooc.InputError, match='has built "variance" into the model'):
        staged_trainer(weights="trained.safetensors")
    other = Staged(model.formula)
    other.variance.copy_(model.variance)
    ooc.Trainer(other, X, weights="trained.safetensors").write_back()
    torch.testing.assert_close(other.state_dict(), model.state_dict())


@pytest.mark.parametrize("settings", [{"ignore_index": 0}, {"weight": torch.tensor([9.0, 1, 1])}])
def test_evaluation_weighs_samples_as_the_loss_does(model, samples, settings):
    x, y = samples
    y[:4], loss = 0, nn.CrossEntropyLoss(**settings)
    trainer = ooc.Trainer(model, x[:4], loss=loss)
    assert trainer.evaluate(x, y) == pytest.approx(loss(model.eval()(x), y).item(), 1e-5)


def test_a_parameter_that_gets_no_gradient_is_named():
    with pytest.warns(ooc.Notice, match='does not use "unused.weight", "unused.bias"'):
        staged_trainer()
    heads = Heads()
    with pytest.warns(ooc.Notice, match=r'no loss depends on "aux\.bias", "aux\.weight"'):
        ooc.Trainer(heads, X, loss="mse", optimizer="sgd")
    both = {"output": ["out", "aux"], "optimizer": "sgd"}
    trainer = ooc.Trainer(heads, X, loss=lambda outputs: outputs["out"].mean(), **both)
    with pytest.warns(ooc.Notice, match='does not depend on the output "aux"'):
        trainer.step(X)


def test_a_loss_that_runs_in_pytorch_says_so(model, samples, recwarn):
    ooc.Trainer(model, samples[0], loss=nn.CrossEntropyLoss(), optimizer="sgd")
    assert not [warning for warning in recwarn if warning.category is ooc.Notice]
    with pytest.warns(ooc.Notice, match="The loss focal runs in PyTorch on the CPU"):
        ooc.Trainer(model, samples[0], loss=focal, optimizer="sgd")


def test_evaluating_one_sample_needs_no_training_plan_and_ends_no_step():
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4))
    loss, labels = nn.CrossEntropyLoss(torch.tensor([1.0, 2, 3, 4])), torch.arange(3)
    trainers = [ooc.Trainer(model, X, loss=loss, optimizer="adam", accumulate=2) for _ in "ab"]
    for trainer in trainers:
        trainer.step(X, labels)
    wanted = loss(model.eval()(X[:1]), labels[:1]).item()
    model.train()
    assert trainers[0].evaluate(X[:1], labels[:1]) == pytest.approx(wanted, 1e-5)
    assert trainers[0].steps_done == 0
    for trainer in trainers:
        trainer.step(X * X, labels)
    torch.testing.assert_close(*(trainer.state_dict() for trainer in trainers), rtol=0, atol=0)


def test_integer_inputs_are_numbers_or_indices(model):
    pixels = torch.randint(256, (2, 3, 8, 8), dtype=torch.uint8)
    predicted = ooc.Trainer(model, pixels).predict(pixels)
    torch.testing.assert_close(predicted, model.eval()(pixels.float()), rtol=1e-4, atol=1e-4)
    table, ids = nn.Embedding(9, 4), torch.randint(9, (2, 5))
    torch.testing.assert_close(ooc.Trainer(table, ids).predict(ids), table(ids))


@pytest.mark.parametrize("loss", ["cross_entropy", focal])
def test_a_loader_may_also_yield_names(model, samples, loss):
    named = [(x, y, f"{i}.png") for i, (x, y) in enumerate(zip(*samples, strict=True))]
    losses = [
        ooc.Trainer(model, samples[0], loss=loss, optimizer="sgd").fit(loader)
        for loader in (DataLoader(named, 5), DataLoader(TensorDataset(*samples), 5))
    ]
    assert losses[0] == losses[1]


def test_a_loss_in_pytorch_gets_texts_and_probabilities(model, samples):
    x = samples[0]
    trainer = ooc.Trainer(model, x, loss=lambda out, texts: 0 * out.sum() + len(texts[0]))
    assert trainer.evaluate([(x, ["abc"] * 10)]) == 3
    loss, soft = nn.CrossEntropyLoss(label_smoothing=0.1), x.softmax(1)
    trainer = ooc.Trainer(model, x, loss=loss, optimizer="sgd")
    assert trainer.step(x, soft) == pytest.approx(loss(model(x), soft).item(), 1e-5)


def test_a_batch_norm_with_no_momentum_goes_on_averaging(model, samples):
    model[1].momentum = None
    x, y = samples
    model(x + 1)
    trainer = ooc.Trainer(model, x, loss="cross_entropy", optimizer={"op": "sgd", "lr": 0})
    twin = copy.deepcopy(model)
    for factor in (2, 3):
        trainer.step(factor * x, y)
        twin(factor * x)
    trainer.write_back()
    torch.testing.assert_close(model.state_dict(), twin.state_dict())


def test_groups_with_their_own_settings_and_mixed_image_sizes_match_a_loop(model):
    def optimizer_of(net):
        groups = [
            {"params": net[0].parameters(), "lr": 0.01},
            {"params": net[1].parameters(), "weight_decay": 0},
            {"params": net[3].parameters(), "momentum": 0.5},
        ]
        optimizer = torch.optim.SGD(groups, 0.1, momentum=0.9, weight_decay=0.1)
        factors = [lambda i: 1, lambda i: 0.5**i, lambda i: 1 + i]
        return optimizer, torch.optim.lr_scheduler.LambdaLR(optimizer, factors)

    twin = copy.deepcopy(model)
    (ours, our_scheduler), (theirs, their_scheduler) = optimizer_of(model), optimizer_of(twin)
    batches = [torch.randn(2, 3, *size) for size in [(8, 8), (6, 12), (8, 8), (6, 12)]]
    trainer = ooc.Trainer(model, batches[0], loss=nn.CrossEntropyLoss(), optimizer=ours)
    model.eval()  # A later export must not see it.
    for x in batches:
        theirs.zero_grad()
        loss = nn.functional.cross_entropy(twin(x), x.argmax(1))
        loss.backward()
        theirs.step()
        assert trainer.step(x, x.argmax(1)) == pytest.approx(loss.item(), 1e-5)
        our_scheduler.step()
        their_scheduler.step()
    trainer.write_back()
    torch.testing.assert_close(model.state_dict(), twin.state_dict())


def test_a_new_image_size_has_its_own_constants_and_batch_size_but_no_copy_of_the_weights(tmp_path):
    class Scaled(nn.Conv2d):
        def forward(self, x):
            return super().forward(x * torch.tensor([[[2 / x.shape[3]]], [[2 / x.shape[2]]]]))

    net = Scaled(2, 4096, 3)
    trainer = ooc.Trainer(net, torch.randn(16, 2, 4, 4), spill_dir=tmp_path / "spill")
    for size in [(5, 9), (4, 4), (7, 3), (5, 9)]:
        x = torch.randn(1, 2, *size)
        torch.testing.assert_close(trainer.predict(x), net(x))
    stored = sum(file.stat().st_size for file in (tmp_path / "spill").glob("*/*"))
    assert stored < 1.5 * 4 * net.weight.numel()
    assert trainer._runner.sizes_of(trainer._model._variants[1].graph) == {1}


def test_weights_inside_the_output_folder_are_never_deleted(model, samples):
    with ooc.Trainer(model, samples[0], loss="cross_entropy", optimizer="sgd", out="run") as first:
        first.finish()
    with pytest.raises(ooc.InputError, match="another out"):
        ooc.Trainer(model, samples[0], weights="run/weights.safetensors", out="run", overwrite=True)
    assert load_file("run/weights.safetensors").keys() == model.state_dict().keys()


@pytest.mark.parametrize("dtype", ["f4", "f8", ">f4", "f2", "u1", "i2", "u2"])
def test_an_array_is_read_whatever_its_type_and_strides(model, samples, dtype):
    x = samples[0][:2]
    stored = (np.moveaxis(x.numpy(), 1, -1).clip(0, 2) * 50).astype(dtype, order="C")
    view = np.moveaxis(stored, -1, 1)[..., ::-1]
    torch.onnx.export(model.eval(), (x,), "net.onnx")
    trainer = ooc.Trainer("net.onnx", x)
    assert np.array_equal(trainer.predict(view), trainer.predict(view.astype("f4", order="C")))


MAPPED = """
import numpy as np, ooc, threading, time, torch
class Net(torch.nn.Conv2d):
    def forward(self, x):
        return super().forward(x.permute(0, 3, 1, 2).float() / 255).mean((2, 3))
def own_bytes():
    return 1024 * int(open("/proc/self/status").read().split("RssAnon:")[1].split()[0])
def watch():
    while time.sleep(0.002) is None:
        seen.append(own_bytes())
x, y = np.memmap("x", "u1", "w+", shape=(1, 8192, 8192, 3)), np.array([1])
settings = {"device_memory": "16MiB", "host_memory": "32MiB", "optimizer": "sgd"}
ooc.Trainer(Net(3, 2, 4, 4), x[:, :8, :8], loss="cross_entropy", **settings).step(x[:, :8, :8], y)
seen = [own_bytes()]
threading.Thread(target=watch, daemon=True).start()
ooc.Trainer(Net(3, 2, 4, 4), x, loss="cross_entropy", **settings).step(x, y)
print((max(seen) - seen[0]) / x.size)
"""


def test_a_memory_map_is_not_copied():
    assert float(subprocess.check_output([sys.executable, "-c", MAPPED])) < 0.7
