"""MONAI's 3-D networks beside PyTorch, on the CPU and on the stand-in."""

import pytest
import torch
from families import assert_same_changes, compare_training, on_the_stand_in
from torch import nn

torch.jit.interface = lambda interface: interface  # MONAI's import calls it, and PyTorch lacks it.
from monai.networks import nets  # noqa: E402

SIDES = (16, 24, 32)
MODELS = {
    "UNet": (lambda: nets.UNet(3, 2, 3, (4, 8, 16), (2, 2), num_res_units=2), SIDES),
    "DynUNet": (lambda: nets.DynUNet(3, 2, 3, [3] * 3, [1, 2, 2], [2, 2], (4, 8, 16)), SIDES),
    "SegResNet": (
        lambda: nets.SegResNet(3, 8, 2, 3, blocks_down=(1, 2, 2), blocks_up=(1, 1)),
        SIDES,
    ),
    "SwinUNETR": (lambda: nets.SwinUNETR(2, 3, feature_size=12), (32, 32, 64)),
}


class Segmenting(nn.Module):
    def __init__(self, network):
        super().__init__()
        self.network = network

    def forward(self, image, labels):
        return nn.functional.cross_entropy(self.network(image), labels)


def smoothed(network):
    for layer in list(network.modules()):
        for name, child in layer.named_children():
            if isinstance(child, nn.ReLU | nn.LeakyReLU | nn.PReLU):
                setattr(layer, name, nn.SiLU())
    return network


def assert_same_overall(start, ours, theirs):
    def distance(weights):
        return torch.cat([(weights[name] - x).flatten() for name, x in theirs.items()]).norm()

    assert distance(ours) < 0.01 * distance(start)


@pytest.mark.parametrize("is_smooth", [False, True])
@pytest.mark.parametrize("name", MODELS)
def test_training_matches_pytorchs(name, is_smooth):
    """Rounding puts a few of a volume's many values on the other side of a ReLU's kink.

    That alone moves PyTorch's own weights by over a thousandth of their change from its float64
    run's. So only the smooth form of each network can be held to that, weight by weight.
    """
    torch.manual_seed(0)
    make, sides = MODELS[name]

    def draw():
        image = torch.randn(1, 2, *sides)
        return {"image": image, "labels": (image > 0).sum(1)}

    network = smoothed(make()) if is_smooth else make()
    compare_training(
        Segmenting(network), draw, assert_same_changes if is_smooth else assert_same_overall
    )


test_all_match_on_the_stand_in = on_the_stand_in(f"{__file__}::test_training_matches_pytorchs")
