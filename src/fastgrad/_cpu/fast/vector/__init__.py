"""Typed pointers, structs and vectors for Numba. docs/kernels.md lists their operations."""

from typing import Annotated, Any, TypeAlias

from fastgrad._cpu.fast.vector.pointers import PointerType

# Annotations. A kernel's `Pointer` has the format that the kernel is compiled for.
Pointer: TypeAlias = Annotated[Any, PointerType]
Bytes: TypeAlias = Annotated[Any, PointerType("u1")]
Integers: TypeAlias = Annotated[Any, PointerType("i8")]
Counters: TypeAlias = Annotated[Any, PointerType("i4")]
Table: TypeAlias = Annotated[Any, PointerType("i8", frozen=True)]
Floats: TypeAlias = Annotated[Any, PointerType("f8")]
Vector: TypeAlias = Any
