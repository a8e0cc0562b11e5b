"""Noticing that reading integers or decimals as floats would change one."""

import numpy as np

from fastgrad._inputs.origins import is_instance

NULLS = "has nulls, which are read as NaNs", "fill the nulls, or cast to float64 first"
MIXED = "mixes dtypes", "cast all of it to one dtype first"


def could_have_rounded(types: set[type], array: np.ndarray) -> bool:
    """Test quickly an array that NumPy made of numbers of these types."""
    if array.dtype.kind not in "fc" or not any(issubclass(t, int | np.integer) for t in types):
        return False
    return bool(((np.abs(array.real) >= 2.0**53) & np.isfinite(array)).any())


def check_exact(values: np.ndarray, dtype: np.dtype, name: str, why: tuple[str, str]) -> None:
    if values.dtype.kind not in "iu" or dtype.kind not in "fc":
        return
    floats = values.astype(dtype).real
    beyond = floats >= np.float64(np.iinfo(values.dtype).max + 1)
    rounded = values[beyond | (np.where(beyond, 0, floats).astype(values.dtype) != values)]
    if rounded.size:
        cause, advice = why
        raise ValueError(
            f"{name} {cause}, but {dtype} would round its integer {rounded[0]}; {advice}"
        )


def decimals(name: str) -> TypeError:
    return TypeError(f"{name} holds Decimals, which floats would round; cast it to float64 first")


def check_no_decimals(objects: np.ndarray, name: str) -> None:
    if any(is_instance(each, "decimal", "Decimal") for each in objects.flat):
        raise decimals(name)
