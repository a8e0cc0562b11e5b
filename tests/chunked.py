"""Calling fastgrad on NumPy arrays that are cut into Dask's chunks."""

import dask
import dask.array as da

from tests.devices import Host


class Chunked(Host):
    def __init__(self, chunks):
        self.chunks = chunks

    def put(self, array):
        return da.from_array(array, self.chunks)

    def get(self, result):
        assert isinstance(result, da.Array)
        computed = result.compute(scheduler=dask.config.get("scheduler", "threads"))
        assert (result.shape, result.dtype) == (computed.shape, computed.dtype)
        return computed
