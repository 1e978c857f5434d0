"""The fastest PyTorch loop that we could write.

The data stays on the device and is augmented an epoch at a time. The network is channels-last, the
optimiser fused, and the teacher's BatchNorms folded away. A GPU adds bfloat16 and `torch.compile`
with CUDA graphs. On a CPU, `benchmarks.jobs` gives it the same allocator setting as ours.
"""

from collections.abc import Callable, Iterator

import numpy as np
import torch

from benchmarks.rivals import protocol, torch_network
from benchmarks.rivals.torch_network import DEVICE

_ON_GPU = DEVICE.type == "cuda"


def _normalised(images: torch.Tensor) -> torch.Tensor:
    """uint8 NHWC to float NCHW, which leaves the memory channels-last."""
    mean, deviation = (
        torch.from_numpy(values).to(DEVICE)
        for values in (protocol.PIXEL_MEAN, protocol.PIXEL_DEVIATION)
    )
    return images.float().sub_(mean).div_(deviation).permute(0, 3, 1, 2)


def _cropped_and_flipped(padded: torch.Tensor, order: torch.Tensor) -> torch.Tensor:
    count, span = len(order), 2 * protocol.PADDING
    pixels = torch.arange(padded.shape[1] - span, device=DEVICE)
    rows, columns = torch.randint(span + 1, (2, count, 1), device=DEVICE) + pixels
    columns = torch.where(torch.rand(count, 1, device=DEVICE) < 0.5, columns.flip(1), columns)
    return padded[order[:, None, None], rows[:, :, None], columns[:, None, :]]


class Learner(protocol.Learner):
    def __init__(self, settings: protocol.Settings) -> None:
        super().__init__(settings)
        torch.manual_seed(0)
        torch.backends.cudnn.benchmark = True
        self._bfloat16 = _ON_GPU or settings.bfloat16
        self.network = torch_network.ResNet(settings).to(DEVICE)
        # One teacher, refilled for each task, so that its CUDA graph is recorded once.
        self._teacher = self.network.folded_copy()
        for module in (self.network, self._teacher):
            module.to(memory_format=torch.channels_last)
        self._loss: Callable[..., torch.Tensor] = self._eager_loss
        if _ON_GPU:
            self._loss = torch.compile(self._eager_loss, mode="reduce-overhead", dynamic=False)

    def _eager_loss(
        self, images: torch.Tensor, labels: torch.Tensor, bounds: torch.Tensor, distil: bool
    ) -> torch.Tensor:
        with torch.autocast(DEVICE.type, torch.bfloat16, enabled=self._bfloat16):
            taught = self._teacher(images) if distil else None
            logits = self.network(images)
        return torch_network.icarl_loss(logits, labels, taught, bounds[0], bounds[1])

    def train(self, images: np.ndarray, labels: np.ndarray, old: int, seen: int) -> Iterator[None]:
        self._teacher.load_state_dict(self.network.folded_copy().state_dict())
        optimiser = torch_network.sgd(self.network, self.settings, fused=True)
        margins = (0, 0, *(protocol.PADDING,) * 4)
        padded = torch.nn.functional.pad(torch.from_numpy(images).to(DEVICE), margins)
        targets, size = torch.from_numpy(labels).to(DEVICE), self.settings.batch_size
        bounds = torch.tensor([old, seen], device=DEVICE)
        self.network.train()
        for rates in self.settings.rates(len(images)):
            wrapped = torch.arange(len(rates) * size, device=DEVICE) % len(images)
            order = torch.randperm(len(images), device=DEVICE)[wrapped]
            epoch = _normalised(_cropped_and_flipped(padded, order))
            batches = zip(epoch.split(size), targets[order].split(size), rates, strict=True)
            for batch, batch_labels, rate in batches:
                optimiser.param_groups[0]["lr"] = float(rate)
                optimiser.zero_grad()
                if _ON_GPU:
                    torch.compiler.cudagraph_mark_step_begin()
                self._loss(batch, batch_labels, bounds, old > 0).backward()
                optimiser.step()
                yield

    def peak_device_bytes(self) -> int:
        return torch.cuda.max_memory_allocated()

    def wait(self) -> None:
        torch_network.wait()

    @torch.inference_mode()
    def features(self, images: np.ndarray) -> np.ndarray:
        backbone = self.network.folded_copy().backbone.to(memory_format=torch.channels_last)
        batches = torch.from_numpy(images).to(DEVICE).split(1024 if _ON_GPU else 128)
        with torch.autocast(DEVICE.type, torch.bfloat16, enabled=self._bfloat16):
            rows = [backbone(_normalised(batch)) for batch in batches]
        return torch.cat(rows).float().cpu().numpy()
