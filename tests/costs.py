"""Measuring the memory that a call takes."""

import tracemalloc


def memory_of(call):
    """What the second call allocates at most, what it keeps, and its result."""
    call()
    tracemalloc.start()
    result = call()
    kept, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak, kept, result


def scratch_bytes(call):
    peak, _, result = memory_of(call)
    return peak - result.nbytes
