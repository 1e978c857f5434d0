from math import log

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from baselines import config_of, forward, logs, loss_of

import aspil_jax
from aspil_jax.inference.embedder import embedder_of
from aspil_jax.learners.plan import make_plan
from aspil_jax.methods import abd, declare_method, dreaming
from aspil_jax.models.layers import NormStatistics
from benchmarks.dreams import dreams_of


def test_the_inversion_losses():
    given = forward(1000 * logs([3, 1, 9], [1, 1, 9]), old=2)
    assert dreaming.DreamContent()(given) == pytest.approx((log(4 / 3) + log(2)) / 2, rel=1e-5)
    entropy = (log(4) / 4 + 3 * log(4 / 3) / 4) / log(2)
    assert dreaming.Diversity()(given) == pytest.approx(1 - entropy, rel=1e-5)

    matched, shifted = NormStatistics(*jnp.ones(4)), NormStatistics(*jnp.array([1.0, 1, 4, 4]))
    divergence = log(2) + (1 + 9) / (2 * 4) - 1 / 2
    matching = dreaming.StatisticsMatching()(forward(statistics=[matched, shifted]))
    assert matching == pytest.approx(divergence / 2, rel=1e-4)

    stripes = jnp.broadcast_to(jnp.array([1.0, -1] * 4)[:, None], (1, 8, 8, 1))
    near, far = np.exp([-1 / 4, -1])
    kept = (1 - 2 * near + 2 * far) / (1 + 2 * near + 2 * far)
    assert dreaming.Smoothness()(forward(companion=stripes)) == pytest.approx((1 - kept) ** 2)
    assert dreaming.Smoothness()(forward(companion=stripes * 0 + 3)) == pytest.approx(0, abs=1e-9)


def test_training_sums_a_local_loss_a_head_loss_and_a_feature_distance():
    identity = {"head": {"kernel": jnp.eye(5), "bias": jnp.zeros(5)}}
    features = logs([1, 1, 1, 3, 1], [1, 4, 1, 1, 1])  # a real image of class 3, and a dream
    given = forward(
        features,
        [3, -1],
        seen=5,
        features=features,
        params=identity,
        teacher_params=identity,
        teacher_logits=features + jnp.array([[2.0, 0, 7, 7, 7], [0, 0, 7, 7, 7]]),
    )
    local, head = 0.6 * log(5 / 3), (0.6 * log(7 / 3) + 0.4 * log(2)) / 2
    assert loss_of("abd", given, 1) == pytest.approx(local + head + 0.1 * 4 / 4, rel=1e-5)
    gradient = jax.grad(lambda f: abd.HeadCrossEntropy()(given._replace(features=f)))(features)
    assert not gradient.any()


def test_the_generators_steps_scale_with_the_schedule():
    for scale, epochs in [(1, 60), (0.25, 15)]:
        method = declare_method(config_of("abd", train__epoch_scale=scale))
        assert method.later_tasks[0].epochs == epochs


def test_the_dreams_cover_the_old_classes_and_no_image_is_kept(ran):
    folder, results = ran("abd")
    assert not any(results["memory_counts"])
    old, real = folder.snapshot(2), make_plan(config_of("abd")).curriculum.new_images(3).images
    dreams = dreams_of(folder.snapshot(3), real)
    labels = embedder_of(old.architecture, old.variables)(dreams).logits[:, :5].argmax(1)
    assert set(labels) == set(range(5))
    assert results["final_accuracy"] > ran("lwf")[1]["final_accuracy"]


def test_a_backbone_with_no_batch_norm_is_refused_before_any_training():
    with pytest.raises(aspil_jax.InputError, match="abd reads BatchNorm statistics"):
        make_plan(config_of("abd", model__backbone="vit", model__width=64))
