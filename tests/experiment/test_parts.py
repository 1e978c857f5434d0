"""After training, each of ASPIL's parts acts: taking it out changes the outputs."""

import copy
import functools
import re

import flax.linen as nn
import jax
import numpy as np
import pytest
from flax import traverse_util
from tiny import ROOT, SGD_CONFIG, second_task_stage, state_after, tiny_config

import aspil_jax
from aspil_jax.data.tasks import load_curriculum
from aspil_jax.incremental import regions
from aspil_jax.inference.embedder import embedder_of
from aspil_jax.learners.plan import make_plan
from aspil_jax.models.gbf import AuxiliaryLevels
from aspil_jax.models.layers import Mode
from aspil_jax.models.network import AuxiliaryBranch, Network
from aspil_jax.models.slm import MASKS, SelfLearningMask
from aspil_jax.models.variables import variable_declarations
from aspil_jax.report.idle_parts import SIGNS, idle_parts
from aspil_jax.storage.workdir import Workdir

ACTING = {
    "task_sizes": [2, 2],
    "live_share": [100, 75],
    "revived_kept": [None, 10],
    "closed_share": [[0, 0], [0, 5]],
    "fusion_share": [0, 5],
}


pytestmark = pytest.mark.xdist_group("trained")  # that worker has compiled these steps


@pytest.fixture(scope="module")
def long_run(tmp_path_factory):
    """The tiny run with more epochs, since a mask has to learn what to close."""
    workdir = tmp_path_factory.mktemp("parts")
    aspil_jax.train(tiny_config(train__epochs=48), workdir)
    return Workdir(workdir)


@pytest.fixture(scope="module")
def last(long_run):
    return long_run.snapshot()


@functools.cache
def images():
    return load_curriculum(tiny_config().data).test_images(3).images


def joined(by_space):
    return np.concatenate([by_space[space] for space in sorted(by_space)])


def change(logits, other):
    """As a share of how much the logits differ from image to image, so a constant shift is 0."""
    return np.std(other - logits, 0).mean() / np.std(logits, 0).mean()


def change_with(snapshot, variables):
    both = (
        embedder_of(snapshot.architecture, v)(images()) for v in (snapshot.variables, variables)
    )
    return change(*(embedding.logits for embedding in both))


def test_no_part_is_recorded_as_idle(last):
    results = last.results
    assert results["revived_kept"][0] is None
    assert min(results["revived_kept"][1:]) >= 10
    assert min(results["live_share"]) >= 95
    assert min(results["fusion_share"]) >= 5
    assert max(results["closed_share"][-1]) >= 5


def test_a_method_without_the_parts_records_null(trained):
    _, results = trained("icarl")
    assert results["revived_kept"] == results["fusion_share"] == results["live_share"] == [None] * 3
    assert idle_parts(results) == {}


def test_the_outputs_need_the_channels_revived_for_the_last_task(long_run, last):
    before = long_run.snapshot(2).regions
    kept = 100 * joined(last.regions)[~joined(before)].mean()
    assert last.results["revived_kept"][-1] == pytest.approx(kept)
    without = regions.cut(last.variables, variable_declarations(Network(last.architecture)), before)
    assert change_with(last, without) > 0.05


def test_slms_masks_differ_by_image_and_level_and_the_outputs_need_that(last):
    network = Network(last.architecture)

    def same_for_all_images(method, args, kwargs, context):
        output = method(*args, **kwargs)
        is_mask = isinstance(context.module, SelfLearningMask)
        return output.mean(0, keepdims=True) if is_mask else output

    @jax.jit
    def outputs(variables):
        output, sown = network.apply(variables, images(), Mode(), mutable=MASKS)
        with nn.intercept_methods(same_for_all_images):
            return output.logits, network.apply(variables, images(), Mode()).logits, sown

    logits, averaged, sown = jax.device_get(outputs(last.variables))
    assert change(logits, averaged) > 0.05
    masks = [m[..., last.regions[p[-1]]] for p, (m,) in traverse_util.flatten_dict(sown).items()]
    assert max(mask.std(0).mean() for mask in masks) > 0.1
    assert np.ptp(last.results["closed_share"][-1]) > 2


@pytest.mark.parametrize("level", [1, 2, 3])
def test_the_outputs_need_each_level_that_gbf_gathers(last, level):
    without = copy.deepcopy(last.variables)
    without["params"]["gbf"][f"norm{level}"]["gamma"] *= 0
    assert change_with(last, without) > 0.02


def test_the_outputs_need_the_auxiliary_branch_while_it_is_fused(long_run):
    snapshot = long_run.snapshot(1)
    run, start = second_task_stage(snapshot, "integrate")
    state = state_after(run, start, run.steps // 2)

    @jax.jit
    def outputs(main, auxiliary):
        _, levels = AuxiliaryBranch(snapshot.architecture).apply(auxiliary, images(), Mode())
        return [
            Network(snapshot.architecture).apply(main, images(), Mode(), offered).logits
            for offered in (AuxiliaryLevels([on * x for x in levels], 0.2) for on in (1, 0))
        ]

    assert change(*outputs(state.main.variables, state.companion.variables)) > 0.002


@pytest.mark.filterwarnings("default")
@pytest.mark.slow
def test_a_run_warns_of_each_idle_part_once_and_before_its_end(cli, tmp_path, monkeypatch):
    for key in ("revived_kept", "closed_share", "fusion_share"):
        monkeypatch.setitem(SIGNS, key, SIGNS[key]._replace(least=101))
    idle = {
        "model.backbone": "two_layers",
        "aspil.fusion": "none",
        "aspil.head_epochs": 0,
        "data.task_sizes": "2,2,2",
        "train.epochs": 2,
    }
    flags = [f"--config.{name}={value}" for name, value in idle.items()]
    status, _, errors = cli(f"--config={SGD_CONFIG}", f"--workdir={tmp_path / 'run'}", *flags)
    early = errors.partition("After task  3")[0]
    assert status == 0
    for part in ("Isolation", "SLM", "GBF"):
        assert errors.count(f"warning: {part} is idle") == early.count(f"{part} is idle") == 1
    _, _, errors = cli("report", tmp_path / "run", f"--out={tmp_path / 'report'}")
    assert "In run, seed 0: SLM is idle" in errors
    assert (tmp_path / "report/figures/01-run-parts.png").is_file()


@pytest.mark.parametrize("key", list(ACTING)[1:])
def test_each_sign_is_reported_just_under_its_bound(key):
    assert idle_parts(ACTING) == {}
    lower = (0.99 * np.array(ACTING[key][-1])).tolist()
    ((reported, message),) = idle_parts({**ACTING, key: [None, lower]}).items()
    assert reported == key
    *fields, page = re.findall(r"[a-z/]+\.\w+", message)
    text = (ROOT / page).read_text(encoding="utf-8")
    assert {field for field in fields if f"`{field}`" in text} == set(fields) != set()


@pytest.mark.parametrize(("method", "own"), [("aspil", None), ("icarl", 0)])
def test_the_shared_momentum_holds_where_aspils_own_does_not(method, own):
    config = tiny_config(method=method, aspil__momentum=own, train__momentum=0.8)
    assert make_plan(config).setup.momentum == 0.8


def test_aspils_own_momentum_wins_and_says_so():
    with pytest.warns(UserWarning, match="Set aspil.momentum instead"):
        assert make_plan(tiny_config(aspil__momentum=0, train__momentum=0.8)).setup.momentum == 0
