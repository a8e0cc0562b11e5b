"""Keeping compiled code on disk: one pair of files for each variant of a kernel.

Numba's own check sees only the file that holds a kernel, and not those of its helpers. So each
file's name holds a hash of that source, and of all that it imports from the package.
"""

import contextlib
import functools
import hashlib
import re
from collections.abc import Callable
from pathlib import Path
from types import FunctionType
from typing import Any

import numba

_PACKAGE = Path(__file__).parents[1]
_IMPORT = re.compile(r"^ *from fastgrad([\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
# Numba's file names, for functions that `_renamed` has named.
_CACHE_FILE = re.compile(r"(?P<module>\w+)\.\w+_(?P<hashes>[0-9a-f]{16,})-\d+\.py\d+.*\.nb[ic]")


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


@functools.cache
def _imports(source: Path) -> list[Path]:
    found = []
    for module, names in _IMPORT.findall(source.read_text("utf-8")):
        base = _PACKAGE.joinpath(*module.split("."))
        found += [base.with_suffix(".py"), *(base / f"{n}.py" for n in re.findall(r"\w+", names))]
    return [path for path in found if path.is_file()]


@functools.cache
def source_hash(source: Path) -> str:
    sources = [source]
    for path in sources:
        sources += [imported for imported in _imports(path) if imported not in sources]
    return _digest(b"".join(map(Path.read_bytes, sources)) + numba.__version__.encode())


def _renamed(function: Any, variant: Any) -> Any:
    """Variants that share an index file can swap their code when two processes write it at once."""
    source = Path(function.__code__.co_filename)
    hashes = source_hash(source) + _digest(repr(variant).encode())
    renamed = FunctionType(
        function.__code__, function.__globals__, function.__name__, closure=function.__closure__
    )
    renamed.__qualname__ = f"{function.__name__}_{hashes}"
    return renamed


@functools.cache
def _prune(folder: str, sources: Path) -> None:
    """Remove the files of other builds. Those for other hardware stay: machines may share them."""
    for path in Path(folder).iterdir():
        if ours := _CACHE_FILE.match(path.name):
            source = sources / f"{ours['module']}.py"
            if not (source.is_file() and ours["hashes"].startswith(source_hash(source))):
                with contextlib.suppress(OSError):
                    path.unlink()


def through_files(
    build: Callable[[Any, Any], Any], function: Any, variant: Any, cache_class: Any
) -> Any:
    """Call `build` with a renamed `function` and its files, or with None if it can have none.

    The `repr` of `variant` must tell apart all that the source does not, the hardware too.
    """
    renamed = _renamed(function, variant)
    try:
        files = cache_class(renamed)
        _prune(files.cache_path, Path(function.__code__.co_filename).parent)
        try:
            return build(renamed, files)
        except Exception:  # unpickling a damaged file can raise nearly anything
            files.flush()
            return build(renamed, files)
    except (RuntimeError, OSError):  # no folder is writable, or the disk is full
        return build(renamed, None)
