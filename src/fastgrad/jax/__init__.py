"""Every forward function on JAX's CPU arrays, under `jit`, `grad` and `vmap`.

>>> jax.grad(fastgrad.jax.nanmedian)(jax.numpy.array([4.0, np.nan, 1.0]))
Array([0.5, 0. , 0.5], dtype=float32)
"""

import jax

from fastgrad._frameworks import FORWARD, Arrays, converting, publish
from fastgrad._ops.slice_key import slice_key
from fastgrad.jax._arrays import as_arrays, in_charge

_ARRAYS = Arrays(jax.Array, jax.numpy.stack, as_arrays, lambda n, like: like.dtype.type(n))

__all__ = ["slice_key"]
__all__ += publish(globals(), [in_charge(converting(function, _ARRAYS)) for function in FORWARD])
