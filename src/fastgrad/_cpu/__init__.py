"""The CPU back end.

Each operation has its plain loops in a file of its name. `fast` has tuned kernels with the same
results, and `backend` says which of the two runs.
"""
