"""The private parts of NumPy and PyTorch that the functions use. Each is checked as it is loaded.

Numba's are used by `cache.py`, `machine_code.py`, the engine and `_cuda/runtime`. `_accelerate` has
its own, and leaves a call to its library if one is missing.
"""

import ctypes
import pkgutil
import re
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

_word_at = ctypes.c_ssize_t.from_address
DATA_OFFSET = object.__basicsize__

_OF_TORCH = """
torch._C:DispatchKey  torch._C:DispatchKeySet  torch._C:_ExcludeDispatchKeyGuard
torch._C:_AutoDispatchBelowAutograd  torch._C:_are_functorch_transforms_active
torch._C:_has_storage  torch._C:_len_torch_dispatch_stack
torch._C._functorch:current_level  torch._C._functorch:is_batchedtensor
torch._C._functorch:_add_batch_dim  torch._C._functorch:_unwrap_batched
torch._functorch.utils:enable_single_level_autograd_function
torch._subclasses.fake_tensor:is_fake  torch.autograd.function:_SingleLevelFunction
torch.autograd.forward_ad:_is_fwd_grad_enabled  torch.autograd.forward_ad:_set_fwd_grad_enabled
torch:_is_functional_tensor  torch:Tensor._is_zerotensor
"""


def address(array: np.ndarray) -> int:
    """Read `PyArray_DATA`, the first field of NumPy's C struct. `.ctypes` is 5 times slower."""
    return _word_at(id(array) + DATA_OFFSET).value


if address(_probe := np.empty(1)) != _probe.ctypes.data:
    raise ImportError(f"fastgrad does not know where NumPy {np.__version__} keeps an array's data")


def restore_row_stack() -> None:
    """numba-cuda still asks for this name, which NumPy 2.5 removed."""
    vars(np).setdefault("row_stack", np.vstack)


def untraced(function: Callable[..., Any]) -> Callable[..., Any]:
    """Have Dynamo run it and not trace it, as `torch.compiler.assume_constant_result` would."""
    function.__dict__["_dynamo_marked_constant"] = True
    return function


def of_torch() -> Any:
    """Return PyTorch's private functions as attributes, with no underscore before their names."""
    found = SimpleNamespace()
    for path in _OF_TORCH.split():
        try:
            setattr(found, re.split(r"[:.]_?", path)[-1], pkgutil.resolve_name(path))
        except (ImportError, AttributeError) as error:
            raise ImportError(f"fastgrad needs {path}, which this PyTorch lacks") from error
    return found
