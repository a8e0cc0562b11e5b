"""Thresholds for the `tune` fixture, which force each tuned path of the CPU on small arrays."""

import numpy as np

THREADS = {"PARALLEL_WORK": 0, "SLOW_LAUNCH_WORK": 0, "PIECE_WORK": 1, "SHARED_WORK": 0}
NETWORKS = [f"{kind}_{way}_ROWS" for kind in ("NETWORK", "BISECTED") for way in ("ALONG", "ACROSS")]
ALWAYS, NEVER = (dict.fromkeys((1, 2, 4, 8), n) for n in (0, 2**62))
NO_NETWORK = {name: {2: 0, 4: 0, 8: 0} for name in NETWORKS}
ANY_NETWORK = {name: {2: 2048, 4: 2048, 8: 2048} for name in NETWORKS}
SELECTIONS = {
    "lanes": {**ANY_NETWORK, "BISECTED_LENGTH": NEVER, "PANEL_BYTES": 0, "PANEL_ROW_BYTES": 0},
    "counted lanes": {**ANY_NETWORK, "BISECTED_LENGTH": ALWAYS},
    "rows": {**NO_NETWORK, "AIMED_BYTES": 0},
    "bins": {
        **NO_NETWORK,
        "BINNED_LENGTH": ALWAYS,
        "BINNED_QUANTILES": ALWAYS,
        "BIN_BITS": 4,
        "BINNED_SLICES": 3,
        "CHUNK": 37,
        "ALONE_ROW_BYTES": 999,
    },
    "bisection": {**NO_NETWORK, "QUICKSELECT_ROUNDS": 0},
    "brackets": {**NO_NETWORK, "BRACKET_LENGTH": 0, "CHUNK": 37, "BATCH_BYTES": 4096},
    "narrow brackets": {**NO_NETWORK, "BRACKET_LENGTH": 0, "BRACKET_SIGMAS": 0.1},
}
MOVERS = {
    "tiles": {"TILE_BYTES": 16, "BLOCK_STRIP_BYTES": 8, "SUM_COLUMNS": 3, "SUM_PART": 8},
    "overlay": {"OVERLAY_BYTES": 0, "LEAST_TILE_BYTES": 0, "TILE_BYTES": 48},
    "streams": {"STREAM_BYTES": 0, "STREAM_GRIDS_BYTES": 0, "OVERLAY_BYTES": 0, "PATTERN_BYTES": 4},
    "far apart": {
        "SHARED_REACH": 0,
        "CACHED_BYTES": 0,
        "FAR_BYTES": 0,
        "STRIP_BYTES": 8,
        "PREFETCHED_RUN": 0,
    },
    "by destination": {
        "SHARED_WORK": 0,
        "OVERWRITE_BLOCK_BYTES": 0,
        "SORTED_BLOCK_BYTES": 0,
        "SORTED_BYTES": 0,
        "SORTED_TILE_BYTES": 256,
    },
}


def hostile_rows(dtype, n):
    """Ties, outliers, both ends of the dtype, and values too far from smooth to aim at."""
    rng, is_float = np.random.default_rng(n), np.dtype(dtype).kind == "f"
    limits = (np.finfo if is_float else np.iinfo)(dtype)
    odd = [np.inf, -np.inf, np.nan, limits.smallest_subnormal] if is_float else [limits.max - 1]
    ends, ramp = np.array([limits.min, limits.max, 0, 1, *odd], dtype), np.arange(n)
    spread = rng.integers(0, 256, n * ends.itemsize, "u1").view(dtype)
    yield from (spread, np.sort(spread), np.sort(spread)[::-1], rng.choice(ends, n))
    yield from (np.full(n, end) for end in ends[:2])
    yield from (ramp.astype(dtype), (ramp % 3).astype(dtype), (ramp // 7).astype(dtype))
    smooth = (rng.normal(size=n) * 1000).astype(int).astype(dtype) + rng.random(n).astype(dtype)
    yield from (smooth, np.where(rng.random(n) < 0.3, rng.choice(ends, n), smooth))
    yield (2 ** (rng.random(n) * 14)).astype(int).astype(dtype)
    yield np.where(ramp % 2, smooth, smooth + ends[1] // 2)
