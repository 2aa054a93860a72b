"""An image classifier under PyTorch Lightning."""

import argparse
from typing import Any

import lightning
import torch
import torchvision
from torch.nn import functional
from torch.utils.data import DataLoader, TensorDataset

import ooc

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--steps", type=int, default=20)
parser.add_argument("--model", default="resnet50", help="one of torchvision's")
parser.add_argument("--size", type=int, default=224)
parser.add_argument("--resume", help="a checkpoint, such as last.ckpt")
args = parser.parse_args()
lightning.seed_everything(0)


class Classifier(lightning.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.net = torchvision.models.get_model(args.model, num_classes=3)
        self.net = ooc.prepare(self.net, device_memory="1GiB")

    def training_step(self, batch: list[torch.Tensor], _index: int) -> torch.Tensor:
        loss = functional.cross_entropy(self.net(batch[0]), batch[1])
        print(f"loss {loss.item():.6f}")
        return loss

    def validation_step(self, batch: list[torch.Tensor], _index: int) -> None:
        self.log("accuracy", (self.net(batch[0]).argmax(1) == batch[1]).float().mean())

    def configure_optimizers(self) -> Any:
        return torch.optim.SGD(self.parameters(), 1e-4, momentum=0.9)


# The class is the brightest colour.
colors = torch.randn(8, 3, 1, 1)
images = colors + torch.randn(8, 3, args.size, args.size)
loader = DataLoader(TensorDataset(images, colors.flatten(1).argmax(1)), batch_size=8)

trainer = lightning.Trainer(
    accelerator="cpu",  # PyTorch's own part. It keeps the Trainer from moving the model.
    max_epochs=args.steps,
    gradient_clip_val=5,
    enable_progress_bar=False,
)
trainer.fit(Classifier(), loader, loader, ckpt_path=args.resume)
trainer.save_checkpoint("last.ckpt")
