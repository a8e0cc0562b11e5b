"""What kernels need and Numba lacks, written in LLVM IR. Nothing else in the package emits IR."""
