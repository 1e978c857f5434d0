"""A digest of the code behind each plugin, so that a run can tell when it has changed."""

import ast
import contextlib
import hashlib
import inspect
import linecache
from pathlib import Path
from types import FrameType

from ml_collections import ConfigDict

_DIGESTS: dict[str, str] = {}  # by the field and its value, as in "method=mine"


def remember(field: str, name: str, caller: FrameType) -> None:
    """Records the code that adds `name`: the caller's file, and those that it imports beside it."""
    callers_file = caller.f_code.co_filename
    beside = set()
    for value in caller.f_globals.values():
        file = getattr(inspect.getmodule(value), "__file__", None)
        if file and Path(file).resolve().parent == Path(callers_file).resolve().parent:
            beside.add(str(Path(file).resolve()))
    code = "\n".join(
        map(_code_of, [callers_file, *sorted(beside - {str(Path(callers_file).resolve())})])
    )
    _DIGESTS[f"{field}={name}"] = hashlib.sha256(code.encode()).hexdigest()[:12]


def used_by(config: ConfigDict) -> dict[str, str]:
    used = {f"{field}={config[field]}" for field in ("method", "model.backbone", "data.name")}
    used.add(f"head={config.get(config.method, {}).get('head')}")
    if f"method={config.method}" in _DIGESTS:  # a plugin's method may name any head in its code
        used.update(key for key in _DIGESTS if key.startswith("head="))
    return {key: digest for key, digest in _DIGESTS.items() if key in used}


def _code_of(file: str) -> str:
    """Returns a file's or a notebook cell's code, without its comments and formatting."""
    linecache.checkcache(file)
    text = "".join(linecache.getlines(file))
    with contextlib.suppress(SyntaxError):  # a cell may hold more than Python
        return ast.unparse(ast.parse(text))
    return text
