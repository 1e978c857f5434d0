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
