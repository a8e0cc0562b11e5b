"""Each statistic over axis 0 of a sequence of frames, written for any module `m`."""

import numpy as np
import torch

CALLS = [
    lambda m, x, **more: m.median(x, 0, keepdims=True, return_index=True, **more),
    lambda m, x, **more: m.nanquantile(x, [0.1, 0.7], [-3], return_index=True, nodata=0, **more),
    lambda m, x, **more: m.group_nanmedian(x, by_frame(x) % 3, 0, return_index=True, **more),
    lambda m, x, **more: m.nanquantile(
        x, 0.4, 0, method="inverted_cdf", weights=by_frame(x), return_index=True, **more
    ),
    lambda m, x, **more: (m.nanmad(x, 0, **more),),
    lambda m, x, **more: (m.trimmed_mean(x, 1, 0, **more),),
    lambda m, x, **more: tuple(m.sigma_clipped_stats(x, 0, sigma=1, return_bounds=True, **more)),
]


def by_frame(x):
    return (torch if torch.is_tensor(x[0]) else np).arange(len(x))
