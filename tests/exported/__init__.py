"""Models that use every operator. Each archive is one of them, as that release exported it."""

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


class LaterModel(Model):
    def forward(self, x, index):
        labels, rows, filled = index[:, 0].abs(), index[:, :1], {"fill_value": 2, "nodata": 0.5}
        groups = fastgrad.group_nanmedian(x, labels, 0, num_groups=4, return_index=True, **filled)
        windows = fastgrad.median_filter(x, footprint=[[1, 0, 1], [1, 1, 0]], return_index=True)
        stats = fastgrad.sigma_clipped_stats(x, 1, sigma=1.3, return_bounds=True)
        without_self = {"reduce": "max", "include_self": False}
        return (
            *super().forward(x, index),
            fastgrad.nanmedian(x, 0, dtype="float64", **filled),
            fastgrad.quantile(x, [0.3, 1], 0, method="inverted_cdf", weights=labels + 1),
            fastgrad.group_nanquantile_grad(*groups, x.shape, 0),
            fastgrad.quantile_filter_grad(*windows),
            fastgrad.move_quantile(x, 0.3, 3, 2, **filled),
            fastgrad.nanmad_grad(fastgrad.nanmad(x, 1, scale="normal"), x, 1),
            fastgrad.trimmed_mean_grad(fastgrad.trimmed_mean(x, 1, 0), x, 0.25, 0),
            fastgrad.sigma_clipped_stats_grad(stats[:3], x, stats.lower, stats.upper, 1),
            fastgrad.scatter_nd(x, rows, x, reduce="mean", include_self=False),
            *fastgrad.scatter_nd_grad(x, x, rows, x, **without_self),
        )


class PresentModel(LaterModel):
    def forward(self, x, index):
        labels, edges = index[:, 0].abs(), {"source": index[:, 1], "weights": x[:, 0]}
        pooled = fastgrad.segment_reduce(x, labels, "max", num_groups=4, **edges)
        return (
            *super().forward(x, index),
            *fastgrad.segment_reduce_grad(pooled, x, labels, **edges),
            fastgrad.topk(x, 2).values,
            fastgrad.trimmed_mean(x, (0, 1), 0, gain=x[:, 0]),
            fastgrad.move_median(x, 2.5, axis=0, by=labels.cumsum(0)),
            fastgrad.move_mad_grad(x, x, 2, 1, 0, labels=labels),
        )


RELEASES = {"0.1.1": Model, "0.2.0": LaterModel}


def inputs():
    x = (torch.arange(20.0) * 7 % 20 / 20).reshape(4, 5)
    return x, torch.tensor([[0, 2, 2], [3, -1, 1], [3, 3, 3], [1, 0, 0]])
