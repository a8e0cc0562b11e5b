"""`meshgrid` and its gradient, after Paddle's kernels. A grid is seen as (before, n, after)."""

import numpy as np
from numba import njit, prange

from fastgrad._core.dtypes import FLOAT64, is_half
from fastgrad._core.sections import grid_sections
from fastgrad._cpu.elementwise import copy, numbers
from fastgrad._cpu.loops import run, words


@njit(parallel=True)
def meshgrid(grid: np.ndarray, x: np.ndarray) -> int:
    before, n, after = grid.shape
    for i in prange(before):
        for j in range(n):
            for k in range(after):
                grid[i, j, k] = x[j]
    return 0


@njit(parallel=True)
def meshgrid_grad(x_grad: np.ndarray, out_grad: np.ndarray, zero: complex) -> int:
    """Terms are added in the type of `zero`."""
    before, n, after = out_grad.shape
    for j in prange(n):
        total = zero
        for i in range(before):
            for k in range(after):
                total += out_grad[i, j, k]
        x_grad[j] = total
    return 0


def run_meshgrid(grid: np.ndarray, x: np.ndarray) -> None:
    sections = grid_sections(grid.shape, x.shape)
    if sections is None or not grid.size or x.dtype != grid.dtype:
        copy(grid, x)
    else:
        run(meshgrid, grid.nbytes, words(grid).reshape(sections), words(x).ravel())


_WIDE_ZEROS = {"f": np.float64(0), "c": np.complex128(0)}


def sum_axes(out: np.ndarray, source: np.ndarray) -> None:
    sections = grid_sections(source.shape, out.shape)
    if sections is None:  # the axes that are kept lie apart, so put them first
        shape = (1,) * (source.ndim - out.ndim) + out.shape
        source = source.transpose(sorted(range(source.ndim), key=lambda axis: shape[axis] == 1))
        sections = 1, out.size, -1
    if source.dtype.kind == "u":  # signed sums wrap to the same bits
        out, source = out.view(f"i{out.itemsize}"), source.view(f"i{out.itemsize}")
    sums = np.empty(out.shape, FLOAT64) if is_half(out.dtype) else out
    terms = numbers(source).reshape(sections)
    zero = terms.dtype.type(0) if terms.dtype.kind == "i" else _WIDE_ZEROS[terms.dtype.kind]
    run(meshgrid_grad, source.nbytes, sums.ravel(), terms, zero)
    if sums is not out:
        copy(out, sums)
