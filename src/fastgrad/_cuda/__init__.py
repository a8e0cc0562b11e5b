"""The CUDA back end. It mirrors `_cpu`.

Each operation has its plain kernels in a file of its name. `general` has those for any strides,
dtype and size, and `backend` chooses. A `queue` holds a call's device and stream, and `runtime`
talks to the driver.
"""
