"""Keeping compiled code on disk: one pair of files for each variant of a kernel."""

import contextlib
import functools
import hashlib
import re
from pathlib import Path
from types import FunctionType
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

from fastgrad._setup import undisturbed

# Numba's file names, for functions that `_renamed` has named.
_CACHE_FILE = re.compile(r"_(?P<build_and_variant>[0-9a-f]{16,})-\d+\.py\d+.*\.nb[ic]")


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


@functools.cache
def _build_id() -> str:
    """Numba's own check sees only the file that holds a kernel, and not those of its helpers."""
    package = Path(__file__).parent
    sources = [*sorted(package.rglob("*.py")), *sorted(package.parent.glob("*.py"))]
    return _digest(b"".join(map(Path.read_bytes, sources)) + numba.__version__.encode())


def _renamed(function: Any, signature: Any) -> Any:
    """Variants that share an index file can swap their code when two processes write it at once."""
    cpu = cpu_target.target_context.codegen().magic_tuple()
    variant = _digest(repr((signature, cpu)).encode())
    renamed = FunctionType(function.__code__, function.__globals__, function.__name__)
    renamed.__qualname__ = f"{function.__name__}_{_build_id()}{variant}"
    return renamed


@functools.cache
def _prune(folder: str) -> None:
    """Remove the files of other builds. Those for other CPUs stay: machines may share a folder."""
    for path in Path(folder).iterdir():
        ours = _CACHE_FILE.search(path.name)
        if ours and not ours["build_and_variant"].startswith(_build_id()):
            with contextlib.suppress(OSError):
                path.unlink()


def _compile(decorator: Any, function: Any, signature: Any, **options: Any) -> Any:
    renamed = _renamed(function, signature)
    try:
        files = FunctionCache(renamed)
        _prune(files.cache_path)
        try:
            return decorator(signature, cache=True, **options)(renamed)
        except Exception:  # unpickling a damaged file can raise nearly anything
            files.flush()
            return decorator(signature, cache=True, **options)(renamed)
    except (RuntimeError, OSError):  # no folder is writable, or the disk is full
        return decorator(signature, **options)(renamed)


def compile_cached(decorator: Any, function: Any, signature: Any, **options: Any) -> Any:
    """Load one variant of `function` from the cache, or compile it and put it there."""
    step = functools.partial(_compile, decorator, function, signature, **options)
    # A caller that is itself being compiled holds the lock that another thread would wait for.
    return step() if global_compiler_lock.is_locked() else undisturbed(step)
