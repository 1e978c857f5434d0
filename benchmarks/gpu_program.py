"""Reads what a GPU would run from the text of a program that XLA has compiled for it."""

import collections
import re
from collections.abc import Iterator

_COMPUTATION = re.compile(r"^(ENTRY )?(%\S+) .*?\{\n(.*?)^\}", re.MULTILINE | re.DOTALL)
_OPERATION = re.compile(r" = .*? ([a-z][a-z-]*)\(")
_CALLED = re.compile(r"(?:body|condition|calls|to_apply)=(%[^\s,]+)")
_CALLERS = ("while", "call", "async-start")
_COLLECTIVES = ("all-reduce", "all-gather", "reduce-scatter", "all-to-all", "collective-permute")
_ONLY_NAMES_MEMORY = ("parameter", "constant", "tuple", "get-tuple-element", "bitcast")


def launches(program: str, per_loop: bool = False) -> collections.Counter[str]:
    """Counts the "collectives", "library calls" and other "kernels". A loop's body counts once.

    With `per_loop`, it counts only the body of the longest loop, such as the scan over steps.
    """
    found = list(_COMPUTATION.finditer(program))
    computations = {each[2]: each[3].splitlines() for each in found}
    entry = next(each[2] for each in found if each[1])

    def kinds(name: str) -> Iterator[str]:
        for line in computations[name]:
            operation = next(iter(_OPERATION.findall(line)), "tuple")
            if operation in _CALLERS:
                for called in _CALLED.findall(line):
                    yield from kinds(called)
            elif operation.removesuffix("-start") in _COLLECTIVES:
                yield "collectives"
            elif operation == "custom-call":
                yield "library calls"
            elif operation not in _ONLY_NAMES_MEMORY and not operation.endswith("-done"):
                yield "kernels"

    bodies = re.findall(r"body=(%[^\s,]+)", "\n".join(computations[entry]))
    counts = [collections.Counter(kinds(name)) for name in (bodies if per_loop else [entry])]
    return max(counts, key=collections.Counter.total)
