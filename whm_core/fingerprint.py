"""Digests of values and of source code, from which cache keys are made."""

import ast
import dataclasses
import functools
import hashlib
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

_ROOT = Path(__file__).parent.parent
_PACKAGES = "whm_core", "whm_tools"
# These cannot change a stage's result, so editing them must not discard it.
_PLUMBING = {"whm_core.cache", "whm_core.errors", "whm_core.fingerprint", "whm_core.workers"}
_UNDER_EVERY_STAGE = "whm_core.threads"


def digest(value: object) -> str:
    """Hash arrays, dataclasses, containers and scalars by content. Anything else is refused."""
    hasher = hashlib.sha256()
    for chunk in _chunks(value):
        hasher.update(chunk)
    return hasher.hexdigest()


def _chunks(value: object) -> Iterator[bytes | memoryview]:
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        yield f"array {value.dtype.str} {value.shape};".encode()
        yield np.ascontiguousarray(value).reshape(-1).view(np.uint8).data
    elif dataclasses.is_dataclass(value):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        yield from _chunks((type(value).__name__, fields))
    elif isinstance(value, dict):
        yield from _chunks(sorted(value.items()))
    elif isinstance(value, list | tuple):
        yield f"sequence {len(value)};".encode()
        for item in value:
            yield from _chunks(item)
    elif isinstance(value, np.generic):
        yield from _chunks(value.item())
    elif value is None or isinstance(value, str | int | float):
        yield f"{value!r};".encode()
    else:
        raise TypeError(f"A {type(value).__name__} cannot be part of a cache key.")


def source_digest(module: str) -> str:
    """Hash the code of a module and of all that it imports from this package, at any depth."""
    return digest(source_code(module))


def source_code(module: str) -> dict[str, str]:
    code: dict[str, str] = {}
    pending = {module, _UNDER_EVERY_STAGE}
    while pending:
        name = pending.pop()
        code[name], imports = _read_module(name)
        pending |= imports - code.keys() - _PLUMBING
    return code


def watch_for_reloads(module: str) -> Callable[[], bool]:
    """A test of whether edited code may have been reloaded, so that the digest no longer holds.

    An edit alone changes nothing in memory. A reload gives its module a new spec, but IPython's
    autoreload may patch functions in place.
    """
    first = {name: _first_spec(name) for name in source_code(module)}

    def reloaded() -> bool:
        automatic = "IPython.extensions.autoreload" in sys.modules
        suspects = (_path(name) for name in first if automatic or _spec(name) is not first[name])
        return any(_stamp(path) != _AT_START.get(path) for path in suspects)

    return reloaded


def _spec(module: str) -> object:
    return getattr(sys.modules.get(module), "__spec__", None)


_first_spec = functools.cache(_spec)


def package_digest() -> str:
    """Hash the text of every module, to tell whether two machines run the same code."""
    return digest({p.relative_to(_ROOT).as_posix(): p.read_text("utf-8") for p in _package_files()})


def _package_files() -> list[Path]:
    paths = (path for package in _PACKAGES for path in (_ROOT / package).rglob("*.py"))
    return [path for path in paths if path.parent.name != ".ipynb_checkpoints"]


def _stamp(path: Path) -> int | None:
    return path.stat().st_mtime_ns if path.exists() else None


_AT_START = {path: _stamp(path) for path in _package_files()}


def _path(module: str) -> Path:
    return _ROOT.joinpath(*module.split(".")).with_suffix(".py")


@functools.cache  # a process keeps running the code that it first read
def _read_module(module: str) -> tuple[str, set[str]]:
    """A module's syntax tree without comments or docstrings, and its imports from this package."""
    tree = ast.parse(_path(module).read_bytes())
    imports = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            node.value.value = None
        elif isinstance(node, ast.Import):
            imports |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            imports |= {f"{node.module}", *(f"{node.module}.{alias.name}" for alias in node.names)}
    ours = {name for name in imports if name.startswith(_PACKAGES) and _path(name).is_file()}
    return ast.dump(tree), ours
