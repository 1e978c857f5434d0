"""Runs a method of a PyCIL checkout on our images, and saves its results as JSON.

    python pycil_driver.py CHECKOUT METHOD PROTOCOL.json IMAGES.npz --workdir=DIR

It imports nothing of aspil_jax, so it can run in an environment that has only PyCIL's packages.
PyCIL keeps its own network, losses, augmentation and exemplars. Only the schedule is replaced.
"""

import argparse
import importlib
import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import torch

_RATE_DROPS_AT = (0.48, 0.62, 0.8)  # as in our "steps" schedule
_RATE_DROP = 0.2


def _loader_without_workers(*arguments: Any, **options: Any) -> Any:
    """On one core, PyCIL's eight worker processes would only add to its time."""
    return torch.utils.data.DataLoader(*arguments, **options | {"num_workers": 0})


def _use_images(file: str) -> None:
    arrays, cifar = dict(np.load(file)), importlib.import_module("utils.data").iCIFAR100
    cifar.download_data = lambda self: self.__dict__.update(arrays)
    cifar.class_order = np.unique(arrays["train_targets"]).tolist()


def _schedule(protocol: dict[str, Any]) -> dict[str, Any]:
    """Returns the settings under PyCIL's names, for the first task and for the later ones."""
    epochs, rate, decay = (protocol[name] for name in ("epochs", "rate", "weight_decay"))
    drops = [round(share * epochs) for share in _RATE_DROPS_AT]
    first = {"epoch": epochs, "lr": rate, "weight_decay": decay, "lr_decay": _RATE_DROP}
    later = {"epochs": epochs, "lrate": rate, "weight_decay": decay, "lrate_decay": _RATE_DROP}
    return {
        **{f"init_{name}": value for name, value in (first | {"milestones": drops}).items()},
        **later,
        "milestones": drops,
        "batch_size": protocol["batch_size"],
    }


def run(checkout: str, method: str, protocol: dict[str, Any], images: str) -> dict[str, Any]:
    sys.path[0] = checkout
    torch.manual_seed(protocol["seed"])
    _use_images(images)
    module, base = (importlib.import_module(f"models.{name}") for name in (method, "base"))
    settings = json.loads(Path(checkout, "exps", f"{method}.json").read_bytes())
    settings |= _schedule(protocol) | {"memory_size": protocol["memory_size"]}
    settings["device"] = [torch.device("cpu")]
    vars(module).update(_schedule(protocol))  # DER reads constants, and MEMO reads `settings`
    for loading in (module, base):
        vars(loading)["DataLoader"] = _loader_without_workers
    first, later = protocol["task_sizes"][0], protocol["task_sizes"][-1]
    manager = importlib.import_module("utils.data_manager")
    data = manager.DataManager("cifar100", False, 0, first, later)
    learner, accuracy = importlib.import_module("utils.factory").get_model(method, settings), []
    for _ in range(data.nb_tasks):
        learner.incremental_train(data)
        accuracy.append(float(learner.eval_task()[0]["top1"]))
        learner.after_task()
    arrays = learner._network.named_parameters()
    parameters = sum(array.numel() for name, array in arrays if "fc." not in name)
    return {"accuracy": accuracy, "parameters": [parameters]}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("checkout", "method", "protocol", "images", "--workdir"):
        parser.add_argument(name)
    flags = parser.parse_args()
    protocol = json.loads(Path(flags.protocol).read_bytes())
    results = run(flags.checkout, flags.method, protocol, flags.images)
    Path(flags.workdir).mkdir()
    Path(flags.workdir, "results.json").write_text(json.dumps(results))
