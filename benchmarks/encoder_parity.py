"""Compares an encoder's features and speed with its reference implementation's, on real weights.

    pip install -e '.[reference]'
    python -m benchmarks.encoder_parity dinov2-small

The reference is transformers for DINOv2, and timm for the others. Times are CPU seconds. Of
MobileNet's features, the network's part is compared, with timm's map pooled as ours is.
"""

import argparse
import functools
import time
from collections.abc import Callable

import jax
import numpy as np
import torch
from sklearn.datasets import load_sample_images

from aspil_jax.data.images import unit_rows
from aspil_jax.data.pixels import fitted_arrays
from aspil_jax.inference.encoding import Encoding
from aspil_jax.models.encoders import HUB_MODELS, blend
from aspil_jax.models.encoders.loading import load_encoder
from aspil_jax.system import runtime

_PRECISIONS = ("float32", "bfloat16")
_MOBILENET = "mobilenetv4-small"

Encode = Callable[[np.ndarray], np.ndarray]


def reference(name: str, precision: str) -> Encode:
    """Returns PyTorch's function from uint8 images to features."""
    (repository, standardises), dtype = HUB_MODELS[name], getattr(torch, precision)
    is_dinov2 = name.startswith("dinov2")
    if is_dinov2:
        import transformers

        model = transformers.Dinov2Model.from_pretrained(repository)
        processor = transformers.AutoImageProcessor.from_pretrained(repository)
        mean, deviation = processor.image_mean, processor.image_std
    else:
        import timm

        model = timm.create_model(f"hf_hub:{repository}", pretrained=True, num_classes=0)
        mean, deviation = model.pretrained_cfg["mean"], model.pretrained_cfg["std"]
    model = model.eval().to(dtype)

    @torch.inference_mode()
    def encode(images: np.ndarray) -> np.ndarray:
        pixels = (images / 255 - mean) / deviation if standardises else images / 255
        given = torch.tensor(pixels, dtype=dtype).permute(0, 3, 1, 2)
        if name == _MOBILENET:
            last_map = model.forward_features(given).permute(0, 2, 3, 1).float().numpy()
            return np.asarray(jax.jit(blend.of_mobilenet)(last_map))
        output = model(given)
        return (output.pooler_output if is_dinov2 else output).float().numpy()

    return encode


def _features_and_seconds(
    encode: Encode, images: np.ndarray, repeats: int
) -> tuple[np.ndarray, float]:
    features, seconds = encode(images), []  # this call compiles
    for _ in range(repeats):
        started = time.process_time()
        encode(images)
        seconds.append(time.process_time() - started)
    return features.reshape(len(images), -1).astype(np.float32), min(seconds) / len(images)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("encoder", choices=HUB_MODELS)
    parser.add_argument("--repeats", type=int, default=3)
    flags = parser.parse_args()
    runtime.tune_process()
    encoder = load_encoder(flags.encoder)
    photos = fitted_arrays(np.stack(load_sample_images().images), encoder.image_shape)
    measure = functools.partial(
        _features_and_seconds,
        images=np.concatenate([photos, photos[:, ::-1]]),
        repeats=flags.repeats,
    )
    rows = {f"PyTorch, {p}": measure(reference(flags.encoder, p)) for p in _PRECISIONS}
    for encoding in (Encoding(encoder, precision) for precision in _PRECISIONS):
        rows[f"Ours, {encoding.precision}"] = measure(encoding.computed)
    exact, _ = rows["PyTorch, float32"]
    fastest = min(rows[f"PyTorch, {precision}"][1] for precision in _PRECISIONS)
    for name, (features, seconds) in rows.items():
        if flags.encoder == _MOBILENET:
            features = unit_rows(features[:, : exact.shape[1]])
        error = np.linalg.norm(features - exact) / np.linalg.norm(exact)
        print(
            f"{name:<18} relative error {error:.1e}, {1000 * seconds:.0f} ms an image, "
            f"{seconds / fastest:.2f} of PyTorch's best"
        )


if __name__ == "__main__":
    main()
