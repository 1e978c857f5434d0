"""A narrow MobileNetV4-Conv-Small with random weights, in NumPy and in timm's layout."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from tiny_vit import write_encoder

MEAN, DEVIATION = (0.5, 0.4, 0.3), (0.2, 0.3, 0.4)
CONFIG = {
    "architecture": "mobilenetv4_conv_small",
    "pretrained_cfg": {"mean": MEAN, "std": DEVIATION, "input_size": [3, 96, 96]},
}
# The sides of each bottleneck's two depthwise kernels, from the paper's table.
LEVELS = {
    2: [(5, 5), (0, 3), (0, 3), (0, 3), (0, 3), (3, 0)],
    3: [(3, 3), (5, 5), (0, 5), (0, 5), (0, 3), (0, 3)],
}


def reference_map(images, tensors):
    """Returns the last map, with its channels last. It draws each tensor that `tensors` lacks."""
    random = np.random.default_rng(0)

    def layer(x, conv, norm, outputs, size=1, stride=1):
        """With no `outputs`, it is depthwise."""
        shape = (outputs, x.shape[-1], size, size) if outputs else (x.shape[-1], 1, size, size)
        drawn = np.float32(random.normal(0, np.prod(shape[1:]) ** -0.5, shape))
        kernel = tensors.setdefault(f"{conv}.weight", drawn)
        padded = np.pad(x, [(0, 0), (size // 2,) * 2, (size // 2,) * 2, (0, 0)])
        windows = sliding_window_view(padded, (size, size), (1, 2))[:, ::stride, ::stride]
        y = np.einsum("nhwcij,ocij->nhwo" if outputs else "nhwcij,cuij->nhwc", windows, kernel)
        spans = {"weight": 1, "bias": 0.1, "running_mean": 0, "running_var": 1}
        gamma, beta, mean, variance = (
            tensors.setdefault(f"{norm}.{name}", np.float32(random.normal(at, 0.1, shape[0])))
            for name, at in spans.items()
        )
        return gamma * (y - mean) / np.sqrt(variance + 1e-5) + beta

    def named(x, name, *sizes, norm="bn"):
        return layer(x, f"blocks.{name}.conv", f"blocks.{name}.{norm}", *sizes)

    x = layer((images / 255 - MEAN) / DEVIATION, "conv_stem", "bn1", 8, 3, 2).clip(0)
    for level in (0, 1):
        x = named(x, f"{level}.0", 8, 3, 2, norm="bn1").clip(0)
        x = named(x, f"{level}.1", 8, norm="bn1").clip(0)
    for level, blocks in LEVELS.items():
        for block, (start, middle) in enumerate(blocks):
            name = f"{level}.{block}"
            y = named(x, f"{name}.dw_start", 0, start) if start else x
            y = named(y, f"{name}.pw_exp", 12).clip(0)
            y = named(y, f"{name}.dw_mid", 0, middle, 1 if block else 2).clip(0) if middle else y
            y = named(y, f"{name}.pw_proj", 8)
            x = x + y if block else y
    return named(x, "4.0", 32, norm="bn1").clip(0)


def write_mobilenet(folder):
    reference_map(np.zeros((1, 8, 8, 3)), tensors := {})
    return write_encoder(folder, CONFIG, tensors)


def write_default_encoder(folder):
    write_encoder(folder / "dinov2-small")
    write_mobilenet(folder / "mobilenetv4-small")
    return folder
