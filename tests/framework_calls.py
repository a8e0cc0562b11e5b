"""Differentiable calls on a (4, 5) array, written for any framework's module `m`."""

import numpy as np

INDEX = np.array([[0, 2, 2], [4, -1, 1], [3, 3, 3], [1, 0, 0]])
POINTS = np.array([[0, 2], [3, -1], [0, 2]])
KEPT = np.array([True, True, False, True, True])
LABELS = np.array([2, 0, 2, -1, 2])
SOURCE = np.array([3, 0, -1, 1, 2])
X = np.random.default_rng(0).permutation(20).reshape(4, 5) ** 1.3 / 50  # no two are close


def product(values, counts):
    return values * (counts.to if hasattr(counts, "to") else counts.astype)(values.dtype)


CALLS = {
    "nanmedian": lambda m, x: m.nanmedian(x, 1, where=KEPT),
    "median of all": lambda m, x: m.median(x, keepdims=True, mode="min", nodata=9),
    "quantiles": lambda m, x: m.nanquantile(x, [0.1, 0.5, 1], 0, return_index=True)[0],
    "weights": lambda m, x: m.quantile(x, 0.4, 1, method="inverted_cdf", weights=abs(LABELS)),
    "groups": lambda m, x: m.group_nanquantile(x, [0.3, 1], LABELS, 1, fill_value=2),
    "short slices": lambda m, x: m.nanmedian(x, 1, where=X > 0.4, min_count=3, fill_value=1),
    "counted groups": lambda m, x: product(
        *m.group_nanquantile(x, [0.3, 1], LABELS, 1, min_count=2, fill_value=2, return_count=True)
    ),
    "filter": lambda m, x: m.median_filter(x, (2, 3), mode="constant", cval=0.5),
    "moving": lambda m, x: m.move_quantile(x, 0.3, 3, 2, where=KEPT, fill_value=1),
    "by and labels": lambda m, x: m.move_quantile(
        x, [0.3, 1], 2.5, by=np.arange(5), labels=abs(LABELS)
    ),
    "move_mad": lambda m, x: m.move_mad(x, 4, 1),
    "gain": lambda m, x: m.trimmed_mean(x, (0, 1), 1, gain=x[0] + 1, offset=0.5),
    "nanmad": lambda m, x: m.nanmad(x, (0, 1), scale="normal"),
    "trimmed_mean": lambda m, x: m.trimmed_mean(x, 1, 1),
    "clipping": lambda m, x: sum(m.sigma_clipped_stats(x, sigma=1.7)),
    "groups with a source": lambda m, x: m.group_nanmedian(x, abs(LABELS), 0, source=SOURCE),
    "topk": lambda m, x: m.topk(x, 2).values,
    "segments": lambda m, x: m.segment_reduce(x, LABELS[:4], "mean"),
    "weighed rows": lambda m, x: m.segment_reduce(X, LABELS, source=SOURCE, weights=x[0]),
    "weighed maxima": lambda m, x: m.segment_reduce(x, LABELS, "max", source=SOURCE, weights=x[0]),
    "meshgrid": lambda m, x: m.meshgrid(x[0], x[:, 1], indexing="xy")[1],
    "take_along_axis": lambda m, x: m.take_along_axis(x, INDEX, 1),
    "gather_nd": lambda m, x: m.gather_nd(x, POINTS),
    "set_value": lambda m, x: m.set_value(x, np.s_[::-2, None, 1:4], x[0, :3] * 2),
    "set a scalar": lambda m, x: m.set_value(x, (..., 1), 7),
    "write": lambda m, x: m.put_along_axis(x, INDEX, x[:, :3] * 1.5, 1),
    "add to constants": lambda m, x: m.scatter_nd(X, POINTS, x[0, :3], reduce="add"),
    "maximum": lambda m, x: m.scatter_nd(x, POINTS[:, :1], x[1] * 1.5, reduce="max"),
    "mean": lambda m, x: m.put_along_axis(x, INDEX, x[:, 2:], reduce="mean", include_self=False),
    "a list of rows": lambda m, x: m.nanmedian([x[0], x[1], x[3]], 0),
}
