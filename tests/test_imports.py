"""Imports run one way."""

import ast
import graphlib
from importlib.metadata import requires
from pathlib import Path

from packaging.requirements import Requirement

import fastgrad
from tests.processes import run

PACKAGE = Path(fastgrad.__file__).parent
# A module may import from its own layer, and from those after it.
LAYERS = [
    {"__main__"},
    {"_check", "_accelerate"},
    {"numpy", "xarray", "torch", "jax", "paddle", "_dask", "_njit"},
    {"_frameworks"},
    {"__init__"},
    {"_api"},
    {"_ops"},
    {"_cpu", "_cuda"},
    {"_inputs"},
    {"_math"},
    {"_runtime"},
    {"_core"},
]


def source_of(module):
    base = PACKAGE.joinpath(*module.split(".")[1:])
    return next((p for p in (base / "__init__.py", base.with_suffix(".py")) if p.is_file()), None)


def imports_of(source):
    """Those inside functions count too."""
    for node in ast.walk(ast.parse(source.read_text())):
        if isinstance(node, ast.Import):
            yield from (source_of(a.name) for a in node.names if a.name.startswith("fastgrad"))
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{source} has a relative import"
            if node.module.startswith("fastgrad"):
                for alias in node.names:
                    yield source_of(f"{node.module}.{alias.name}") or source_of(node.module)


GRAPH = {source: set(imports_of(source)) for source in PACKAGE.rglob("*.py")}
EDGES = [
    (source.relative_to(PACKAGE), imported.relative_to(PACKAGE))
    for source in GRAPH
    for imported in GRAPH[source]
]


def part(path):
    return Path(path.parts[0]).stem


def depth(path):
    return [part(path) in layer for layer in LAYERS].index(True)


def test_there_is_no_circle():
    assert len(EDGES) > 300
    graphlib.TopologicalSorter(GRAPH).prepare()


def test_imports_run_down_the_layers():
    assert [(a, b) for a, b in EDGES if part(a) != part(b) and depth(a) >= depth(b)] == []


def test_the_plain_loops_do_not_need_the_tuned_engine():
    importers = {a for a, b in EDGES if "fast" in b.parts and "fast" not in a.parts}
    assert importers == {Path(f"_dask/{name}.py") for name in ("passes", "samples", "searches")}


def test_a_library_is_imported_only_with_its_module():
    code = """
import sys, fastgrad, fastgrad.numpy
fastgrad.numpy.median([1.0, 2.0])
print(*{"astropy", "dask", "jax", "paddle", "pandas", "torch", "xarray"} & set(sys.modules), "none")
"""
    assert run(code) == "none"


def test_the_tests_install_where_paddle_has_no_wheels():
    """As the build wrote it: that drops the marker of an extra which another extra names."""
    wanted = [each for each in map(Requirement, requires("fastgrad")) if "paddle" in each.name]
    for version, count in ("3.13", 1), ("3.14", 0):
        python = {"python_version": version, "extra": "test"}
        assert sum(each.marker.evaluate(python) for each in wanted) == count
