"""Fill the holes of a real disparity map with a 5x5 median, and pull a gradient back through it.

The map is from the Middlebury 2014 stereo datasets (Scharstein et al.), as scikit-image ships it.
"""

import sys
import timeit
import warnings

import numpy as np
from matplotlib.figure import Figure
from numpy.lib.stride_tricks import sliding_window_view
from skimage.data import stereo_motorcycle

import fastgrad

SIDE = 5
OPTIONS = {"size": SIDE, "mode": "shrink", "method": "midpoint"}


def with_fastgrad(disparity: np.ndarray) -> np.ndarray:
    return fastgrad.median_filter(disparity, **OPTIONS)


def with_numpy(disparity: np.ndarray) -> np.ndarray:
    padded = np.pad(disparity, SIDE // 2, constant_values=np.nan)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "All-NaN slice")
        return np.nanmedian(sliding_window_view(padded, (SIDE, SIDE)), (2, 3))


def gradient_of_sum(disparity: np.ndarray) -> np.ndarray:
    """How much each measured pixel adds to the sum of the filled map."""
    holes = np.isnan(disparity)
    _, index, weight = fastgrad.median_filter(disparity, **OPTIONS, return_index=True)
    return ~holes + fastgrad.quantile_filter_grad(holes.astype(np.float32), index, weight)


def main(picture: str = "filled_disparity.png") -> None:
    disparity = stereo_motorcycle()[2]
    disparity = np.where(np.isfinite(disparity), disparity, np.nan)

    medians = with_fastgrad(disparity)
    np.testing.assert_array_equal(medians, with_numpy(disparity))
    for way in (with_fastgrad, with_numpy):
        times = timeit.repeat(lambda way=way: way(disparity), number=1, repeat=3)
        print(f"{way.__name__}: {min(times) * 1e3:.1f} ms")

    filled = np.where(np.isnan(disparity), medians, disparity)
    gradient = gradient_of_sum(disparity)
    assert gradient.sum(dtype=np.float64) == np.isfinite(filled).sum()
    print(
        f"Equal values. Holes: {np.isnan(disparity).sum()} before, {np.isnan(filled).sum()} after."
    )

    figure = Figure(figsize=(12, 3), layout="constrained")
    panels = {"Before": disparity, "After": filled, "Gradient of the sum": gradient.clip(0, 4)}
    for axes, (title, image) in zip(figure.subplots(1, 3), panels.items(), strict=True):
        axes.imshow(image, interpolation="nearest")
        axes.set(title=title, xticks=[], yticks=[])
    figure.savefig(picture)
    print(f"Saved {picture}")


if __name__ == "__main__":
    main(*sys.argv[1:])
