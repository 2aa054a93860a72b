"""A diffusion U-Net from diffusers, which learns to predict the noise."""

import argparse

import diffusers
import torch
from torch.nn import functional

import ooc

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--steps", type=int, default=20)
parser.add_argument("--width", type=int, default=128)
parser.add_argument("--size", type=int, default=64)
args = parser.parse_args()
torch.manual_seed(0)

model = diffusers.UNet2DModel(
    block_out_channels=(args.width, 2 * args.width),
    down_block_types=("DownBlock2D", "AttnDownBlock2D"),
    up_block_types=("AttnUpBlock2D", "UpBlock2D"),
    layers_per_block=1,
    norm_num_groups=4,
)
noiser = diffusers.DDPMScheduler()
optimizer = torch.optim.AdamW(model.parameters(), 1e-4)
scheduler = diffusers.optimization.get_cosine_schedule_with_warmup(optimizer, 2, args.steps)
model, optimizer = ooc.prepare(model, optimizer, device_memory="1GiB")

for _ in range(args.steps):
    images = functional.interpolate(torch.rand(4, 3, 4, 4), args.size, mode="bilinear") * 2 - 1
    noise = torch.randn_like(images)
    times = torch.randint(noiser.config.num_train_timesteps, (len(images),))
    loss = functional.mse_loss(model(noiser.add_noise(images, noise, times), times).sample, noise)
    loss.backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
    optimizer.step()
    scheduler.step()
    optimizer.zero_grad()
    print(f"loss {loss.item():.6f}")

model.save_pretrained("unet")
