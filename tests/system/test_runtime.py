import os

import pytest
from tiny import output_of, python

PROGRAMS_COME_AND_GO = """
import jax
from aspil_jax.system import heap, runtime

programs = [jax.jit(lambda x, n=n: x + n) for n in range(20)]
programs[0](0.0)
before = heap.mapped_regions()
for program in programs:
    program(0.0)
runtime.tune_process()
kept = heap.mapped_regions() - before
runtime.mapped_regions = lambda: 2**31
runtime.tune_process()
print(kept, heap.mapped_regions() - before, programs[-1](1.0))
"""


@pytest.mark.slow
def test_compiled_programs_are_dropped_only_when_memory_maps_run_short():
    kept, left, answer = map(float, output_of(python("-c", PROGRAMS_COME_AND_GO)).split())
    assert kept >= 19
    assert left <= kept - 19
    assert answer == 20


LIBRARY_CALLS = """
import sys
import jax, aspil_jax
from lessons import MONDAY, ON_FEATURES, as_arrays
from pathlib import Path
from tiny import tiny_config
from tiny_vit import write_encoder
from aspil_jax.system import heap

class NoAllocator:
    def CDLL(self, name):
        print("malloc")

heap.ctypes, folder = NoAllocator(), Path(sys.argv[1])
estimator = aspil_jax.IncrementalClassifier(write_encoder(folder / "vit"), overrides=ON_FEATURES)
estimator.fit(*as_arrays(MONDAY))
try:
    aspil_jax.train(tiny_config(data__task_sizes=(99,)), folder / "run")
except aspil_jax.InputError:
    print(jax.config.values["jax_compilation_cache_dir"])
"""


@pytest.mark.slow
def test_the_library_leaves_its_callers_allocator_and_cache_alone(tmp_path, monkeypatch):
    monkeypatch.delenv("JAX_COMPILATION_CACHE_DIR")
    assert output_of(python("-c", LIBRARY_CALLS, tmp_path)) == "None\n"


ONE_PROGRAM = """
import jax
from aspil_jax.system import runtime

runtime.tune_process()
print(jax.jit(lambda x: x + 1)(1))
"""


@pytest.mark.slow
def test_a_half_written_cache_entry_is_replaced_in_silence(tmp_path, monkeypatch):
    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", str(tmp_path))
    output_of(python("-c", ONE_PROGRAM))
    (entry,) = tmp_path.glob("*-cache")
    os.truncate(entry, half := entry.stat().st_size // 2)
    assert python("-c", ONE_PROGRAM).communicate() == ("2\n", "")
    assert entry.stat().st_size > 1.5 * half


GPU_SETTINGS = """
import sys
import jax
from jaxlib import xla_client
from aspil_jax.main import main

sys.argv[1:] = "predict", f"--workdir={sys.argv[1]}", sys.argv[1]
main()
print(xla_client.generate_pjrt_gpu_plugin_options()["preallocate"])
print(jax.config.values["jax_persistent_cache_enable_xla_caches"])
"""


@pytest.mark.slow
def test_a_command_shares_a_gpu_and_its_cache_unless_told_otherwise(tmp_path, monkeypatch):
    def settings():
        return python("-c", GPU_SETTINGS, tmp_path).communicate()[0].split()

    monkeypatch.delenv("XLA_PYTHON_CLIENT_PREALLOCATE", raising=False)
    assert settings() == ["False", "none"]
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "true")
    monkeypatch.setenv("JAX_PERSISTENT_CACHE_ENABLE_XLA_CACHES", "all")
    assert settings() == ["True", "all"]
