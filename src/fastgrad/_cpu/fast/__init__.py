"""The tuned engine. Its kernels have the `Backend` protocol's names, and the plain loops' bits.

`move` has the copies, gathers, scatters and sums, and each other package a family of statistics.
All are written against `vector`, compiled by `compiler` and run by `launch`.
"""
# ruff: noqa: F401

from fastgrad._cpu.fast.groups import select_groups
from fastgrad._cpu.fast.move.copy import copy, meshgrid
from fastgrad._cpu.fast.move.gather import gather, in_range
from fastgrad._cpu.fast.move.overlay import set_value, set_value_grad
from fastgrad._cpu.fast.move.scatter import scatter
from fastgrad._cpu.fast.move.sum import sum_axes
from fastgrad._cpu.fast.move.ties import divide, keep_ties, mark_ties
from fastgrad._cpu.fast.robust import summarise
from fastgrad._cpu.fast.select import select
from fastgrad._cpu.fast.select.digits import compile_digits
from fastgrad._cpu.fast.select.grad import select_grad
from fastgrad._cpu.fast.weighted import select_weighted
from fastgrad._cpu.fast.windows import select_windows
