"""Under the quickstart's tasks, memory and recipe, no method with exemplars collapses."""

import pytest
import tiny  # noqa: F401  (it adds the backbone)

import aspil_jax
from aspil_jax.config.fields import affects_results
from aspil_jax.methods import METHODS

# A-GEM was published with a head for each task, and keeps no old class under one: docs/results.md.
WITH_EXEMPLARS = [
    name for name in METHODS if affects_results("memory.size", name) and name != "agem"
]


@pytest.mark.slow
@pytest.mark.parametrize("method", WITH_EXEMPLARS)
def test_it_learns_its_newest_classes_and_keeps_its_old_ones(method, tmp_path):
    config = aspil_jax.load_config("quickstart.py")
    config.method, config.model.backbone = method, "two_layers"  # a ResNet compiles for minutes
    results = aspil_jax.train(config, tmp_path)
    assert min(row[-1] for row in results["accuracy_matrix"]) > 70
    assert results["old_accuracy"][-1] > 75
