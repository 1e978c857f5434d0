"""Operations, bytes and time; and flip averaging, which doubles the operations."""

import dataclasses
import time

import jax
import numpy as np
import pytest
from lessons import MONDAY, as_arrays, assert_onnx_agrees, unseen
from tiny import tiny_config

import aspil_jax
from aspil_jax.inference.cost import network_flops
from aspil_jax.methods import declare_method
from aspil_jax.models.network import Architecture
from aspil_jax.storage.workdir import Workdir
from aspil_jax.system.stopwatch import working_seconds


def test_resnet_18_has_its_published_operations():
    resnet = Architecture("resnet18", 64, "imagenet", "linear", 1000, image_size=(224, 224))
    assert network_flops(resnet) / 2e9 == pytest.approx(1.814, abs=0.001)


def test_a_runs_results_have_the_further_measures(taught):
    snapshot = Workdir(taught("replay")).snapshot()
    results, (first, last) = snapshot.results, snapshot.results["accuracy_matrix"]
    assert results["backward_transfer"] == [None, last[0] - first[0]]
    assert results["task_aware_accuracy"][0] == results["accuracy"][0]
    assert (
        results["accuracy"][1]
        <= results["task_aware_accuracy"][1]
        <= results["top5_accuracy"][1]
        == 100
    )
    values = sum(leaf.size for leaf in jax.tree.leaves(snapshot.variables))
    assert results["memory_bytes"][1] == 4 * values + 50 * 8 * 8 * 3


def test_the_clock_stands_still_while_jax_traces():
    @jax.jit
    def inner(x):
        time.sleep(0.05)
        return x

    before = time.monotonic() - working_seconds()
    jax.jit(lambda x: inner(x) + 1)(1.0)
    assert time.monotonic() - working_seconds() - before >= 0.05


def test_with_flip_averaging_an_image_and_its_mirror_get_one_answer(taught, tmp_path):
    snapshot, images = Workdir(taught("replay")).snapshot(), as_arrays(unseen(MONDAY))[0]
    assert declare_method(tiny_config(model__average_flips=True)).architecture.averages_flips
    both = dataclasses.replace(snapshot.architecture, averages_flips=True)
    plain, averaged = (
        aspil_jax.Model(dataclasses.replace(snapshot, architecture=one))
        for one in (snapshot.architecture, both)
    )
    expected = (plain._scored(images).logits + plain._scored(images[:, :, ::-1]).logits) / 2
    np.testing.assert_allclose(averaged._scored(images).logits, expected, atol=1e-4)
    assert network_flops(both) == 2 * network_flops(snapshot.architecture)
    assert_onnx_agrees(averaged, images, tmp_path)
    with pytest.raises(aspil_jax.InputError, match=r"data\.flip=false"):
        declare_method(tiny_config(model__average_flips=True, data__flip=False))
