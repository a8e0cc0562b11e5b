"""Copies of arrays whose chunks are computed again, so that none waits in memory between passes."""

from typing import Any

import dask.array as da
from dask.base import clone_key
from dask.blockwise import Blockwise
from dask.graph_manipulation import bind, chunks
from dask.highlevelgraph import HighLevelGraph, MaterializedLayer
from dask.task_spec import Alias, Task, TaskRef


class _Tasks(MaterializedLayer):
    """Dask clones only tasks that are tuples. A `Task` would go on reading the original's input."""

    def clone(self, keys: set[Any], seed: Any, bind_to: Any = None) -> tuple[Any, bool]:
        tasks = {key: task for key, task in self.items() if isinstance(task, Task | Alias)}
        others = MaterializedLayer({key: self[key] for key in self if key not in tasks})
        copies, is_bound = others.clone(keys, seed, bind_to)
        copies = dict(copies)
        # A shuffle between workers can run only once, so the copy reads what that delivered.
        is_shuffle = any(task.block_fusion for task in tasks.values())
        for key, task in tasks.items():
            copy = clone_key(key, seed)
            inputs = {name: clone_key(name, seed) for name in task.dependencies & keys}
            if inputs and not is_shuffle:
                copies[copy] = task.substitute(inputs, key=copy)
            else:
                chunk = TaskRef(key) if is_shuffle else task
                copies[copy], is_bound = Task(copy, chunks.bind, chunk, TaskRef(bind_to)), True
        return MaterializedLayer(copies, self.annotations), is_bound


def _clonable(array: da.Array) -> da.Array:
    layers = {
        name: layer if isinstance(layer, Blockwise) else _Tasks(layer, layer.annotations)
        for name, layer in array.dask.layers.items()
    }
    graph = HighLevelGraph(layers, array.dask.dependencies)
    return da.Array(graph, array.name, array.chunks, meta=array._meta)


def recomputed(x: da.Array, where: da.Array | None, after: Any) -> tuple[da.Array, da.Array | None]:
    """No chunk of the copies is computed before `after` has been."""
    if after is None:
        return x, where
    return bind((_clonable(x), None if where is None else _clonable(where)), after)
