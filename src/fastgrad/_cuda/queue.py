"""Arrays and launches on one device and stream."""

import math
from typing import Any

import numpy as np

from fastgrad import _inputs
from fastgrad._core.dtypes import INT32, MOVABLE, check_dtype, kind
from fastgrad._core.records import Shape
from fastgrad._cuda import tuning
from fastgrad._cuda.libraries import Lent, Library, borrow, cast
from fastgrad._cuda.runtime import runtime
from fastgrad._cuda.views import WIDEST_WORD, View
from fastgrad._inputs.containers import would_drop
from fastgrad._inputs.origins import CUDA, PYTHON, is_instance, mixed, origin, unwrap


class Queue:
    copy: Any

    def __init__(self, library: Library) -> None:
        self.library = library
        self.empty, self.export = library.empty, library.export
        self._other_streams: set[int] = set()

    def asarray(self, value: Any, name: str, dtype: np.dtype | None = None) -> View:
        if type(value) is View:
            return value
        value = unwrap(value)
        source = origin(value)
        if source == PYTHON:
            array = _inputs.asarray(value, name, dtype)
            return self.from_host(array.astype(check_dtype(array.dtype, name, MOVABLE), order="C"))
        if source != CUDA:
            raise mixed(name, value, CUDA)
        if is_instance(value, "pint.facets.plain", "PlainQuantity"):  # it passes the interface on
            raise would_drop("unit", name, value)
        lent = self.library.lent if value is self.library.main else borrow(value)
        if lent.masked:
            raise TypeError(f"{name} has a mask, which would be dropped; pass its data alone")
        if dtype is not None and lent.view.dtype != dtype:
            converted = cast(value, dtype)
            if converted is None and kind(lent.view.dtype) == kind(dtype) == "f":
                self.copy(out := self.empty(lent.view.shape, dtype), self.asarray(value, name))
                return out
            if converted is None:
                raise TypeError(
                    f"{name} has dtype {lent.view.dtype} and cannot be cast; expected {dtype}"
                )
            lent = borrow(converted)
        if not lent.view.dtype.isnative:
            raise TypeError(
                f"{name} has dtype {lent.view.dtype}; expected native byte order on CUDA"
            )
        self._join(lent, name)
        return lent.view

    def _join(self, lent: Lent, name: str) -> None:
        """Check an array's device, and queue behind any other stream that may be writing it."""
        library = self.library
        if lent.device is None:
            return
        if not library.settled:
            library.device, library.settled = lent.device, True
        if lent.device != library.device:
            raise ValueError(f"{name} is on device {lent.device}; expected device {library.device}")
        if lent.stream != library.stream:
            runtime.order(library.device, lent.stream, library.stream)
            self._other_streams.add(lent.stream)

    def from_host(self, array: np.ndarray) -> View:
        """A scalar goes by value: an upload can wait, and a CUDA graph would repeat its read."""
        view, library = self.empty(array.shape, array.dtype), self.library
        if array.nbytes > WIDEST_WORD:
            runtime.upload(library.device, library.stream, view.pointer, array)
            return view
        data, width = array.tobytes(), math.gcd(array.nbytes, 4)
        for at in range(0, len(data), width):
            word = data[at : at + width]
            runtime.fill(library.device, library.stream, view.pointer + at, word, 1)
        return view

    def constant(self, value: float, dtype: np.dtype) -> View:
        return self.from_host(np.array(value, dtype))

    def fill(self, view: View, byte: int = 0) -> None:
        """Set every byte of a contiguous array of the queue's own."""
        library = self.library
        runtime.fill(library.device, library.stream, view.pointer, bytes([byte]), view.layout.span)

    def filled(self, shape: Shape, dtype: np.dtype, byte: int = 0) -> View:
        view = self.empty(shape, dtype)
        self.fill(view, byte)
        return view

    def to_host(self, array: View) -> np.ndarray:
        found = np.empty(array.shape, array.dtype)
        if array.size:
            dense = array if array.layout.dense else self.clone(array)
            runtime.download(self.library.device, self.library.stream, found, dense.pointer)
        return found

    def clone(self, array: View) -> View:
        out = self.empty(array.shape, array.dtype)
        self.copy(out, array)
        return out

    def aligned(self, array: View) -> View:
        """A card faults on an element that does not start at a multiple of its size."""
        return array if array.layout.aligned else self.clone(array)

    def address(self, array: View) -> int:
        return array.pointer

    def may_overlap(self, a: View, b: View) -> bool:
        a_start, b_start = a.pointer - a.layout.origin, b.pointer - b.layout.origin
        return max(a_start, b_start) < min(a_start + a.layout.span, b_start + b.layout.span)

    def flag(self) -> View:
        """Allocate a word for kernels to raise."""
        return self.filled((), INT32)

    def raised(self, flag: View) -> bool:
        return bool(self.to_host(flag))

    def run_blocks(self, kernel: Any, blocks: int, *arguments: Any) -> None:
        """It launches at most `MOST_BLOCKS`: a kernel loops over its grid, or is launched again.

        A `View` goes as its `flat` array.
        """
        device, stream = self.library.device, self.library.stream
        passed = [a.flat() if type(a) is View else a for a in arguments]
        blocks = min(max(blocks, 1), tuning.MOST_BLOCKS)
        runtime.launch(device, stream, kernel, blocks, tuning.BLOCK, passed)
        # Those may go on to read `out`, or to overwrite or free an input.
        for other in self._other_streams:
            runtime.order(device, stream, other)

    def run(self, kernel: Any, count: int, *arguments: Any) -> None:
        """Launch a thread for each of `count` items, which is also the kernel's first argument."""
        self.run_blocks(kernel, -(-count // tuning.BLOCK), count, *arguments)
