import dataclasses

import jax
import numpy as np
import pytest
from tiny import tiny_config

import aspil_jax
from aspil_jax.config.fields import needs_encoder
from aspil_jax.config.values import with_overrides
from aspil_jax.inference.embedder import embedder_of
from aspil_jax.learners.plan import make_plan
from aspil_jax.methods import METHODS, declare_method
from aspil_jax.models.head import HEADS, DenseHead
from aspil_jax.models.network import parameter_declarations
from aspil_jax.models.variables import parameters_without_head
from aspil_jax.storage.workdir import Workdir
from aspil_jax.training.stage import Scope


def declared(file, **overrides):
    return declare_method(with_overrides(aspil_jax.load_config(file), overrides))


def test_cifar100_declares_the_papers_stages():
    method = declared("cifar100.py")
    stages = [
        (s.name, s.epochs, s.rate, s.scope, {t.name: t.weight for t in s.terms}, bool(s.companion))
        for s in method.first_task + method.later_tasks
    ]
    plain, combined = (
        {"cross_entropy": 1},
        {"distillation": 1, "cross_entropy": 0.24, "margin": 0.36},
    )
    assert stages == [
        ("initialise", 100, 2, Scope.ALL, plain, False),
        ("split", 100, 2, Scope.ALL, plain, False),
        ("isolate", 100, 2, Scope.FREE_REGION, plain, False),
        ("integrate", 100, 2, Scope.ALL, combined, True),
        ("fine-tune", 100, 2, Scope.HEAD, combined, False),
    ]
    l1 = [getattr(s.policy, "l1_weight", None) for s in method.first_task + method.later_tasks]
    assert l1 == [None, 1e-4, None, 1e-4, None]


@pytest.mark.parametrize("file", ["cifar100.py", "mini_imagenet.py", "cub200.py"])
def test_weight_decay_cannot_shrink_an_old_classs_logit_under_the_papers_recipe(file):
    method = declared(file)
    head = DenseHead(3, HEADS[method.architecture.head])
    features, kernel = np.random.default_rng(0).random((2, 3, 3), np.float32)
    params = {"kernel": kernel, "scale": np.float32(10), "bias": np.zeros(3, np.float32)}
    decayed = params | {"kernel": kernel * np.array([0.01, 0.1, 1], np.float32)}
    before, after = (head.apply({"params": each}, features, None) for each in (params, decayed))
    np.testing.assert_allclose(after, before, atol=1e-4)
    assert not method.decays_vectors  # which spares the head's scale


@pytest.mark.parametrize(
    "overrides",
    [{"method": name} for name in METHODS if not needs_encoder(name)]
    + [{"aspil.isolation": "false"}],
    ids=str,
)
def test_every_method_gets_the_same_backbone_epochs(overrides):
    method = declared("cifar100_cpu.py", **overrides)
    for task in (1, 2):
        assert sum(s.epochs for s in method.stages(task) if s.trains_backbone) == 28
    is_aspil = overrides.get("method", "aspil") == "aspil"
    assert method.architecture.slm == method.architecture.gbf == is_aspil


@pytest.mark.parametrize("epochs", [2, 3, 5, 7])
def test_rounding_gives_aspil_no_more_or_fewer_epochs_than_a_baseline(epochs):
    method = declared("cifar100.py", **{"train.epochs": str(epochs), "aspil.head_epochs": "0"})
    assert [sum(stage.epochs for stage in method.stages(task)) for task in (1, 2)] == [epochs] * 2


def test_fusion_none_keeps_the_gates_and_trains_no_auxiliary_branch():
    method = declared("cifar100.py", **{"aspil.fusion": "none"})
    assert method.architecture.gbf
    assert not any(stage.companion for stage in method.later_tasks)


def test_epoch_scale_leaves_every_stage_at_least_one_epoch():
    method = declared("cifar100_cpu_sgd.py", **{"train.epoch_scale": "0.1"})
    assert [stage.epochs for stage in method.later_tasks] == [1, 2, 1]


def test_finetune_forgets_and_aspil_does_not(trained):
    finetune, aspil = trained("finetune")[1], trained("aspil")[1]
    assert min(row[-1] for row in finetune["accuracy_matrix"]) > 70  # it did learn each task
    assert finetune["forgetting"] > 60
    assert aspil["forgetting"] < 30
    assert aspil["final_accuracy"] > finetune["final_accuracy"] + 30


@pytest.mark.parametrize(
    ("method", "floor", "counts"),
    [("replay", 52, [8] + [7] * 6), ("icarl", 70, [8] + [7] * 6), ("joint", 75, [0] * 7)],
)
def test_baselines_that_see_old_images_keep_old_classes(trained, method, floor, counts):
    _, results = trained(method)
    assert results["old_accuracy"][-1] > floor
    assert results["memory_counts"] == counts


def test_icarl_names_the_class_with_the_nearest_mean_of_exemplars(trained):
    workdir, _ = trained("icarl")
    snapshot, model = Workdir(workdir).snapshot(), aspil_jax.load(workdir)
    features = embedder_of(snapshot.architecture, snapshot.variables)(
        snapshot.memory.images
    ).features
    means = np.stack([features[snapshot.memory.labels == label].mean(0) for label in range(7)])
    means /= np.linalg.norm(means, axis=1, keepdims=True)
    images = make_plan(tiny_config()).curriculum.test.images
    nearest = np.linalg.norm(model.features(images)[:, None] - means, axis=-1).argmin(1)
    assert model.predict(images) == [model.class_names[label] for label in nearest]


@pytest.mark.parametrize("size", [0, 3])
@pytest.mark.slow
def test_icarl_runs_with_fewer_exemplars_than_classes(tmp_path, size):
    with pytest.warns(UserWarning, match="fewer than the 7 classes"):
        results = aspil_jax.train(tiny_config(method="icarl", memory__size=size), tmp_path)
    assert results["memory_counts"] == [1] * size + [0] * (7 - size)
    norms = np.linalg.norm(Workdir(tmp_path).snapshot().class_means, axis=1)
    np.testing.assert_allclose(norms, 1, rtol=1e-5)


@pytest.mark.parametrize(
    "name", ["cifar100_cpu.py", "cifar100_muon.py", "folder.py", "quickstart.py"]
)
def test_our_recipes_keep_all_four_parts_of_aspil(name):
    method = declared(name)
    isolate, integrate = method.later_tasks
    assert isolate.scope is Scope.FREE_REGION
    assert (method.architecture.slm, method.architecture.gbf, bool(integrate.companion)) == (
        True,
    ) * 3
    assert "margin" in [term.name for term in integrate.terms]


def test_the_long_recipes_have_the_papers_tasks_memory_epochs_and_size():
    names = ("cifar100.py", "cifar100_muon.py", "cifar100_best.py")
    paper, muon, best = map(aspil_jax.load_config, names)
    for config in (muon, best):
        assert (config.memory, config.data.task_sizes) == (paper.memory, paper.data.task_sizes)
        assert config.train.epochs == 200
    assert muon.model == paper.model
    regions = dataclasses.replace(
        declare_method(best).architecture, branches=best.kept_regions.limit
    )
    sizes = jax.tree.map(lambda one: np.empty(one.shape, bool), parameter_declarations(regions))
    assert 10e6 < parameters_without_head(sizes) < 11.2e6
