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

SIDE, AXES = 5, (2, 3)


def gradient_of_sum(disparity: np.ndarray, windows: np.ndarray) -> np.ndarray:
    """How much each measured pixel adds to the sum of the filled map."""
    holes = np.isnan(disparity)
    _, index = fastgrad.nanmedian(windows, AXES, return_index=True)
    window_grad = fastgrad.nanmedian_grad(holes.astype(np.float32), index, windows.shape, AXES)
    # The windows were a gather from the padded map, so their gradient is a scatter-add.
    padded_shape = np.add(disparity.shape, SIDE - 1)
    numbers = np.arange(padded_shape.prod()).reshape(padded_shape)
    sources = sliding_window_view(numbers, (SIDE, SIDE))[..., None]
    padded_grad = fastgrad.gather_nd_grad(window_grad, sources, (numbers.size,))
    inner = slice(SIDE // 2, -(SIDE // 2))
    return ~holes + padded_grad.reshape(padded_shape)[inner, inner]


def main(picture: str = "filled_disparity.png") -> None:
    disparity = stereo_motorcycle()[2]
    disparity = np.where(np.isfinite(disparity), disparity, np.nan)
    padded = np.pad(disparity, SIDE // 2, constant_values=np.nan)
    windows = sliding_window_view(padded, (SIDE, SIDE))

    warnings.filterwarnings("ignore", "All-NaN slice")
    medians = fastgrad.nanmedian(windows, AXES)
    np.testing.assert_array_equal(medians, np.nanmedian(windows, AXES))
    for library in (fastgrad, np):
        times = timeit.repeat(lambda f=library.nanmedian: f(windows, AXES), number=1, repeat=3)
        print(f"{library.__name__}.nanmedian: {min(times) * 1e3:.1f} ms")

    filled = np.where(np.isnan(disparity), medians, disparity)
    gradient = gradient_of_sum(disparity, windows)
    assert gradient.sum(dtype=np.float64) == np.isfinite(filled).sum()
    print(
        f"Equal values. Holes: {np.isnan(disparity).sum()} before, {np.isnan(filled).sum()} after."
    )

    figure = Figure(figsize=(15, 3.8), layout="constrained")
    panels = {"Before": disparity, "After": filled, "Gradient of the sum": gradient.clip(0, 4)}
    for axes, (title, image) in zip(figure.subplots(1, 3), panels.items(), strict=True):
        axes.imshow(image, interpolation="nearest")
        axes.set(title=title, xticks=[], yticks=[])
    figure.savefig(picture)
    print(f"Saved {picture}")


if __name__ == "__main__":
    main(*sys.argv[1:])
