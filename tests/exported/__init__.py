"""A model that uses every operator. `0.1.1.pt2` is this model, as that release exported it."""

import torch

import fastgrad


class Model(torch.nn.Module):
    def forward(self, x, index):
        rows, key = index[:, :1], (slice(None, None, -2), None, slice(1, 4))
        median, pairs = fastgrad.nanmedian(x, 1, return_index=True)
        quantiles, ends, weight = fastgrad.quantile(x, [0.1, 0.6], 0, return_index=True)
        grids = fastgrad.meshgrid(x[0], x[:, 1], indexing="xy")
        return (
            fastgrad.median(x, (0,), mode="min", keepdims=True, where=x > 0.1, nodata=9),
            fastgrad.nanquantile(x, 0.3, method="nearest"),
            fastgrad.nanmedian_grad(median, pairs, x.shape, 1),
            fastgrad.nanquantile_grad(quantiles, ends, weight, x.shape, 0),
            *fastgrad.meshgrid_grad(grids, "xy"),
            *fastgrad.set_value_grad(fastgrad.set_value(x, key, x[0, :3]), (..., 1), ()),
            fastgrad.take_along_axis_grad(fastgrad.take_along_axis(x, index, 1), index, x.shape, 1),
            fastgrad.gather_nd_grad(fastgrad.gather_nd(x, rows), rows, x.shape),
            fastgrad.put_along_axis(x, index, 0.5, 1, reduce="max"),
            fastgrad.scatter_nd(x, rows, x[1], reduce="add"),
            *fastgrad.put_along_axis_grad(x, x, index, x[:, :3], 1, reduce="min"),
            *fastgrad.scatter_nd_grad(x, x, rows, x),
        )


def inputs():
    x = (torch.arange(20.0) * 7 % 20 / 20).reshape(4, 5)
    return x, torch.tensor([[0, 2, 2], [3, -1, 1], [3, 3, 3], [1, 0, 0]])
