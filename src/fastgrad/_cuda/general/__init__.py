"""Kernels for any strides, dtype and size. Their modules mirror those of `_cpu/fast`."""
