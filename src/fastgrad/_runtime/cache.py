"""Keeping compiled code on disk: one pair of files for each variant of a kernel.

Numba's own check sees only the file that holds a kernel, and not those of its helpers. So each
file's name holds a hash of that source, and of all that it imports from the package.
"""

import contextlib
import functools
import hashlib
import importlib.resources
import os
import re
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from types import FunctionType
from typing import Any

import numba
from numba.misc.appdirs import AppDirs

_PACKAGE = Path(__file__).parents[1]
_HAS_SOURCES = __file__.endswith(".py") and Path(__file__).is_file()  # not in a zip, or only .pyc
_IMPORT = re.compile(r"^ *from fastgrad([\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
# Numba's file names, for functions that `_renamed` has named.
_CACHE_FILE = re.compile(r"(?P<module>\w+)\.\w+_(?P<hashes>[0-9a-f]{16,})-\d+\.py\d+.*\.nb[ic]")


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


@functools.cache
def _read(module: str) -> tuple[bytes, list[str]]:
    """Return the source of a file, and the files that it imports from the package.

    Paths are strings here, since a first call reads a hundred and `Path` would take longer.
    """
    with open(module, "rb") as file:
        source, found = file.read(), []
    for package, names in _IMPORT.findall(source.decode()):
        base = str(_PACKAGE) + package.replace(".", os.sep)
        if os.path.isdir(base):
            inside = [f"{base}{os.sep}{name}.py" for name in re.findall(r"\w+", names)]
            found += [*filter(os.path.isfile, inside)] or [f"{base}{os.sep}__init__.py"]
        else:
            found.append(f"{base}.py")
    return source, found


def _modules_in(folder: Any) -> Iterator[bytes]:
    for entry in sorted(folder.iterdir(), key=lambda entry: entry.name):
        if entry.name.endswith((".py", ".pyc")):
            yield entry.read_bytes()
        elif entry.is_dir() and entry.name != "__pycache__":
            yield from _modules_in(entry)


@functools.cache
def _package_hash() -> str:
    if not (modules := b"".join(_modules_in(importlib.resources.files("fastgrad")))):
        raise OSError("the package has no files that would tell its builds apart")
    return _digest(modules + numba.__version__.encode())


@functools.cache
def source_hash(source: Path) -> str:
    if not (_HAS_SOURCES and source.is_file()):
        return _package_hash()
    sources = [str(source)]
    for path in sources:
        sources += [imported for imported in _read(path)[1] if imported not in sources]
    return _digest(b"".join([_read(path)[0] for path in sources]) + numba.__version__.encode())


def _renamed(function: Any, variant: Any) -> Any:
    """Variants that share an index file can swap their code when two processes write it at once."""
    source = Path(function.__code__.co_filename)
    hashes = source_hash(source) + _digest(repr(variant).encode())
    parts = function.__code__, function.__globals__, function.__name__
    renamed = FunctionType(*parts, closure=function.__closure__)
    renamed.__qualname__ = f"{function.__name__}_{hashes}"
    vars(renamed)["is_fastgrad_kernel"] = True
    return renamed


def _folders(sources: Path) -> Iterator[Path]:
    """Yield the places where the kernels of a folder of sources may be kept, in Numba's order."""
    own = f"{sources.name}_{_digest(bytes(_PACKAGE) + bytes(sources))}"
    if numba.config.CACHE_DIR:
        yield Path(numba.config.CACHE_DIR, own)
    if _HAS_SOURCES:
        yield sources / "__pycache__"
    yield Path(AppDirs("numba", appauthor=False).user_cache_dir, own)


@functools.cache
def _kernels_in(folder: Path) -> set[str]:
    return {path.name.split(".")[1].split("-")[0] for path in folder.glob("*.*-*.nbi")}


class _Locator:
    """Tells Numba where a kernel's files are. Its own need a source, and a folder to write to."""

    def __init__(self, folder: Path, line: int) -> None:
        self.folder, self.line = folder, line

    @classmethod
    def from_function(cls, function: Any, source: str) -> "_Locator | None":
        """Choose the first folder that holds the kernel already, or else can be written to."""
        if not hasattr(function, "is_fastgrad_kernel"):
            return None
        for folder in _folders(Path(source).parent):
            locator = cls(folder, function.__code__.co_firstlineno)
            with contextlib.suppress(OSError):
                if function.__qualname__ not in _kernels_in(folder):
                    locator.ensure_cache_path()
                return locator
        return None

    def ensure_cache_path(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=self.folder).close()

    def get_cache_path(self) -> str:
        return str(self.folder)

    def get_disambiguator(self) -> str:
        return str(self.line)

    def get_source_stamp(self) -> int:
        """The name says it all, and still holds when copying has changed the source's date."""
        return 0


@functools.cache
def _prune(folder: str, sources: Path) -> None:
    """Remove the files of other builds. Those for other hardware stay: machines may share them."""
    for path in Path(folder).iterdir():
        ours = _CACHE_FILE.match(path.name)
        if ours and not ours["hashes"].startswith(source_hash(sources / f"{ours['module']}.py")):
            with contextlib.suppress(OSError):
                path.unlink()


def through_files(
    build: Callable[[Any, Any], Any], function: Any, variant: Any, cache_class: Any
) -> Any:
    """Call `build` with a renamed `function` and its files, or as it is and with None.

    The `repr` of `variant` must tell apart all that the source does not, the hardware too.
    """
    if _Locator not in (locators := cache_class._impl_class._locator_classes):
        locators.insert(0, _Locator)
    try:
        renamed = _renamed(function, variant)
        files = cache_class(renamed)
        if renamed.__qualname__ not in _kernels_in(Path(files.cache_path)):
            _prune(files.cache_path, Path(function.__code__.co_filename).parent)
        try:
            return build(renamed, files)
        except Exception:  # unpickling a damaged file can raise nearly anything
            files.flush()
            return build(renamed, files)
    except (RuntimeError, OSError):  # no folder is writable, or the disk is full
        return build(function, None)
