import gc
import importlib.metadata
import os
import shutil
import signal
import tempfile

import pytest

# Set before JAX starts, and inherited by every subprocess. The networks here are tiny, so nearly
# all the time is compilation: leave the machine code unoptimised, and share one cache.
_IS_WORKER = "PYTEST_XDIST_WORKER" in os.environ
_CACHE = os.environ["XDG_CACHE_HOME"] if _IS_WORKER else tempfile.mkdtemp(prefix="aspil-tests-")
_XLA_FLAGS = (
    "--xla_backend_optimization_level=0 --xla_llvm_disable_expensive_passes=true"
    " --xla_cpu_parallel_codegen_split_count=1"
)
if importlib.metadata.version("jaxlib").startswith("0.10."):  # XLA aborts on a flag that it lacks
    _XLA_FLAGS += " --xla_cpu_use_fusion_emitters=false"  # the older emitters take half the time
os.environ.update(
    XDG_CACHE_HOME=_CACHE,
    JAX_COMPILATION_CACHE_DIR=f"{_CACHE}/aspil_jax/compiled",  # the commands' own
    JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS="0",
    JAX_PLATFORMS="cpu",
    JAX_NUM_CPU_DEVICES="1",
    JAX_TRACEBACK_IN_LOCATIONS_LIMIT="0",
    FLAX_PROFILE="false",
    XLA_FLAGS=_XLA_FLAGS,
    HF_HUB_OFFLINE="1",
    no_proxy="127.0.0.1",
)
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # else every subprocess compiles the package anew
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job would ignore it
gc.set_threshold(100_000)  # tracing makes millions of objects, and few of them are garbage

_TRAINED_MODELS = ("taught", "trained", "ran", "long_run", "muon_run", "two_calls")  # fixtures


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Marks the tests that share a trained model slow, and gives them to one worker."""
    for item in items:
        shared = [name for name in _TRAINED_MODELS if name in item.fixturenames]
        if shared:
            item.add_marker(pytest.mark.slow)
        if not item.get_closest_marker("xdist_group"):
            item.add_marker(pytest.mark.xdist_group(shared[0] if shared else item.path.stem))


def pytest_unconfigure():
    if not _IS_WORKER:
        shutil.rmtree(_CACHE, ignore_errors=True)


@pytest.fixture(scope="session", autouse=True)
def _compilation_cache():
    from aspil_jax.system import runtime

    runtime.tune_process()


@pytest.fixture(scope="module", autouse=True)
def _room_for_programs():
    """Makes room sooner than a run would, so that none does while a test counts compilations."""
    from aspil_jax.system import runtime

    runtime.make_room_for_programs(share=0.45)


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """Trains the tiny config once for each method, and returns its workdir and results."""
    from tiny import tiny_config

    import aspil_jax

    runs = {}

    def run(method):
        if method not in runs:
            workdir = tmp_path_factory.mktemp(method)
            runs[method] = workdir, aspil_jax.train(tiny_config(method=method), workdir)
        return runs[method]

    return run


@pytest.fixture(scope="session")
def ran(tmp_path_factory):
    """Trains a method once on two layers, and returns its `Workdir` and results."""
    from baselines import config_of

    import aspil_jax
    from aspil_jax.storage.workdir import Workdir

    runs = {}

    def run(method):
        if method not in runs:
            workdir = tmp_path_factory.mktemp(method)
            runs[method] = Workdir(workdir), aspil_jax.train(config_of(method), workdir)
        return runs[method]

    return run


@pytest.fixture(scope="session")
def muon_run(tmp_path_factory):
    """The workdir of two tasks of ASPIL, trained with Muon and every other option."""
    from tiny import MUON_RUN, tiny_config

    import aspil_jax
    from aspil_jax.storage.workdir import Workdir

    workdir = tmp_path_factory.mktemp("muon")
    aspil_jax.train(tiny_config(**MUON_RUN), workdir)
    return Workdir(workdir)


@pytest.fixture(scope="session")
def taught(tmp_path_factory):
    """For each method, a workdir that `learn` has taught three classes and then two."""
    from lessons import CONFIG, MONDAY, TUESDAY, write_folder

    import aspil_jax

    runs = {}

    def run(method):
        if method not in runs:
            root = tmp_path_factory.mktemp(f"taught-{method}")
            for classes in (MONDAY, TUESDAY):
                data = write_folder(root / "data", classes)
                aspil_jax.learn(root / "model", data, config=CONFIG, overrides={"method": method})
                shutil.rmtree(data)
            runs[method] = root / "model"
        return runs[method]

    return run


@pytest.fixture(scope="session")
def two_calls(tmp_path_factory):
    """A model on a tiny encoder. Since its first call it has moved, and the encoder is gone."""
    from lessons import MONDAY, ON_FEATURES, TUESDAY, as_arrays
    from tiny_vit import write_encoder

    import aspil_jax

    root = tmp_path_factory.mktemp("encoded")
    encoder = write_encoder(root / "vit")
    aspil_jax.learn(root / "a", *as_arrays(MONDAY), encoder=encoder, overrides=ON_FEATURES)
    shutil.rmtree(encoder)
    aspil_jax.learn(workdir := (root / "a").rename(root / "model"), *as_arrays(TUESDAY))
    return workdir


@pytest.fixture
def teach(two_calls, tmp_path):
    """Calls `learn` on the tiny encoder, by default in `tmp_path / "model"`."""
    from lessons import ON_FEATURES
    from tiny_vit import write_encoder

    import aspil_jax

    encoder = write_encoder(tmp_path / "vit")

    def learn(*data, workdir="model", overrides=None, **options):
        overrides = ON_FEATURES | (overrides or {})
        return aspil_jax.learn(
            tmp_path / workdir, *data, encoder=encoder, overrides=overrides, **options
        )

    return learn


@pytest.fixture
def workdir(two_calls, tmp_path):
    return shutil.copytree(two_calls, tmp_path / "model")


@pytest.fixture
def copy_of(taught, tmp_path):
    """A moved copy of a taught workdir, as it stood after `task`."""
    import aspil_jax

    def copy(method, task=2):
        workdir = shutil.copytree(taught(method), tmp_path / f"{method} copy")
        if task == 1:
            aspil_jax.undo(workdir)
        return workdir

    return copy


@pytest.fixture
def cli(capsys):
    """Runs the program in this process, and returns its status, output and error output."""
    from aspil_jax.main import main

    def run(*arguments):
        capsys.readouterr()
        status = main([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def stock_convolutions(monkeypatch):
    """Uses the GPU's convolutions, which compile faster, for a network that no other test uses."""
    from aspil_jax.models import layers
    from aspil_jax.models.kernels.convolution import stock_convolve

    monkeypatch.setattr(layers, "convolve", stock_convolve)


@pytest.fixture(autouse=True)
def _only_slow_tests_train(request, monkeypatch):
    from aspil_jax.training.loop import StageRun

    if not request.node.get_closest_marker("slow"):
        monkeypatch.setattr(StageRun, "run", lambda *_: pytest.fail("Mark this test `slow`."))


@pytest.fixture(autouse=True)
def _no_real_download(monkeypatch):
    """A test that reaches the download without a server of its own fails on a local file."""
    from aspil_jax.data.sources import cifar100, cub200

    for module in (cifar100, cub200):
        monkeypatch.setattr(module, "PUBLISHED", module.PUBLISHED._replace(url="file:///no/such"))
