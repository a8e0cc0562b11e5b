"""Every function, always returning tensors. Importing this registers `torch.ops.fastgrad`.

>>> fastgrad.torch.nanmedian([torch.tensor([1.0, 8.0]), torch.tensor([3.0, 4.0])], 0)
tensor([2., 6.])
"""

import torch

from fastgrad._frameworks import Arrays, converting, publish
from fastgrad._ops.primitive import FUNCTIONS
from fastgrad._ops.slice_key import slice_key
from fastgrad.torch import _operators  # noqa: F401
from fastgrad.torch._frames import taking_frames
from fastgrad.torch._tensors import as_tensors

_TENSORS = Arrays(torch.Tensor, torch.stack, as_tensors)

__all__ = ["slice_key"]
__all__ += publish(globals(), [taking_frames(f, converting(f, _TENSORS)) for f in FUNCTIONS])
