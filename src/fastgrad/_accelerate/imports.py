"""Hearing of a module as soon as it has been imported."""

import sys
from collections.abc import Callable, Container
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


class _Loader:
    """It stands for a module's own loader until the module runs, which never sees it."""

    def __init__(self, loader: Any, then: Callable[[str], None]) -> None:
        self.loader, self.then = loader, then

    def __getattr__(self, name: str) -> Any:
        return getattr(self.loader, name)

    def exec_module(self, module: ModuleType) -> None:
        spec: Any = module.__spec__
        module.__loader__ = spec.loader = self.loader
        self.loader.exec_module(module)
        self.then(spec.name)


class Watcher:
    """A finder for the head of `sys.meta_path`, which has the later ones do the finding."""

    def __init__(self, modules: Container[str], then: Callable[[str], None]) -> None:
        self.modules, self.then = modules, then

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        finders: list[Any] = list(sys.meta_path)
        if name in self.modules and self in finders:
            for finder in finders[finders.index(self) + 1 :]:
                if hasattr(finder, "find_spec") and (spec := finder.find_spec(name, path, target)):
                    if hasattr(spec.loader, "exec_module"):
                        spec.loader = _Loader(spec.loader, self.then)
                    return spec
        return None
