"""Compares the closed-form heads on validation images of 40 CIFAR-100 classes.

    python -m benchmarks.encoder_heads DATA_DIR

It prints each head's accuracy and calibration error, for several numbers of images a class.
"""

import argparse
import dataclasses

import numpy as np

import aspil_jax
from aspil_jax.config.values import with_overrides
from aspil_jax.incremental.metrics import calibration_error
from aspil_jax.inference.embedder import Embedder
from aspil_jax.learners.plan import encoding_of, make_plan
from aspil_jax.methods import declare_method
from aspil_jax.system import runtime
from aspil_jax.training.outcome import Outcome

_CLASSES = 40
_DATA = {
    "data.task_sizes": str(_CLASSES),
    "data.validation_per_class": "40",
    "data.train_per_class": "100",
}
_HEADS = {
    "simplecil": {"method": "simplecil"},
    "ranpac": {},
    "balanced ranpac": {"ranpac.penalty": "0.6", "ranpac.balanced": "true"},
}
_IMAGES_A_CLASS = ((5,), (20,), (100,), (1, 5, 100, 100))  # each repeated over the classes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_dir")
    data = _DATA | {"data.dir": parser.parse_args().data_dir}
    runtime.tune_process()
    config = with_overrides(aspil_jax.load_config("cifar100_pretrained.py"), data)
    plan = make_plan(config, encoding=encoding_of(config, None))
    train, test = plan.curriculum.train, plan.curriculum.test
    channels = plan.method.architecture.input_channels
    for name, changes in _HEADS.items():
        method = declare_method(with_overrides(config, changes))
        architecture = dataclasses.replace(method.architecture, input_channels=channels)
        assert method.solve
        for pattern in _IMAGES_A_CLASS:
            sizes = np.resize(pattern, _CLASSES)
            kept = train.take(train.places_in_class() < sizes[train.labels])
            solution = method.solve(Outcome(architecture, None, kept, 0, 0, _CLASSES, None))
            logits = Embedder(architecture, solution.variables)(test.images).logits
            is_right = 100 * (logits.argmax(1) == test.labels)
            by_size = (
                f"{is_right[sizes[test.labels] == n].mean():.1f} at {n}" for n in np.unique(sizes)
            )
            error = calibration_error(logits, test.labels)
            print(f"{name}: {is_right.mean():.1f} ({', '.join(by_size)}), calibration {error:.1f}")


if __name__ == "__main__":
    main()
