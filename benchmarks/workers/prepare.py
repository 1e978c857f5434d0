"""Untimed work: names the machine, and gives the rivals our data and settings."""

import dataclasses
import importlib.util
import json
import os
import platform
import re
import sys
from pathlib import Path

import jax
import numpy as np
from ml_collections import ConfigDict

import aspil_jax
from aspil_jax.config.values import resolve, with_overrides
from aspil_jax.learners.plan import make_plan
from aspil_jax.models.backbones import BACKBONES
from aspil_jax.models.backbones.base import STEMS, Masking
from aspil_jax.models.backbones.resnet import ResNet
from aspil_jax.system import runtime
from benchmarks.rivals.protocol import Settings
from benchmarks.workers.request import Request


def config_of(request: Request) -> ConfigDict:
    return resolve(with_overrides(aspil_jax.load_config(request.config), request.overrides))


def machine(request: Request) -> dict[str, str]:
    """Checks the request's config and data first."""
    try:
        make_plan(config_of(request))
    except aspil_jax.InputError as error:
        sys.exit(str(error))
    torch = importlib.import_module("torch") if importlib.util.find_spec("torch") else None
    if torch and torch.cuda.is_available() != (jax.default_backend() == "gpu"):
        sys.exit(
            "Only one of JAX and PyTorch sees the GPU. Install the CUDA builds of both, or set "
            "CUDA_VISIBLE_DEVICES= to compare them on the CPU."
        )
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return {
        "device": jax.devices()[0].device_kind,
        "processor": processor[1] if processor else platform.machine(),
        "fastest products": runtime.fastest_product_precision(),
        "cores": str(len(os.sched_getaffinity(0))),
        "jax": jax.__version__,
        "torch": torch.__version__ if torch else "absent",
    }


def rival_files(request: Request) -> None:
    plan = make_plan(config_of(request))
    config, stem = plan.config, STEMS[plan.config.model.stem]
    if stem.pooled or (config.icarl.head, config.data.augment) != ("linear", "basic"):
        sys.exit("The rivals have only a 3x3 stem, a linear head and the basic augmentation.")
    resnet = BACKBONES[config.model.backbone](
        width=config.model.width, stem=stem, masking=Masking(), signed=False
    )
    if not isinstance(resnet, ResNet) or resnet.bottleneck:
        sys.exit("The rivals have only ResNets of basic blocks.")
    settings = Settings(
        depths=list(resnet.depths),
        width=config.model.width,
        stem_stride=stem.stride,
        task_sizes=list(config.data.task_sizes),
        memory_size=config.memory.size,
        epochs=plan.method.later_tasks[0].epochs,
        batch_size=config.train.batch_size,
        rate=config.icarl.rate,
        momentum=config.train.momentum,
        weight_decay=config.train.weight_decay,
        last_gamma=resnet.last_gamma,
        bfloat16=config.train.precision == "bfloat16",
    )
    request.rival_file(".json").write_text(json.dumps(dataclasses.asdict(settings)))
    train, test = plan.curriculum.train, plan.curriculum.test
    np.savez(
        request.rival_file(".npz"),
        train_images=train.images,
        train_labels=train.labels,
        test_images=test.images,
        test_labels=test.labels,
    )
