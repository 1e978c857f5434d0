"""Compares the closed-form heads on validation images of 40 CIFAR-100 classes.

    python -m benchmarks.encoder_heads DATA_DIR

It prints each head's accuracy and calibration error, for several numbers of images a class.
"""

import argparse

import numpy as np

import aspil_jax
from aspil_jax.config.values import with_overrides
from aspil_jax.data.images import unit_rows
from aspil_jax.heads.distinct import Distinct
from aspil_jax.heads.head import with_penalty
from aspil_jax.incremental.metrics import calibration_error
from aspil_jax.learners.closed_form import calibrated
from aspil_jax.learners.course import encoding_of
from aspil_jax.learners.tasks import course_of
from aspil_jax.methods import declare_method
from aspil_jax.methods.method import SolvedMethod
from aspil_jax.system import runtime

_CLASSES = 40
_DATA = {
    "data.task_sizes": str(_CLASSES),
    "data.validation_per_class": "40",
    "data.train_per_class": "100",
}
_HEADS = {
    "simplecil": {"method": "simplecil"},
    "ranpac": {},
    "balanced ranpac": {"ranpac.penalty": "0.2", "ranpac.balanced": "true"},
}
_IMAGES_A_CLASS = ((5,), (20,), (100,), (1, 5, 100, 100))  # each repeated over the classes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_dir")
    data = _DATA | {"data.dir": parser.parse_args().data_dir}
    runtime.tune_process()
    config = with_overrides(aspil_jax.load_config("cifar100_pretrained.py"), data)
    curriculum = course_of(
        config, encoding_of(config, None, runtime.cache_folder() / "features")
    ).curriculum
    train, test = curriculum.train, curriculum.test
    for name, changes in _HEADS.items():
        method = declare_method(with_overrides(config, changes))
        assert isinstance(method, SolvedMethod)
        for pattern in _IMAGES_A_CLASS:
            sizes = np.resize(pattern, _CLASSES)
            kept = train.take(train.places_in_class() < sizes[train.labels])
            settings = with_penalty(method.head, Distinct.of(kept))
            head, _, scale, _ = calibrated(settings, kept, None, "validation", None)
            logits = scale * head.scores(unit_rows(test.images))
            is_right = 100 * (logits.argmax(1) == test.labels)
            by_size = (
                f"{is_right[sizes[test.labels] == n].mean():.1f} at {n}" for n in np.unique(sizes)
            )
            error = calibration_error(logits, test.labels)
            print(f"{name}: {is_right.mean():.1f} ({', '.join(by_size)}), calibration {error:.1f}")


if __name__ == "__main__":
    main()
