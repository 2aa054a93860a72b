"""torchvision's Faster R-CNN. Its heads cannot be traced, so only the backbone is prepared."""

import argparse

import torch
from torchvision.models.detection import FasterRCNN
from torchvision.models.detection.backbone_utils import resnet_fpn_backbone

import ooc

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--steps", type=int, default=20)
parser.add_argument("--backbone", default="resnet50")
parser.add_argument("--size", type=int, default=800)
parser.add_argument("--proposals", type=int, default=512)
args = parser.parse_args()
torch.manual_seed(0)


def make_sample() -> tuple[torch.Tensor, dict[str, torch.Tensor]]:
    """A bright square on noise."""
    image, side = torch.rand(3, args.size, args.size) / 2, args.size // 2
    left, top = torch.randint(side, (2,)).tolist()
    image[:, top : top + side, left : left + side] += 0.5
    box = torch.tensor([[left, top, left + side, top + side]], dtype=torch.float32)
    return image, {"boxes": box, "labels": torch.tensor([1])}


model = FasterRCNN(
    resnet_fpn_backbone(backbone_name=args.backbone, weights=None, norm_layer=torch.nn.BatchNorm2d),
    num_classes=2,
    min_size=args.size,
    rpn_post_nms_top_n_train=args.proposals,
)
model.backbone = ooc.prepare(model.backbone, device_memory="1GiB")
optimizer = torch.optim.SGD(model.parameters(), 1e-4, momentum=0.9, weight_decay=5e-4)

for _ in range(args.steps):
    images, targets = zip(make_sample(), make_sample(), strict=True)
    loss = sum(model(list(images), list(targets)).values(), torch.zeros(()))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(f"loss {loss.item():.6f}")
