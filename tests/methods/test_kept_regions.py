import itertools
import json
import pickle
import shutil
from unittest import mock

import chex
import jax
import numpy as np
import pytest
from baselines import assert_resumes_exactly, branch_features, config_of
from lessons import MONDAY, TUESDAY, accuracy, as_arrays, assert_onnx_agrees, digit_images, unseen
from PIL import Image
from tiny import output_of, python, random_images

import aspil_jax
from aspil_jax.incremental.branch_cache import BranchCache
from aspil_jax.inference import embedder
from aspil_jax.inference.embedder import embedder_of
from aspil_jax.learners.plan import make_plan
from aspil_jax.methods import declare_method
from aspil_jax.methods.kept_regions import frozen_regions, merged_pair
from aspil_jax.methods.region_head import with_balanced_head
from aspil_jax.storage.workdir import Workdir
from aspil_jax.training import loop

pytestmark = pytest.mark.xdist_group("kept_regions")

OLD_AFTER_EDITS = [("$x_$", 2), ("café au lait", 3), ("both", 1), ("both", 4)]
LIMIT = 3
NINE_TASKS = {"kept_regions__limit": LIMIT, "data__task_sizes": (2, *[1] * 8), "train__epochs": 48}
NINE_TASKS |= {"data__augment": "none"}
NINE_TASKS |= {"kept_regions__rate": 0.1}


@pytest.fixture(scope="module")
def full(tmp_path_factory):
    """A run of three times as many tasks as it has regions, and the steps that it compiled."""
    workdir, before = tmp_path_factory.mktemp("full"), loop._compiled_steps.cache_info().misses
    aspil_jax.train(config_of("kept_regions", **NINE_TASKS), workdir)
    return Workdir(workdir), loop._compiled_steps.cache_info().misses - before


def unit(rows):
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True)


def test_the_neighbours_that_stand_for_the_fewest_tasks_are_merged():
    # 1111, 2111, 2211, 2221, 2231, 4311, 4321
    assert [merged_pair(task, 4) for task in range(5, 11)] == [1, 2, 3, 3, 1, 3]
    assert frozen_regions(3, 4) == {1: 1, 2: 2}
    assert frozen_regions(6, 4) == {1: 1, 3: 4}


def test_a_task_that_merges_has_no_more_epochs_than_any_other():
    method = declare_method(config_of("kept_regions", **NINE_TASKS))
    assert [[(s.name, s.epochs) for s in method.stages(task)] for task in (1, 3, 4, 900)] == [
        *[[("isolate", 48)]] * 2,
        *[[("merge", 19), ("isolate", 29)]] * 2,
    ]


@pytest.mark.slow
def test_the_size_holds_over_three_times_the_limit_and_old_classes_stay(full):
    folder, compiled = full
    results = folder.snapshot().results
    region = results["parameters"][0]
    assert results["parameters"] == [region, 2 * region, *[LIMIT * region] * 7]
    for cost in (results["inference_flops"], results["memory_bytes"]):
        assert cost[0] < cost[1] < cost[2]
        assert set(cost[2:]) == {cost[2]}
    assert min(results["accuracy_matrix"][-1]) > 55
    assert results["final_accuracy"] > 75
    assert compiled <= 2  # isolation and merging


@pytest.mark.slow
def test_a_frozen_regions_features_stay_equal_bit_for_bit_until_it_is_merged(full):
    features = [branch_features(full[0].snapshot(task)) for task in range(1, 10)]
    for task, (before, now) in enumerate(itertools.pairwise(features), 2):
        unchanged = {
            number: earlier
            for number, own in enumerate(now, 1)
            for earlier, other in enumerate(before, 1)
            if np.array_equal(own, other)
        }
        assert unchanged == frozen_regions(task, LIMIT) != {}


@pytest.mark.slow
def test_a_merged_region_holds_more_of_the_pair_than_the_region_it_started_from(full):
    before, after = (full[0].snapshot(task) for task in (3, 4))
    images = make_plan(config_of("kept_regions", **NINE_TASKS)).training_set(4, before.memory)
    older, newer, _ = branch_features(before, images.images)
    merged = branch_features(after, images.images)[0]

    def unexplained(features):
        rows, pair = np.c_[unit(features), np.ones(len(features))], np.c_[unit(older), unit(newer)]
        return np.square(rows @ np.linalg.lstsq(rows, pair)[0] - pair).sum()

    # The ratio is 1 without merging. With it, it depends on the CPU, and is 0.84 on Zen 3.
    assert unexplained(merged) < 0.92 * unexplained(newer)


@pytest.mark.slow
def test_the_head_remembers_the_means_of_all_of_a_classs_images(full):
    snapshot = full[0].snapshot(3)
    train = make_plan(config_of("kept_regions", **NINE_TASKS)).curriculum.train
    kept = snapshot.variables["batch_stats"]["head"]
    assert kept["counts"].tolist() == [60] * 4 + [0] * 6
    first_region = unit(branch_features(snapshot, train.of_classes(0, 1).images)[0])
    np.testing.assert_allclose(kept["sums"][:64, 0] / 60, first_region.mean(0), atol=1e-5)


@pytest.mark.slow
def test_only_the_newest_regions_means_of_absent_images_are_drawn_together(tmp_path, monkeypatch):
    fit = mock.Mock(wraps=with_balanced_head)
    monkeypatch.setattr("aspil_jax.methods.kept_regions.with_balanced_head", fit)
    aspil_jax.train(config_of("kept_regions", data__task_sizes=(2, 1), memory__size=20), tmp_path)
    undiscounted = with_balanced_head(*fit.call_args.args[:3], discount=0)
    ours, plain = (
        variables["batch_stats"]["head"]["sums"].T[:3].reshape(3, 2, -1) / 60
        for variables in (Workdir(tmp_path).snapshot().variables, undiscounted)
    )
    np.testing.assert_array_equal(ours[:, 0], plain[:, 0])
    absent, centre = np.array([[50], [50], [0]]) / 60, plain[:, 1].mean(0)
    expected = centre + (1 - 0.3 * absent) * (plain[:, 1] - centre)
    np.testing.assert_allclose(ours[:, 1], expected, atol=1e-6)


@pytest.mark.slow
def test_old_classes_stay_even_with_no_exemplars(tmp_path):
    with pytest.warns(UserWarning, match="keep no exemplar"):
        results = aspil_jax.train(config_of("kept_regions", memory__size=0), tmp_path)
    assert results["old_accuracy"][-1] > 60


@pytest.mark.slow
@pytest.mark.parametrize("stage", [0, 1])
def test_a_task_that_merges_resumes_to_the_same_model(full, tmp_path, monkeypatch, stage):
    workdir = shutil.copytree(full[0].path, tmp_path / "run")
    for task in range(8, 10):
        shutil.rmtree(workdir / "checkpoints" / "tasks" / str(task))
    (workdir / "results.json").unlink()
    config = config_of("kept_regions", **NINE_TASKS)
    assert_resumes_exactly(config, workdir, 8, stage, full[0], monkeypatch)


@pytest.mark.slow
def test_eval_scores_any_task_with_that_tasks_regions(full, cli):
    results = full[0].snapshot().results
    for task in (1, 2, 5):
        _, printed, _ = cli("eval", f"--workdir={full[0].path}", f"--task={task}", "--format=json")
        assert json.loads(printed)["accuracy"] == results["accuracy"][task - 1]


@pytest.mark.slow
def test_the_cache_spares_frozen_regions_and_changes_no_value(full, monkeypatch):
    counted, run = [], embedder._mapped

    def counting(forward, network, rows, per_device):
        counted.extend([len(rows)] * (rows.dtype == np.uint8))
        return run(forward, network, rows, per_device)

    monkeypatch.setattr(embedder, "_mapped", counting)
    cache, images = BranchCache(), random_images(300)
    second, third = (full[0].snapshot(task) for task in (2, 3))
    embedder_of(second.architecture, second.variables, cache)(images[90:])
    cache.start_task()
    cached = embedder_of(third.architecture, third.variables, cache)(images)
    assert counted == [210, 210, 90, 90, 300]
    chex.assert_trees_all_equal(cached, embedder_of(third.architecture, third.variables)(images))
    cache.start_task(), cache.start_task(), counted.clear()
    embedder_of(second.architecture, second.variables, cache)(images)
    assert counted == [300, 300]


@pytest.mark.parametrize("method", ["kept_regions", "der", "memo"])
def test_a_grown_model_is_edited_learns_on_and_exports(copy_of, tmp_path, method):
    workdir = copy_of(method)
    aspil_jax.merge(workdir, ["<b>", "麻雀"], "both")
    aspil_jax.forget(workdir, "=1+1")
    old = [unseen({name: (digit, ())}) for name, digit in OLD_AFTER_EDITS]
    assert min(accuracy(aspil_jax.load(workdir), classes) for classes in old) > 50
    parts = 10 if method == "kept_regions" else 1  # 30 classes outgrow the head
    new = {f"{d} part {p}": (d, range(p, 60, parts)) for d in (5, 6, 7) for p in range(parts)}
    model = aspil_jax.learn(workdir, *as_arrays(new))
    snapshot = Workdir(workdir).snapshot()
    assert snapshot.architecture.branches == 3
    if method == "kept_regions":
        assert min(accuracy(model, classes) for classes in old) > 50
    else:  # after so few steps, weight aligning overshoots, so this scores the features
        assert snapshot.results["nearest_mean_accuracy"][-1] > 70
    images = as_arrays(unseen(MONDAY | TUESDAY | {"x": (8, ())}))[0]
    assert_onnx_agrees(model, images, tmp_path)
    model.export(tmp_path / "model.jax")
    exported = jax.export.deserialize(bytearray((tmp_path / "model.jax").read_bytes()))
    expected = model.predict_proba(images)
    np.testing.assert_allclose(exported.call(images)["probabilities"], expected, atol=1e-4)


def class_sums(workdir):
    """Each class's count of images, and its sums over the first two regions."""
    snapshot = Workdir(workdir).snapshot()
    kept = snapshot.variables["batch_stats"]["head"]
    rows = np.c_[kept["counts"], kept["sums"][:128].T]
    return dict(zip(snapshot.class_names, rows, strict=False))


def test_edits_keep_each_classs_images_with_its_mean(copy_of):
    before = class_sums(workdir := copy_of("kept_regions"))
    aspil_jax.merge(workdir, ["<b>", "麻雀"], "both")
    aspil_jax.forget(workdir, "$x_$")
    aspil_jax.learn(workdir, *as_arrays({"seven": (7, range(50))}))
    after = class_sums(workdir)
    np.testing.assert_allclose(after["=1+1"], before["=1+1"], atol=1e-4)
    np.testing.assert_allclose(after["both"], before["<b>"] + before["麻雀"], atol=1e-4)


def test_a_moved_image_leaves_its_old_classs_mean(copy_of):
    workdir = copy_of("kept_regions")
    aspil_jax.learn(workdir, *as_arrays({"=1+1": (9, range(50))}))
    aspil_jax.learn(workdir, *as_arrays({"nine": (9, range(50))}))
    count, *sums = class_sums(workdir)["=1+1"]
    snapshot = Workdir(workdir).snapshot()
    exemplars = snapshot.memory.images[snapshot.memory.labels == snapshot.class_names.index("=1+1")]
    assert {image.tobytes() for image in exemplars} < {
        i.tobytes() for i in digit_images(0, range(50))
    }
    assert count == len(exemplars)
    expected = unit(branch_features(snapshot, exemplars)[0]).sum(0)
    np.testing.assert_allclose(sums[:64], expected, atol=1e-4)


def test_a_class_that_merges_with_a_corrected_one_starts_its_mean_anew(copy_of, tmp_path):
    workdir = copy_of("kept_regions")
    Image.fromarray(digit_images(0, range(50))[0]).save(wrong := tmp_path / "wrong.png")
    aspil_jax.forget(workdir, wrong)
    aspil_jax.merge(workdir, ["=1+1", "<b>"], "both")
    memory = (merged := Workdir(workdir).snapshot()).memory
    exemplars = memory.images[memory.labels == merged.class_names.index("both")]
    aspil_jax.learn(workdir, *as_arrays({"seven": (7, range(50))}))
    count, *sums = class_sums(workdir)["both"]
    assert count == len(exemplars)
    expected = unit(branch_features(merged, exemplars)[0]).sum(0)
    np.testing.assert_allclose(sums[:64], expected, atol=1e-4)


def test_a_saved_models_limit_cannot_change(copy_of):
    with pytest.raises(aspil_jax.InputError, match=r"kept_regions\.limit"):
        aspil_jax.learn(
            copy_of("kept_regions"), random_images(4), "abab", overrides={"kept_regions.limit": 2}
        )


ON_TWO_DEVICES = """
import pickle, sys
import aspil_jax
from baselines import config_of
from tiny import random_images

def answers(folder):
    found = []
    for method in ("kept_regions", "der", "memo"):
        short = {"train__epochs": 2, "data__train_per_class": 12, "memory__size": 14}
        config = config_of(method, kept_regions__limit=2, **short)
        aspil_jax.train(config, f"{folder}/{method}")
        found.append(aspil_jax.load(f"{folder}/{method}").predict_proba(random_images(20)))
    return found
"""


@pytest.mark.slow
def test_one_device_and_two_learn_the_same_grown_models(tmp_path):
    save = "\nopen(sys.argv[1] + '.pickle', 'wb').write(pickle.dumps(answers(sys.argv[1])))"
    two = python("-c", ON_TWO_DEVICES + save, tmp_path / "two", JAX_NUM_CPU_DEVICES="2")
    exec(ON_TWO_DEVICES, names := {})
    one = names["answers"](tmp_path / "one")
    output_of(two)
    np.testing.assert_allclose(pickle.loads((tmp_path / "two.pickle").read_bytes()), one, atol=2e-3)
