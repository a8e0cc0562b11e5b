"""What a first call costs, beside compiling Numba's own `np.nanmedian` in the same process."""

import os
import subprocess
import sys
import tempfile

# `s` and `j` are small, `x` and `i` are large.
CALLS = (
    "nanmedian(s, 0)",
    "nanquantile(s, [0.1, 0.9], return_index=True)",
    "median_filter(s, 3)",
    "nanmad(s, 0)",
    "sigma_clipped_stats(s, 0)",
    "group_nanmedian(s, j)",
    "take_along_axis(s, j)",
    "put_along_axis_grad(s, s, j, 1, reduce='max')",
    "nanmedian(x.reshape(25, -1), 0)",
    "nanmedian(x, 1)",
    "nanmedian(x)",
    "nanquantile(x, [0.1, 0.9], return_index=True)",
    "median_filter(x, 5)",
    "move_median(x, 300, return_index=True)",
    "trimmed_mean(x, 0.1, 1)",
    "sigma_clipped_stats(x.reshape(25, -1), 0)",
    "group_nanmedian(x, np.arange(1000) % 50, 0)",
    "quantile(x, 0.5, method='inverted_cdf', weights=x)",
    "take_along_axis(x, i)",
    "gather_nd_grad(x, i[:, :1], x.shape)",
    "set_value_grad(x, ..., ())",
    "put_along_axis_grad(x, x, i, 1, reduce='max')",
)
_SCRIPT = """
import timeit, numpy as np, fastgrad
x, i = np.ones((1000, 1000), "f4"), np.ones((1000, 1000), int)
s, j = x[:10, :10].copy(), i[:10, :10].copy()
{start}
print(timeit.timeit(lambda: fastgrad.{call}, number=1))
import numba
print(timeit.timeit(lambda: numba.njit(lambda row: np.nanmedian(row))(x[0]), number=1))
"""


def _seconds(call: str, cache: str, start: str = "") -> list[float]:
    command = [sys.executable, "-c", _SCRIPT.format(call=call, start=start)]
    printed = subprocess.check_output(command, env={**os.environ, "NUMBA_CACHE_DIR": cache})
    return [float(line) for line in printed.split()]


def first_calls(call: str) -> tuple[float, float, float]:
    """Seconds with a cold cache, for the yardstick, and with a warm cache and all imports."""
    with tempfile.TemporaryDirectory() as cache:
        # For the comparison, Numba's compiler is started first, as both need it alike.
        cold, yardstick = _seconds(call, cache, "import numba; numba.njit(lambda: 0)()")
        warm, _ = _seconds(call, cache)
    return cold, yardstick, warm


class Start:
    timeout = 120

    def track_cold_call(self, call: str) -> float:
        cold, yardstick, _ = first_calls(call)
        return cold / yardstick

    track_cold_call.params, track_cold_call.unit = CALLS, "times Numba's own"
