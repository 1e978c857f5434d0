"""Against a NumPy ResNet-18 in timm's layout, with random weights so that nothing downloads."""

import itertools

import jax
import numpy as np
import pytest
import safetensors.numpy
from lessons import MONDAY, as_arrays
from numpy.lib.stride_tricks import sliding_window_view
from tiny import random_images, tiny_config

import aspil_jax
from aspil_jax.methods import declare_method
from aspil_jax.models.backbones import pretrained
from aspil_jax.models.layers import Mode
from aspil_jax.models.network import Architecture, AuxiliaryBranch, Network
from aspil_jax.models.variables import fresh_variables
from aspil_jax.training import loop


def windows(x, size, stride):
    padded = np.pad(x, [(0, 0), (0, 0), (size // 2,) * 2, (size // 2,) * 2])
    return sliding_window_view(padded, (size, size), (2, 3))[:, :, ::stride, ::stride]


def reference_features(images, tensors):
    """Draws each tensor that `tensors` lacks."""
    random = np.random.default_rng(0)

    def layer(x, conv, norm, outputs, size, stride):
        shape = (outputs, x.shape[1], size, size)
        drawn = random.normal(0, np.prod(shape[1:]) ** -0.5, shape).astype(np.float32)
        kernel = tensors.setdefault(f"{conv}.weight", drawn)
        y = np.einsum("nchwij,ocij->nohw", windows(x, size, stride), kernel, optimize=True)
        gamma, beta, mean, variance = (
            tensors.setdefault(f"{norm}.{name}", np.float32(random.uniform(*span, outputs)))[
                :, None, None
            ]
            for name, span in [
                ("weight", (0.5, 1.5)),
                ("bias", (-0.3, 0.3)),
                ("running_mean", (-0.3, 0.3)),
                ("running_var", (0.5, 1.5)),
            ]
        )
        return gamma * (y - mean) / np.sqrt(variance + 1e-5) + beta

    x = ((images / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).transpose(0, 3, 1, 2)
    x = windows(layer(x, "conv1", "bn1", 64, 7, 2).clip(0), 3, 2).max((4, 5))
    for level, block in itertools.product((1, 2, 3, 4), (0, 1)):
        name, width, stride = f"layer{level}.{block}", 32 << level, 1 + (level > 1 and block == 0)
        y = layer(x, f"{name}.conv1", f"{name}.bn1", width, 3, stride).clip(0)
        y = layer(y, f"{name}.conv2", f"{name}.bn2", width, 3, 1)
        if stride == 2:
            x = layer(x, f"{name}.downsample.0", f"{name}.downsample.1", width, 1, 2)
        x = (x + y).clip(0)
    return x.mean((2, 3))


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    file, tensors = tmp_path_factory.mktemp("timm") / "model.safetensors", {}
    features = reference_features(random_images(2, 40), tensors)
    safetensors.numpy.save_file(tensors, file)
    return file, tensors, features


@pytest.mark.parametrize(("modules", "factor"), [(False, 1), (True, 1.5)])
def test_the_features_are_timms_with_slm_and_gbf_too(reference, modules, factor):
    file, _, expected = reference
    network = Network(Architecture("resnet18", 64, "imagenet", "l2", 2, slm=modules, gbf=modules))
    weights = pretrained.load(str(file.parent), network.architecture)
    variables = pretrained.overlaid(fresh_variables(network, jax.random.key(0)), weights)
    for level in (1, 2, 3) if modules else ():  # what GBF gathers is no part of timm's network
        variables["params"]["gbf"][f"norm{level}"]["gamma"] *= 0
    features = jax.jit(lambda *a: network.apply(*a, Mode()))(variables, random_images(2, 40))[0]
    np.testing.assert_allclose(features, factor * expected, atol=1e-4 * expected.max())


def test_training_keeps_a_pretrained_backbones_statistics_and_learns_the_others():
    config = tiny_config(model__pretrained="any")
    architecture = declare_method(config).architecture

    def moved(module):
        before = fresh_variables(module, jax.random.key(0))
        apply = jax.jit(lambda *a: module.apply(*a, Mode(train=True), mutable="batch_stats"))
        after = apply(before, random_images(4))[1]["batch_stats"]
        changes = jax.tree.map(lambda a, b: bool((a != b).any()), before["batch_stats"], after)
        return {part: any(jax.tree.leaves(tree)) for part, tree in changes.items()}

    assert moved(Network(architecture)) == {"backbone": False, "gbf": True}
    assert moved(AuxiliaryBranch(architecture)) == {"backbone": True}


def test_learn_starts_from_the_hubs_file(reference, tmp_path, monkeypatch):
    (file, tensors, _), asked, stems = reference, [], []

    def note_the_start(self, state):
        stems.append(state.main.variables["params"]["backbone"]["stem"]["norm"]["gamma"])
        raise KeyboardInterrupt

    monkeypatch.setattr("aspil_jax.models.hub.model_file", lambda *a: asked.append(a[:2]) or file)
    monkeypatch.setattr(loop.StageRun, "run", note_the_start)
    with pytest.raises(KeyboardInterrupt):
        aspil_jax.learn(
            tmp_path, *as_arrays(MONDAY), config=aspil_jax.load_config("folder_pretrained.py")
        )
    assert asked == [("timm/resnet18.a1_in1k", "model.safetensors")]
    np.testing.assert_array_equal(stems, [tensors["bn1.weight"]])


@pytest.mark.parametrize(
    ("source", "width", "message"),
    [
        ("timm/absent", 64, "with no network the path of its model.safetensors"),
        ("absent.safetensors", 64, "Cannot read model.pretrained"),
        ("other.safetensors", 64, "not a ResNet-18 as timm saves it: see its conv1.weight"),
        ("other.safetensors", 32, "folder_pretrained.py has them"),
    ],
)
def test_wrong_weights_are_refused(tmp_path, monkeypatch, source, width, message):
    monkeypatch.chdir(tmp_path)
    safetensors.numpy.save_file({"conv1.weight": np.ones((64, 3, 3, 3))}, "other.safetensors")
    with pytest.raises(aspil_jax.InputError, match=message):
        pretrained.load(source, Architecture("resnet18", width, "imagenet", "l2", 2))


def test_a_deeper_resnet_is_not_taken_for_a_resnet18(reference, tmp_path):
    tensors = {**reference[1], "layer1.2.conv1.weight": np.ones(1, np.float32)}
    safetensors.numpy.save_file(tensors, tmp_path / "model.safetensors")
    with pytest.raises(aspil_jax.InputError, match=r"see its layer1\.2\.conv1"):
        pretrained.load(str(tmp_path), Architecture("resnet18", 64, "imagenet", "l2", 2))
