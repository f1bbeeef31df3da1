"""Digests of values and of source code for cache keys, and whether that code is what runs."""

import ast
import dataclasses
import functools
import hashlib
import logging
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

_ROOT = Path(__file__).parent.parent
_PACKAGES = "whm_core", "whm_tools"
# These cannot change a stage's result, so editing them must not discard it.
_PLUMBING = {
    f"whm_core.{name}"
    for name in ("cache", "errors", "files", "fingerprint", "progress", "workers")
}
_UNDER_EVERY_STAGE = "whm_core.threads"
_AS_WRITTEN: dict[str, dict[str, Any]] = {}  # the contents of each module, as its source has them


class NotData(TypeError):
    """A value that its content does not describe, such as a function."""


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
    elif dataclasses.is_dataclass(value) and type(value).__module__.startswith(_PACKAGES):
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
        raise NotData(f"A {type(value).__name__} cannot be part of a cache key.")


def source_code(module: str) -> dict[str, str]:
    """The code of a module and of all that it imports from this package, at any depth."""
    code: dict[str, str] = {}
    pending = {module, _UNDER_EVERY_STAGE}
    while pending:
        name = pending.pop()
        code[name], imports = _read_module(name)
        pending |= imports - code.keys() - _PLUMBING
    return code


def package_digest() -> str:
    """Hash the text of every module, to tell whether two machines run the same code."""
    paths = (path for package in _PACKAGES for path in (_ROOT / package).rglob("*.py"))
    paths = (path for path in paths if path.parent.name != ".ipynb_checkpoints")
    return digest({path.relative_to(_ROOT).as_posix(): path.read_text("utf-8") for path in paths})


def _path(module: str) -> Path:
    return _ROOT.joinpath(*module.split(".")).with_suffix(".py")


@functools.cache  # a process keeps running the code that it first read
def _text(module: str) -> bytes:
    return _path(module).read_bytes()


@functools.cache
def _read_module(module: str) -> tuple[str, set[str]]:
    """A module's syntax tree without comments or docstrings, and its imports from this package."""
    tree = ast.parse(_text(module))
    imports = set()
    tree.body = [node for node in tree.body if not _for_types_only(node)]
    for node in ast.walk(tree):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            node.value.value = None
        elif isinstance(node, ast.Import):
            imports |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            imports |= {f"{node.module}", *(f"{node.module}.{alias.name}" for alias in node.names)}
    ours = {name for name in imports if name.startswith(_PACKAGES) and _path(name).is_file()}
    return ast.dump(tree), ours


def _for_types_only(node: ast.stmt) -> bool:
    return isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"


def loaded_core() -> list[str]:
    """The core's modules that this process has imported, and that can bear on a result."""
    names = (name for name in list(sys.modules) if name.startswith("whm_core."))
    return [name for name in names if name not in _PLUMBING and _path(name).is_file()]


def changed_in_memory(modules: Iterable[str]) -> bool:
    """Whether any of these modules differs from what its source defines.

    It does once a constant, a function or a method is replaced, or an edit is reloaded.
    """
    for module in filter(sys.modules.__contains__, modules):
        live = _contents(sys.modules[module], module)
        if live != _AS_WRITTEN.get(module):  # the copy may date from a change to what it imports
            written = _AS_WRITTEN[module] = _contents(_second_copy(module), module)
            for name in sorted(live.keys() | written.keys()):
                if live.get(name) != written.get(name):
                    _tell_once(f"{module}.{name}")
                    return True
    return False


def _second_copy(module: str) -> ModuleType:
    copy = ModuleType(module)
    copy.__file__ = str(_path(module))
    exec(compile(_text(module), copy.__file__, "exec"), vars(copy))
    return copy


@functools.cache
def _tell_once(name: str) -> None:
    logging.getLogger(__name__).warning(
        "%s was changed in this session. While it stays so, nothing that depends on it is cached, "
        "and all work runs in this process, since workers would not see the change.",
        name,
    )


def _contents(owner: ModuleType | type, home: str) -> dict[str, Any]:
    """Python's own entries, such as `__slotnames__`, come and go with use."""
    return {
        name: _outline(value, home)
        for name, value in list(vars(owner).items())
        if not name.startswith("__") or isinstance(value, FunctionType)
    }


def _outline(value: Any, home: str) -> object:
    """A form of a value that is equal in two unchanged copies of the module `home`."""
    if isinstance(value, FunctionType | type) and value.__module__ != home:
        return value.__module__, value.__qualname__, getattr(value, "__code__", None)
    if isinstance(value, type):
        return _contents(value, home)
    if isinstance(value, FunctionType):
        parts = value.__defaults__, value.__kwdefaults__, getattr(value, "__wrapped__", None)
        return value.__code__, _outline(parts, home)
    if isinstance(value, dict):
        return [(repr(key), _outline(item, home)) for key, item in value.items()]
    if isinstance(value, list | tuple):
        return [_outline(item, home) for item in value]
    if isinstance(value, np.ndarray):
        return value.shape, value.tolist()
    if isinstance(value, ModuleType):
        return value
    if isinstance(value, set | frozenset):
        return sorted(map(repr, value))
    for wrapped in ("__wrapped__", "fget", "func"):  # class methods, memos and properties
        if callable(function := getattr(value, wrapped, None)):
            return _outline((function, getattr(value, "keywords", None)), home)
    return re.sub(r" at 0x\w+", "", repr(value))
