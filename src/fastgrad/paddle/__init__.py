"""Every forward function on Paddle's CPU tensors, with eager autograd.

>>> x = paddle.to_tensor([4.0, np.nan, 1.0], stop_gradient=False)
>>> fastgrad.paddle.nanmedian(x).backward()
>>> x.grad.tolist()
[0.5, 0.0, 0.5]
"""

import paddle

from fastgrad._frameworks import FORWARD, Arrays, converting, publish
from fastgrad._ops.slice_key import slice_key
from fastgrad.paddle._tensors import as_tensors, in_charge

_TENSORS = Arrays(paddle.Tensor, paddle.stack, as_tensors)

__all__ = ["slice_key"]
__all__ += publish(globals(), [in_charge(converting(function, _TENSORS)) for function in FORWARD])
