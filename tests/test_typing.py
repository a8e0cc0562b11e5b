"""What mypy, and so an editor, knows of the public functions."""

import ast
import importlib.util
import inspect
from pathlib import Path

import fastgrad
import fastgrad.xarray
from tests.processes import output, start

STUB = ast.parse(Path(fastgrad.xarray.__file__).with_suffix(".pyi").read_text())

# mypy would take a minute to read the frameworks, so these stand in for their arrays.
STAND_INS = {
    "torch": "class Tensor:\n    def untyped_storage(self) -> object: ...",
    "jax": "class Array: ...",
    "paddle": "class Tensor: ...",
    "xarray": "class DataArray: ...\nclass Dataset: ...",
}
USES = """
from typing import Any
import jax, numpy as np, paddle, torch, xarray
from typing_extensions import assert_type
import fastgrad, fastgrad.jax, fastgrad.numpy, fastgrad.paddle, fastgrad.torch, fastgrad.xarray

Array = np.typing.NDArray[Any]
x, tensor, named = np.zeros((3, 4)), torch.Tensor(), xarray.DataArray()
assert_type(fastgrad.nanmedian(x, 0, keepdims=True), Array)
assert_type(fastgrad.nanmedian(x=[1, 2]), Array)
assert_type(fastgrad.nanmedian([tensor], 0), torch.Tensor)
assert_type(fastgrad.nanquantile(x, 0.5, return_index=True), tuple[Array, ...])
assert_type(fastgrad.median(tensor, return_count=True), tuple[torch.Tensor, ...])
assert_type(fastgrad.gather_nd(tensor, x), torch.Tensor)
assert_type(fastgrad.nanmad_grad(1.0, x=x), Array)
assert_type(fastgrad.meshgrid(tensor, tensor), tuple[torch.Tensor, ...])
assert_type(fastgrad.sigma_clipped_stats(x).std, Array)
assert_type(fastgrad.sigma_clipped_stats(tensor, return_bounds=True).lower, torch.Tensor)
assert_type(fastgrad.torch.take_along_axis(x, x), torch.Tensor)
assert_type(fastgrad.jax.meshgrid(x), tuple[jax.Array, ...])
assert_type(fastgrad.paddle.sigma_clipped_stats(x).mean, paddle.Tensor)
assert_type(fastgrad.xarray.move_median(named, 3, dim="t"), xarray.DataArray)
assert_type(fastgrad.numpy.nanmedian(x, 0).shape, tuple[Any, ...])
fastgrad.nanmedian(x, keepdim=True)  # type: ignore
fastgrad.torch.nanmad(tensor, scale=[1])  # type: ignore
fastgrad.xarray.nanmedian(named, axis=0)  # type: ignore
fastgrad.jax.nanmedian_grad  # type: ignore
"""


def test_mypy_knows_every_function_and_what_it_gives(tmp_path):
    modules = [m for m in ("torch", "jax", "paddle", "xarray") if importlib.util.find_spec(m)]
    known = [f"fastgrad.{m}" for m in ("numpy", *modules)]
    names = [f"{m}.{name}" for m in known for name in importlib.import_module(m).__all__]
    (tmp_path / "uses.py").write_text(USES + "\n".join(names))
    for module, text in STAND_INS.items():
        (tmp_path / f"{module}.pyi").write_text(text)
    (tmp_path / "mypy.ini").write_text(
        "[mypy]\n[mypy-numba.*,dask.*,pandas.*]\nfollow_imports = skip"
    )
    options = "--warn-unused-ignores", "--follow-imports=silent", "--ignore-missing-imports"
    places = f"--config-file={tmp_path}/mypy.ini", f"--cache-dir={tmp_path}/cache"
    source = str(Path(fastgrad.__file__).parents[1])
    arguments = ["-m", "mypy", *options, *places, str(tmp_path / "uses.py")]
    assert output(start(arguments, MYPYPATH=source)).startswith("Success")


def declared_parameters(function):
    """With those of the `TypedDict` that its `**options` unpack."""
    classes = {node.name: node for node in STUB.body if isinstance(node, ast.ClassDef)}

    def fields(name):
        node = classes.get(name)
        own = (
            {item.target.id for item in node.body if isinstance(item, ast.AnnAssign)}
            if node
            else set()
        )
        return own.union(*[fields(base.id) for base in node.bases]) if node else own

    arguments = function.args
    keywords = {each.arg for each in arguments.kwonlyargs} | fields(
        arguments.kwarg.annotation.slice.id
    )
    return [each.arg for each in arguments.args], keywords


def test_the_stub_of_the_xarray_module_is_true():
    functions = [node for node in STUB.body if isinstance(node, ast.FunctionDef)]
    declared = {node.name: declared_parameters(node) for node in functions if node.name[0] != "_"}
    assert set(declared) == set(fastgrad.xarray.__all__)
    for name, (positional, keywords) in declared.items():
        parameters = inspect.signature(getattr(fastgrad.xarray, name)).parameters.values()
        assert positional == [p.name for p in parameters if p.kind != p.KEYWORD_ONLY]
        assert keywords == {p.name for p in parameters if p.kind == p.KEYWORD_ONLY}
