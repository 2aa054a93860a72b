"""The operators of a traced module, each beside PyTorch's value and gradient."""

import math

import pytest
import torch
from torch import nn
from torch.nn import functional as F

import ooc

CAUSAL = torch.ones(6, 6, dtype=torch.bool).tril()
WINDOW = CAUSAL.triu(-2)
LOWEST = torch.finfo(torch.float32).min


def attend(q, k, v, **settings):
    return F.scaled_dot_product_attention(q, k, v, **settings)


def rotary(x, ids):
    angles = (ids[:, None, :, None] * torch.tensor([1, 0.3, 0.1, 0.03])).repeat(1, 1, 1, 2)
    return x * angles.cos() + torch.cat([-x[..., 4:], x[..., :4]], -1) * angles.sin()


def assigned(x, ids):
    y = x * 1
    before = y.transpose(1, 2)
    y[:, 1] = x[:, 2].tanh()
    y[..., 1::3] *= 2
    y.view(2, -1)[0, :5].zero_()
    return before + 1


def partly_frozen(x, ids):
    clipped = x + 1
    with torch.no_grad():
        gain = x.sigmoid()
        clipped.clamp_(-0.5, 0.5)
    return x * gain + x.detach().tanh() + clipped.exp()


def eager(x, ids):
    mask = torch.zeros(2, 1, 6, 6).masked_fill(~CAUSAL | (ids[:, None, None] < 3), LOWEST)
    return ((x @ x.flip(1).mT / 3 + mask).softmax(-1)) @ x.tanh()


# Each takes x of [2, 4, 6, 8], which learns, and ids of [2, 6], from 0 to 7.
FORMULAS = {
    "moves": [
        lambda x, ids: x.reshape(2, 6, 4, 8).transpose(1, 3).reshape(3, 128).t().contiguous() * 2,
        lambda x, ids: x.view(2, 2, 2, 3, 2, 2, 4).permute(0, 5, 2, 6, 1, 4, 3)[:, :, 1].exp(),
        lambda x, ids: torch.stack([*x.unbind(1), x[:, 0] * 2], -1)[:, 1:5:2, ::3],
        lambda x, ids: torch.cat(x.split([1, 5, 2], -1)[::-1], 3).roll((1, -2), (1, 2)),
        lambda x, ids: x[:, :, :1].expand(2, 4, 3, 8).reshape(2, 12, 8).repeat(1, 2, 1).sin(),
        lambda x, ids: F.pad(x, (1, 2, -1, 3), value=0.5) + F.pad(x, (1, 2, 1, 1), "reflect"),
        lambda x, ids: x.repeat_interleave(2, 1).flip(2).tril(1) + x.triu(-1).sum(),
        lambda x, ids: F.pixel_shuffle(x, 2) * x.mean((0, 1, 2, 3)),
        assigned,
        partly_frozen,
    ],
    "lookups": [
        lambda x, ids: F.embedding(ids, x.view(8, -1), padding_idx=2),
        lambda x, ids: x[torch.arange(2), :, ids.argmax(1)] + x[:, ids[0, :1] % 4 - 4, 0],
        lambda x, ids: x.gather(3, ids[:, None, :, None].expand(2, 4, 6, 1)),
        lambda x, ids: x.gather(2, (ids % 6)[:, None, :, None].expand(2, 3, 6, 5)),
        lambda x, ids: x.index_select(3, ids.cumsum(1)[1] % 8),
    ],
    "elements": [
        lambda x, ids: x * (((x > -99).sum() - 343) // 41) + (x * 0).std(-1, keepdim=True),
        lambda x, ids: 0.5 * x * (1 + torch.tanh(0.7978845608 * (x + 0.044715 * x**3))),
        lambda x, ids: x * (1 + torch.erf(x / math.sqrt(2))) + x * (1.702 * x).sigmoid(),
        lambda x, ids: F.silu(x) * x.cos() + F.gelu(x) * x.flip(0) + F.glu(x).sum(),
        lambda x, ids: torch.where(x > 0.3, x / (x.abs() + 1), 1 - x).clamp(-0.5, 1.2),
        lambda x, ids: torch.minimum(x, x.mean(2, True)) * ((x < 1) & ~(x <= -1) | (x == 2)),
        lambda x, ids: F.selu(x) + F.logsigmoid(x) + 2**x + x * (3 * x).long() + x % 0.7,
        lambda x, ids: F.normalize(x, dim=1) + x.std(-1, keepdim=True) + x.amax((1, 3), True),
        lambda x, ids: x.cumsum(2).logsumexp(1) + x.softmax(1).log_softmax(2).max(1).values,
        lambda x, ids: x * torch.rsqrt(x.pow(2).mean(-1, True) + 1e-3) * x[0, 0, 0],
        lambda x, ids: F.layer_norm(x, (6, 8), x[0, 0], x[1, 1]) + F.rms_norm(x, (8,), x[0, 1, 0]),
    ],
    "products": [
        lambda x, ids: torch.einsum("bhqd,bgqd->bhg", x, x.tanh()),
        lambda x, ids: x @ x[0, 0, 0] + (x[:1, :, :, :6] @ x[:, :1]).sum(-1),
        lambda x, ids: torch.baddbmm(x[0, :, :, :6], x[0], x[1].mT, beta=0.5, alpha=2),
        lambda x, ids: F.conv2d(x, x[:, :, :3, :3], x[:, 0, 0, 0], 2, 1),
        lambda x, ids: F.conv_transpose1d(x[0], x[1, :, :, :3].permute(1, 0, 2), stride=2),
        lambda x, ids: F.interpolate(F.group_norm(x, 2), scale_factor=2, mode="bilinear"),
        lambda x, ids: F.max_pool2d(x, 2) + F.adaptive_avg_pool2d(x, (3, 4)) + F.avg_pool2d(x, 2),
    ],
    "attention": [
        lambda x, ids: attend(x, x.tanh()[:, :2], x[:, 2:, :, :5], is_causal=True, enable_gqa=True),
        lambda x, ids: attend(x, x, x, attn_mask=WINDOW & (ids[:, None, None] > 2), scale=0.2),
        lambda x, ids: attend(x[:, :, :2], x, x.sin(), attn_mask=x[0, :, 2:4, :6]),
        lambda x, ids: attend(x[0], x[1], x[1], attn_mask=ids[0].float()),
        lambda x, ids: attend(rotary(x, ids), rotary(x.tanh(), ids), x, attn_mask=CAUSAL.T),
        eager,
        lambda x, ids: (x @ x.mT)
        .masked_fill(~CAUSAL | (ids[:, None, None] < 5), LOWEST)
        .softmax(-1)
        @ x,
    ],
    "losses": [
        lambda x, ids: F.cross_entropy(
            x[0, 0].masked_fill(torch.arange(8) == 0, -math.inf), ids[0] % 2, ignore_index=0
        ),
        lambda x, ids: F.cross_entropy(
            F.linear(x[:, 0], x[0, 1:3].flatten(0, 1))[:, :-1].mT / 2, ids[:, 1:]
        ),
        lambda x, ids: F.cross_entropy(
            F.linear(x[:, 1], x[0, :, :2].flatten(0, 1), x[1, 0, 0]).view(-1, 8),
            ids.view(-1),
            ignore_index=3,
            reduction="none",
        ),
        lambda x, ids: F.cross_entropy(x[:, 0].mT, ids, torch.arange(1.0, 9), label_smoothing=0.1),
        lambda x, ids: F.cross_entropy(x, x.flip(0).softmax(1)) + F.nll_loss(x[0, 0], ids[0]),
        lambda x, ids: F.binary_cross_entropy_with_logits(x, x.flip(1).sigmoid())
        + F.l1_loss(x, x.flip(2)),
        lambda x, ids: F.smooth_l1_loss(x, x.flip(3))
        + F.kl_div(x, x.flip(0).softmax(1), reduction="sum"),
    ],
}


class Formulas(nn.Module):
    """Each formula has a weight of its own, so a step of SGD shows each one's gradient."""

    def __init__(self, formulas):
        super().__init__()
        self.formulas = formulas
        self.weights = nn.ParameterList(torch.randn(2, 4, 6, 8) for _ in formulas)

    def forward(self, noise, ids):
        results = [f(x + noise, ids) for f, x in zip(self.formulas, self.weights, strict=True)]
        return sum((y * torch.arange(y.numel()).view(y.shape).cos()).sum() for y in results)


@pytest.mark.parametrize("group", FORMULAS)
def test_values_and_gradients_are_pytorchs(group):
    torch.manual_seed(1)
    model = Formulas(FORMULAS[group])
    example, batch = (
        {"noise": torch.randn(2, 4, 6, 8), "ids": torch.randint(0, 8, (2, 6))} for _ in "ab"
    )
    trainer = ooc.Trainer(model, example, loss="model", optimizer={"op": "sgd", "lr": 1})
    trainer.replan(device_memory=trainer.summary.minimum_device_bytes)
    loss = model(**batch)
    loss.backward()
    assert trainer.step(batch) == pytest.approx(loss.item(), rel=1e-5, abs=2e-4)
    stepped = trainer.state_dict()
    for name, weight in model.named_parameters():
        ours = weight.detach() - torch.from_numpy(stepped[name])
        torch.testing.assert_close(
            ours, weight.grad, rtol=1e-4, atol=5e-5, msg=lambda text, n=name: f"{n}: {text}"
        )


class Random(nn.Module):
    def __init__(self):
        super().__init__()
        self.gains = nn.Parameter(torch.ones(4, 4096))

    def forward(self, x):
        a, b, c, d = self.gains * x
        kept = torch.empty_like(b).bernoulli_(0.25) if self.training else 0.25
        values = d.view(1, 4096, 1, 1)
        ones = torch.ones(1, 4096, 1, 1)
        attended = attend(ones, ones, values, dropout_p=0.5 * self.training)
        return (
            F.dropout(a, 0.2, self.training).sum()
            + (b * kept).sum()
            + (c * torch.randn_like(c)).sum()
            + attended.sum()
        )


def test_random_draws_have_their_distributions_and_evaluation_has_no_dropout():
    x = torch.ones(1, 4096)
    trainer = ooc.Trainer(Random(), x, loss="model", optimizer={"op": "sgd", "lr": 1})
    assert trainer.evaluate(x) == pytest.approx(2.25 * 4096, abs=300)
    trainer.step(x)
    dropped, kept, normal, attended = 1 - torch.from_numpy(trainer.state_dict()["gains"])
    assert set(dropped.tolist()) == {0, 1.25} and dropped.mean() == pytest.approx(1, abs=0.04)
    assert set(kept.tolist()) == {0, 1} and kept.mean() == pytest.approx(0.25, abs=0.03)
    assert set(attended.tolist()) == {0, 2} and attended.mean() == pytest.approx(1, abs=0.06)
    assert (normal.mean(), normal.std()) == pytest.approx((0, 1), abs=0.06)


class Odd(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def test_one_error_lists_every_missing_operator_with_its_module():
    parts = [
        Odd(torch.lgamma),
        nn.Linear(4, 4),
        Odd(lambda x: x.sort().values),
        Odd(torch.lgamma),
        Odd(torch.sum),
    ]
    with pytest.raises(
        ooc.InputError, match=r'lacks.*\n  lgamma: in "1" and 1 more\n  sort: in "3"$'
    ):
        ooc.Trainer(
            nn.Sequential(nn.Linear(4, 4), *parts), torch.ones(2, 4), loss="model", optimizer="sgd"
        )
