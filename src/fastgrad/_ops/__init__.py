"""The public functions: docstrings, checks and shape rules. No kernels."""
