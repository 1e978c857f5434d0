"""Each baseline's defining step against known values, and then whole runs on two layers."""

import dataclasses
import itertools
import shutil
from math import e, log

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from baselines import assert_resumes_exactly, config_of, forward, logs, loss_of
from tiny import losses_at, outcome_of, random_images, state_after, tiny_config

import aspil_jax
from aspil_jax.inference.embedder import embedder_of
from aspil_jax.learners.plan import make_plan
from aspil_jax.methods import agem, bic, declare_method, e2e, ewc, lucir, scr, split_and_bridge, wa
from aspil_jax.models.channels import Declaration
from aspil_jax.training import loop
from aspil_jax.training.batches import DeviceImages, StreamedImages
from aspil_jax.training.outcome import Outcome
from aspil_jax.training.terms import Classes, CrossEntropy

WITH_MEMORY = (
    "agem",
    "er",
    "e2e",
    "bic",
    "lucir",
    "scr",
    "split_and_bridge",
    "wa",
    "foster",
    "derpp",
)
# About ten points under what each method scores on all classes, and on the old ones. Total
# forgetting scores 29 and 0. So does agem, whose head never learns to tell the tasks apart.
FLOORS = {
    "er": (85, 85),
    "scr": (85, 85),
    "e2e": (84, 85),
    "bic": (81, 85),
    "wa": (81, 82),
    "foster": (69, 82),
    "derpp": (71, 67),
    "abd": (51, 48),
    "lucir": (66, 58),
    "split_and_bridge": (61, 50),
    "lwf": (44, 35),
    "ewc": (42, 36),
}


def test_lwf_classifies_among_the_new_classes_and_distils_the_old():
    given = forward(logs([4, 1, 1, 3]), [3], teacher_logits=logs([1, 9, 7, 7]))
    assert loss_of("lwf", given) == pytest.approx(log(4 / 3) + log(3 / 2) / 4 + 3 * log(3) / 4)


@pytest.mark.parametrize("method", ["wa", "bic"])
def test_distillation_takes_the_old_classes_share_of_the_loss(method):
    given = forward(logs([4, 1, 3]), [2], seen=3, teacher_logits=logs([1, 9, 7]))
    distillation = log(3 / 2) / 4 + 3 * log(3) / 4
    assert loss_of(method, given) == pytest.approx(log(8 / 3) / 3 + 2 * distillation / 3)


def test_ewc_weighs_each_move_by_its_fisher_value_up_to_a_cap():
    given = forward(
        params={"backbone": jnp.array([3.0, 1, 2]), "head": 9.0},
        teacher_params={"backbone": jnp.ones(3), "head": 0.0},
        notes=jnp.array([0.5, 7, 100]),
    )
    assert ewc.Consolidation(1, 10)(given) == pytest.approx((0.5 * 4 + 10 * 1) / 2)


def test_ewc_draws_average_to_the_fisher_diagonal_of_a_softmax():
    images, weights = jnp.array([[1.0], [2.0]]), logs([1, 3])  # chances of 1/4 and 1/10
    signs = jnp.array(list(itertools.product([-1.0, 1.0], repeat=4))).reshape(-1, 2, 2)
    draws = jax.jit(jax.vmap(lambda s: ewc.fisher_draw(lambda w: images @ w, weights, s)))(signs)
    np.testing.assert_allclose(draws.mean(0), 1 * 3 / 16 + 4 * 9 / 100, rtol=1e-5)  # x² p (1 - p)


@pytest.mark.parametrize(
    ("reference", "expected"), [((-1, 1), (1.5, 1.5)), ((1, 1), (2, 1)), ((0, 0), (2, 1))]
)
def test_agem_projects_only_a_gradient_that_opposes_the_exemplars(reference, expected):
    assert agem.project((2.0, 1.0), tuple(map(float, reference))) == pytest.approx(expected)


@pytest.mark.parametrize("streamed", [False, True])
def test_er_batches_are_half_exemplars_and_meet_each_image_once_a_pass(streamed):
    everything = make_plan(tiny_config()).curriculum.train.take(np.arange(20))
    numbered = everything._replace(labels=np.arange(20, dtype=np.int32))
    images = StreamedImages(numbered) if streamed else DeviceImages(numbered, 20)
    (batches,) = images.batches(np.uint32(7), 8, 4, [0], exemplars=4)
    drawn = np.asarray(batches.rows)[0, ..., 0]
    assert sorted(drawn[:, ::2].ravel()) == list(range(4, 20))
    assert np.sort(drawn[:, 1::2]).tolist() == [[0, 1, 2, 3]] * 4


def test_e2e_distils_each_task_by_itself_and_balances_to_the_memorys_size():
    given = forward(
        logs([4, 1, 9, 9, 99]), old=2, starts=[0, 0, 2, 2, 4], teacher_logits=logs([1, 9, 1, 4, 5])
    )
    first = log(3 / 2) / 4 + 3 * log(3) / 4
    assert e2e.TaskDistillation()(given) == pytest.approx(first)
    assert e2e.TaskDistillation(new_task_too=True)(given) == pytest.approx(first + log(2))
    kept = e2e.balanced(np.array([0, 0, 1, 2, 3, 2, 2, 3, 3]), exemplars=3)
    assert np.flatnonzero(~kept).tolist() == [6, 8]


def test_bic_finds_the_scale_that_undoes_a_known_bias():
    # The true chances of the new class are 3/4 and 1/4, and its logits are twice too large.
    logits = logs(*[[1, 9]] * 4, *[[1, 1 / 9]] * 4)
    correction = bic.fit_correction(np.asarray(logits), np.array([1, 1, 1, 0, 0, 0, 0, 1]), old=1)
    assert correction == pytest.approx([0.5, 0], abs=1e-3)


@pytest.mark.parametrize(("stored", "held_out"), [(20, 2), (2, 1), (1, 0), (0, 0)])
def test_bic_holds_out_a_tenth_of_the_exemplars_and_as_many_of_each_new_class(stored, held_out):
    labels = np.repeat([0, 1, 2], [stored, stored, 50])
    counts = np.bincount(labels[~bic.for_training(labels, 2 * stored)], minlength=3)
    assert counts.tolist() == [held_out] * 3


def test_lucir_adds_the_feature_angle_and_the_two_hardest_new_classes():
    cosines = jnp.array([[0.6, 0.9, 0.4, 0.0, 0.2, 1.0], [0, 0, 0.9, 0, 0, 0]])
    given = forward(
        10 * cosines,
        [0, 3],
        seen=5,
        params={"head": {"scale": 10.0}},
        features=jnp.array([[3.0, 4], [1, 0]]),
        teacher_features=jnp.array([[2.0, 0], [5, 0]]),
    )
    assert lucir.MarginRanking()(given) == pytest.approx((0.3 + 0.1) / 2)
    one_new = given._replace(classes=given.classes._replace(seen=3))
    assert lucir.MarginRanking()(one_new) == pytest.approx(0.3)
    assert lucir.LessForget()(given) == pytest.approx(0.4 / 2)
    term = declare_method(config_of("lucir")).later_tasks[0].terms[1]
    assert term.weight_for(Classes(8, 10, None, None)) == pytest.approx(5 * 2)


def test_scr_contrasts_each_sample_with_all_others():
    given = forward(jnp.array([[2.0, 0], [3, 0], [0, 1], [0, 5]]), [0, 0, 1, 1])
    value, gradient = jax.value_and_grad(
        lambda logits: scr.SupervisedContrast(temperature=0.5)(given._replace(logits=logits))
    )(given.logits)
    assert value == pytest.approx(log((e**2 + 2) / e**2), rel=1e-5)
    assert np.isfinite(gradient).all()


def test_wa_gives_the_new_classes_the_old_ones_mean_length():
    kernel = np.array([[3.0, 0, 6, 0, 9], [4, 1, 8, 2, 9]])
    outcome = Outcome(None, {"params": {"head": {"kernel": kernel}}}, None, 0, 2, 4, None)
    aligned = wa.aligned(outcome)["params"]["head"]["kernel"]
    assert aligned.tolist() == [[3, 0, 3, 0, 9], [4, 1, 4, 1, 9]]


def test_split_and_bridge_penalises_and_cuts_the_last_levels_crossing_weights():
    layout = {
        "early": Declaration((2, 2), "level1", "level1"),
        "late": Declaration((2, 2), "level2", "level1"),
        "head": {"kernel": Declaration((2, 3), reads="level2", by_class=True)},
    }
    params = jax.tree.map(lambda declared: jnp.ones(declared.shape), layout)
    params["late"] *= 3
    given = forward(old=1, seen=2, params=params, layout=layout)
    cut = split_and_bridge.disconnected(params, layout, given.classes)
    assert cut["early"].all()
    assert cut["late"].tolist() == [[3, 0], [0, 3]]
    assert cut["head"]["kernel"].tolist() == [[1, 0, 1], [0, 1, 1]]
    # Two crossing weights w give 2 * 2w / (2√2), times √2: 2 for the head, and 6.
    penalty = split_and_bridge.Sparsification()
    assert penalty(given) == pytest.approx((2 * 2 + 6 * 6) / (2 + 6))
    assert penalty(given._replace(params=cut)) < 1e-6


@pytest.mark.parametrize("method", FLOORS)
def test_a_baseline_learns_the_new_classes_and_keeps_the_old_ones(ran, method):
    results, (overall, old) = ran(method)[1], FLOORS[method]
    assert results["accuracy_matrix"][1][1] > 85
    assert results["final_accuracy"] > overall
    assert results["old_accuracy"][-1] > old


@pytest.mark.parametrize("method", WITH_MEMORY)
def test_a_baseline_with_a_memory_records_both_classifiers(ran, method):
    folder, results = ran(method)
    assert min(results["nearest_mean_accuracy"]) > 78
    own = "nearest_mean_accuracy" if method == "scr" else "head_accuracy"
    assert results["accuracy"] == results[own]
    assert (results["head_accuracy"] == [None] * 3) == (method == "scr")
    confusion = folder.snapshot().confusion
    assert 100 * confusion.trace() / confusion.sum() == pytest.approx(results["final_accuracy"])
    assert results["steps"] == ran("er")[1]["steps"]


@pytest.mark.parametrize("method", ["lwf", "ewc", "lucir"])
def test_the_old_classes_weights_hold_still_where_the_source_says_so(ran, method):
    folder, results = ran(method)
    first, last = (folder.snapshot(t).variables["params"]["head"]["kernel"] for t in (1, 3))
    np.testing.assert_array_equal(first[:, :2], last[:, :2])
    assert (results["nearest_mean_accuracy"] == [None] * 3) == (method != "lucir")


def test_the_heads_are_the_published_ones(ran):
    def head(method):
        return ran(method)[0].snapshot().variables["params"]["head"]

    for method in ("wa", "split_and_bridge"):
        (kernel,) = head(method).values()  # and no bias
        lengths = np.linalg.norm(kernel, axis=0)
        assert lengths[5:].mean() == pytest.approx(lengths[:5].mean(), rel=1e-5)
    assert head("wa")["kernel"].min() == 0
    assert head("scr")["last_kernel"].shape == (64, 128)
    snapshot = ran("lucir")[0].snapshot()
    embedder = embedder_of(snapshot.architecture, snapshot.variables)
    assert embedder(snapshot.memory.images).features.min() < 0


def second_task(ran, method, place=0, **changes):
    """A stage of the second task, with `changes`, and its first state."""
    snapshot, plan = ran(method)[0].snapshot(1), make_plan(config_of(method))
    images = DeviceImages(plan.training_set(2, snapshot.memory), 230)
    task = loop.Task(2, images, 2, 5, snapshot.variables, None, 50, (2, 3), snapshot.notes)
    stage = dataclasses.replace(plan.method.later_tasks[place], **changes)
    run = loop.StageRun(plan.setup, stage, task, jax.random.PRNGKey(0))
    return run, run.first_state(outcome_of(snapshot.variables), snapshot.regions)


def exemplars_gradient(own, reference):
    return reference


def test_steering_is_given_the_new_halfs_gradient_and_the_exemplars(ran):
    run, start = second_task(ran, "agem", steer=exemplars_gradient)
    before, after = (
        state.main.variables["params"]["head"]["bias"]
        for state in (start, state_after(run, start, 1))
    )
    assert (after < before)[2:5].all()  # no exemplar is of a new class
    assert losses_at(run, start, 0)["cross_entropy"] > 1  # the new images' loss is logged


def test_ewc_adds_each_tasks_fisher_to_the_notes_in_its_snapshot(ran):
    first, second = (
        ran("ewc")[0].snapshot(task).notes["last"]["conv"]["kernel"] for task in (1, 2)
    )
    assert 0 < first.sum() < second.sum()
    assert (second >= first).all()
    run, start = second_task(ran, "ewc")
    assert (
        losses_at(run, start, 0)["consolidation"] == 0 < losses_at(run, start, 3)["consolidation"]
    )


def test_bic_folds_its_correction_into_the_head(ran):
    snapshot, plan = ran("bic")[0].snapshot(2), make_plan(config_of("bic"))
    images = plan.training_set(2, ran("bic")[0].snapshot(1).memory)
    held_out = images.take(~bic.for_training(images.labels, 50))

    def logits(variables):
        return embedder_of(snapshot.architecture, variables)(held_out.images).logits[:, :5]

    biased = jax.tree.map(np.array, snapshot.variables)
    biased["params"]["head"]["bias"][2:5] += 3
    scale, offset = bic.fit_correction(logits(biased), held_out.labels, 2)
    corrected = bic.corrected(Outcome(snapshot.architecture, biased, images, 50, 2, 5, None))
    assert scale < 1
    expected = logits(biased) * [1, 1, *[scale] * 3] + [0, 0, *[offset] * 3]
    np.testing.assert_allclose(logits(corrected), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("method", "task", "stage"),
    [
        ("e2e", 2, 1),
        ("foster", 2, 1),
        ("abd", 3, 0),
        ("abd", 2, 1),
        ("derpp", 3, 0),
        ("der", 3, 0),
        ("memo", 3, 0),
    ],
)
def test_a_stage_with_a_teacher_companion_or_stored_values_resumes_to_the_same_model(
    ran, tmp_path, monkeypatch, method, task, stage
):
    assert_resumes_exactly(config_of(method), tmp_path, task, stage, ran(method)[0], monkeypatch)


def test_a_batch_that_cannot_be_halved_is_refused():
    with pytest.raises(aspil_jax.InputError, match="Choose a multiple of 2"):
        make_plan(config_of("er", train__batch_size=31))


def test_no_method_but_scr_takes_the_projection_head():
    with pytest.raises(aspil_jax.InputError, match="head is 'projection'"):
        declare_method(config_of("replay", replay__head="projection"))


def test_two_terms_of_one_name_both_count(ran):
    terms = [CrossEntropy(2.0), CrossEntropy(3.0, new_classes_only=True)]  # as a plugin may
    both, first = (losses_at(*second_task(ran, "er", terms=t), 0) for t in (terms, terms[:1]))
    second = both["cross_entropy"] - first["cross_entropy"]
    assert 0 < second != pytest.approx(first["cross_entropy"])
    assert both["total"] == pytest.approx(first["total"] + 3 * second)


@pytest.mark.parametrize("method", ["wa", "bic", "split_and_bridge"])
def test_a_task_with_no_new_class_still_reads_its_labels(method):
    terms = declare_method(config_of(method)).later_tasks[-1].terms
    assert [term.weight_for(forward(old=4, seen=4).classes) for term in terms] == [0.5, 0.5]


def test_learn_refuses_a_known_class_to_a_method_that_would_ignore_its_label(ran, tmp_path):
    folder, results = ran("lwf")
    workdir, known = shutil.copytree(folder.path, tmp_path / "lwf"), results["class_names"][1]
    with pytest.raises(aspil_jax.InputError, match=f"already knows '{known}'"):
        aspil_jax.learn(
            workdir, random_images(6), [known, "new"] * 3, overrides={"data.train_per_class": 0}
        )
    assert aspil_jax.learn(workdir, random_images(6), ["new"] * 6).task == 4
