"""What a GPU turns on, at toy size on the CPU."""

import functools
import re

import chex
import jax
import numpy as np
import pytest
from tiny import losses_at, second_task_stage, state_after, tiny_config

import aspil_jax
from aspil_jax.inference import embedder, exports
from aspil_jax.learners.epoch_losses import EpochLosses
from aspil_jax.models.kernels.convolution import convolve, stock_kernels
from aspil_jax.storage.workdir import Workdir
from aspil_jax.training import loop, parallel
from aspil_jax.training.batches import Batches
from aspil_jax.training.step import train_step


@pytest.fixture
def snapshot(trained):
    return Workdir(trained("aspil")[0]).snapshot(1)


def traced_step(run, state):
    step = functools.partial(train_step, run._setup, run.stage)
    batch = np.zeros((4, 8, 8, 3), np.uint8), np.zeros((4, 2), np.int32)
    trace = jax.make_jaxpr(step, axis_env=[(parallel.AXIS, 1)], return_shape=True)
    return trace(state, *batch, run.inputs)


def convolutions(run, state, monkeypatch):
    """Those of one step as a GPU gets it, with gradients and the 1x1 ones that become products."""
    with monkeypatch.context() as patch, stock_kernels():
        patch.setattr(jax, "default_backend", lambda: "gpu")
        equations = traced_step(run, state)[0].eqns
    return [each for each in equations if each.primitive.name == "conv_general_dilated"]


@pytest.mark.slow
def test_many_steps_a_dispatch_equal_one_even_when_the_last_is_cut_short(snapshot):
    def finish(steps_per_dispatch):
        run, start = second_task_stage(
            snapshot, "fine-tune", train__steps_per_dispatch=steps_per_dispatch
        )
        assert run.steps % 5
        return state_after(run, start, run.steps), losses_at(run, start, run.steps - 1)

    chex.assert_trees_all_close(finish(5), finish(1), atol=1e-5)


def test_no_dispatch_crosses_the_ranking_or_the_end_of_the_auxiliary_branch(snapshot):
    run, _ = second_task_stage(snapshot, "integrate", train__steps_per_dispatch=16)
    assert [(span.start, span.stop) for span in run._spans(2, division_step=21)] == [
        (2, 18), (18, 21), (21, 37), (37, 53), (53, 69), (69, 71), (71, 87), (87, 88),
    ]  # fmt: skip


@pytest.mark.slow
def test_bfloat16_reaches_every_convolution_of_a_map_and_no_state_or_loss(snapshot, monkeypatch):
    run, start = second_task_stage(snapshot, "integrate", train__precision="bfloat16")
    wide = [
        each.invars[1].aval.shape
        for each in convolutions(run, start, monkeypatch)
        if each.outvars[0].aval.dtype != "bfloat16"
    ]
    assert wide  # GC's bottleneck, on one pooled pixel
    assert {shape[:2] for shape in wide} <= {(1, 1), (4, 1)}
    after, losses = traced_step(run, start)[1]
    chex.assert_trees_all_equal_dtypes(after, start)
    assert {str(leaf.dtype) for leaf in jax.tree.leaves((after.main, losses))} == {"float32"}


def test_a_run_in_bfloat16_with_many_steps_a_dispatch_learns_as_well(trained, tmp_path):
    config = tiny_config(method="replay", train__precision="bfloat16", train__steps_per_dispatch=5)
    results, plain = aspil_jax.train(config, tmp_path), trained("replay")[1]
    assert results["environment"]["precision"] == "bfloat16"
    assert results["average_accuracy"] > plain["average_accuracy"] - 8


@pytest.mark.slow
def test_a_step_does_no_convolution_that_its_stage_does_not_need(snapshot, monkeypatch):
    def count(name, steps_done=0, **overrides):
        run, start = second_task_stage(snapshot, name, **overrides)
        return len(convolutions(run, run.trimmed(start, steps_done), monkeypatch))

    forward = count("fine-tune", aspil__kd_weight=0)
    assert count("fine-tune") == 2 * forward  # the teacher's pass, and no gradient
    with_gradients = 3 * forward - 1  # the images need none
    assert count("isolate", aspil__kd_in_isolation=False) == with_gradients
    assert count("integrate", steps_done=71) == with_gradients + forward < count("integrate")


@pytest.mark.parametrize(
    ("size", "stride", "primitive"),
    [(1, 1, "dot_general"), (1, 2, "conv_general_dilated"), (3, 1, "conv_general_dilated")],
)
def test_a_gpu_takes_a_1x1_convolution_as_a_product(size, stride, primitive, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    x, kernel = np.ones((2, 4, 4, 8), "bfloat16"), np.ones((size, size, 8, 8), "bfloat16")
    traced = jax.make_jaxpr(lambda x, kernel: convolve(x, kernel, stride))(x, kernel)
    names = {each.primitive.name for each in traced.eqns}
    assert names & {"dot_general", "conv_general_dilated"} == {primitive}
    assert traced.out_avals[0].dtype == "bfloat16"


def test_losses_are_read_once_an_epoch_one_dispatch_late(monkeypatch):
    read = []
    monkeypatch.setattr(parallel, "to_host", lambda losses: read.append(losses) or losses)
    epochs, seen = EpochLosses(steps_per_epoch=5, steps=15), []
    for start in range(0, 15, 2):
        losses = {"total": [start, start + 1]}  # the last holds padding
        ended = epochs.add(range(start, min(start + 2, 15)), losses)
        seen.append((len(read), [(epoch.number, epoch.losses["total"]) for epoch in ended]))
    assert seen == [
        (0, []), (0, []), (0, []), (3, [(1, 2)]), (3, []), (5, [(2, 7)]), (5, []), (8, [(3, 12)]),
    ]  # fmt: skip


def float32_products(text):
    """Returns, for each float32 product or convolution in StableHLO, whether it forbids TF32."""
    lines = re.findall(r".*stablehlo\.(?:dot_general|convolution).*xf32>, .*", text)
    return [line.count("HIGHEST") == 2 for line in lines]


@pytest.mark.slow
def test_no_float32_product_of_a_step_a_score_or_an_export_may_use_tf32(snapshot, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    run, start = second_task_stage(snapshot, "integrate", train__precision="float32")
    images = np.zeros((1, 1, 4, 8, 8, 3), np.uint8)
    state, inputs, stop = parallel.replicate((start, run.inputs, np.int32(1)))
    batches = Batches(images, np.zeros((1, 1, 4, 2), np.int32))
    step = loop._compiled_steps.__wrapped__(run._setup, run.stage)
    score = embedder._compiled_forward.__wrapped__(snapshot.architecture)
    whole = embedder._WholeNetwork(snapshot.architecture, snapshot.variables)._whole
    export = jax.jit(exports.classifying(snapshot, None, None))
    for lowered in (
        step.lower(state, batches, inputs, stop),
        score.lower(*whole, images[0]),
        export.lower(images[0, 0]),
    ):
        assert set(float32_products(lowered.as_text())) == {True}
