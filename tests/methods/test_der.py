import jax
import numpy as np
import pytest
from baselines import branch_features, config_of, forward, logs

import aspil_jax
from aspil_jax.learners.plan import make_plan
from aspil_jax.learners.task_start import before_training
from aspil_jax.methods.der import NewClassOrOld
from aspil_jax.models.branches import branch
from aspil_jax.models.network import parameter_declarations
from aspil_jax.storage.workdir import Workdir


def are_equal(one, other):
    return jax.tree.all(jax.tree.map(np.array_equal, one, other))


def test_the_auxiliary_head_has_one_output_for_all_old_classes():
    outputs = logs([9, 0.5, 0.25, 0.25, 9], [9, 0.2, 0.4, 0.4, 9], [9, 0.8, 0.1, 0.1, 9])
    loss = NewClassOrOld()(forward(labels=[0, 1, 3], companion=outputs))
    assert loss == pytest.approx(-np.log([0.5, 0.2, 0.1]).mean())


@pytest.mark.parametrize("method", ["der", "memo"])
def test_each_task_adds_a_branch_and_keeps_the_old_classes(ran, method):
    folder, results = ran(method)
    first, second, third = results["parameters"]
    stem = 3 * 3 * 3 * 8 + 2 * 8
    assert second - first == third - second == (first if method == "der" else first - stem)
    assert results["old_accuracy"][-1] > 65
    assert results["accuracy_matrix"][-1][-1] > 65
    lengths = np.linalg.norm(folder.snapshot().variables["params"]["head"]["kernel"], axis=0)
    assert lengths[5:].mean() == pytest.approx(lengths[:5].mean())


def test_ders_earlier_branches_give_the_same_features_bit_for_bit(ran):
    first, second, third = (branch_features(ran("der")[0].snapshot(task)) for task in (1, 2, 3))
    assert are_equal(first, second[:1])
    assert are_equal(second, third[:2])
    assert not are_equal(third[1], third[2])


def test_a_new_branch_starts_as_the_newest_and_the_head_keeps_its_old_block(ran):
    previous = ran("der")[0].snapshot(2)
    before = before_training(make_plan(config_of("der")), 3, previous)
    assert are_equal(branch(before.variables, 3), branch(previous.variables, 2))
    old, new = (v["params"]["head"]["kernel"] for v in (previous.variables, before.variables))
    assert new.shape == (192, 7)
    np.testing.assert_array_equal(new[:128, :5], old[:, :5])
    assert not np.isin(new[:, 5:], old).any()
    assert before.teacher_architecture == previous.architecture


@pytest.mark.parametrize("train_trunk", [True, False])
def test_memo_freezes_the_earlier_last_levels_and_on_request_the_trunk(ran, tmp_path, train_trunk):
    folder = ran("memo")[0] if train_trunk else Workdir(tmp_path)
    aspil_jax.train(config_of("memo", memo__train_trunk=train_trunk), folder.path)
    for collection in ("params", "batch_stats"):
        before, after = (folder.snapshot(task).variables[collection] for task in (2, 3))
        assert are_equal(before["backbone"]["last"], after["backbone"]["last"])
        assert are_equal(before["backbone2"], after["backbone2"])
        assert are_equal(before["backbone"]["stem"], after["backbone"]["stem"]) != train_trunk


@pytest.mark.parametrize("backbone", ["resnet9", "resnet32", "resnet50", "vgg16"])
def test_memo_copies_the_last_level_of_each_kind_of_backbone(backbone):
    layout = parameter_declarations(
        make_plan(config_of("memo", model__backbone=backbone)).architecture_of(2)
    )
    last = max(name.partition("_")[0] for name in layout["backbone"] if name != "stem")
    assert layout["backbone2"] == {k: v for k, v in layout["backbone"].items() if last in k}
