"""The CUDA back end. It mirrors `_cpu`.

Each operation has its plain kernels in a file of its name. `general` has those for any strides,
dtype and size, and `backend` chooses.
"""
