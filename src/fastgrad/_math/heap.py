"""The top k of one line, by a heap of positions: the steps of both back ends' plain loops."""

from typing import Any


def comes_before(line: Any, i: int, j: int, largest: int) -> bool:
    """A NaN is larger than any number, and equal values go by their positions."""
    a, b = line[i], line[j]
    if a == b or (a != a and b != b):
        return i < j
    return (a > b or a != a) == (largest != 0)


def sift_down(line: Any, heap: Any, size: int, at: int, largest: int) -> None:
    """Restore the heap under `at`. Its root is the position that comes last."""
    while 2 * at + 1 < size:
        child = 2 * at + 1
        if child + 1 < size and comes_before(line, heap[child], heap[child + 1], largest):
            child += 1
        if comes_before(line, heap[child], heap[at], largest):
            break
        heap[at], heap[child] = heap[child], heap[at]
        at = child


def top_positions(heap: Any, line: Any, largest: int) -> None:
    """Fill `heap`, which is not empty, with the positions that come first, in their order."""
    k = len(heap)
    for i in range(k):
        heap[i] = i
    for i in range(k // 2):
        sift_down(line, heap, k, k // 2 - 1 - i, largest)
    for i in range(k, len(line)):
        if comes_before(line, i, heap[0], largest):
            heap[0] = i
            sift_down(line, heap, k, 0, largest)
    for done in range(1, k):
        heap[0], heap[k - done] = heap[k - done], heap[0]
        sift_down(line, heap, k - done, 0, largest)
