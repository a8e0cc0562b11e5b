"""Typed pointers, structs and vectors for Numba. docs/kernels.md lists their operations."""
