"""Differentiable calls on a (4, 5) tensor."""

import numpy as np
import pytest
import torch

import fastgrad

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
INDEX = torch.tensor([[0, 2, 2], [4, -1, 1], [3, 3, 3], [1, 0, 0]], device=DEVICE)
POINTS = torch.tensor([[0, 2], [3, -1], [0, 2]], device=DEVICE)
HOLES = torch.tensor([0, 0, float("nan"), 0, 0], device=DEVICE)
KEY = np.s_[::-2, None, 1:4]
PAIRS = torch.tensor([[0, 1], [2, 2], [-1, -1], [4, 0]], device=DEVICE)
FIRST_FEW = torch.arange(5, device=DEVICE) <= torch.arange(1, 5, device=DEVICE)[:, None]
LABELS = torch.tensor([2, 0, 2, -1, 2], device=DEVICE)
SOURCE = torch.tensor([3, 0, -1, 1, 2], device=DEVICE)
WEIGHTS = torch.tensor([1, 0, 2.5, 1, 1], device=DEVICE)


def scatters(reduce):
    return {
        f"put_along_axis {reduce}": lambda x: fastgrad.put_along_axis(
            x, INDEX, x[:, :3].flip(0) * 1.5, 1, reduce=reduce
        ),
        f"scatter_nd {reduce}": lambda x: fastgrad.scatter_nd(
            x, POINTS[:, :1], x[1] * 1.5, reduce=reduce
        ),
    }


def segments(reduce):
    return {
        f"segment_reduce {reduce}": lambda x: fastgrad.segment_reduce(
            x, LABELS, reduce, num_groups=3, source=SOURCE, weights=x[1], fill_value=2
        ),
        f"segment_reduce_grad {reduce}": lambda x: torch.mul(
            *fastgrad.segment_reduce_grad(x[:3], x, LABELS, reduce, source=SOURCE, weights=x[1])
        ),
    }


CALLS = {
    "nanmedian": lambda x: fastgrad.nanmedian(x + HOLES, 1),
    "nanmedian of all": lambda x: fastgrad.nanmedian(x, mode="min", where=HOLES == 0, nodata=9),
    "median": lambda x: fastgrad.median(x, (0,), keepdims=True, return_index=True)[0],
    "nanquantile": lambda x: fastgrad.nanquantile(x + HOLES, [0.1, 0.5, 1], -1),
    "quantile": lambda x: fastgrad.quantile(x, 0.3, 0),
    "nanmedian as": lambda x: fastgrad.nanmedian(
        x, 0, where=HOLES == 0, fill_value=2, dtype=torch.float64
    ),
    "median_filter": lambda x: fastgrad.median_filter(
        x + HOLES, None, [[1, 1, 0], [1, 1, 1]], mode="constant", cval=0.5
    ),
    "move_quantile": lambda x: fastgrad.move_quantile(x, 0.3, 3, 2, where=HOLES == 0, fill_value=1),
    "several q": lambda x: fastgrad.quantile_filter(x, [0.3, 1], 2),
    "by and labels": lambda x: fastgrad.move_quantile(
        x, 0.3, 3.5, by=LABELS.abs().cumsum(0), labels=LABELS, fill_value=1
    ),
    "move_mad": lambda x: fastgrad.move_mad(x + HOLES, 4, 1, scale=2),
    "move_mad_grad": lambda x: fastgrad.move_mad_grad(x, x.detach(), 3, 1, labels=LABELS.abs()),
    "gain": lambda x: fastgrad.nanmedian(x + HOLES, 1, gain=x[0] + 1, offset=x[1], nodata=9),
    "one-sided trim": lambda x: fastgrad.trimmed_mean(x, (0, 0.5), 0, offset=x[:, 0] * 0.3),
    "weighted clipping": lambda x: sum(fastgrad.sigma_clipped_stats(x, 1, weights=WEIGHTS)),
    "weights": lambda x: fastgrad.nanquantile(
        x + HOLES, [0.3, 1], 1, weights=WEIGHTS, method="inverted_cdf"
    ),
    "group_nanquantile": lambda x: fastgrad.group_nanquantile(
        x + HOLES, [0.3, 1], LABELS, 1, num_groups=3, fill_value=2
    ),
    "counted": lambda x: torch.mul(
        *fastgrad.nanquantile(x + HOLES, [0.3, 1], 0, min_count=2, fill_value=1, return_count=True)
    ),
    "counted groups": lambda x: torch.mul(
        *fastgrad.group_nanmedian(
            x, LABELS, 1, num_groups=3, min_count=2, fill_value=1, return_count=True
        )
    ),
    "short nanmad_grad": lambda x: fastgrad.nanmad_grad(
        x[:, 0], x.detach(), 1, where=FIRST_FEW, min_count=3
    ),
    "nanmad": lambda x: fastgrad.nanmad(x + HOLES, (0, 1), scale="normal"),
    "trimmed_mean": lambda x: fastgrad.trimmed_mean(x, 1, 1, where=HOLES == 0, keepdims=True),
    "sigma_clipped_stats": lambda x: torch.stack(
        fastgrad.sigma_clipped_stats(x + HOLES, sigma=1.7)
    ),
    "sigma_clipped_stats_grad": lambda x: fastgrad.sigma_clipped_stats_grad(
        (x[:, 0], None, x[:, 1]), x, HOLES.new_full((4,), 0.1), HOLES.new_ones(4), 1
    ),
    "groups with a source": lambda x: fastgrad.group_nanquantile(
        x, [0.3, 1], LABELS, 0, num_groups=3, source=SOURCE, where=HOLES == 0, fill_value=2
    ),
    "topk": lambda x: fastgrad.topk(x, 2, 0, largest=False).values,
    "segment mean": lambda x: fastgrad.segment_reduce(x, LABELS[:4], "mean", num_groups=4),
    **segments("add"),
    **segments("max"),
    "meshgrid": lambda x: fastgrad.meshgrid(x[0], x[:, 1], x[0, 0], indexing="xy")[1],
    "take_along_axis": lambda x: fastgrad.take_along_axis(x, INDEX, 1),
    "gather_nd": lambda x: fastgrad.gather_nd(x, POINTS),
    "set_value": lambda x: fastgrad.set_value(x, KEY, x[0, :3] * 2),
    "set_value scalar": lambda x: fastgrad.set_value(x, (..., 1), 7),
    "set_value out": lambda x: fastgrad.set_value(y := x * 1, (slice(1, None),), y[:-1], out=y),
    "maximum out": lambda x: fastgrad.put_along_axis(y := x * 1, INDEX, 0.5, reduce="max", out=y),
    "nanmedian_grad": lambda x: fastgrad.nanmedian_grad(x[:, 0], PAIRS, (4, 5), 1),
    "meshgrid_grad": lambda x: fastgrad.meshgrid_grad([None, x])[1],
    "set_value_grad": lambda x: fastgrad.set_value_grad(x, KEY, (3,))[1],
    "gather_nd_grad": lambda x: fastgrad.gather_nd_grad(x[0, :3], POINTS, (4, 5)),
    **scatters(None),
    **scatters("add"),
    **scatters("min"),
    "mean without self": lambda x: fastgrad.put_along_axis(
        x, INDEX, x[:, :3].flip(0) * 1.5, 1, reduce="mean", include_self=False
    ),
}

every_call = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)


def leaf(dtype=torch.float64, rows=4):
    x = torch.rand(rows, 5, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    return x.to(DEVICE, dtype).requires_grad_()


def value_and_grad(call, x):
    result = call(x)
    return result, torch.autograd.grad((result * result).sum(), x)[0]
