"""ooc.prepare beside plain PyTorch."""

import copy
import dataclasses
import io
import os
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import peft
import pytest
import torch
import transformers as hf
from torch import nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

import ooc
from ooc._tiers import Tiers

pytestmark = pytest.mark.filterwarnings("error::ooc.Notice")


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.fixture
def runs(monkeypatch):
    """The routine and the pass of each run."""
    seen, run = [], Tiers.run
    monkeypatch.setattr(Tiers, "run", lambda *x, **y: (seen.append(x[1:3]), run(*x, **y)))
    return seen


class Net(nn.Module):
    """Its forward is a function of the module."""

    def __init__(self, function, **parts):
        super().__init__()
        self.function = function
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, *args, **kwargs):
        return self.function(self, *args, **kwargs)


def convnet(**norm):
    return nn.Sequential(
        nn.Conv2d(3, 8, 3, padding=1, bias=False),
        nn.BatchNorm2d(8, **norm),
        nn.SiLU(),
        nn.Conv2d(8, 2, 3),
    )


def assert_close(ours, theirs, tolerance=2e-5):
    torch.testing.assert_close(ours, theirs, rtol=10 * tolerance, atol=tolerance)


def compare(model, script, tolerance=2e-5, **settings):
    """What the script returns, the gradients and the state must all be PyTorch's."""
    plain = copy.deepcopy(model)
    assert ooc.prepare(model, **{"device_memory": "64KiB", **settings}) is model
    results = []
    for one in (model, plain):
        torch.manual_seed(1)
        results.append((script(one), [x.grad for x in one.parameters()], one.state_dict()))
    assert_close(*results, tolerance)


def train(model, optimizer, steps=3, size=16, after_step=lambda: None):
    losses = []
    for _ in range(steps):
        optimizer.zero_grad()
        losses.append((model(torch.randn(2, 3, size, size)) - 1).square().mean())
        losses[-1].backward()
        optimizer.step()
        after_step()
    return losses


@pytest.mark.parametrize(
    "kind, settings",
    [
        (torch.optim.SGD, {"momentum": 0.9, "dampening": 0.3, "weight_decay": 0.1}),
        (torch.optim.Adam, {"amsgrad": True, "weight_decay": 0.1}),
        (torch.optim.AdamW, {"fused": True}),
        (torch.optim.RMSprop, {"momentum": 0.5, "centered": True}),
    ],
)
def test_an_optimizer_runs_in_a_plan_and_follows_its_scheduler(kind, settings, runs):
    def script(model):
        groups = [{"params": model[:2].parameters()}, {"params": model[2:].parameters()}]
        optimizer = kind(groups, **settings)
        scheduler = torch.optim.lr_scheduler.OneCycleLR(optimizer, [1e-3, 3e-3], total_steps=8)
        losses = train(model, optimizer, 2, after_step=scheduler.step)
        file = io.BytesIO()
        torch.save(optimizer.state_dict(), file)
        optimizer.load_state_dict(torch.load(io.BytesIO(file.getvalue())))
        losses += train(model, optimizer, 2, after_step=scheduler.step)
        return losses, optimizer.state_dict()["state"]

    compare(convnet(), script)
    assert len(runs) == 4 * 4
    assert len({id(routine) for routine, _ in runs}) == 3


def random_network(draw):
    def block():
        body = draw.choice(
            [
                lambda: nn.Conv2d(6, 6, 3, padding=1, groups=draw.choice([1, 2, 6])),
                lambda: nn.Sequential(nn.MaxPool2d(2), nn.ConvTranspose2d(6, 6, 2, 2)),
                lambda: nn.Sequential(nn.BatchNorm2d(6).train(draw.random() < 0.5), nn.GELU()),
                lambda: nn.Sequential(nn.GroupNorm(2, 6), nn.Softmax(draw.choice([1, 3]))),
                lambda: nn.Sequential(nn.Linear(16, 16), nn.LayerNorm(16)),
                lambda: Net(lambda _, x: nn.functional.scaled_dot_product_attention(x, x, x)),
            ]
        )().requires_grad_(draw.random() < 0.7)
        join = draw.choice([torch.add, torch.mul, lambda x, y: torch.cat([x[:, :2], y[:, 2:]], 1)])
        return Net(lambda self, x: join(x.tanh(), self.body(x)), body=body)

    return nn.Sequential(*(block() for _ in range(5)))


@pytest.mark.parametrize("seed", range(int(os.environ.get("OOC_RANDOM_GRAPHS", 8))))
def test_the_two_passes_of_a_random_network_match_at_a_random_budget(seed):
    def script(model):
        x = torch.randn(2, 6, 16, 16, requires_grad=True)
        y = model(x)
        y.backward(torch.randn_like(y) / 32)
        return y, x.grad

    draw = random.Random(seed)
    compare(random_network(draw), script, device_memory=int(48 * 1024 * 20 ** draw.random()))


def test_another_optimizer_runs_in_pytorch_and_says_so():
    with pytest.warns(ooc.Notice, match="Adagrad runs in PyTorch") as notices:
        compare(convnet(), lambda model: train(model, torch.optim.Adagrad(model.parameters())))
    assert len(notices) == 1


def test_calls_may_interleave_and_the_forward_pass_is_never_repeated(runs):
    def script(model):
        x, y = (torch.randn(2, 3, size, size, requires_grad=True) for size in (16, 12))
        first, second, third = model(x), model(y), model(2 * x)
        (first * third).mean().backward(retain_graph=True)
        (first.mean() + second.square().mean()).backward()
        with pytest.raises(RuntimeError, match="second time"):
            first.sum().backward()
        return x.grad, y.grad

    compare(convnet(momentum=None), script)
    assert [which for _, which in runs] == [0, 0, 0, 1, 1, 1, 1]


def test_modes_freezing_and_attributes_may_change_later():
    def script(model):
        optimizer = torch.optim.Adam(model.parameters())
        model.body[0].requires_grad_(False)
        results = train(model, optimizer, 2)
        model.requires_grad_(True).factor = 3.0
        results += train(model, optimizer, 2)
        x = torch.randn(1, 3, 16, 16)
        with torch.inference_mode():
            results.append(model.eval()(x.clone()))
            model.offset.add_(1)
            results.append(model(x))
        return results

    model = Net(
        lambda self, x: self.body(x) * self.factor + self.offset, body=convnet(), factor=1.0
    )
    model.register_buffer("offset", torch.ones(1))
    compare(model, script)


@dataclasses.dataclass
class Parts:
    mean: torch.Tensor
    note: str


def test_arguments_and_results_keep_their_structure_and_unused_heads_get_no_gradient():
    def forward(self, pair, *, scale, extra):
        hidden = self.trunk(pair[0] + pair[1]["b"]) * scale + extra.mean
        parts = Parts(hidden.mean(), extra.note)
        return {
            "main": (self.main(hidden), None),
            "aux": self.aux(hidden),
            "parts": parts,
        }, hidden > 0

    def script(model):
        a, b = torch.randn(5, 4, requires_grad=True), torch.randn(4)
        named, signs = model((a, {"b": b}), scale=2, extra=Parts(torch.tensor(0.5), "kept"))
        assert named["parts"].note == "kept" and not signs.requires_grad
        named["main"][0].mul_(2).sum().add(named["parts"].mean).backward()
        assert model.aux.weight.grad is None
        return named["main"], named["aux"], signs, a.grad

    compare(Net(forward, trunk=nn.Linear(4, 6), main=nn.Linear(6, 2), aux=nn.Linear(6, 3)), script)


def test_buffers_and_inputs_that_the_forward_changes_do_change():
    def forward(self, x):
        y = self.linear(x.relu_())
        self.calls += 1
        self.mean = 0.9 * self.mean + 0.1 * y.detach().mean(0)
        return (y - self.mean) / self.calls.float()

    def script(model):
        inputs = [torch.randn(3, 4) for _ in range(3)]
        sum(model(x).square().sum() for x in inputs).backward()
        return inputs

    model = Net(forward, linear=nn.Linear(4, 2))
    model.register_buffer("calls", torch.tensor(0))
    model.register_buffer("mean", torch.zeros(2))
    compare(model, script)


def test_weight_norm_and_spectral_norm_follow_pytorch():
    norms = nn.utils.parametrizations
    model = nn.Sequential(
        norms.weight_norm(nn.Conv2d(3, 4, 3)),
        norms.spectral_norm(nn.Conv2d(4, 4, 3)),
        nn.utils.spectral_norm(nn.Conv2d(4, 2, 1)),
    )
    compare(model, lambda one: train(one, torch.optim.SGD(one.parameters(), 0.01)))


def test_dropout_follows_pytorchs_seed_and_the_backward_pass_has_the_same_draws():
    model = ooc.prepare(nn.Dropout(0.5))
    x = torch.ones(1000, requires_grad=True)
    torch.manual_seed(1)
    first, second = model(x), model(x)
    first.sum().backward()
    assert torch.equal(x.grad, first) and not torch.equal(first, second)
    torch.manual_seed(1)
    assert torch.equal(model(x), first)


def test_autocast_computes_as_bf16_does_and_saves_less():
    model, x = convnet(), torch.randn(2, 3, 64, 64)
    narrow = ooc.prepare(copy.deepcopy(model), precision="bf16", device_memory="1MiB")
    exact = ooc.prepare(model)(x)
    traffic = model.ooc_summary["traffic"]["to_host"]
    with torch.autocast("cpu"):
        rounded = model(x)
    assert torch.equal(rounded, narrow(x)) and not torch.equal(rounded, exact)
    assert_close(rounded, exact, 2e-2)
    assert model.ooc_summary["traffic"]["to_host"] < 0.8 * traffic


def llama():
    sizes = {"hidden_size": 32, "intermediate_size": 48, "num_attention_heads": 2}
    return hf.LlamaForCausalLM(hf.LlamaConfig(vocab_size=2048, num_hidden_layers=1, **sizes))


def test_logits_are_computed_only_if_read_and_then_from_the_weights_of_their_call(runs):
    def script(model):
        optimizer = torch.optim.SGD(model.parameters(), 1)
        ids = torch.randint(2048, (2, 32))
        first = model(input_ids=ids, labels=ids)
        assert isinstance(first, hf.utils.ModelOutput) and first.logits.shape == (2, 32, 2048)
        first.loss.backward()
        if hasattr(model, "ooc_summary"):
            assert len(runs) == 2
        optimizer.step()
        second = model(input_ids=ids, labels=ids)
        (second.loss + second.logits.square().mean()).backward()
        return first.loss, first.logits.clone(), second.loss

    compare(llama(), script, device_memory="256KiB")
    assert not any("result of 1" in routine.arguments[0] for routine, _ in runs[:4])


def test_a_model_on_the_meta_device_trains_with_its_state_and_activations_on_the_disk():
    llama().save_pretrained("base")
    config = peft.LoraConfig(r=2, target_modules="all-linear", modules_to_save=["lm_head"])
    with torch.device("meta"):
        model = peft.get_peft_model(llama(), config)
    ooc.prepare(
        model, weights="base", device_memory="256KiB", host_memory="3300KiB", spill_dir="spill"
    )
    model.save_pretrained("first")
    base = hf.AutoModelForCausalLM.from_pretrained("base")
    plain = peft.PeftModel.from_pretrained(base, "first", is_trainable=True)
    ids, results = torch.randint(2048, (8, 256)), []
    for one in (plain, model):
        optimizer = torch.optim.SGD(one.parameters(), 0.1, momentum=0.9)
        for _ in range(2):
            optimizer.zero_grad()
            results.append(one(input_ids=ids, labels=ids).loss)
            results[-1].backward()
            optimizer.step()
    assert_close((results[2:], model.state_dict()), (results[:2], plain.state_dict()))
    assert model.ooc_summary["traffic"]["disk_write"] > 2**20
    head = optimizer.state[model.lm_head.weight]["momentum_buffer"]
    assert head.untyped_storage().ooc_tier == "disk" and not os.listdir("spill")


def test_models_share_the_budgets_and_memory_does_not_grow():
    first = ooc.prepare(convnet(), device_memory="96KiB")
    second = ooc.prepare(convnet())
    tiers, taken = first.forward.shared.tiers, []
    optimizer = torch.optim.Adam(second.parameters())
    train(second, optimizer, 20, 32, lambda: taken.append(tiers.pool.ram_bytes()))
    assert second.ooc_summary["device_bytes"] <= 96 * 1024 < second.ooc_summary["in_core_bytes"]
    assert taken[0] == taken[-1] > 0
    with pytest.raises(ooc.BudgetError, match='Use device_memory="'):
        ooc.prepare(second, device_memory="1KiB")(torch.randn(2, 3, 32, 32))


def test_a_second_start_takes_the_plan_from_the_cache_and_gives_the_same_bits(monkeypatch, runs):
    monkeypatch.setenv("XDG_CACHE_HOME", os.getcwd())
    model, x = convnet(), torch.randn(2, 3, 32, 32)

    def start():
        twin = ooc.prepare(copy.deepcopy(model), device_memory="64KiB", host_memory="64MiB")
        twin(x).square().sum().backward()
        return runs[-1][0].was_remembered, twin.ooc_summary, twin[0].weight.grad.tolist()

    first = start()
    assert not first[0] and start() == (True, *first[1:])
    (entry,) = Path("ooc/plans").iterdir()
    entry.write_text(entry.read_text().replace('"tile_bytes":', '"tile_bytes":1'))
    assert start() == first


def test_a_copy_is_prepared_too_and_a_pickle_is_plain(runs):
    model, x, file = ooc.prepare(nn.Linear(3, 2)), torch.randn(4, 3), io.BytesIO()
    torch.save(model, file)
    assert b"ooc._" not in file.getvalue()
    loaded, twin = torch.load(io.BytesIO(file.getvalue()), weights_only=False), copy.deepcopy(model)
    model.weight.data.zero_()
    assert_close(twin(x), loaded(x))
    assert len(runs) == 1
    assert_close(model(x), model.bias.expand(4, 2))


def test_an_untraceable_model_names_the_line_and_the_parts_to_prepare():
    def forward(self, x):
        if x.sum() > 0:
            x = -x
        return self.small(self.large(x))

    model = Net(forward, small=nn.Linear(9, 1), large=nn.Sequential(nn.Linear(4, 9), nn.Tanh()))
    pattern = r'(?s)line \d+: if x.sum\(\) > 0.*values.*: "large" \(45 parameters\), "small"'
    with pytest.raises(ooc.InputError, match=pattern):
        ooc.prepare(model)(torch.ones(2, 4))
    with pytest.raises(RuntimeError, match="shapes cannot be multiplied"):
        model(torch.ones(2, 5))


@pytest.mark.parametrize(
    "effect, message",
    [
        (lambda self, y: y.register_hook(print), "register_hook"),
        (lambda self, y: setattr(self, "penalty", y.sum()), '"penalty".*Return that tensor'),
        (lambda self, y: setattr(self, "count", self.count + 1), '"count"'),
        (lambda self, y: self.seen.append(y), '"seen"'),
        (lambda self, y: random.random(), "random numbers"),
        (lambda self, y: self.generator.random(), "random numbers"),
        (lambda self, y: (setattr(self, "h", y + self.h), self.h), '"h"'),
        (lambda self, y: (self.none, setattr(self, "none", y), self.none), '"none"'),
        (lambda self, y: self.losses.update(a=y.sum()), '"losses"'),
        (lambda self, y: y.add_(self.outsiders[0]), "needs a gradient"),
        (
            lambda self, y: y.add_(
                F.batch_norm(y.expand(2, 2), self.h, self.h + 1, training=True)[0]
            ),
            "batch_norm",
        ),
    ],
)
def test_a_side_effect_that_would_be_lost_is_refused(effect, message):
    def forward(self, x):
        effect(self, y := self.linear(x))
        return y

    model = ooc.prepare(Net(forward, linear=nn.Linear(2, 2), count=0, seen=[], none=None))
    model.h, model.losses, model.generator = torch.ones(2), {"a": torch.ones(())}, random.Random()
    model.outsiders = [nn.Parameter(torch.ones(2))]
    with pytest.raises(ooc.InputError, match=message):
        model(torch.ones(1, 2))
    assert model.count == 0 and model.seen == []


@pytest.mark.parametrize(
    "make, shape",
    [
        (lambda: nn.Conv1d(3, 4, 5), (2, 3, 9)),
        (lambda: nn.ConvTranspose1d(3, 4, 2), (2, 3, 9)),
        (lambda: nn.Conv2d(3, 4, 2), (2, 3, 4, 5)),
        (lambda: nn.Conv3d(3, 4, (2, 3, 1)), (2, 3, 4, 5, 6)),
        (lambda: nn.ConvTranspose3d(3, 4, 2, 2), (2, 3, 4, 5, 6)),
        (lambda: nn.LayerNorm((3, 4, 5)), (2, 3, 4, 5)),
        *(
            (lambda s=s: Net(lambda self, x: x * self.w, w=nn.Parameter(torch.randn(s))), s)
            for s in [(2, 3, 4), (2, 3, 4, 5), (1, 3, 4, 5), (2, 3, 4, 5, 2)]
        ),
    ],
)
def test_gradients_of_any_rank_are_in_pytorchs_order(make, shape):
    def script(model):
        x = torch.randn(shape, requires_grad=True)
        found = torch.autograd.grad(model(x).sin().sum(), [x, *model.parameters()])
        return [gradient.view(-1) for gradient in found]

    compare(make(), script)


def test_any_attribute_that_forward_reads_is_followed():
    def forward(self, x, **more):
        self.rows = len(x)
        self.average.data = 0.5 * self.average + x.mean(0)
        if self.cache is None:
            self.cache = torch.arange(2.0)
        y = self.curve(self.linear(x)) * self.factor * getattr(self, "late", 1) * self.masks[0]
        y = y + self.cache + self.average + (0 if self.shift is None else self.shift)
        return torch.cat([y, *more.values()])

    def script(model):
        x, results = torch.randn(3, 2), []
        for change in (
            lambda: None,
            lambda: setattr(model, "factor", np.float32(3)),
            lambda: setattr(model, "late", 2),
            lambda: setattr(model, "curve", torch.cos),
            lambda: model.masks.insert(0, torch.tensor([2.0, 3.0])),
            lambda: model.masks[0].add_(1),
            lambda: setattr(model, "shift", torch.ones(2)),
        ):
            change()
            results += [model(x, z=x, a=2 * x), model.rows]
        return results

    parts = {"curve": torch.sin, "factor": np.float32(2), "masks": [torch.ones(2)], "cache": None}
    model = Net(forward, linear=nn.Linear(2, 2), **parts)
    model.register_buffer("shift", None)
    model.register_buffer("average", torch.zeros(2))
    compare(model, script)


def test_a_checkpoint_may_hold_the_first_call():
    def script(model):
        checkpoint(model, torch.randn(2, 3), use_reentrant=False).sin().sum().backward()

    compare(nn.Sequential(nn.Linear(3, 4), nn.Tanh()), script)


def test_lost_changes_to_arguments_are_refused_and_other_differences_are_told():
    with pytest.raises(ooc.InputError, match="needs a gradient"):
        ooc.prepare(nn.utils.spectral_norm(nn.Linear(2, 2)))(torch.ones(1, 2))
    with pytest.raises(ooc.InputError, match="changes a list"):
        ooc.prepare(Net(lambda self, parts: parts.pop() + 1))([torch.ones(2)])

    def forward(self, x):
        self.hidden = self.linear(x)
        return self.hidden.sum(), (0 * self.hidden).sqrt()

    model = ooc.prepare(Net(forward, linear=nn.Linear(2, 2)))
    with pytest.warns(ooc.Notice, match='"hidden"'):
        loss, _ = model(torch.ones(1, 2))
    with pytest.warns(ooc.Notice, match="Return it detached"):
        loss.backward()


def test_what_cannot_be_honoured_is_refused():
    model = ooc.prepare(nn.Sequential(nn.Linear(2, 2), nn.Tanh()))
    x = torch.ones(1, 2, requires_grad=True)
    with pytest.raises(ooc.InputError, match="double backward"):
        torch.autograd.grad(model(x).sum(), x, create_graph=True)
    result = model(x)
    model[0].weight.detach().add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        result.sum().backward()
    with (
        model[1].register_forward_hook(print),
        pytest.raises(ooc.InputError, match='"1" has a hook'),
    ):
        model(x)
    with pytest.raises(ooc.InputError, match="not a ndarray"):
        model(x.detach().numpy())
    with pytest.raises(ooc.InputError, match="meta device"):
        ooc.prepare(nn.Linear(2, 2, device="meta"))
    with pytest.raises(ooc.InputError, match="is an optimizer, not a Linear"):
        ooc.prepare(model, nn.Linear(2, 2))


def test_the_cuda_backend_gives_the_same_numbers_on_the_stand_in():
    stand_in = Path(ooc.__file__).parents[2] / "stand-in/libcuda.so.1"
    if not stand_in.exists():
        pytest.skip("this build has no stand-in")
    code = """
import torch, test_prepare as tests
def script(model):
    return tests.train(model, torch.optim.AdamW(model.parameters()))
model = tests.convnet()
tests.compare(model, script, backend="cuda", device_memory="256KiB")
assert model.ooc_summary["backend"] == "cuda"
ids = torch.randint(2048, (2, 32))
script = lambda model: model(ids, labels=ids).loss.backward()
tests.compare(tests.llama(), script, device_memory="512KiB")
"""
    path = os.pathsep.join([str(Path(__file__).parent), *sys.path])
    settings = {"LD_PRELOAD": str(stand_in), "PYTHONPATH": path}
    subprocess.run([sys.executable, "-c", code], env=os.environ | settings, check=True)
