"""Moving and prefetching one run of adjacent bytes."""

from fastgrad._cpu.fast.compiler import inline
from fastgrad._cpu.fast.vector.pointers import VECTOR_BYTES, Bytes, opaque, prefetch
from fastgrad._cpu.fast.vector.simd import load, mover, stream
from fastgrad._cpu.memory import LINE

_move1, _move2, _move4, _move8, _move16, _move32 = (mover(2**n) for n in range(6))


@inline
def copy_bytes(out: Bytes, source: Bytes, size: int) -> None:
    """In the widest moves that fit, of which the last may overlap the one before."""
    if size >= 32:
        i = 0
        while i < size - 32:
            _move32(out + i, source + i)
            i = opaque(i + 32)
        _move32(out + (size - 32), source + (size - 32))
    elif size >= 16:
        _move16(out, source)
        _move16(out + (size - 16), source + (size - 16))
    elif size >= 8:
        _move8(out, source)
        _move8(out + (size - 8), source + (size - 8))
    elif size >= 4:
        _move4(out, source)
        _move4(out + (size - 4), source + (size - 4))
    elif size >= 2:
        _move2(out, source)
        _move2(out + (size - 2), source + (size - 2))
    elif size:
        _move1(out, source)


@inline
def stream_line(out: Bytes, source: Bytes) -> None:
    """Write a whole cache line without first reading it."""
    stream(out, load(source))
    stream(out + VECTOR_BYTES, load(source + VECTOR_BYTES))


@inline
def prefetch_bytes(source: Bytes, size: int) -> None:
    """In a number of steps that does not depend on the address, and so is predicted."""
    i = 0
    while i < size - 1:
        prefetch(source + i)
        i = opaque(i + LINE)
    prefetch(source + (size - 1))
