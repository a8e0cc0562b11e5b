"""Every forward function on Paddle's CPU tensors, with eager autograd.

>>> x = paddle.to_tensor([4.0, np.nan, 1.0], stop_gradient=False)
>>> fastgrad.paddle.nanmedian(x).backward()
>>> x.grad.tolist()
[0.5, 0.0, 0.5]
"""

import functools
from typing import Any

import numpy as np
import paddle

from fastgrad._frameworks import FORWARD, Arrays, Function, converting, publish
from fastgrad._ops.slice_key import slice_key
from fastgrad.paddle._tensors import as_tensors, full, in_charge, stack

_TENSORS = Arrays(paddle.Tensor, stack, as_tensors, full)

__all__ = ["slice_key"]
__all__ += publish(globals(), [in_charge(converting(function, _TENSORS)) for function in FORWARD])


def _also_of_a_list(function: Function) -> Function:
    """Paddle's own `meshgrid` takes its inputs in one list too."""

    @functools.wraps(function)
    def call(*xs: Any, **options: Any) -> Any:
        is_list = len(xs) == 1 and isinstance(xs[0], (list, tuple))
        has_lines = is_list and any(np.ndim(x) for x in xs[0])
        return function(*(xs[0] if has_lines else xs), **options)

    return call


publish(globals(), [_also_of_a_list(globals()["meshgrid"])])
