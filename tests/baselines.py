"""What the baselines' tests share: hand-made forward passes, and a small config."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from tiny import random_images, tiny_config

import aspil_jax
from aspil_jax.methods import declare_method
from aspil_jax.models.layers import Mode
from aspil_jax.models.network import Network
from aspil_jax.storage.workdir import Workdir
from aspil_jax.training import loop
from aspil_jax.training.terms import Classes, Forward


def forward(logits=None, labels=(), old=2, seen=4, starts=None, counts=None, **rest):
    classes = Classes(old, seen, counts and jnp.array(counts, float), starts and jnp.array(starts))
    empty = {"features": None, "params": None, "layout": None}
    return Forward(logits=logits, labels=jnp.array(labels), classes=classes, **empty | rest)


def logs(*rows):
    return jnp.log(jnp.array(rows, float))


def config_of(method, **overrides):
    small = {"model__backbone": "two_layers", "train__epochs": 48, "abd__generator_width": 16}
    return tiny_config(method=method, **small | overrides)


def loss_of(method, forward, stage=0, **overrides):
    terms = declare_method(config_of(method, **overrides)).later_tasks[stage].terms
    return sum(term.weight_for(forward.classes) * term(forward) for term in terms)


def branch_features(snapshot, images=None):
    """Each branch's features, from one pass of the whole network."""
    network, images = (
        Network(snapshot.architecture),
        random_images(16) if images is None else images,
    )

    def run(variables):
        return [each.values for each in network.apply(variables, images, Mode(), method="pooled")]

    return list(map(np.asarray, jax.jit(run)(snapshot.variables)))


def assert_resumes_exactly(config, workdir, task, stage, unbroken, monkeypatch):
    """Stops a run two steps into a stage, and compares its end with the `unbroken` workdir's."""
    name = declare_method(config).stages(task)[stage].name
    healthy = loop.StageRun.run

    def interrupted(run, state):
        for done in healthy(run, state):
            if due == [True]:
                raise KeyboardInterrupt
            due[:] = [(run._task.number, run.stage.name, done.steps.stop) == (task, name, 2)]
            yield done

    due = []
    with monkeypatch.context() as patch:
        patch.setattr(loop.StageRun, "run", interrupted)
        patch.setattr(
            "aspil_jax.learners.supervisor.Supervisor._read_clock", lambda _: (due[0], False)
        )
        with pytest.raises(KeyboardInterrupt):
            aspil_jax.train(config, workdir)
    rolling = Workdir(workdir).checkpoints.load_rolling(task)
    assert (rolling.stage, rolling.steps_done) == (stage, 2)
    aspil_jax.train(config, workdir)
    chex.assert_trees_all_equal(
        Workdir(workdir).snapshot().variables, unbroken.snapshot().variables
    )
