"""The ResNet and iCaRL's loss in PyTorch, shared by both PyTorch loops."""

import copy

import torch
from torch import nn

from benchmarks.rivals.protocol import Settings

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")


class ConvNorm(nn.Sequential):
    def __init__(self, inputs: int, outputs: int, size: int, stride: int) -> None:
        convolution = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
        nn.init.kaiming_normal_(convolution.weight, mode="fan_out")
        super().__init__(convolution, nn.BatchNorm2d(outputs))


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int, last_gamma: float) -> None:
        super().__init__()
        self.first = ConvNorm(inputs, outputs, 3, stride)
        self.second = ConvNorm(outputs, outputs, 3, 1)
        nn.init.constant_(self.second[1].weight, last_gamma)
        self.shortcut = ConvNorm(inputs, outputs, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.second(self.first(x).relu_()).add_(self.shortcut(x)).relu_()


class ResNet(nn.Module):
    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.backbone = nn.Sequential(
            ConvNorm(3, settings.width, 3, settings.stem_stride),
            nn.ReLU(inplace=True),
            *(Block(*shape, settings.last_gamma) for shape in settings.block_shapes()),
            nn.AdaptiveAvgPool2d(1),
            nn.Flatten(),
        )
        features = settings.width * 2 ** (len(settings.depths) - 1)
        self.head = nn.Linear(features, sum(settings.task_sizes))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.head(self.backbone(x))

    def frozen_copy(self) -> "ResNet":
        return copy.deepcopy(self).eval().requires_grad_(False)

    def folded_copy(self) -> "ResNet":
        """A frozen copy, with each BatchNorm folded into its convolution."""
        folded = self.frozen_copy()
        for pair in [module for module in folded.modules() if isinstance(module, ConvNorm)]:
            pair[0], pair[1] = nn.utils.fuse_conv_bn_eval(*pair), nn.Identity()
        return folded


def icarl_loss(
    logits: torch.Tensor,
    labels: torch.Tensor,
    teacher_logits: torch.Tensor | None,
    old: torch.Tensor | int,
    seen: torch.Tensor | int,
) -> torch.Tensor:
    classes = torch.arange(logits.shape[1], device=logits.device)
    targets = (labels[:, None] == classes).float()
    if teacher_logits is not None:
        targets = torch.where(classes < old, teacher_logits.float().sigmoid(), targets)
    each = nn.functional.binary_cross_entropy_with_logits(logits.float(), targets, reduction="none")
    return (each * (classes < seen)).sum(1).mean()


def sgd(network: nn.Module, settings: Settings, fused: bool | None = None) -> torch.optim.SGD:
    return torch.optim.SGD(
        network.parameters(),
        settings.rate,
        settings.momentum,
        weight_decay=settings.weight_decay,
        nesterov=True,
        fused=fused,
    )


def wait() -> None:
    if DEVICE.type == "cuda":
        torch.cuda.synchronize()
