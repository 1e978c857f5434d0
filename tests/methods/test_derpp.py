import shutil
from math import log

import jax.numpy as jnp
import numpy as np
import pytest
from baselines import config_of, forward, logs, loss_of
from tiny import random_images

import aspil_jax
from aspil_jax.inference.embedder import embedder_of
from aspil_jax.storage.workdir import Workdir


def test_the_loss_weighs_new_labels_stored_logits_and_exemplars_labels():
    logits = logs([1, 1, 2, 9], [3, 1, 4, 9])
    stored = jnp.array([[0, 0, 0], [log(3) + 1, -3, np.nan]])
    given = forward(
        logits, [2, 0], seen=3, is_exemplar=jnp.array([False, True]), exemplar_values=stored
    )
    assert loss_of("derpp", given) == pytest.approx(log(2) + 0.3 * (1 + 9) / 2 + 0.5 * log(8 / 3))


def logits_under(snapshot, images):
    return embedder_of(snapshot.architecture, snapshot.variables)(images).logits


def test_an_exemplar_keeps_the_logits_of_the_task_that_brought_it(ran):
    folder, _ = ran("derpp")
    last = folder.snapshot()
    for task, first, seen in [(1, 0, 2), (2, 2, 5), (3, 5, 7)]:
        own = (first <= last.memory.labels) & (last.memory.labels < seen)
        expected = logits_under(folder.snapshot(task), last.memory.images)[own, :seen]
        np.testing.assert_allclose(last.exemplar_values[own, :seen], expected, atol=1e-4)
        assert np.isnan(last.exemplar_values[own, seen:]).all()


def test_stored_logits_follow_a_wider_head_and_a_forgotten_class(ran, tmp_path, cli):
    workdir, short = shutil.copytree(ran("derpp")[0].path, tmp_path / "model"), {"train.epochs": 1}
    folder, images = Workdir(workdir), random_images(12)
    before = folder.snapshot()
    aspil_jax.learn(workdir, images[:6], ["a"] * 6, overrides=short)
    wider = folder.snapshot()
    assert wider.exemplar_values.shape == (len(wider.memory.labels), 32)
    np.testing.assert_array_equal(wider.exemplar_values[0, :7], before.exemplar_values[0])

    assert cli("forget", f"--workdir={workdir}", before.class_names[0])[0] == 0
    edited = folder.snapshot()
    aspil_jax.learn(workdir, images[6:], ["b"] * 6, overrides=short)
    after = folder.snapshot()
    old = after.memory.labels < 7
    expected = logits_under(edited, after.memory.images)[old, :7]
    np.testing.assert_allclose(after.exemplar_values[old, :7], expected, atol=1e-4)


@pytest.mark.slow
def test_it_runs_with_no_memory(tmp_path):
    config = config_of("derpp", memory__size=0, train__epochs=2, data__task_sizes=(2, 2))
    with pytest.warns(UserWarning, match="fewer than"):
        assert aspil_jax.train(config, tmp_path)["memory_counts"] == [0] * 4
