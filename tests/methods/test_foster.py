from math import log

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from baselines import config_of, forward, logs, loss_of
from tiny import tiny_config

import aspil_jax
from aspil_jax.methods import declare_method, foster
from aspil_jax.models.network import Output
from aspil_jax.training.outcome import Outcome


def test_a_class_weighs_the_inverse_of_its_effective_number():
    classes = forward(old=1, seen=2, counts=[1, 2, 0]).classes
    assert foster.class_weights(classes, 0.5)[:2] == pytest.approx([1.2, 0.8])  # 1 and 2/3


def test_beta_follows_the_sources_list_for_2000_exemplars():
    betas = [
        foster.boosting_beta(forward(old=n, counts=[2000 / n] * n + [500] * (100 - n)).classes)
        for n in range(10, 100, 10)
    ]
    assert betas == pytest.approx(np.linspace(0.98, 0.94, 9))


@pytest.mark.parametrize("exemplars", [1, 5, 12])
def test_few_exemplars_weigh_no_more_than_the_sources_twenty(exemplars):
    def ratio(count):
        classes = forward(old=1, seen=2, counts=[count, 1e6]).classes
        old, new = foster.class_weights(classes, foster.boosting_beta(classes))
        return float(old / new)

    assert ratio(exemplars) == pytest.approx(ratio(20), rel=1e-4)


@pytest.mark.slow
def test_it_learns_its_newest_classes_and_keeps_its_old_ones_under_the_quickstart(tmp_path):
    config = aspil_jax.load_config("quickstart.py")
    config.method = "foster"
    results = aspil_jax.train(config, tmp_path)
    assert min(row[-1] for row in results["accuracy_matrix"]) > 70
    assert results["old_accuracy"][-1] > 80


def test_the_stages_share_the_epochs_unless_each_is_given_its_own():
    def lengths(**fields):
        stages = declare_method(tiny_config(method="foster", **fields)).later_tasks
        return [stage.epochs for stage in stages]

    assert lengths(train__epochs=300) == [170, 130]
    assert lengths(train__epochs=28, foster__boost_share=1, foster__compress_share=0.76) == [28, 21]


def test_boosting_sums_the_joint_heads_two_losses_and_the_copys_own():
    counts = [20, 20, 1e6]  # β is 0.94
    weights = np.array([1, 1, 1 - 0.94**20])
    weights /= weights.mean()
    joint = logs([4, 1, 3]) * weights
    given = forward(
        logs([1, 1, 2]), [2], seen=3, counts=counts, companion=joint, teacher_logits=logs([1, 9, 7])
    )
    old = np.array([2 ** weights[0], 1])
    distillation = -np.log(old / old.sum()) @ [1 / 4, 3 / 4]
    assert loss_of("foster", given) == pytest.approx(log(8 / 3) + log(2) + distillation, rel=1e-5)


def test_compression_tilts_the_pairs_targets_towards_small_classes():
    given = forward(logs([1, 9, 5]), [0], 1, 2, counts=[20, 1e6, 0], teacher_logits=logs([1, 4, 7]))
    targets = np.array([1, 2 * (1 - 0.97**20)])
    targets /= targets.sum()
    assert loss_of("foster", given, 1) == pytest.approx(targets @ [log(4), log(4 / 3)], rel=1e-5)


def test_the_pair_starts_as_the_old_head_and_teaches_a_student_that_starts_as_the_old_network():
    def head(rows, value):
        return {
            "params": {"head": {"kernel": np.full((rows, 3), value), "bias": np.full(3, value)}}
        }

    old, boosted = head(2, 1.0), head(2, 5.0)
    boost, compress = declare_method(config_of("foster")).later_tasks
    joint = boost.companion.start(Outcome(None, old, None, 0, 2, 3, None, old), head(4, 0.0))
    assert joint["params"]["head"]["kernel"].tolist() == [[1, 1, 0]] * 2 + [[0, 0, 0]] * 2
    assert joint["params"]["head"]["bias"].tolist() == [1, 1, 0]

    def network(variables, images):
        return Output(images * variables["params"]["head"]["bias"][0], None)

    after = Outcome(None, boosted, None, 0, 2, 3, None, old, joint)
    pair = compress.teacher.variables(after)
    features, logits = compress.teacher.outputs(pair, jnp.array([[1.0, 2]]), network)
    assert (features.tolist(), logits.tolist()) == ([[1, 2, 5, 10]], [[4, 4, 0]])
    chex.assert_trees_all_equal(compress.start(after), old)


def test_the_scored_network_has_the_size_of_any_baselines(ran):
    own, plain = (ran(method)[0].snapshot().variables for method in ("foster", "er"))
    assert jax.tree.map(np.shape, own) == jax.tree.map(np.shape, plain)
