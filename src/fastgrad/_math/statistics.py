"""The table of statistics. Every back end and every library reads a statistic from its row."""

import math

from fastgrad._core.dtypes import FLOAT64, INT64, RANKED
from fastgrad._core.records import (
    DEVIATIONS,
    LOCATION,
    PLAIN,
    RANKS,
    SPREAD,
    SQUARES,
    Result,
    Statistic,
)
from fastgrad._math import robust

# Medians and quantiles, whether of slices, groups or windows. Each back end selects them itself.
QUANTILE = Statistic(
    "quantile",
    results=(
        Result("values", LOCATION),
        Result("index", PLAIN, INT64, ("return_index",), blank=-1, tail=(2,)),
        Result("weight", PLAIN, FLOAT64, ("return_index", "return_weight"), 0, is_scalar=False),
        Result("count", PLAIN, INT64, ("return_count",), blank=0, is_count=True),
    ),
    dtypes=RANKED,
)
NANMAD = Statistic(
    "nanmad",
    results=(Result("mad", SPREAD),),
    options=("scale",),
    formula=robust.nanmad,
    needs=(DEVIATIONS,),
    gradient=robust.nanmad_grad,
    of_wide_integers=robust.nanmad_of_wide_integers,
)
MOVING_MAD = Statistic(
    "move_mad",
    results=(
        Result("mad", SPREAD),
        # Four entries have a share in it. Each is the upper one of a pair, with no lower one.
        Result("index", PLAIN, INT64, ("return_index",), blank=-1, tail=(4, 2)),
        Result("weight", PLAIN, FLOAT64, ("return_index",), blank=0, tail=(4,)),
    ),
)
TRIMMED_MEAN = Statistic(
    "trimmed_mean",
    results=(Result("mean", LOCATION),),
    options=("trim",),
    later="trim_high",
    formula=robust.trimmed_mean,
    needs=(RANKS,),
    gradient=robust.trimmed_mean_grad,
)
SIGMA_CLIPPED_STATS = Statistic(
    "sigma_clipped_stats",
    results=(
        Result("mean", LOCATION),
        Result("median", LOCATION),
        Result("std", SPREAD),
        Result("count", PLAIN, INT64, ("return_bounds",), blank=0),
        Result("lower", LOCATION, FLOAT64, ("return_bounds",), inward=math.inf),
        Result("upper", LOCATION, FLOAT64, ("return_bounds",), inward=-math.inf),
    ),
    options=("sigma_lower", "sigma_upper", "maxiters", "by_mean", "by_mad"),
    later="weights",
    formula=robust.sigma_clipped_stats,
    needs=(SQUARES,),
    gradient=robust.sigma_clipped_stats_grad,
    held=("lower", "upper"),
    hessian=robust.std_hessian,
)

ROBUST = {row.name: row for row in (NANMAD, TRIMMED_MEAN, SIGMA_CLIPPED_STATS)}
