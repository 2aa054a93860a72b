"""An SRGAN with a perceptual loss: three models, which share one budget."""

import argparse

import torch
import torchvision
from torch import nn
from torch.nn import functional

import ooc

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--steps", type=int, default=20)
parser.add_argument("--width", type=int, default=64)
parser.add_argument("--blocks", type=int, default=16)
parser.add_argument("--size", type=int, default=256)
parser.add_argument("--vgg-layers", type=int, default=18)
parser.add_argument("--vgg-weights", help="such as IMAGENET1K_V1; random by default")
args = parser.parse_args()
torch.manual_seed(0)


class Residual(nn.Sequential):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x + super().forward(x)


def normalized(width: int, stride: int = 1) -> list[nn.Module]:
    return [nn.Conv2d(width, width, 3, stride, 1, bias=False), nn.BatchNorm2d(width)]


width = args.width
generator = nn.Sequential(
    nn.Conv2d(3, width, 9, padding=4),
    nn.PReLU(),
    *(Residual(*normalized(width), nn.PReLU(), *normalized(width)) for _ in range(args.blocks)),
    nn.Conv2d(width, 4 * width, 3, padding=1),
    nn.PixelShuffle(2),
    nn.PReLU(),
    nn.Conv2d(width, 3, 9, padding=4),
    nn.Sigmoid(),
)
critic = nn.Sequential(
    nn.Conv2d(3, width, 3, padding=1),
    nn.LeakyReLU(0.2),
    *normalized(width, stride=2),
    nn.LeakyReLU(0.2),
    nn.AdaptiveAvgPool2d(1),
    nn.Flatten(),
    nn.Linear(width, 1),
)
features = torchvision.models.vgg19(weights=args.vgg_weights).features[: args.vgg_layers]
features.eval().requires_grad_(False)
generator_optimizer = torch.optim.Adam(generator.parameters(), 1e-4)
critic_optimizer = torch.optim.Adam(critic.parameters(), 1e-4)

generator = ooc.prepare(generator, device_memory="1GiB")
critic = ooc.prepare(critic)
features = ooc.prepare(features)


def judged(images: torch.Tensor, as_real: bool) -> torch.Tensor:
    scores = critic(images)
    return functional.binary_cross_entropy_with_logits(scores, torch.full_like(scores, as_real))


for _ in range(args.steps):
    real = functional.interpolate(torch.rand(2, 3, 8, 8), args.size, mode="bicubic").clamp(0, 1)
    fake = generator(functional.avg_pool2d(real, 2))

    critic_loss = judged(real, as_real=True) + judged(fake.detach(), as_real=False)
    critic_optimizer.zero_grad()
    critic_loss.backward()
    critic_optimizer.step()

    loss = functional.mse_loss(features(fake), features(real)) + 0.01 * judged(fake, as_real=True)
    generator_optimizer.zero_grad()
    loss.backward()
    generator_optimizer.step()
    print(f"critic loss {critic_loss.item():.6f}, generator loss {loss.item():.6f}")
