"""Frozen pretrained encoders, which turn each image into one feature vector."""

from typing import NamedTuple


class HubModel(NamedTuple):
    repository: str  # on the Hugging Face Hub
    standardises_pixels: bool = True  # by the mean and deviation that the repository gives


HUB_MODELS = {
    "dinov2-small": HubModel("facebook/dinov2-small"),
    "dinov2-base": HubModel("facebook/dinov2-base"),
    # The published class-incremental results give it pixels from 0 to 1, against timm's advice.
    "vit-b16-21k": HubModel("timm/vit_base_patch16_224.augreg_in21k", standardises_pixels=False),
    "resnet18": HubModel("timm/resnet18.a1_in1k"),
    "mobilenetv4-small": HubModel("timm/mobilenetv4_conv_small.e2400_r224_in1k"),
}
DEFAULT_ENCODER, DEFAULT_PARTS = "dinov2-mobilenet", ("dinov2-small", "mobilenetv4-small")
ENCODERS = (DEFAULT_ENCODER, *HUB_MODELS)

USUAL_SIDE = 224  # an encoder reads images at a larger `data.image_size`, and ignores a smaller one
