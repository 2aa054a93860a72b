"""A U-Net with parameter groups, OneCycle, clipping, a moving average and images of two sizes."""

import argparse

import torch
from torch import nn
from torch.nn import functional
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

import ooc

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--steps", type=int, default=20)
parser.add_argument("--width", type=int, default=64)
parser.add_argument("--size", type=int, default=512)
args = parser.parse_args()
torch.manual_seed(0)


def block(inputs: int, outputs: int) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class UNet(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.encoder = nn.ModuleList([block(3, width), block(width, 2 * width)])
        self.up = nn.ConvTranspose2d(2 * width, width, 2, stride=2)
        self.decoder = block(2 * width, width)
        self.head = nn.Conv2d(width, 2, 1)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        fine = self.encoder[0](images)
        coarse = self.encoder[1](functional.max_pool2d(fine, 2))
        return self.head(self.decoder(torch.cat([fine, self.up(coarse)], 1)))


def make_batch(size: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Blurred noise. The class is whether red is brighter than green."""
    images = functional.interpolate(torch.randn(2, 3, 8, 8), size, mode="bilinear")
    return images, (images[:, 0] > images[:, 1]).long()


model = UNet(args.width)
rest = [x for name, x in model.named_parameters() if not name.startswith("encoder")]
optimizer = torch.optim.AdamW(
    [{"params": model.encoder.parameters(), "weight_decay": 0.1}, {"params": rest}]
)
scheduler = torch.optim.lr_scheduler.OneCycleLR(optimizer, [1e-3, 1e-2], total_steps=args.steps)
model, optimizer = ooc.prepare(model, optimizer, device_memory="1GiB")
average = AveragedModel(model, multi_avg_fn=get_ema_multi_avg_fn(0.9), use_buffers=True)

for step in range(args.steps):
    images, masks = make_batch(args.size if step % 2 else args.size * 3 // 4)
    logits = model(images)
    loss = functional.cross_entropy(logits, masks)
    optimizer.zero_grad()
    loss.backward()
    nn.utils.clip_grad_norm_(model.parameters(), 0.5)
    optimizer.step()
    scheduler.step()
    average.update_parameters(model)
    print(f"loss {loss.item():.6f}, {(logits.argmax(1) == masks).float().mean():.0%} right")

images, masks = make_batch(args.size)
with torch.no_grad():
    print(f"The average's loss {functional.cross_entropy(average.eval()(images), masks):.6f}")
torch.save(average.module.state_dict(), "unet.pt")
