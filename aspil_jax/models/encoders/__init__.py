"""Frozen pretrained encoders, which turn each image into one feature vector."""

from typing import NamedTuple


class Published(NamedTuple):
    repository: str  # on the Hugging Face Hub
    standardises_pixels: bool = True  # by the mean and deviation that the repository gives


ENCODERS = {
    "dinov2-small": Published("facebook/dinov2-small"),
    "dinov2-base": Published("facebook/dinov2-base"),
    # The published class-incremental results give it pixels from 0 to 1, against timm's advice.
    "vit-b16-21k": Published("timm/vit_base_patch16_224.augreg_in21k", standardises_pixels=False),
    "resnet18": Published("timm/resnet18.a1_in1k"),
}
DEFAULT_ENCODER = "dinov2-small"
