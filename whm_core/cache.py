"""A disk cache for costly stages, so that notebooks share models and a killed run resumes."""

import functools
import inspect
import os
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ParamSpec

import numpy as np
import platformdirs

from whm_core.fingerprint import digest, source_digest

Arguments = ParamSpec("Arguments")
Arrays = dict[str, Any]


def cache_dir() -> Path:
    default = platformdirs.user_cache_dir("which-histories-matter")
    return Path(os.environ.get("WHM_CACHE_DIR") or default).expanduser()


@contextmanager
def empty_cache() -> Iterator[None]:
    """For timing: within this block, nothing is found in the cache or left in it."""
    usual = str(cache_dir())
    with tempfile.TemporaryDirectory() as folder:
        os.environ["WHM_CACHE_DIR"] = folder
        try:
            yield
        finally:
            os.environ["WHM_CACHE_DIR"] = usual


def cached(stage: Callable[Arguments, Arrays]) -> Callable[Arguments, Arrays]:
    """Store a stage's named arrays under the content of its arguments and of its own code."""
    code = source_digest(stage.__module__)
    signature = inspect.signature(stage)

    @functools.wraps(stage)
    def load_or_run(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Arrays:
        key = digest((code, np.__version__, signature.bind(*args, **kwargs).arguments))
        path = cache_dir() / stage.__name__ / f"{key}.npz"
        try:
            with path.open("rb") as file, np.load(file, allow_pickle=False) as stored:
                return dict(stored)
        except (OSError, EOFError, ValueError, zipfile.BadZipFile):
            pass  # absent or damaged: either way it is made again
        arrays = {name: np.asarray(array) for name, array in stage(*args, **kwargs).items()}
        _write_atomically(path, arrays)
        return arrays

    return load_or_run


def _write_atomically(path: Path, arrays: Arrays) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".writing-") as folder:
        draft = Path(folder) / path.name
        np.savez(draft, **arrays)
        draft.replace(path)
