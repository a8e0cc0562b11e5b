"""Every function, always returning tensors. Importing this registers `torch.ops.fastgrad`.

>>> fastgrad.torch.nanmedian([torch.tensor([1.0, 8.0]), torch.tensor([3.0, 4.0])], 0)
tensor([2., 6.])
"""

from fastgrad._frameworks import converting, publish
from fastgrad._ops.public import FUNCTIONS
from fastgrad._ops.slice_key import slice_key
from fastgrad.torch import _operators  # noqa: F401
from fastgrad.torch._frames import taking_frames
from fastgrad.torch._tensors import TENSORS

__all__ = ["slice_key"]
__all__ += publish(globals(), [taking_frames(f, converting(f, TENSORS)) for f in FUNCTIONS])
