"""A user's cached function, which a new process can import."""

import numpy as np
from numba import njit, prange

import fastgrad
from fastgrad import take_along_axis


@njit(parallel=True, cache=True)
def row_medians(x, index):
    out = np.empty(len(x))
    for i in prange(len(x)):
        out[i] = fastgrad.nanmedian(take_along_axis(x[i], index[i]))
    return out
