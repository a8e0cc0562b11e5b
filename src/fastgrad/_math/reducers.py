"""The ways in which terms that meet in one element are combined."""

from typing import Any, NamedTuple

from fastgrad._core.dtypes import FLOATS, MOVABLE, ORDERED, SUMMABLE, Family

WRITE, ADD, MIN, MAX = range(4)


class Reducer(NamedTuple):
    code: int  # for `combine`
    dtypes: Family
    compares: bool = False  # so that its gradient depends on the values


REDUCERS = {
    None: Reducer(WRITE, MOVABLE),
    "add": Reducer(ADD, SUMMABLE),
    "mean": Reducer(ADD, FLOATS),  # kernels only add; the counts are a scatter of their own
    "min": Reducer(MIN, ORDERED, compares=True),
    "max": Reducer(MAX, ORDERED, compares=True),
}


def combine(reducer: int, old: Any, new: Any) -> Any:
    """A NaN wins a comparison. Complex numbers never meet one, and `.real` lets them compile."""
    if reducer == ADD:
        return old + new
    if reducer == MIN:
        return old if old != old or old.real <= new.real else new
    if reducer == MAX:
        return old if old != old or old.real >= new.real else new
    return new
